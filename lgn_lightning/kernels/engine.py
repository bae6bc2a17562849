"""Runs a compiled circuit: the bit-sliced kernel, or its twin. `ops/runtime/circuit.h` defines the program."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from .build import library

COUNT, COUNT_INVERTED, CLOSE = 24, 25, 26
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
    operands, current = program.operands.long(), 0
    for code, count in program.runs.tolist():
        width = 1 if code >= COUNT else 3 if code < 4 else 4
        at, operands = operands[: count * width].view(count, width).t(), operands[count * width :]
        if code == CLOSE:
            current += 1
        elif code >= COUNT:
            votes[:, current] += (slots[at[0]] ^ (code == COUNT_INVERTED)).sum(0)
        else:
            outer, inner = divmod(code, 4)
            value = _combine(inner, slots[at[0]], slots[at[1]])
            if outer:
                c = slots[at[2]]
                value = c & ~value if outer == 3 else _combine(outer - 1 - (outer > 3), value, c)
            slots[at[-1]] = value
    return votes


def _combine(inner: int, a: Tensor, b: Tensor) -> Tensor:
    return a & b if inner == 0 else a & ~b if inner == 1 else ~(a | b) if inner == 2 else a ^ b
