"""Pairs the ops with their backward ops. `torch.compile` traces these functions as they are."""

from typing import Any

import torch
from torch import Tensor

from . import ops

_CHOICE = 6  # tensors: the fields of `functional.Choice`


def _refuse_second_derivative() -> None:
    if torch.is_grad_enabled():
        raise RuntimeError("the fused kernels have no second derivative; in float64 their twins run, which do")


def _choice_gradient(grad: Tensor, *choice: Tensor | None) -> tuple[Tensor | None, ...]:
    grad_logits, partial_sums = ops.choose_backward(grad, *choice)
    return grad_logits, None, None, None if choice[-1] is None else partial_sums.sum(), None, None


class Choose(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *choice: Any) -> Tensor:
        ctx.save_for_backward(*choice)
        return ops.choose(*choice)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        _refuse_second_derivative()
        return _choice_gradient(grad, *ctx.saved_tensors)


class Layers(torch.autograd.Function):
    """Any number of dense layers and perhaps a `head`, as one node of the graph. A layer is its wires and its choice.

    That halves a layer's Python overhead. Bool input becomes packed bits, on which autograd could not carry a gradient
    from node to node. A head hands the last layer one row of gradient per class, and not one per gate.
    """

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, factors: tuple[float, ...], head: tuple[int, float] | None, *tensors: Any
    ) -> Tensor:
        batch, saved = x.shape[1], []
        rows_per_class = x.shape[0] // head[0] if head and not factors else 1
        x = ops.pack(x) if x.dtype == torch.bool else x
        for start in range(0, len(tensors), _CHOICE + 1):
            wires, *choice = tensors[start : start + _CHOICE + 1]
            coefficients = ops.choose(*choice)
            saved += [x, coefficients, wires, *choice]
            x = ops.dense(x, batch, coefficients, wires, False)
        ctx.save_for_backward(*saved)
        ctx.factors, ctx.head = factors, (rows_per_class, head[1], x.dtype == torch.bfloat16) if head else None
        return ops.group_sum(x, batch, *head) if head else x

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        _refuse_second_derivative()
        saved, gradients = ctx.saved_tensors, []  # type: ignore[var-annotated]
        grad = ops.group_sum_backward(grad, *ctx.head) if ctx.head else grad
        for index in reversed(range(len(ctx.factors))):
            x, coefficients, wires, *choice = saved[(_CHOICE + 3) * index : (_CHOICE + 3) * (index + 1)]
            need_x = index > 0 or ctx.needs_input_grad[0]
            grad, grad_coefficients = ops.dense_backward(grad, x, coefficients, wires, ctx.factors[index], need_x)
            gradients = [None, *_choice_gradient(grad_coefficients, *choice), *gradients]
        return grad if ctx.needs_input_grad[0] else None, None, None, *gradients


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
        need_x = ctx.needs_input_grad[0]
        grad_x, grad_weights = ops.blend_backward(grad, *ctx.saved_tensors, ctx.least, need_x)
        return grad_x if need_x else None, grad_weights, None, None, None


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
