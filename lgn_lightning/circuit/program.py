"""A circuit as instructions for the interpreter of `ops/runtime`."""

import re
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ..common.resources import OPS

_CODES = re.findall(r"LGN_(\w+) = (\d+)", (OPS / "runtime" / "codes.h").read_text())
Op = SimpleNamespace(**{name: int(code) for name, code in _CODES})
"""The codes of `ops/runtime/codes.h`, which says what each does."""

TABLE_PIECE_BITS = 16
FEWEST_TABLE_INPUTS = 3


def table_pieces(fan_in: Any) -> Any:
    """The operands that hold a truth table."""
    return (2**fan_in + TABLE_PIECE_BITS - 1) // TABLE_PIECE_BITS


@dataclass(frozen=True, eq=False)
class Program:
    """
    Attributes:
        runs: int32 [runs, 2]: a code and a count.
        operands: Slot numbers and truth tables: uint16 where they fit, else int32.
        bias: int32 [sums].
        slots: The wires that are held at once.
    """

    runs: np.ndarray
    operands: np.ndarray
    bias: np.ndarray
    slots: int

    @cached_property
    def codes(self) -> set[int]:
        return set(self.runs[:, 0].tolist())


class Fragment(NamedTuple):
    """A part of a program."""

    runs: list[tuple[int, int]]
    operands: np.ndarray
    slots: int

    def program(self, bias: np.ndarray) -> Program:
        narrow = max(self.slots - 1, self.operands.max(initial=0)) < 2**16
        operands = self.operands.astype(np.uint16 if narrow else np.int32)
        return Program(np.array(self.runs, np.int32), operands, bias.astype(np.int32), int(self.slots))
