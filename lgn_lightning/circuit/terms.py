"""A circuit of one layer as a sum of terms. A term reads a few bits, and adds the number in that cell to one sum.

Tables on the same wires make one term, so a processor looks them all up at once.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from . import truth
from .head import MOST_WEIGHT, Head, Target
from .stage import Stage

_HIGHEST_DIGIT = MOST_WEIGHT.bit_length() - 1


@dataclass(frozen=True, eq=False)
class Terms:
    """
    Attributes:
        wires: [terms, fan-in] input bits. The first is the highest bit of a cell's number.
        sums, values: [terms, cells]: the sum that each cell adds to, and how much.
        bias: [sums].
    """

    wires: np.ndarray
    sums: np.ndarray
    values: np.ndarray
    bias: np.ndarray

    def __len__(self) -> int:
        return len(self.wires)

    @classmethod
    def of(cls, stage: Stage, head: Head) -> "Terms":
        tables, wires = stage.unrolled()
        values = truth.unpack(tables, stage.fan_in)[:, ::-1] * head.weights.astype(np.int32)[:, None]
        owners, live = np.arange(len(head.groups)).repeat(head.groups), values.any(1)
        # One row for each set of wires and each sum, in that order.
        keys, which = np.unique(np.column_stack([wires.T, owners])[live], axis=0, return_inverse=True)
        merged = np.zeros((len(keys), values.shape[1]), np.int32)
        np.add.at(merged, which.ravel(), values[live])
        # A cell that adds to several sums needs a term for each.
        is_first = np.diff(keys[:, :-1], axis=0, prepend=-2).any(1)
        group, before = is_first.cumsum() - 1, (merged != 0).cumsum(0) - (merged != 0)
        rows, cells = np.nonzero(merged)
        turns = (before - before[is_first][group])[rows, cells]
        _, firsts, term = np.unique(group[rows] * len(head.groups) + turns, return_index=True, return_inverse=True)
        sums = keys[rows[firsts], -1:].repeat(merged.shape[1], 1)
        added = np.zeros_like(sums)
        sums[term, cells], added[term, cells] = keys[rows, -1], merged[rows, cells]
        return cls(keys[rows[firsts], :-1], sums, added, head.bias.astype(np.int64))

    def to_tables(self, inputs: int, target: Target, tau: Any, offset: Any = 0.0) -> tuple[Stage, Head]:
        """A table for each term, sum and binary digit, in equal groups. The top digit of a value is its sign."""
        count, (term, cell) = len(target), np.nonzero(self.values)
        pairs, which = np.unique(self.sums[term, cell].astype(np.int64) * len(self) + term, return_inverse=True)
        values = np.zeros((len(pairs), self.values.shape[1]), np.int32)
        values[which, cell] = self.values[term, cell]
        signs = np.frexp(np.maximum(values, ~values).max(1))[1]
        part, digit = np.nonzero(np.arange(signs.max(initial=0) + 1) <= signs[:, None])
        entries = truth.pack((values[part, ::-1] >> digit[:, None].astype(np.int32) & 1).astype(bool))
        # A digit that is worth more than the largest weight takes several tables.
        kept = np.arange(len(part)).repeat((entries != 0) << (digit - _HIGHEST_DIGIT).clip(0))
        worth = np.where(digit == signs[part], -1, 1) << digit.clip(max=_HIGHEST_DIGIT)
        owners, term = np.divmod(pairs[part[kept]], max(len(self), 1))
        size = int(np.bincount(owners).max(initial=1))
        places = owners * size + np.arange(len(owners)) - np.searchsorted(owners, owners)
        tables, weights = np.zeros(count * size, np.uint64), np.zeros(count * size, np.int16)
        wires = np.zeros((count * size, self.wires.shape[1]), np.int32)
        tables[places], wires[places], weights[places] = entries[kept], self.wires[term], worth[kept]
        return Stage(inputs, tables, wires.T), Head(target, np.full(count, size), weights, self.bias, tau, offset)
