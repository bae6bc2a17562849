"""What the layers call: the fused op where there is one, and its twin otherwise. Activations are [wires, batch]."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import ops, twin
from .build import library
from .geometry import Sliding
from .registry import refuse_second_derivative

_FUSED_TYPES = (torch.float32, torch.bfloat16)


@torch.compiler.assume_constant_result
def has_kernels(device: torch.device) -> bool:
    return library(device.type) is not None


class Choice(NamedTuple):
    """What picks a layer's gates in one pass. Without the last three, it is the softmax mixture."""

    logits: Tensor
    table: Tensor
    beta: Tensor | None = None
    beta_factor: Tensor | None = None
    seed: Tensor | None = None


def choose(choice: Choice) -> Tensor:
    """[gates, terms] coefficients: of the softmax mixture, or of one sampled gate (straight-through)."""
    if choice.logits.dtype == torch.float64:
        return twin.choose(*choice)
    logits, table = choice.logits.float(), choice.table.float()
    beta, factor = (None if part is None else part.float() for part in (choice.beta, choice.beta_factor))
    return (ops.choose if has_kernels(choice.logits.device) else twin.choose)(logits, table, beta, factor, choice.seed)


def dense(x: Tensor, coefficients: Tensor, wires: Tensor, grad_factor: float = 1.0, discrete: bool = False) -> Tensor:
    """One layer of gates. With `discrete`, inputs are first rounded to bits and there is no gradient."""
    if x.dtype in _FUSED_TYPES and coefficients.dtype == torch.float32 and has_kernels(x.device):
        return ops.dense(x, x.shape[1], coefficients, wires, grad_factor, discrete)
    return twin.dense(x, coefficients, wires, grad_factor, discrete)


def blend(x: Tensor, weights: Tensor, candidates: Tensor, least: float, dtype: torch.dtype) -> Tensor:
    """[slots, batch] of this type: each slot's weighted sum of its candidate rows. Bool input is read as packed bits.

    Weights under `least` count as 0, and get no gradient.
    """
    if dtype in _FUSED_TYPES and weights.dtype == torch.float32 and has_kernels(x.device):
        rows = ops.pack(x) if x.dtype == torch.bool else x.to(dtype)
        return ops.blend(rows, x.shape[1], weights, candidates, least, dtype == torch.bfloat16)
    return twin.blend(x.to(dtype), weights, candidates.view(weights.shape), least)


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
    if x.dtype in _FUSED_TYPES and coefficients.dtype == torch.float32 and has_kernels(x.device):
        return ops.conv(x.contiguous(), coefficients, wires, list(window), list(pool), grad_factor, discrete)[0]
    return twin.conv(x, coefficients, wires, window, pool, grad_factor, discrete)


def group_sum(x: Tensor, groups: int, scale: float) -> Tensor:
    """[batch, groups] scaled sums, in float32 or wider."""
    if x.dtype in _FUSED_TYPES and has_kernels(x.device):
        return ops.group_sum(x, x.shape[1], groups, scale)
    return twin.group_sum(x, groups, scale)


def layer(x: Tensor, choice: Choice, wires: Tensor, grad_factor: float) -> Tensor:
    """`dense` of `choose`."""
    if x.dtype in _FUSED_TYPES and _is_fused(choice):
        return _Layers.apply(x, (grad_factor,), None, wires, *choice)
    return dense(x, choose(choice), wires, grad_factor)


def stack(x: Tensor, layers: Sequence[tuple[Choice, Tensor, float]], groups: int, scale: float) -> Tensor:
    """Layers, then `group_sum`. Bool input needs sampled layers, and then only bits are kept for the backward pass."""
    if x.dtype in (torch.bool, *_FUSED_TYPES) and all(_is_fused(choice) for choice, _, _ in layers):
        tensors = [tensor for choice, wires, _ in layers for tensor in (wires, *choice)]
        return _Layers.apply(x, tuple(factor for _, _, factor in layers), (groups, scale), *tensors)
    x = x.to(layers[0][0].logits.dtype) if x.dtype == torch.bool else x
    for arguments in layers:
        x = layer(x, *arguments)
    return group_sum(x, groups, scale)


def _is_fused(choice: Choice) -> bool:
    return choice.logits.dtype == torch.float32 and has_kernels(choice.logits.device)


class _Layers(torch.autograd.Function):
    """Layers as one node of the graph, each given as its wires and its `Choice`.

    That halves a layer's Python overhead. Bool input becomes packed bits, on which autograd could not carry a gradient
    from node to node. A `head` hands the last layer one row of gradient per class, and not one per gate.
    """

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, factors: tuple[float, ...], head: tuple[int, float] | None, *tensors: Any
    ) -> Tensor:
        batch, saved = x.shape[1], []
        x = ops.pack(x) if x.dtype == torch.bool else x
        for index in range(len(factors)):
            wires, *choice = tensors[6 * index : 6 * index + 6]
            coefficients = ops.choose(*choice)
            saved += [x, coefficients, wires, *choice]
            x = ops.dense(x, batch, coefficients, wires, 1.0, False)
        ctx.save_for_backward(*saved)
        ctx.factors, ctx.head = factors, (head[1], x.dtype == torch.bfloat16) if head else None
        return ops.group_sum(x, batch, *head) if head else x

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        refuse_second_derivative()
        saved, gradients = ctx.saved_tensors, []  # type: ignore[var-annotated]
        grad = ops.group_sum_backward(grad, 1, *ctx.head) if ctx.head else grad
        for index in reversed(range(len(ctx.factors))):
            x, coefficients, wires, *choice = saved[8 * index : 8 * index + 8]
            need_x = index > 0 or ctx.needs_input_grad[0]
            grad, grad_coefficients = ops.dense_backward(grad, x, coefficients, wires, ctx.factors[index], need_x)
            gradients = [None, *ops.choice_gradient(grad_coefficients, *choice), *gradients]
        return grad if ctx.needs_input_grad[0] else None, None, None, *gradients
