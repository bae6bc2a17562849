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
        tables: Uint64 [rounds, classes]. Bit c is the output where wire i carries bit i of c. For terms, int32
            [rounds, outputs, cells]: the votes of each such c.
    """

    wires: np.ndarray
    tables: np.ndarray

    @classmethod
    def none(cls, classes: int, fan_in: int) -> "Nodes":
        return cls(np.zeros((0, classes, fan_in), np.int32), np.zeros((0, classes), np.uint64))

    @classmethod
    def no_terms(cls, outputs: int, fan_in: int) -> "Nodes":
        return cls(np.zeros((0, outputs, fan_in), np.int32), np.zeros((0, outputs, 2**fan_in), np.int32))

    def __len__(self) -> int:
        return len(self.tables)

    def __getitem__(self, rounds: slice) -> "Nodes":
        return Nodes(self.wires[rounds], self.tables[rounds])

    def __add__(self, later: "Nodes") -> "Nodes":
        return Nodes(np.concatenate([self.wires, later.wires]), np.concatenate([self.tables, later.tables]))

    def padded(self, rounds: int) -> "Nodes":
        """A copy with room for so many rounds."""
        more = max(rounds - len(self), 0)
        return self + Nodes(*(np.zeros((more, *one.shape[1:]), one.dtype) for one in (self.wires, self.tables)))


@dataclass(frozen=True)
class Sweep:
    """
    Attributes:
        labels: [rows] class indices, or float32 [rows, classes] probabilities.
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


@dataclass(frozen=True)
class Boost:
    """Fits terms one after another. Of a `Sweep` it takes the settings of the search, and no rows.

    Attributes:
        scores: Int32 [outputs, rows]: the votes before the first term.
        targets: Likewise: votes, or with a `curve`, its means.
        weights: Int32 [rows].
        curve: For labels, int32 [2 * reach + 1, 2]: the mean and its slope at each score from -reach to reach.
        searches: Whether the terms choose their wires, or keep them.
        entries: The units of gain, about, that each search gets.
        rate: The 256ths of Newton's step that a cell takes.
        ridge: Added to the curvature of each cell.
        most_value: Of a cell, either way.
    """

    scores: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    curve: np.ndarray | None
    searches: bool
    entries: int
    rate: int
    ridge: int
    most_value: int = 2**12 - 1

    @property
    def reach(self) -> int:
        return 0 if self.curve is None else len(self.curve) // 2
