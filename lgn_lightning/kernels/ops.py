"""Registers the training kernels as `torch.ops.lgn.*`, with the shapes of their results."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..circuit.geometry import Sliding
from .registry import native, op
from .routes import readers, route
from .rows import as_rows, empty_rows, row_length, trimmed

Numbers = Sequence[int]
Tensors = Sequence[Tensor]
Choices = Sequence[Any]
"""The fields of each layer's `functional.Choice`, end to end."""

CHOICE_FIELDS = 6
_ABSENT = torch.empty(0, device="cpu")


@op(
    "(Tensor logits, Tensor table, Tensor? frozen, Tensor? beta, Tensor? beta_factor, Tensor? seed) -> Tensor",
    lambda logits, table, *_: logits.new_empty(logits.shape[0], table.shape[1]),
)
def choose(logits: Tensor, table: Tensor, *rest: Tensor | None) -> Tensor:
    return native(logits).choose.default(logits.contiguous(), table, *rest)


def _fake_choose_backward(grad: Tensor, logits: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    return logits.new_empty(logits.shape), logits.new_empty(0 if rest[-1] is None else (logits.shape[0] + 15) // 16)


@op(
    "(Tensor grad, Tensor logits, Tensor table, Tensor? frozen, Tensor? beta, Tensor? beta_factor, Tensor? seed)"
    " -> (Tensor, Tensor)",
    _fake_choose_backward,
)
def choose_backward(grad: Tensor, logits: Tensor, table: Tensor, *rest: Tensor | None) -> Any:
    return native(logits).choose_backward.default(grad.contiguous(), logits.contiguous(), table, *rest)


@op(
    "(Tensor x, Tensor coefficients, Tensor wires) -> Tensor",
    lambda x, coefficients, wires: empty_rows(x, coefficients.shape[0], x.shape[1], x.dtype),
)
def discrete(x: Tensor, coefficients: Tensor, wires: Tensor) -> Tensor:
    planned = route([wires], x.shape[0])
    return trimmed(native(x).discrete.default(as_rows(x), coefficients.contiguous(), planned), x.shape[1])


def listed(choices: Choices) -> list[Tensor]:
    """As the native ops take them."""
    return [_ABSENT if one is None else one.contiguous() for one in choices]


def _fake_stack(x: Tensor, batch: int, choices: Choices, wires: Tensors, groups: int, scale: float) -> list[Tensor]:
    results, length = [], x.shape[1] if x.dtype == torch.int32 else row_length(batch, x.dtype)
    for logits, table in zip(choices[::CHOICE_FIELDS], choices[1::CHOICE_FIELDS], strict=True):
        results += [logits.new_empty(logits.shape[0], table.shape[1]), x.new_empty(logits.shape[0], length)]
    last = logits.new_empty(batch, groups) if groups else empty_rows(x, logits.shape[0], batch, x.dtype)
    return [*results[:-1], last]


@op("(Tensor x, SymInt batch, Tensor?[] choices, Tensor[] wires, int groups, float scale) -> Tensor[]", _fake_stack)
def stack(x: Tensor, batch: int, choices: Choices, wires: Tensors, groups: int, scale: float) -> list[Tensor]:
    """What the backward op needs, and last the scores of so many `groups`, or without any the last layer's rows."""
    results = native(x).stack.default(as_rows(x), batch, listed(choices), route(wires, x.shape[0]), groups, scale)
    return results if groups else [*results[:-1], trimmed(results[-1], batch)]


def _fake_stack_backward(
    grad: Tensor, x: Tensor, saved: Tensors, choices: Choices, wires: Tensors, groups: int, *rest: Any
) -> list[Tensor]:
    *_, need_x, bfloat16 = rest
    dtype = x.dtype if x.dtype != torch.int32 else torch.bfloat16 if bfloat16 else torch.float32
    results = [empty_rows(x, x.shape[0] if need_x else 0, grad.shape[0 if groups else 1], dtype)]
    for start in range(0, len(choices), CHOICE_FIELDS):
        choice = choices[start : start + CHOICE_FIELDS]
        results += _fake_choose_backward(grad, *choice)[: 1 if choice[-1] is None else 2]
    return results


@op(
    "(Tensor grad, Tensor x, Tensor[] saved, Tensor?[] choices, Tensor[] wires, int groups, float scale,"
    " float[] factors, bool need_x, bool bfloat16) -> Tensor[]",
    _fake_stack_backward,
)
def stack_backward(
    grad: Tensor, x: Tensor, saved: Tensors, choices: Choices, wires: Tensors, groups: int, *rest: Any
) -> list[Tensor]:
    """The gradient of x, then for each layer that of its logits and, if it samples, the parts of its β's."""
    grad, planned = grad.contiguous() if groups else as_rows(grad), route(wires, x.shape[0], verify=False)
    results = native(x).stack_backward.default(grad, as_rows(x), saved, listed(choices), planned, groups, *rest)
    trimmed(results[0], grad.shape[0 if groups else 1])
    return results


@op(
    "(Tensor x, SymInt batch, Tensor weights, Tensor candidates, float least, bool bfloat16) -> Tensor",
    lambda x, batch, weights, candidates, least, bfloat16: empty_rows(
        x, weights.shape[0], batch, torch.bfloat16 if bfloat16 else torch.float32
    ),
)
def blend(x: Tensor, batch: int, weights: Tensor, candidates: Tensor, least: float, bfloat16: bool) -> Tensor:
    planned = readers([candidates], x.shape[0])
    return trimmed(native(x).blend.default(as_rows(x), batch, weights.contiguous(), planned, least, bfloat16), batch)


@op(
    "(Tensor grad, Tensor x, Tensor weights, Tensor candidates, float least, bool need_x, bool need_weights)"
    " -> (Tensor, Tensor)",
    lambda grad, x, weights, candidates, least, need_x, need_weights: (
        empty_rows(x, x.shape[0] if need_x else 0, grad.shape[1], grad.dtype),
        weights.new_empty(len(weights) if need_weights else 0, weights.shape[1]),
    ),
)
def blend_backward(
    grad: Tensor, x: Tensor, weights: Tensor, candidates: Tensor, least: float, need_x: bool, need_weights: bool
) -> Any:
    planned = readers([candidates], x.shape[0], verify=False)
    grad_x, grad_weights = native(x).blend_backward.default(
        as_rows(grad), as_rows(x), weights.contiguous(), planned, least, need_x, need_weights
    )
    return trimmed(grad_x, grad.shape[1]), grad_weights


@op(
    "(Tensor x, Tensor entries, Tensor? wires) -> Tensor",
    lambda x, entries, wires: empty_rows(x, entries.shape[0], x.shape[1], x.dtype),
)
def lookup(x: Tensor, entries: Tensor, wires: Tensor | None) -> Tensor:
    planned = None if wires is None else readers([wires], x.shape[0])
    return trimmed(native(x).lookup.default(as_rows(x), entries.contiguous(), planned), x.shape[1])


@op(
    "(Tensor grad, Tensor x, Tensor entries, Tensor? wires, float grad_factor, bool need_x) -> (Tensor, Tensor)",
    lambda grad, x, entries, wires, factor, need_x: (
        empty_rows(x, (x.shape[0] if wires is None else wires.numel()) if need_x else 0, x.shape[1], x.dtype),
        entries.new_empty(entries.shape),
    ),
)
def lookup_backward(grad: Tensor, x: Tensor, entries: Tensor, wires: Tensor | None, factor: float, need_x: bool) -> Any:
    """The first gradient has a row for each wire."""
    planned = None if wires is None else readers([wires], x.shape[0], verify=False)
    grad_x, grad_entries = native(x).lookup_backward.default(
        as_rows(grad), as_rows(x), entries.contiguous(), planned, need_x, factor
    )
    return trimmed(grad_x, x.shape[1]), grad_entries


def _fake_conv(x: Tensor, coefficients: Tensor, wires: Tensor, window: Numbers, pool: Numbers, *_: Any) -> Any:
    kernels, grid = coefficients.shape[0], Sliding(*pool).grid(*Sliding(*window).grid(*x.shape[1:3]))
    winners = x.new_empty(kernels if pool[0] * pool[1] > 1 else 0, *grid, x.shape[3], dtype=torch.uint8)
    return x.new_empty(kernels, *grid, x.shape[3]), winners


@op(
    "(Tensor x, Tensor coefficients, Tensor wires, int[] window, int[] pool, bool discrete) -> (Tensor, Tensor)",
    _fake_conv,
)
def conv(x: Tensor, coefficients: Tensor, wires: Tensor, window: Numbers, pool: Numbers, discrete: bool) -> Any:
    planned = readers([wires], x.shape[0] * window[0] * window[1])
    return native(x).conv.default(x.contiguous(), coefficients.contiguous(), planned, window, pool, discrete)


@op(
    "(Tensor grad, Tensor x, Tensor coefficients, Tensor wires, Tensor winners, int[] window, int[] pool,"
    " float grad_factor, bool need_x) -> (Tensor, Tensor)",
    lambda grad, x, coefficients, *rest: (
        x.new_empty(x.shape[0] if rest[-1] else 0, *x.shape[1:]),
        coefficients.new_empty(coefficients.shape),
    ),
)
def conv_backward(
    grad: Tensor,
    x: Tensor,
    coefficients: Tensor,
    wires: Tensor,
    winners: Tensor,
    window: Numbers,
    pool: Numbers,
    factor: float,
    need_x: bool,
) -> Any:
    planned = readers([wires], x.shape[0] * window[0] * window[1], verify=False)
    return native(x).conv_backward.default(
        grad.contiguous(), x.contiguous(), coefficients.contiguous(), planned, winners, window, pool, need_x, factor
    )


@op(
    "(Tensor x, SymInt batch, int groups, float scale) -> Tensor",
    lambda x, batch, groups, scale: x.new_empty(batch, groups, dtype=torch.float32),
)
def group_sum(x: Tensor, batch: int, groups: int, scale: float) -> Tensor:
    return native(x).group_sum.default(as_rows(x), batch, groups, scale)


@op(
    "(Tensor grad, SymInt size, float scale, bool bfloat16) -> Tensor",
    lambda grad, size, scale, bfloat16: empty_rows(
        grad, grad.shape[1] * size, grad.shape[0], torch.bfloat16 if bfloat16 else torch.float32
    ),
)
def group_sum_backward(grad: Tensor, size: int, scale: float, bfloat16: bool) -> Tensor:
    return trimmed(native(grad).group_sum_backward.default(grad.contiguous(), size, scale, bfloat16), grad.shape[0])


@op(
    "(Tensor bits) -> Tensor",
    lambda bits: bits.new_empty(bits.shape[0], (bits.shape[1] + 31) // 32, dtype=torch.int32),
)
def pack(bits: Tensor) -> Tensor:
    return native(bits).pack.default(bits.contiguous())
