"""Runs a compiled circuit: the bit-sliced kernel, or its twin. `ops/runtime/circuit.h` defines the program."""

from copy import copy
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import torch
from torch import Tensor

from .build import library

COUNT, COUNT_INVERTED, CLOSE, WINDOW = 24, 25, 26, 27
_TWIN_BYTES = 2**26


@dataclass(frozen=True)
class Program:
    runs: Tensor
    """int32 [runs, 2]: code and count. Always on the CPU."""
    operands: Tensor
    """Slot numbers: uint16 where they fit, else int32."""
    bias: Tensor
    """int32 [classes]"""
    slots: int

    def to(self, device: torch.device) -> Self:
        return replace(self, operands=self.operands.to(device), bias=self.bias.to(device))


def infer(program: Program, rows: Tensor, cuts: Tensor) -> tuple[Tensor, Tensor]:
    """Votes [N, classes] and winners [N] for uint8 rows. Input bit `k * columns + c` is `rows[:, c] > cuts[k]`."""
    native = library(rows.device.type)
    if native is None:
        return infer_twin(program, rows, cuts)
    return native.infer.default(rows.contiguous(), cuts, program.runs, program.operands, program.bias, program.slots)


def infer_twin(program: Program, rows: Tensor, cuts: Tensor) -> tuple[Tensor, Tensor]:
    chunks = rows.split(max(1, _TWIN_BYTES // program.slots))
    votes = torch.cat([_run_twin(program, (chunk.t() > cuts[:, None, None]).flatten(0, 1)) for chunk in chunks])
    return votes, votes.argmax(1).int()


def _run_twin(program: Program, bits: Tensor) -> Tensor:
    slots = bits.new_empty(program.slots, bits.shape[1])
    slots[: len(bits)] = bits
    votes = program.bias.repeat(bits.shape[1], 1)
    operands, runs, current = _Operands(program.operands), iter(program.runs.tolist()), 0
    for code, count in runs:
        if code == WINDOW:
            operands = _run_window(list(islice(runs, count)), operands, slots)
        elif code == CLOSE:
            current += 1
        elif code >= COUNT:
            votes[:, current] += (slots[operands.take(count)] ^ (code == COUNT_INVERTED)).sum(0)
        else:
            _run_gates(code, count, operands, slots)
    return votes


class _Operands:
    def __init__(self, operands: Tensor) -> None:
        self._left = operands.long()

    def take(self, count: int) -> Tensor:
        taken, self._left = self._left[:count], self._left[count:]
        return taken

    def columns(self, count: int, width: int) -> Tensor:
        return self.take(count * width).view(count, width).t()


def _run_gates(code: int, count: int, operands: _Operands, slots: Tensor) -> None:
    outer, inner = divmod(code, 4)
    at = operands.columns(count, 4 if outer else 3)
    value = _combine(inner, slots[at[0]], slots[at[1]])
    if outer:
        c = slots[at[2]]
        value = c & ~value if outer == 3 else _combine(outer - 1 - (outer > 3), value, c)
    slots[at[-1]] = value


def _run_window(runs: list[list[int]], operands: _Operands, slots: Tensor) -> _Operands:
    """Returns the operands that follow. `ops/runtime/windows.h` defines a window's own."""
    height, width, rows, columns, down, across, above, before, first, taps = operands.take(10).tolist()
    own, start = slots[first:], operands
    for position in range(rows * columns):
        operands = copy(start)
        for _ in range(taps):
            dy, dx, count = operands.take(3).tolist()
            y, x = position // columns * down + dy - above, position % columns * across + dx - before
            channels, targets = operands.columns(count, 2)
            own[targets] = slots[channels + y * width + x] if 0 <= y < height and 0 <= x < width else False
        sources, kinds, channels = operands.columns(int(operands.take(1)), 3)
        for code, count in runs:
            _run_gates(code, count, operands, own)
        slots[channels + position] = own[sources] & (kinds[:, None] < 2) ^ (kinds[:, None] % 2 == 1)
    return operands


def _combine(inner: int, a: Tensor, b: Tensor) -> Tensor:
    return a & b if inner == 0 else a & ~b if inner == 1 else ~(a | b) if inner == 2 else a ^ b
