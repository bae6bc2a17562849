"""What one sweep of the search works on, for the native code and its twin alike."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

LINE_BITS, MOST_UNITS, MOST_ENTRIES, MOST_ROWS = 512, 15, 30_000, 2**22

AddUp = Callable[[np.ndarray], None]
"""Replaces int16 sums by their totals over all processes."""


@dataclass
class Nodes:
    """One voting layer. Round r holds one node for each class.

    Attributes:
        wires: Int32 [rounds, classes, fan-in].
        tables: Uint64 [rounds, classes]. Bit c is the output where wire i carries bit i of c.
    """

    wires: np.ndarray
    tables: np.ndarray

    @classmethod
    def none(cls, classes: int, fan_in: int) -> "Nodes":
        return cls(np.zeros((0, classes, fan_in), np.int32), np.zeros((0, classes), np.uint64))

    def __len__(self) -> int:
        return len(self.tables)

    def padded(self, rounds: int) -> "Nodes":
        """A copy with room for so many rounds."""
        more = max(rounds - len(self), 0)
        return Nodes(np.pad(self.wires, [(0, more), (0, 0), (0, 0)]), np.pad(self.tables, [(0, more), (0, 0)]))


@dataclass(frozen=True)
class Sweep:
    """
    Attributes:
        labels: [rows] class indices.
        units: Float32 [rows]: the whole units that a gain of 1 is worth, at most `MOST_UNITS`.
        order: The rounds to fit. One that is new must be the next after the last, and none may follow itself.
        seed: Of the rounding, and of which wires and features are tried.
        tau: Votes divided by this are the logits.
        searches: The wires that an existing node chooses again. A new one chooses them all.
        tiles_searched: How many tiles of 512 features each search looks at. The first is that of the wire
            to replace. A new node keeps to the same tiles for all its wires.
        share: Of their features, the 256ths that it may take.
        shrink: The units of gain that count as no evidence. Noise grows with a node's units, so one is added for
            every 2,048 of those.
        opening: The price, in units, of a feature that no node reads yet.
        most_entries: The most units of gain that one node is fitted to.
        first_row: The number of this process's first row.
        add_up: Given where several processes each hold some of the rows.
    """

    labels: np.ndarray
    units: np.ndarray
    order: np.ndarray
    seed: int
    tau: float
    searches: int = 1
    tiles_searched: int = 1
    share: int = 256
    shrink: int = 4
    opening: int = 0
    most_entries: int = MOST_ENTRIES
    first_row: int = 0
    add_up: AddUp | None = None

    @property
    def slope(self) -> int:
        """What half a vote adds to the bits of a float32, to multiply it by exp(1 / (2 tau))."""
        return int(np.clip(round(2**23 / np.log(2) / (2 * self.tau)), 1, 2**28))
