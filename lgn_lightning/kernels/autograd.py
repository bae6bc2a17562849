"""Pairs the ops with their backward ops. `torch.compile` traces these functions as they are."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from . import ops
from .rows import autocasts_to_bfloat16


def _refuse_second_derivative() -> None:
    if torch.is_grad_enabled():
        raise RuntimeError("the fused kernels have no second derivative; in float64 their twins run, which do")


def _choice_gradient(results: Iterator[Tensor], seed: Tensor | None) -> tuple[Tensor | None, ...]:
    return next(results), None, None, None if seed is None else next(results).sum(), None, None


class Choose(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *choice: Any) -> Tensor:
        ctx.save_for_backward(*choice)
        return ops.choose(*choice)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        _refuse_second_derivative()
        return _choice_gradient(iter(ops.choose_backward(grad, *(choice := ctx.saved_tensors))), choice[-1])


class Layers(torch.autograd.Function):
    """Dense layers, and a head if there are `groups`. The tensors are each layer's wires, then each one's choice.

    Bool input becomes packed bits, on which autograd could not carry a gradient from node to node.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, factors: list[float], groups: int, scale: float, *tensors: Any) -> Tensor:
        rows, count = ops.pack(x) if x.dtype == torch.bool else x, len(factors)
        *saved, output = ops.stack(rows, x.shape[1], tensors[count:], tensors[:count], groups, scale)
        ctx.save_for_backward(rows, *tensors, *saved)
        ctx.arguments, ctx.bfloat16 = (groups, scale, factors), autocasts_to_bfloat16(x)
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        _refuse_second_derivative()
        (rows, *tensors), need_x, count = ctx.saved_tensors, ctx.needs_input_grad[0], len(ctx.arguments[-1])
        end = count * (1 + ops.CHOICE_FIELDS)
        wires, choices, saved = tensors[:count], tensors[count:end], tensors[end:]
        results = iter(ops.stack_backward(grad, rows, saved, choices, wires, *ctx.arguments, need_x, ctx.bfloat16))
        grad_x, seeds = next(results), choices[ops.CHOICE_FIELDS - 1 :: ops.CHOICE_FIELDS]
        gradients = [one for seed in seeds for one in _choice_gradient(results, seed)]
        return grad_x if need_x else None, *[None] * (3 + count), *gradients


class GroupSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, groups: int, scale: float) -> Tensor:
        ctx.arguments = x.shape[0] // groups, scale, x.dtype == torch.bfloat16
        return ops.group_sum(x, x.shape[1], groups, scale)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        _refuse_second_derivative()
        return ops.group_sum_backward(grad, *ctx.arguments), None, None


class Blend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weights: Tensor, candidates: Tensor, least: float, bfloat16: bool) -> Tensor:
        rows = ops.pack(x) if x.dtype == torch.bool else x
        ctx.save_for_backward(rows, weights, candidates)
        ctx.least = least
        return ops.blend(rows, x.shape[1], weights, candidates, least, bfloat16)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        _refuse_second_derivative()
        need_x, need_weights = ctx.needs_input_grad[:2]
        grad_x, grad_weights = ops.blend_backward(grad, *ctx.saved_tensors, ctx.least, need_x, need_weights)
        return grad_x if need_x else None, grad_weights if need_weights else None, None, None, None


class Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, entries: Tensor, wires: Tensor | None, factor: float) -> Tensor:
        ctx.save_for_backward(x, entries, wires)
        ctx.factor = factor
        return ops.lookup(x, entries, wires)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        _refuse_second_derivative()
        (x, entries, wires), need_x = ctx.saved_tensors, ctx.needs_input_grad[0]
        grad_x, grad_entries = ops.lookup_backward(grad, x, entries, wires, ctx.factor, need_x)
        if need_x and wires is not None:
            # Reading a wire is a blend of one candidate.
            grad_x, _ = ops.blend_backward(grad_x, x, entries.new_ones(wires.numel(), 1), wires, 0.0, True, False)
        return grad_x if need_x else None, grad_entries, None, None


class Conv(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, coefficients: Tensor, wires: Tensor, window: list[int], pool: list[int], factor: float
    ) -> Tensor:
        y, winners = ops.conv(x, coefficients, wires, window, pool, False)
        ctx.save_for_backward(x, coefficients, wires, winners)
        ctx.arguments = window, pool, factor
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        _refuse_second_derivative()
        need_x = ctx.needs_input_grad[0]
        grad_x, grad_coefficients = ops.conv_backward(grad, *ctx.saved_tensors, *ctx.arguments, need_x)
        return grad_x if need_x else None, grad_coefficients, None, None, None, None
