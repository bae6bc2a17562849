"""Simplifies stages into a netlist of AND, XOR and table nodes, whose inversions sit on the edges.

A signal is a number: 0 is the constant false, 1 to `inputs` are the input bits, and the nodes follow. A literal is
`2 * signal`, plus 1 where it is inverted.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from . import truth
from .gates import TRUTH
from .head import Head
from .stage import Stage


@dataclass(frozen=True, eq=False)
class Netlist:
    """Nodes in order of depth.

    Attributes:
        inputs: The number of input bits.
        is_xor: [nodes]. An XOR's operands are never inverted.
        tables: [nodes]: 0 for an AND or an XOR. Otherwise, bit c is the output where operand i carries bit i of c. A
            table reads all of its 3 to 6 operands, and they are never inverted.
        operands: [the largest fan-in, nodes] literals, and 0 where a node has fewer.
        levels: Nodes `levels[d]` to `levels[d + 1]` have d + 1 nodes on their longest path from an input.
        voters: The literals that vote, sum by sum. None is constant.
        weights: Their weights, all positive.
        starts: [sums + 1]: where the voters of each sum begin.
        bias: [sums]: the votes that are always cast.
    """

    inputs: int
    is_xor: np.ndarray
    tables: np.ndarray
    operands: np.ndarray
    levels: np.ndarray
    voters: np.ndarray
    weights: np.ndarray
    starts: np.ndarray
    bias: np.ndarray

    @property
    def nodes(self) -> int:
        return len(self.is_xor)

    @property
    def first_node(self) -> int:
        return self.inputs + 1

    @property
    def signals(self) -> int:
        return self.first_node + self.nodes

    @cached_property
    def level_slices(self) -> list[slice]:
        return [slice(start, end) for start, end in pairwise(self.levels)]

    def inputs_read(self) -> np.ndarray:
        """The input bits that any node or vote reads, in order."""
        signals = np.concatenate([self.operands.ravel(), self.voters]) >> 1
        return np.unique(signals[(signals > 0) & (signals < self.first_node)]) - 1

    def on_inputs(self, kept: np.ndarray) -> "Netlist":
        """The same over only these input bits, in order, which include all that are read."""
        renamed = np.zeros(self.signals, np.int64)
        renamed[np.r_[kept + 1, self.first_node : self.signals]] = np.arange(len(kept) + self.nodes) + 1
        operands, voters = (2 * renamed[literals >> 1] + (literals & 1) for literals in (self.operands, self.voters))
        return replace(self, inputs=len(kept), operands=operands, voters=voters)

    def votes(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """The literals that vote for a sum, and their weights."""
        own = slice(self.starts[index], self.starts[index + 1])
        return self.voters[own], self.weights[own]

    def planes(self, index: int) -> list[np.ndarray]:
        """For each power of two, from 1 upward, the literals whose weight for a sum contains it."""
        literals, weights = self.votes(index)
        return [literals[weights >> power & 1 == 1] for power in range(int(weights.max(initial=0)).bit_length())]


def simplify(stages: Sequence[Stage], head: Head) -> Netlist:
    """Folds constants, wires and inversions, merges equal nodes, and drops dead ones. No vote changes."""
    builder, literals = _build(stages)
    # A negative weight is a positive one on the inverse, less a constant.
    literals, weights = literals ^ (head.weights < 0), np.abs(head.weights.astype(np.int64))
    bias = head.bias + head.by_sum(head.weights.clip(max=0) + weights * (literals == 1))
    live = (literals > 1) & (weights > 0)
    return builder.finish(literals[live], weights[live], np.cumsum([0, *head.by_sum(live)]), bias)


def simplify_outputs(stages: Sequence[Stage]) -> Netlist:
    """Its `voters` are the outputs of the last stage, constant ones too."""
    builder, literals = _build(stages)
    return builder.finish(literals, np.ones_like(literals), np.array([0, len(literals)]), np.zeros(1, int))


def _build(stages: Sequence[Stage]) -> tuple["_Builder", np.ndarray]:
    builder = _Builder(stages[0].inputs, sum(stage.outputs for stage in stages))
    # One more at the end, for padding to read as wire -1.
    literals, end = np.zeros(len(builder.depths), np.int64), stages[0].inputs
    literals[:end] = 2 * np.arange(1, end + 1)
    for stage in stages:
        tables, wires = stage.unrolled()
        operands = literals[end - stage.inputs : end + 1][wires]
        add = builder.add_gates if stage.fan_in == 2 else builder.add_tables
        literals[end : end + stage.outputs] = add(tables, operands)
        end += stage.outputs
    return builder, literals[end - stages[-1].outputs : end]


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

_TABLES_AT_ONCE = 2**16


class _Builder:
    def __init__(self, inputs: int, most_nodes: int) -> None:
        self.inputs = inputs
        self.depths = np.zeros(inputs + 1 + most_nodes, np.int32)
        self.signals = inputs + 1
        self.batches: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        """`is_xor`, `tables` and `operands` of nodes that do not read each other."""
        # Every node so far, so that equal ones are merged across stages too. Gates go by a sorted key.
        self.known_keys, self.known_signals = np.array([np.iinfo(np.int64).max]), np.array([0])
        self.known_tables: dict[bytes, int] = {}

    def add_gates(self, gates: np.ndarray, operands: np.ndarray) -> np.ndarray:
        """The literals of `gates` applied to the literals [2, gates]."""
        a, b = operands
        for applies, substitution in [(a & 1, _INVERT_A), (b & 1, _INVERT_B), (a < 2, _ZERO_A), (b < 2, _ZERO_B)]:
            gates = np.where(applies, substitution[gates], gates)
        a, b = a & ~1, b & ~1
        gates = np.where(a == b, _SAME[gates], gates)
        reads_a, reads_b = _READS_A[gates], _READS_B[gates]
        literals = np.where(reads_a, a, np.where(reads_b, b, 0))
        real = np.flatnonzero(reads_a & reads_b)
        kinds = gates[real]
        literals[real] = 2 * self._gates(_IS_XOR[kinds], a[real] + _NEGATES_A[kinds], b[real] + _NEGATES_B[kinds])
        return literals + _INVERTED[gates]

    def add_tables(self, tables: np.ndarray, operands: np.ndarray) -> np.ndarray:
        """The literals of a stage's `tables` applied to the literals [fan-in, tables]."""
        if len(tables) > _TABLES_AT_ONCE:
            halves = slice(len(tables) // 2), slice(len(tables) // 2, None)
            return np.concatenate([self.add_tables(tables[half], operands[:, half]) for half in halves])
        entries, signals = truth.reduce(tables, operands)
        fan_in, literals = (signals > 0).sum(0), np.empty(len(tables), np.int64)
        wide = fan_in > 2
        gates = entries[~wide][:, [0, 2, 1, 3]] @ np.array([8, 4, 2, 1])
        literals[~wide] = self.add_gates(gates, 2 * signals[:2, ~wide])
        # Of a table and its inverse, only the one that gives 0 for zeros is kept.
        inverted = entries[wide, 0]
        own = (entries[wide] ^ inverted[:, None]) & (np.arange(entries.shape[1]) < 2 ** fan_in[wide, None])
        literals[wide] = 2 * self._tables(truth.pack(own), 2 * signals[:, wide]) + inverted
        return literals

    def _gates(self, is_xor: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        keys, which = np.unique(np.minimum(a, b) << 32 | np.maximum(a, b) << 1 | is_xor, return_inverse=True)
        places = np.searchsorted(self.known_keys, keys)
        signals, new = self.known_signals[places], self.known_keys[places] != keys
        keys = keys[new]
        operands = np.stack([keys >> 32, (keys & 0xFFFFFFFF) >> 1])
        signals[new] = self._append((keys & 1).astype(bool), np.zeros(len(keys), np.uint64), operands)
        self.known_keys = np.insert(self.known_keys, places[new], keys)
        self.known_signals = np.insert(self.known_signals, places[new], signals[new])
        return signals[which]

    def _tables(self, tables: np.ndarray, operands: np.ndarray) -> np.ndarray:
        keys = [row.tobytes().rstrip(b"\0") for row in np.column_stack([tables.view(np.int64), operands.T])]
        new = {key: index for index, key in enumerate(keys) if key not in self.known_tables}
        rows = np.array(list(new.values()), int)
        signals = self._append(np.zeros(len(rows), bool), tables[rows], operands[:, rows])
        self.known_tables.update(zip(new, signals.tolist(), strict=True))
        return np.array([self.known_tables[key] for key in keys], np.int64)

    def _append(self, is_xor: np.ndarray, tables: np.ndarray, operands: np.ndarray) -> np.ndarray:
        fresh = np.arange(self.signals, self.signals + len(tables))
        self.signals += len(fresh)
        self.depths[fresh] = self.depths[operands >> 1].max(0) + 1
        self.batches.append((is_xor, tables, operands))
        return fresh

    def finish(self, voters: np.ndarray, weights: np.ndarray, starts: np.ndarray, bias: np.ndarray) -> Netlist:
        first = self.inputs + 1
        alive = np.zeros(self.signals, bool)
        alive[voters >> 1] = True
        end, fan_in = self.signals, 2
        for _, tables, operands in reversed(self.batches):
            read = operands[:, alive[end - len(tables) : end]]
            alive[read >> 1] = True
            end, fan_in = end - len(tables), max(fan_in, read.any(1).sum())
        kept = np.flatnonzero(alive[first:])
        kept = kept[np.argsort(self.depths[first + kept], kind="stable")]
        renamed = np.arange(self.signals)
        renamed[first + kept] = first + np.arange(len(kept))
        is_xor, tables, parts = zip(*self.batches, strict=True)
        operands = np.hstack([np.pad(part[:fan_in], [(0, max(fan_in - len(part), 0)), (0, 0)]) for part in parts])
        operands, voters = (2 * renamed[literals >> 1] + (literals & 1) for literals in (operands[:, kept], voters))
        levels = np.cumsum(np.bincount(self.depths[first + kept], minlength=1))
        kinds = np.concatenate(is_xor)[kept], np.concatenate(tables)[kept]
        return Netlist(self.inputs, *kinds, operands, levels, voters, weights, starts, bias)
