"""What the layers call: the fused op where there is one, and its twin otherwise. Activations are [wires, batch]."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import ops, twin
from .build import library

_FUSED_TYPES = (torch.float32, torch.bfloat16)


@torch.compiler.assume_constant_result
def has_kernels(device: torch.device) -> bool:
    return library(device.type) is not None


def choose(logits: Tensor, table: Tensor, noise_scale: Tensor | None = None, seed: Tensor | None = None) -> Tensor:
    """[gates, terms] coefficients: of the softmax mixture, or with noise, of one sampled gate (straight-through)."""
    if logits.dtype == torch.float64:
        return twin.choose(logits, table, noise_scale, seed)
    if logits.dtype != torch.float32:
        logits, table, noise_scale = logits.float(), table.float(), None if noise_scale is None else noise_scale.float()
    return (ops.choose if has_kernels(logits.device) else twin.choose)(logits, table, noise_scale, seed)


def dense(x: Tensor, coefficients: Tensor, wires: Tensor, grad_factor: float = 1.0, discrete: bool = False) -> Tensor:
    """One layer of gates. With `discrete`, inputs are first rounded to bits and there is no gradient."""
    if x.dtype in _FUSED_TYPES and coefficients.dtype == torch.float32 and has_kernels(x.device):
        return ops.dense(x.contiguous(), x.shape[1], coefficients, wires, grad_factor, discrete)
    return twin.dense(x, coefficients, wires, grad_factor, discrete)


def group_sum(x: Tensor, groups: int, scale: float) -> Tensor:
    """[batch, groups] scaled sums, in float32 or wider."""
    if x.dtype in _FUSED_TYPES and has_kernels(x.device):
        return ops.group_sum(x, x.shape[1], groups, scale)
    return twin.group_sum(x, groups, scale)


def packed_stack(
    bits: Tensor,
    coefficients: Sequence[Tensor],
    wires: Sequence[Tensor],
    grad_factors: Sequence[float],
    groups: int,
    scale: float,
) -> Tensor:
    """Layers of pure gates on bool input, then `group_sum`. Only bits are kept for the backward pass."""
    if coefficients[0].dtype == torch.float32 and has_kernels(bits.device):
        return _PackedStack.apply(bits, tuple(grad_factors), groups, scale, *coefficients, *wires)
    x = bits.to(coefficients[0].dtype)
    for layer in zip(coefficients, wires, grad_factors, strict=True):
        x = dense(x, *layer)
    return group_sum(x, groups, scale)


class _PackedStack(torch.autograd.Function):
    """One function for the whole stack, because autograd cannot carry a gradient on packed words."""

    @staticmethod
    def forward(ctx: Any, bits: Tensor, factors: tuple[float, ...], groups: int, scale: float, *tensors: Tensor) -> Any:
        depth, batch = len(factors), bits.shape[1]
        packed = [ops.pack(bits)]
        for index in range(depth):
            packed.append(ops.dense(packed[-1], batch, tensors[index], tensors[depth + index], 1.0, False))
        ctx.save_for_backward(*packed[:-1], *tensors)
        ctx.factors, ctx.size, ctx.scale = factors, packed[-1].shape[0] // groups, scale
        return ops.group_sum(packed[-1], batch, groups, scale)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        depth, saved = len(ctx.factors), ctx.saved_tensors
        grad = ops.group_sum_backward(grad, ctx.size, ctx.scale, False)
        by_layer = [None] * depth
        for index in reversed(range(depth)):
            grad, by_layer[index] = ops.dense_backward(grad, *saved[index::depth], ctx.factors[index], index > 0)
        return None, None, None, None, *by_layer, *[None] * depth
