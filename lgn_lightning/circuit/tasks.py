"""Compiles a netlist for `ops/cuda/infer.cu`: depth by depth, in tasks that may all run at the same time.

A task is a few instructions with one code. Either they store their results, or they vote for one sum and need no slot.
"""

from dataclasses import dataclass

import numpy as np

from .instructions import Instructions, fuse
from .netlist import Netlist
from .program import Op
from .slots import Step, assign_slots

_TASK = np.dtype([("first", "i4"), ("sum", "i4"), *((name, "i2") for name in ("count", "code", "inverted", "power"))])
_GATES_PER_TASK, _TABLES_PER_TASK = 128, 32
_STORED = -1


@dataclass(frozen=True, eq=False)
class Tasks:
    """
    Attributes:
        tasks: int32 [tasks, 4], each a `Task` of `ops/backend.h`.
        starts: int32 [depths + 1]: where the tasks of each depth begin.
        operands: [rows, 4], uint16 where they fit and else int32. A gate has the row (a, b, c, result). A table has
            three: its inputs and in the eighth place its result, then its entries. Under COUNT, a is the vote.
        inputs: The input bits that are read. Each lies in the slot of its number.
        slots: The wires that are held at once.
    """

    tasks: np.ndarray
    starts: np.ndarray
    operands: np.ndarray
    inputs: np.ndarray
    slots: int


def compile_tasks(netlist: Netlist) -> Tasks:
    instructions = fuse(netlist)
    signals, kinds, depths = _work(netlist, instructions)
    is_plain = kinds["code"] == Op.COUNT
    reads = np.where(is_plain[:, None], 0, instructions.operands[signals])
    reads[is_plain, 0] = signals[is_plain]
    # Sorted by their first operand too, neighbouring lanes read neighbouring slots.
    order = np.lexsort((reads[:, 0], kinds["code"], kinds["inverted"], kinds["power"], kinds["sum"], depths))
    signals, kinds, depths, reads = signals[order], kinds[order], depths[order], reads[order]

    is_stored = kinds["sum"] == _STORED
    parts = np.split(np.arange(len(signals)), np.flatnonzero(np.diff(depths)) + 1)
    steps = [Step(signals[part[is_stored[part]]], reads[part[~is_stored[part]]].ravel()) for part in parts]
    slot_of, slots = assign_slots(netlist, instructions, steps, in_order=False)

    is_table = kinds["code"] >= Op.TABLE
    sizes = np.where(is_table, 3, 1)
    kinds["first"] = first = np.cumsum(sizes) - sizes
    operands = np.zeros((sizes.sum(), 4), np.uint16 if slots <= 2**16 else np.int32)
    for index, column in enumerate(slot_of.clip(min=0)[reads.T]):
        has_it = is_table | (index < 3)
        operands[first[has_it] + index // 4, index % 4] = column[has_it]
    operands[(first + is_table)[is_stored], 3] = slot_of[signals[is_stored]]
    operands[first[is_table] + 2] = instructions.pieces(signals[is_table])

    tasks, task_depths = _in_tasks(kinds, depths, np.where(is_table, _TABLES_PER_TASK, _GATES_PER_TASK))
    starts = np.searchsorted(task_depths, [*np.unique(task_depths), np.inf]).astype(np.int32)
    return Tasks(tasks.view(np.int32).reshape(-1, 4), starts, operands, netlist.inputs_read(), int(slots))


def _work(netlist: Netlist, instructions: Instructions) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each result to store and each vote to count: its signal, the kind of task that takes it, and its depth."""
    only_votes = instructions.only_vote(netlist)
    stored = np.flatnonzero((instructions.depths > 0) & ~only_votes)
    powers = np.arange(int(netlist.weights.max(initial=0)).bit_length())
    places, votes = np.nonzero(netlist.weights >> powers[:, None] & 1)
    voters = netlist.voters[votes] >> 1
    signals = np.concatenate([stored, voters])
    kinds = np.zeros(len(signals), _TASK)
    storing, voting = kinds[: len(stored)], kinds[len(stored) :]
    storing["sum"], storing["code"] = _STORED, instructions.codes[stored]
    voting["sum"], voting["power"] = np.searchsorted(netlist.starts, votes, "right") - 1, places
    voting["code"] = np.where(only_votes[voters], instructions.codes[voters], Op.COUNT)
    voting["inverted"] = netlist.voters[votes] & 1
    depths = instructions.depths[stored]
    # All votes come last, which makes their tasks few and full.
    return signals, kinds, np.pad(depths, (0, len(voters)), constant_values=depths.max(initial=0) + 1)


def _in_tasks(kinds: np.ndarray, depths: np.ndarray, most: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Joins neighbours of one kind and depth, up to so many. Returns the tasks and their depths."""
    keys = np.stack([depths, *(kinds[name] for name in ("sum", "power", "inverted", "code"))])
    differs, places = np.diff(keys, prepend=-2).any(0), np.arange(len(kinds))
    begins = np.flatnonzero((places - np.maximum.accumulate(places * differs)) % most == 0)
    tasks = kinds[begins]
    tasks["count"] = np.diff(begins, append=len(kinds))
    return tasks, depths[begins]
