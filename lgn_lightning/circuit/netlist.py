"""Simplifies stages into a netlist of AND and XOR nodes whose inversions sit on the edges.

A signal is a number: 0 is the constant false, 1 to `inputs` are the input bits, and the nodes follow. A literal is
`2 * signal`, plus 1 where it is inverted.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..gates import TRUTH
from .stage import Stage


@dataclass(frozen=True, eq=False)
class Netlist:
    """Nodes in order of depth.

    Attributes:
        inputs: The number of input bits.
        is_xor: [nodes]. An XOR's operands are never inverted.
        operands: [2, nodes] literals.
        levels: Nodes `levels[d]` to `levels[d + 1]` have d + 1 gates on their longest path from an input.
        votes: [classes, group] literals.
    """

    inputs: int
    is_xor: np.ndarray
    operands: np.ndarray
    levels: np.ndarray
    votes: np.ndarray

    @property
    def first_node(self) -> int:
        return self.inputs + 1

    @property
    def signals(self) -> int:
        return self.first_node + len(self.is_xor)

    @cached_property
    def level_slices(self) -> list[slice]:
        return [slice(start, end) for start, end in zip(self.levels[:-1], self.levels[1:], strict=True)]

    @cached_property
    def bias(self) -> np.ndarray:
        """[classes]: the votes that are always cast."""
        return (self.votes == 1).sum(1)

    def inputs_read(self) -> np.ndarray:
        """The input bits that any node or vote reads, in order."""
        signals = np.concatenate([self.operands.ravel(), self.votes.ravel()]) >> 1
        return np.unique(signals[(signals > 0) & (signals < self.first_node)]) - 1

    def live_votes(self, index: int) -> np.ndarray:
        """The literals that vote for a class and are not constant."""
        return self.votes[index][self.votes[index] > 1]


def simplify(stages: Sequence[Stage], classes: int) -> Netlist:
    """Folds constants, wires and inversions, merges equal gates, and drops dead ones. No vote changes."""
    builder = _Builder(stages[0].inputs, sum(stage.outputs for stage in stages))
    literals = 2 * np.arange(1, stages[0].inputs + 1)
    for stage in stages:
        gates, wires = stage.unrolled()
        a, b = np.append(literals, 0)[wires]
        literals = builder.add(gates, a, b)
    return builder.finish(literals.reshape(classes, -1))


def _substitute(a_becomes: Sequence[int], b_becomes: Sequence[int]) -> np.ndarray:
    """For each gate, the gate that results when a and b are replaced by these truth tables."""
    return TRUTH[:, 2 * np.array(a_becomes) + np.array(b_becomes)] @ np.array([8, 4, 2, 1])


_A, _B, _NOT_A, _NOT_B, _ZERO = (0, 0, 1, 1), (0, 1, 0, 1), (1, 1, 0, 0), (1, 0, 1, 0), (0, 0, 0, 0)
_INVERT_A, _INVERT_B = _substitute(_NOT_A, _B), _substitute(_A, _NOT_B)
_ZERO_A, _ZERO_B, _SAME = _substitute(_ZERO, _B), _substitute(_A, _ZERO), _substitute(_A, _A)

# Every gate is an optional inversion of: false, a, b, a XOR b, or an AND that picks one row of the truth table.
_ONES = TRUTH.sum(1)
_READS_A, _READS_B = np.arange(16) != _INVERT_A, np.arange(16) != _INVERT_B
_IS_XOR = _READS_A & _READS_B & (_ONES == 2)
_INVERTED = np.where(_ONES % 2 == 1, _ONES == 3, TRUTH[:, 0])
_ROW = (_INVERTED[:, None] != TRUTH).argmax(1)
_NEGATES_A, _NEGATES_B = ~_IS_XOR & (_ROW // 2 == 0), ~_IS_XOR & (_ROW % 2 == 0)


class _Builder:
    def __init__(self, inputs: int, most_nodes: int) -> None:
        self.inputs = inputs
        self.depths = np.zeros(inputs + 1 + most_nodes, np.int32)
        self.signals = inputs + 1
        self.batches: list[np.ndarray] = []
        # Every node so far, by sorted key: equal gates are merged across stages too.
        self.known_keys, self.known_signals = np.array([np.iinfo(np.int64).max]), np.array([0])

    def add(self, gates: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The literals of `gates` applied to the literals a and b."""
        for applies, substitution in [(a & 1, _INVERT_A), (b & 1, _INVERT_B), (a < 2, _ZERO_A), (b < 2, _ZERO_B)]:
            gates = np.where(applies, substitution[gates], gates)
        a, b = a & ~1, b & ~1
        gates = np.where(a == b, _SAME[gates], gates)
        reads_a, reads_b = _READS_A[gates], _READS_B[gates]
        literals = np.where(reads_a, a, np.where(reads_b, b, 0))
        real = np.flatnonzero(reads_a & reads_b)
        kinds = gates[real]
        literals[real] = 2 * self._nodes(_IS_XOR[kinds], a[real] + _NEGATES_A[kinds], b[real] + _NEGATES_B[kinds])
        return literals + _INVERTED[gates]

    def _nodes(self, is_xor: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        keys, which = np.unique(np.minimum(a, b) << 32 | np.maximum(a, b) << 1 | is_xor, return_inverse=True)
        places = np.searchsorted(self.known_keys, keys)
        signals, new = self.known_signals[places], self.known_keys[places] != keys
        fresh = np.arange(self.signals, self.signals + new.sum())
        signals[new], self.signals = fresh, self.signals + len(fresh)
        self.depths[fresh] = self.depths[_operands(keys[new]) >> 1].max(0) + 1
        self.batches.append(keys[new])
        self.known_keys = np.insert(self.known_keys, places[new], keys[new])
        self.known_signals = np.insert(self.known_signals, places[new], fresh)
        return signals[which]

    def finish(self, votes: np.ndarray) -> Netlist:
        first = self.inputs + 1
        alive = np.zeros(self.signals, bool)
        alive[votes >> 1] = True
        end = self.signals
        for batch in reversed(self.batches):
            alive[_operands(batch[alive[end - len(batch) : end]]) >> 1] = True
            end -= len(batch)
        kept = first + np.flatnonzero(alive[first:])
        kept = kept[np.argsort(self.depths[kept], kind="stable")]
        renamed = np.arange(self.signals)
        renamed[kept] = first + np.arange(len(kept))
        keys = np.concatenate(self.batches)[kept - first]
        operands, votes = (2 * renamed[literals >> 1] + (literals & 1) for literals in (_operands(keys), votes))
        levels = np.cumsum(np.bincount(self.depths[kept], minlength=1))
        return Netlist(self.inputs, (keys & 1).astype(bool), operands, levels, votes)


def _operands(keys: np.ndarray) -> np.ndarray:
    return np.stack([keys >> 32, (keys & 0xFFFFFFFF) >> 1])
