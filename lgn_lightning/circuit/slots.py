"""Gives each signal a place in memory for as long as it is read.

A result overwrites an operand that has just been read for the last time, or else the slot freed most recently.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .instructions import Instructions
from .netlist import Netlist


@dataclass(frozen=True)
class Step:
    """Instructions that do not depend on each other, and the signals that are read after them to be counted."""

    results: np.ndarray
    counted: np.ndarray


def assign_slots(
    netlist: Netlist, instructions: Instructions, steps: Sequence[Step], in_order: bool = True
) -> tuple[np.ndarray, int]:
    """Each signal's slot, and the number of slots. Without `in_order`, all of a step may happen at the same time."""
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
        spare = dying if in_order else dying & (np.bincount(read)[operands] == 1)
        heirs = np.flatnonzero(spare.any(1))
        inherited = spare[heirs].argmax(1)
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
