"""A circuit of one layer as a sum of terms. A term reads a few bits, and adds the number in that cell to one sum.

Tables on the same wires make one term, so a processor looks them all up at once.
"""

from dataclasses import dataclass

import numpy as np

from . import truth
from .head import Head, Target
from .stage import Stage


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

    def to_tables(self, inputs: int, target: Target, tau: float) -> tuple[Stage, Head]:
        """A table for each term, sum and binary digit, in equal groups. The top digit of a value is its sign."""
        digits, count = max(int(np.maximum(self.values, ~self.values).max(initial=0)).bit_length() + 1, 1), len(target)
        worth = np.append(2 ** np.arange(digits - 1), -(2 ** (digits - 1)))
        ones = (self.values[:, None] >> np.arange(digits)[:, None] & 1).astype(bool)
        entries = ones & (self.sums[:, None] == np.arange(count)[:, None, None, None])
        owners, term, digit = np.nonzero(entries.any(3))
        size = int(np.bincount(owners).max(initial=1))
        places = owners * size + np.arange(len(owners)) - np.searchsorted(owners, owners)
        tables, weights = np.zeros(count * size, np.uint64), np.zeros(count * size, np.int16)
        wires = np.zeros((count * size, self.wires.shape[1]), np.int32)
        tables[places] = truth.pack(entries[owners, term, digit, ::-1])
        wires[places], weights[places] = self.wires[term], worth[digit]
        return Stage(inputs, tables, wires.T), Head(target, np.full(count, size), weights, self.bias, tau)
