"""What the layers call: the fused op where there is one, and its twin otherwise. Activations are [wires, batch]."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..circuit.geometry import Sliding
from . import autograd, ops, twin
from .paths import path_on

_FUSED_TYPES = (torch.float32, torch.bfloat16)


def has_kernels(device: torch.device) -> bool:
    return path_on(device) == "kernels"


def _on_cpu(value: Any) -> Any:
    if isinstance(value, Choice):
        return Choice(*map(_on_cpu, value))
    if type(value) in (list, tuple):
        return [_on_cpu(part) for part in value]
    return value.cpu() if isinstance(value, Tensor) else value


def _where_it_is_right[**Arguments](function: Callable[Arguments, Tensor]) -> Callable[Arguments, Tensor]:
    """Goes through the CPU for a device that failed its check."""

    @wraps(function)
    def call(*arguments: Any, **named: Any) -> Tensor:
        first = arguments[0] if isinstance(arguments[0], Tensor) else arguments[0].logits
        if first.is_cpu or path_on(first.device) != "cpu":
            return function(*arguments, **named)
        return function(*_on_cpu(arguments), **{name: _on_cpu(one) for name, one in named.items()}).to(first.device)

    return call


def _is_fused(x: Tensor, parameters: Tensor) -> bool:
    return x.dtype in _FUSED_TYPES and parameters.dtype == torch.float32 and has_kernels(x.device)


class Choice(NamedTuple):
    """What picks a layer's gates in one pass, in float32 or wider. Without the last three, the softmax mixture."""

    logits: Tensor
    table: Tensor
    frozen: Tensor | None = None
    beta: Tensor | None = None
    beta_factor: Tensor | None = None
    seed: Tensor | None = None


@_where_it_is_right
def choose(choice: Choice) -> Tensor:
    """[gates, terms] coefficients: of the softmax mixture, or of one sampled gate (straight-through)."""
    return (autograd.Choose.apply if _is_fused(choice.logits, choice.logits) else twin.choose)(*choice)


@_where_it_is_right
def layer(x: Tensor, choice: Choice, wires: Tensor, grad_factor: float = 1.0) -> Tensor:
    """One layer of relaxed gates."""
    if _is_fused(x, choice.logits):
        return autograd.Layers.apply(x, [grad_factor], 0, 1.0, wires, *choice)
    return twin.dense(x, choose(choice), wires, grad_factor, False)


@_where_it_is_right
def discrete_layer(x: Tensor, coefficients: Tensor, wires: Tensor) -> Tensor:
    """One layer of pure gates, on inputs that are first rounded to bits. It has no gradient."""
    if _is_fused(x, coefficients):
        return ops.discrete(x.detach(), coefficients, wires)
    return twin.dense(x, coefficients, wires, 1.0, True)


@_where_it_is_right
def blend(x: Tensor, weights: Tensor, candidates: Tensor, least: float, dtype: torch.dtype) -> Tensor:
    """[slots, batch] of this type: each slot's weighted sum of its candidate rows. Bool input is read as packed bits.

    Weights under `least` count as 0, and get no gradient.
    """
    if dtype in _FUSED_TYPES and _is_fused(weights, weights):
        rows = x if x.dtype == torch.bool else x.to(dtype)
        return autograd.Blend.apply(rows, weights, candidates, least, dtype == torch.bfloat16)
    return twin.blend(x.to(dtype), weights, candidates.view(weights.shape), least)


@_where_it_is_right
def lookup(x: Tensor, entries: Tensor, wires: Tensor | None, grad_factor: float = 1.0) -> Tensor:
    """One layer of relaxed lookup tables."""
    return (autograd.Lookup.apply if _is_fused(x, entries) else twin.lookup)(x, entries, wires, grad_factor)


@_where_it_is_right
def conv(
    x: Tensor,
    coefficients: Tensor,
    wires: Tensor,
    window: Sliding,
    pool: Sliding,
    grad_factor: float = 1.0,
    discrete: bool = False,
) -> Tensor:
    """Trees of gates over [channels, height, width, batch], then the largest value in each pool."""
    if not _is_fused(x, coefficients):
        return twin.conv(x, coefficients, wires, window, pool, grad_factor, discrete)
    if discrete:
        return ops.conv(x.detach().contiguous(), coefficients, wires, list(window), list(pool), True)[0]
    return autograd.Conv.apply(x.contiguous(), coefficients, wires, list(window), list(pool), grad_factor)


@_where_it_is_right
def group_sum(x: Tensor, groups: int, scale: float) -> Tensor:
    """[batch, groups] scaled sums, in float32 or wider."""
    if x.dtype in _FUSED_TYPES and has_kernels(x.device):
        return autograd.GroupSum.apply(x, groups, scale)
    return twin.group_sum(x, groups, scale)


@_where_it_is_right
def stack(x: Tensor, layers: Sequence[tuple[Choice, Tensor, float]], groups: int, scale: float) -> Tensor:
    """Layers, then `group_sum`. Bool input needs sampled layers, and then only bits are kept for the backward pass."""
    are_float32 = all(choice.logits.dtype == torch.float32 for choice, _, _ in layers)
    if x.dtype in (torch.bool, *_FUSED_TYPES) and are_float32 and has_kernels(x.device):
        tensors = [wires for _, wires, _ in layers] + [tensor for choice, _, _ in layers for tensor in choice]
        return autograd.Layers.apply(x, [factor for _, _, factor in layers], groups, scale, *tensors)
    x = x.to(layers[0][0].logits.dtype) if x.dtype == torch.bool else x
    for arguments in layers:
        x = layer(x, *arguments)
    return group_sum(x, groups, scale)
