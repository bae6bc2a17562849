"""A Sequential that runs neighbouring layers as one where that saves time and memory."""

from typing import Any

import torch
from torch import Tensor, nn

from ..circuit.head import check_groups
from ..kernels import functional
from .activations import activation_type, check_input, to_feature_major, with_leading_shape
from .conv import LogicConv2d, OrPool2d
from .dense import LogicLayer
from .group_sum import GroupSum, WeightedSum


class LogicSequential(nn.Sequential):
    """Computes what `torch.nn.Sequential` does, faster and in less memory.

    A `LogicConv2d` does the work of an `OrPool2d` that follows it. The `LogicLayer`s with fixed wires that lead up to
    the `GroupSum` train as one function. If they all sample their gates and get bool input, every activation is 0 or
    1, and is kept as a bit. A layer with a hook of its own runs by itself, so that the hook fires.
    """

    def forward(self, x: Tensor) -> Tensor:
        left = list(self)
        while left:
            if _is_stack(left):
                return _run_stack(x, left[:-1], left[-1])
            module = left.pop(0)
            pools = _is_plain(module, LogicConv2d) and len(left) > 0 and _is_plain(left[0], OrPool2d)
            x = module(x, left.pop(0)) if pools else module(x)
        return x


def has_hooks(module: nn.Module) -> bool:
    return bool(
        module._forward_hooks or module._forward_pre_hooks or module._backward_hooks or module._backward_pre_hooks
    )


def _is_plain(module: nn.Module, kind: type) -> bool:
    return type(module) is kind and not has_hooks(module)


def _is_stack(modules: list[nn.Module]) -> bool:
    *layers, head = modules
    fixed = all(_is_plain(layer, LogicLayer) and layer.training and layer.learned_wires is None for layer in layers)
    counts = _is_plain(head, GroupSum) or (_is_plain(head, WeightedSum) and head.weights is None)
    return len(layers) > 0 and fixed and counts


def _run_stack(x: Tensor, layers: list[Any], head: Any) -> Tensor:
    check_input(layers[0], x, layers[0].in_features)
    width = x.shape[-1]
    for layer in layers:
        if layer.in_features != width:
            raise ValueError(f"LogicLayer takes [..., {layer.in_features}]; the layer before it gives {width}")
        width = layer.out_features
    check_groups(width, head.classes)
    packs = x.dtype == torch.bool and all(layer.sampler == "gumbel" for layer in layers)
    rows = to_feature_major(x, torch.bool if packs else activation_type(x, layers[0].weight.dtype))
    parts = [(layer.choice(), layer.wires, layer.grad_factor) for layer in layers]
    return head.finish(with_leading_shape(functional.stack(rows, parts, head.classes, head.factor), x))
