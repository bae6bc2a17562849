"""A Sequential that runs neighbouring layers as one where that saves time and memory."""

from itertools import pairwise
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
            if is_stack(left):
                head: Any = left[-1]
                scores = functional.stack(stack_input(x, left[:-1]), *stack_parts(left))
                return head.finish(with_leading_shape(scores, x))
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


def is_stack(modules: list[Any]) -> bool:
    """Whether `functional.stack` can train these as one."""
    *layers, head = modules
    fixed = all(_is_plain(layer, LogicLayer) and layer.training and layer.fixed_wires() is not None for layer in layers)
    counts = _is_plain(head, GroupSum) or (_is_plain(head, WeightedSum) and head.weights is None)
    return len(layers) > 0 and fixed and counts


def stack_input(x: Tensor, layers: list[Any]) -> Tensor:
    check_input(layers[0], x, layers[0].in_features)
    packs = x.dtype == torch.bool and all(layer.sampler == "gumbel" for layer in layers)
    return to_feature_major(x, torch.bool if packs else activation_type(x, layers[0].weight.dtype))


def stack_parts(modules: list[Any]) -> tuple[list[Any], int, float]:
    """The other arguments of `functional.stack`."""
    *layers, head = modules
    for before, layer in pairwise(layers):
        if layer.in_features != before.out_features:
            raise ValueError(
                f"LogicLayer takes [..., {layer.in_features}]; the layer before it gives {before.out_features}"
            )
    check_groups(layers[-1].out_features, head.classes)
    return [(layer.choice(), layer.fixed_wires(), layer.grad_factor) for layer in layers], head.classes, head.factor
