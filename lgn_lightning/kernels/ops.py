"""Registers the training kernels as `torch.ops.lgn.*`, with their shapes and gradients."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .build import library
from .routes import route

_library = torch.library.Library("lgn", "DEF")


def refuse_second_derivative() -> None:
    if torch.is_grad_enabled():
        raise RuntimeError("the fused kernels have no second derivative; in float64 their twins run, which do")


class Op:
    """A registered op with a short cut for eager calls on plain tensors.

    The dispatcher's Python wrappers would double the step of a small network, and only tracing needs them.
    """

    def __init__(self, schema: str, fake: Callable[..., Any], implementation: Callable[..., Any]) -> None:
        name = implementation.__name__
        _library.define(name + schema, tags=(torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides))
        _library.impl(name, implementation, "CompositeExplicitAutograd")
        torch.library.register_fake(f"lgn::{name}", fake, lib=_library)
        self.registered = getattr(torch.ops.lgn, name).default
        self._plain = self._eager = implementation

    def register_autograd(self, save: Callable[..., None], gradient: Callable[..., Any]) -> None:
        torch.library.register_autograd(self.registered, gradient, setup_context=save, lib=_library)
        implementation = self._eager

        def forward(ctx: Any, *inputs: Any) -> Any:
            output = implementation(*inputs)
            save(ctx, inputs, output)
            return output

        def backward(ctx: Any, grad: Tensor) -> Any:
            refuse_second_derivative()
            return gradient(ctx, grad)

        methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        function: Any = type(implementation.__name__.title(), (torch.autograd.Function,), methods)
        self._eager = function.apply

    def __call__(self, *inputs: Any) -> Any:
        if torch.compiler.is_compiling() or type(inputs[0]) not in (Tensor, torch.nn.Parameter):
            return self.registered(*inputs)
        return self._eager(*inputs) if torch.is_grad_enabled() else self._plain(*inputs)


def _op(schema: str, fake: Callable[..., Any]) -> Callable[[Callable[..., Any]], Op]:
    return lambda implementation: Op(schema, fake, implementation)


def _native(tensor: Tensor) -> Any:
    ops = library("cpu" if tensor.is_cpu else tensor.device.type)
    if ops is None:
        raise RuntimeError(f"there are no fused kernels for {tensor.device}; call lgn_lightning.kernels.functional")
    return ops


def _gradient_type(x: Tensor) -> torch.dtype:
    return torch.float32 if x.dtype == torch.int32 else x.dtype


@_op(
    "(Tensor logits, Tensor table, Tensor? beta, Tensor? beta_factor, Tensor? seed) -> Tensor",
    lambda logits, table, *_: logits.new_empty(logits.shape[0], table.shape[1]),
)
def choose(logits: Tensor, table: Tensor, *noise: Tensor | None) -> Tensor:
    return _native(logits).choose.default(logits.contiguous(), table, *noise)


@_op(
    "(Tensor grad, Tensor logits, Tensor table, Tensor? beta, Tensor? beta_factor, Tensor? seed) -> (Tensor, Tensor)",
    lambda grad, logits, table, beta, beta_factor, seed: (
        logits.new_empty(logits.shape),
        logits.new_empty(0 if seed is None else (logits.shape[0] + 15) // 16),
    ),
)
def choose_backward(grad: Tensor, logits: Tensor, table: Tensor, *noise: Tensor | None) -> Any:
    return _native(logits).choose_backward.default(grad.contiguous(), logits.contiguous(), table, *noise)


@_op(
    "(Tensor x, SymInt batch, Tensor coefficients, Tensor wires, float grad_factor, bool discrete) -> Tensor",
    lambda x, batch, coefficients, *_: x.new_empty(coefficients.shape[0], x.shape[1]),
)
def dense(x: Tensor, batch: int, coefficients: Tensor, wires: Tensor, grad_factor: float, discrete: bool) -> Tensor:
    planned = route(wires, x.shape[0])
    return _native(x).dense.default(x.contiguous(), batch, coefficients.contiguous(), planned, discrete)


@_op(
    "(Tensor grad, Tensor x, Tensor coefficients, Tensor wires, float grad_factor, bool need_x) -> (Tensor, Tensor)",
    lambda grad, x, coefficients, wires, factor, need_x: (
        x.new_empty(x.shape[0] if need_x else 0, grad.shape[1], dtype=_gradient_type(x)),
        coefficients.new_empty(coefficients.shape),
    ),
)
def dense_backward(grad: Tensor, x: Tensor, coefficients: Tensor, wires: Tensor, factor: float, need_x: bool) -> Any:
    planned = route(wires, x.shape[0], verify=False)
    return _native(x).dense_backward.default(
        grad.contiguous(), x.contiguous(), coefficients.contiguous(), planned, need_x, factor
    )


@_op(
    "(Tensor x, SymInt batch, int groups, float scale) -> Tensor",
    lambda x, batch, groups, scale: x.new_empty(batch, groups, dtype=torch.float32),
)
def group_sum(x: Tensor, batch: int, groups: int, scale: float) -> Tensor:
    return _native(x).group_sum.default(x.contiguous(), batch, groups, scale)


@_op(
    "(Tensor grad, SymInt size, float scale, bool bfloat16) -> Tensor",
    lambda grad, size, scale, bfloat16: grad.new_empty(
        grad.shape[1] * size, grad.shape[0], dtype=torch.bfloat16 if bfloat16 else torch.float32
    ),
)
def group_sum_backward(grad: Tensor, size: int, scale: float, bfloat16: bool) -> Tensor:
    return _native(grad).group_sum_backward.default(grad.contiguous(), size, scale, bfloat16)


@_op(
    "(Tensor bits) -> Tensor",
    lambda bits: bits.new_empty(bits.shape[0], (bits.shape[1] + 31) // 32, dtype=torch.int32),
)
def pack(bits: Tensor) -> Tensor:
    return _native(bits).pack.default(bits.contiguous())


def _save_choice(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def choice_gradient(grad: Tensor, *inputs: Tensor | None) -> tuple[Tensor | None, ...]:
    """One gradient for each input of `choose`."""
    grad_logits, partial_sums = choose_backward(grad, *inputs)
    return grad_logits, None, None if inputs[-1] is None else partial_sums.sum(), None, None


def _save_dense(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, _, coefficients, wires, ctx.grad_factor, discrete = inputs
    ctx.save_for_backward(x, coefficients, wires)
    if discrete:
        ctx.mark_non_differentiable(output)


def _dense_gradient(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    need_x = ctx.needs_input_grad[0]
    grad_x, grad_coefficients = dense_backward(grad, *ctx.saved_tensors, ctx.grad_factor, need_x)
    return grad_x if need_x else None, None, grad_coefficients, None, None, None


def _save_groups(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, _, groups, scale = inputs
    ctx.arguments = (x.shape[0] // groups, scale, x.dtype == torch.bfloat16)


def _groups_gradient(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return group_sum_backward(grad, *ctx.arguments), None, None, None


choose.register_autograd(_save_choice, lambda ctx, grad: choice_gradient(grad, *ctx.saved_tensors))
dense.register_autograd(_save_dense, _dense_gradient)
group_sum.register_autograd(_save_groups, _groups_gradient)
