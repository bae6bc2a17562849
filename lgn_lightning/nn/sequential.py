"""A Sequential that keeps the activations of stochastic layers as bits."""

from typing import Any

import torch
from torch import Tensor, nn

from ..circuit.stage import check_groups
from ..kernels import functional
from .activations import check_input, to_feature_major, with_leading_shape
from .dense import LogicLayer
from .group_sum import GroupSum


class LogicSequential(nn.Sequential):
    """Computes what `torch.nn.Sequential` does, faster and in less memory under the gumbel sampler.

    Where bool input reaches a run of gumbel `LogicLayer`s that ends in the `GroupSum`, every activation is 0 or 1.
    The run is then one function on packed bits, and forward hooks on its layers do not fire.
    """

    def forward(self, x: Tensor) -> Tensor:
        modules = list(self)
        for index, module in enumerate(modules):
            if isinstance(x, Tensor) and x.dtype == torch.bool and _packs(modules[index:]):
                return _run_packed(x, modules[index:-1], modules[-1])
            x = module(x)
        return x

    def to_parts(self) -> list[nn.Module]:
        return list(self)


def _packs(modules: list[nn.Module]) -> bool:
    *layers, head = modules
    stochastic = all(type(layer) is LogicLayer and layer.sampler == "gumbel" and layer.training for layer in layers)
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
