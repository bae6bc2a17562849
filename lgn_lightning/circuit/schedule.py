"""Compiles a netlist into the program of `ops/runtime/codes.h`.

The engine's time goes into moving slots between caches, so instructions that only cast a vote run in small batches,
each counted while it is still in the nearest cache.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .instructions import Instructions, fuse
from .netlist import Netlist
from .program import Fragment, Op, Program, table_pieces
from .slots import Step, assign_slots

_VOTES_PER_BATCH = 128


@dataclass(frozen=True)
class _Step(Step):
    """With its instructions sorted by code, and a last code."""

    inverted: bool = False
    then: int | None = None


def compile_program(netlist: Netlist) -> Program:
    return compile_votes(netlist).program(netlist.bias)


def compile_votes(netlist: Netlist, first_slot: int = 0) -> Fragment:
    instructions = fuse(netlist)
    steps = list(_order(netlist, instructions))
    slot_of, slots = assign_slots(netlist, instructions, steps)
    return _emit(instructions, steps, first_slot + slot_of, first_slot + slots)


def compile_outputs(netlist: Netlist) -> tuple[Fragment, np.ndarray]:
    """Code that counts nothing, and the slot in which it leaves each voter's signal. A constant's slot is 0."""
    instructions, outputs = fuse(netlist), netlist.voters >> 1
    steps = list(_by_depth(instructions, instructions.depths > 0))
    slot_of, slots = assign_slots(netlist, instructions, [*steps, _Step(outputs[:0], outputs[outputs > 0])])
    return _emit(instructions, steps, slot_of, slots), slot_of[outputs].clip(min=0)


def _emit(instructions: Instructions, steps: list[_Step], slot_of: np.ndarray, slots: int) -> Fragment:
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
            tables = instructions.pieces(step.results)
            pieces = np.where(tables.any(1), table_pieces(present.sum(1) - 1), 0)
            rows, present = np.hstack([rows, tables]), np.hstack([present, np.arange(4) < pieces[:, None]])
        operands += [rows[present], slot_of[step.counted]]
    return Fragment(runs, np.concatenate(operands), slots)


def _by_depth(instructions: Instructions, wanted: np.ndarray) -> Iterator[_Step]:
    chosen = np.flatnonzero(wanted)
    chosen = chosen[np.lexsort((instructions.codes[chosen], instructions.depths[chosen]))]
    for results in np.split(chosen, np.flatnonzero(np.diff(instructions.depths[chosen])) + 1):
        yield _Step(results, chosen[:0])


def _order(netlist: Netlist, instructions: Instructions) -> Iterator[_Step]:
    codes, depths, only_votes = instructions.codes, instructions.depths, instructions.only_vote(netlist)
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
                for start in range(0, len(voters), _VOTES_PER_BATCH):
                    counted = voters[start : start + _VOTES_PER_BATCH]
                    yield _Step(counted[only_votes[counted]], counted, inverted)
        yield _Step(nothing, nothing, then=Op.CLOSE)
