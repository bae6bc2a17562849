"""Compiles a netlist into the program of `ops/runtime/codes.h`.

The engine's time goes into moving slots between caches, so the schedule moves as few as it can:

- a node with one reader is fused into it, as a three-input instruction;
- a result overwrites an operand that has just been read for the last time, or else the slot freed most recently;
- instructions that only cast a vote run in small batches, each counted while it is still in the nearest cache.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .netlist import Netlist
from .program import FEWEST_TABLE_INPUTS, Fragment, Op, Program, table_pieces

_VOTES_PER_BATCH = 128
_INNER_XOR, _OUTER_XOR = 3, 5


@dataclass(frozen=True)
class _Instructions:
    """One row per signal, though only those of unfused nodes are run. An absent operand is signal 0."""

    codes: np.ndarray
    operands: np.ndarray
    tables: np.ndarray
    depths: np.ndarray
    """0 for a signal that is no instruction."""


@dataclass(frozen=True)
class _Step:
    """Instructions that do not depend on each other, sorted by code; the votes to count after them; and a last code."""

    results: np.ndarray
    counted: np.ndarray
    inverted: bool = False
    then: int | None = None


def compile_program(netlist: Netlist, in_order: bool = True) -> Program:
    """With `in_order` off, the instructions of a run may execute at the same time, as they do on a GPU."""
    return compile_votes(netlist, in_order).program(netlist.bias)


def compile_votes(netlist: Netlist, in_order: bool = True, first_slot: int = 0) -> Fragment:
    instructions = _fuse(netlist)
    steps = list(_order(netlist, instructions, _VOTES_PER_BATCH if in_order else len(netlist.voters) + 1))
    slot_of, slots = _assign_slots(netlist, instructions, steps, in_order)
    return _emit(instructions, steps, first_slot + slot_of, first_slot + slots)


def compile_outputs(netlist: Netlist) -> tuple[Fragment, np.ndarray]:
    """Code that counts nothing, and the slot in which it leaves each voter's signal. A constant's slot is 0."""
    instructions, outputs = _fuse(netlist), netlist.voters >> 1
    steps = list(_by_depth(instructions, instructions.depths > 0))
    slot_of, slots = _assign_slots(netlist, instructions, [*steps, _Step(outputs[:0], outputs[outputs > 0])], True)
    return _emit(instructions, steps, slot_of, slots), slot_of[outputs].clip(min=0)


def _emit(instructions: _Instructions, steps: list[_Step], slot_of: np.ndarray, slots: int) -> Fragment:
    runs: list[tuple[int, int]] = []
    operands = []
    for step in steps:
        codes, counts = np.unique(instructions.codes[step.results], return_counts=True)
        runs += zip(codes, counts, strict=True)
        if len(step.counted):
            runs.append((Op.COUNT_INVERTED if step.inverted else Op.COUNT, len(step.counted)))
        if step.then:
            runs.append((step.then, 0))
        signals = np.column_stack([instructions.operands[step.results], step.results])
        rows, present = slot_of[signals], signals > 0
        if len(codes) and codes[-1] >= Op.TABLE:
            tables = instructions.tables[step.results].astype("<u8").view("<u2").reshape(len(rows), -1)
            pieces = np.where(tables.any(1), table_pieces(present.sum(1) - 1), 0)
            rows, present = np.hstack([rows, tables]), np.hstack([present, np.arange(4) < pieces[:, None]])
        operands += [rows[present], slot_of[step.counted]]
    return Fragment(runs, np.concatenate(operands), slots)


def _fuse(netlist: Netlist) -> _Instructions:
    first, signals = netlist.first_node, netlist.signals
    readers = np.bincount(np.concatenate([netlist.operands.ravel(), netlist.voters]) >> 1, minlength=signals)
    fusable, codes, depths = np.zeros(signals, bool), np.zeros(signals, np.uint8), np.zeros(signals, np.int32)
    operands = np.zeros((signals, max(3, len(netlist.operands))), np.int64)
    for level in netlist.level_slices:
        nodes, is_gate = np.arange(level.start, level.stop) + first, netlist.tables[level] == 0
        is_xor, x, y = netlist.is_xor[level], netlist.operands[0][level], netlist.operands[1][level]
        fused = is_gate & (fusable[x >> 1] | fusable[y >> 1])
        # The fused operand goes first. A plain AND has its inverted operand second.
        swap = np.where(fused, ~fusable[x >> 1], (x & 1) > (y & 1))
        x, y = np.where(swap, [y, x], [x, y])
        inner = np.where(is_xor, _INNER_XOR, (x & 1) + (y & 1))
        outer = np.where(is_xor, _OUTER_XOR, 1 + 2 * (x & 1) + (y & 1))
        codes[nodes] = np.where(fused, 4 * outer + codes[x >> 1], inner)
        with_child, alone = np.column_stack([operands[x >> 1, :2], y >> 1]), np.column_stack([x >> 1, y >> 1, 0 * x])
        operands[nodes, :3] = np.where(fused[:, None], with_child, alone)
        if len(tables := nodes[~is_gate]):
            operands[tables] = netlist.operands[:, tables - first].T >> 1
            codes[tables] = Op.TABLE + (operands[tables] > 0).sum(1) - FEWEST_TABLE_INPUTS
        depths[nodes] = depths[operands[nodes]].max(1) + 1
        depths[x[fused] >> 1] = 0
        fusable[nodes] = is_gate & ~fused & (readers[nodes] == 1)
    return _Instructions(codes, operands, np.pad(netlist.tables, (first, 0)), depths)


def _by_depth(instructions: _Instructions, wanted: np.ndarray) -> Iterator[_Step]:
    chosen = np.flatnonzero(wanted)
    chosen = chosen[np.lexsort((instructions.codes[chosen], instructions.depths[chosen]))]
    for results in np.split(chosen, np.flatnonzero(np.diff(instructions.depths[chosen])) + 1):
        yield _Step(results, chosen[:0])


def _order(netlist: Netlist, instructions: _Instructions, batch: int) -> Iterator[_Step]:
    codes, depths = instructions.codes, instructions.depths
    readers = np.bincount(instructions.operands[depths > 0].ravel(), minlength=netlist.signals)
    votes_cast = np.bincount(netlist.voters >> 1, np.bitwise_count(netlist.weights), netlist.signals)
    only_votes = (depths > 0) & (readers == 0) & (votes_cast == 1)
    nothing = np.zeros(0, np.int64)
    yield from _by_depth(instructions, (depths > 0) & ~only_votes)
    for index in range(len(netlist.bias)):
        # By Horner's rule: the heaviest votes first, and the tally doubles before each lighter kind.
        for place, literals in enumerate(reversed(netlist.planes(index))):
            if place:
                yield _Step(nothing, nothing, then=Op.DOUBLE)
            for inverted in (False, True):
                voters = literals[literals & 1 == inverted] >> 1
                voters = voters[np.lexsort((codes[voters], only_votes[voters]))]
                for start in range(0, len(voters), batch):
                    counted = voters[start : start + batch]
                    yield _Step(counted[only_votes[counted]], counted, inverted)
        yield _Step(nothing, nothing, then=Op.CLOSE)


def _assign_slots(
    netlist: Netlist, instructions: _Instructions, steps: list[_Step], in_order: bool
) -> tuple[np.ndarray, int]:
    """Each signal's slot, and the number of slots."""
    reads = [(instructions.operands[step.results].ravel(), step.counted) for step in steps]
    timeline = np.concatenate([part for parts in reads for part in parts])
    last_read = np.full(netlist.signals, -1)
    np.maximum.at(last_read, timeline, np.arange(len(timeline)))
    last_read[0] = len(timeline)

    slot_of = np.arange(-1, netlist.signals - 1)
    free = _FreeSlots(netlist.inputs, netlist.signals)
    free.give(np.flatnonzero(last_read[1 : netlist.first_node] < 0))
    now = 0
    for step, (read, counted) in zip(steps, reads, strict=True):
        operands = read.reshape(-1, instructions.operands.shape[1])
        dying = (last_read[read] == now + np.arange(len(read))).reshape(operands.shape)
        heirs = np.flatnonzero(dying.any(1) & in_order)
        inherited = dying[heirs].argmax(1)
        slot_of[np.delete(step.results, heirs)] = free.take(len(operands) - len(heirs))
        slot_of[step.results[heirs]] = slot_of[operands[heirs, inherited]]
        dying[heirs, inherited] = False
        free.give(slot_of[operands[dying]])
        now += len(read)
        free.give(slot_of[counted[last_read[counted] == now + np.arange(len(counted))]])
        now += len(counted)
    return slot_of, free.slots


class _FreeSlots:
    """A stack of free slots, over an endless supply of new ones."""

    def __init__(self, slots: int, most: int) -> None:
        self.slots, self._stack, self._size = slots, np.empty(most, np.int64), 0

    def give(self, slots: np.ndarray) -> None:
        self._stack[self._size : self._size + len(slots)] = slots
        self._size += len(slots)

    def take(self, count: int) -> np.ndarray:
        reused = min(count, self._size)
        self._size, self.slots = self._size - reused, self.slots + count - reused
        new = np.arange(self.slots - count + reused, self.slots)
        return np.concatenate([self._stack[self._size : self._size + reused], new])
