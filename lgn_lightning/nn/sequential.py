"""A Sequential that runs neighbouring layers as one where that saves time and memory."""

from typing import Any

import torch
from torch import Tensor, nn

from ..circuit.stage import check_groups
from ..kernels import functional
from .activations import check_input, to_feature_major, with_leading_shape
from .conv import LogicConv2d, OrPool2d
from .dense import LogicLayer
from .group_sum import GroupSum


class LogicSequential(nn.Sequential):
    """Computes what `torch.nn.Sequential` does, faster and in less memory.

    Where bool input reaches a run of gumbel `LogicLayer`s that ends in the `GroupSum`, every activation is 0 or 1.
    The run is then one function on packed bits, and forward hooks on its layers do not fire.

    A `LogicConv2d` does the work of an `OrPool2d` that follows it, so its hooks see the pooled values.
    """

    def forward(self, x: Tensor) -> Tensor:
        left = list(self)
        while left:
            if isinstance(x, Tensor) and x.dtype == torch.bool and _packs(left):
                return _run_packed(x, left[:-1], left[-1])
            module = left.pop(0)
            pools = type(module) is LogicConv2d and len(left) > 0 and type(left[0]) is OrPool2d
            x = module(x, left.pop(0)) if pools else module(x)
        return x

    def to_parts(self) -> list[nn.Module]:
        return list(self)


def _packs(modules: list[nn.Module]) -> bool:
    *layers, head = modules
    stochastic = all(
        type(layer) is LogicLayer and layer.sampler == "gumbel" and layer.training and not layer.learned_wires
        for layer in layers
    )
    return len(layers) > 0 and stochastic and type(head) is GroupSum


def _run_packed(x: Tensor, layers: list[Any], head: Any) -> Tensor:
    check_input(layers[0], x, layers[0].in_features)
    width = x.shape[-1]
    for layer in layers:
        if layer.in_features != width:
            raise ValueError(f"LogicLayer takes [..., {layer.in_features}]; the layer before it gives {width}")
        width = layer.out_features
    check_groups(width, head.classes)
    parts = [(layer.choice(), layer.wires, layer.grad_factor) for layer in layers]
    scores = functional.packed_stack(to_feature_major(x, torch.bool), parts, head.classes, 1 / head.tau)
    return with_leading_shape(scores, x)
