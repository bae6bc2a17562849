"""One layer of lookup tables in a circuit."""

import math
from dataclasses import dataclass

import numpy as np

from ..common.arrays import integer_array
from ..common.checks import whole_number
from .gates import OR
from .geometry import Window

MOST_GATES = 2**28
"""The most tables that a circuit may have once its windows are unrolled."""
MOST_FAN_IN = 6
COPY, INVERT = 1, 2
"""The tables of one input that pass it on."""


@dataclass(frozen=True, eq=False)
class Stage:
    """Tables of 1 to 6 inputs. The arrays are checked, copied and read-only.

    A circuit's signals form one sequence: the input bits, then the outputs of each stage in turn. A stage sees the
    last `inputs` signals before it: the outputs of the stage before, or of as many earlier stages as it needs.

    Attributes:
        inputs: The number of signals that it sees.
        tables: [nodes] truth tables, for the inputs 0…00, 0…01 and so on, most significant bit first. A table of two
            inputs is the number of a gate.
        wires: [fan-in, nodes]: the inputs of each table, or with a window, its cells.
        window: Repeats the tables at each position; the outputs are then ordered (node, row, column).
    """

    inputs: int
    tables: np.ndarray
    wires: np.ndarray
    window: Window | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "inputs", whole_number("a stage's inputs", self.inputs, most=2 * MOST_GATES))
        if self.window and self.inputs != math.prod(self.window.shape):
            raise ValueError(f"a window over {self.window.shape} does not cover {self.inputs} inputs")
        last = min(self.window.cells if self.window else self.inputs, 2**31) - 1
        object.__setattr__(self, "wires", integer_array("wires", self.wires, 0, last, np.int32))
        if self.wires.ndim != 2 or self.wires.shape[1:] != np.shape(self.tables):
            raise ValueError(f"tables of shape {np.shape(self.tables)} do not fit wires of shape {self.wires.shape}")
        entries = 2 ** whole_number("a table's inputs", self.fan_in, most=MOST_FAN_IN)
        narrowest = np.min_scalar_type(2**entries - 1).type
        object.__setattr__(self, "tables", integer_array("tables", self.tables, 0, 2**entries - 1, narrowest))
        whole_number("a stage's outputs", self.outputs, most=MOST_GATES)

    @property
    def fan_in(self) -> int:
        return len(self.wires)

    @property
    def outputs(self) -> int:
        return len(self.tables) * (math.prod(self.window.grid) if self.window else 1)

    def unrolled(self) -> tuple[np.ndarray, np.ndarray]:
        """Tables [outputs] and wires [fan-in, outputs] into the inputs. A wire of -1 reads 0."""
        if self.window is None:
            return self.tables, self.wires
        wires = self.window.unroll(self.wires).reshape(self.fan_in, -1)
        return self.tables.repeat(self.outputs // len(self.tables)), wires

    def apply(self, bits: np.ndarray) -> np.ndarray:
        """Bool [N, outputs] for bool [N, inputs], one lookup at a time."""
        tables, wires = self.unrolled()
        zeros, places = ~np.pad(bits.T, [(0, 1), (0, 0)]), np.zeros((self.outputs, len(bits)), np.uint8)
        for wire in wires:
            places = 2 * places + zeros[wire]
        return (tables[:, None] >> places & 1).astype(bool).T


def tree_stages(window: Window, gates: np.ndarray, leaves: np.ndarray) -> list[Stage]:
    """One stage per level of trees over a window. Their `gates` [trees, leaves - 1] go from the leaves to the root."""
    stages = []
    while (count := leaves.shape[1] // 2) > 0:
        stages.append(Stage(math.prod(window.shape), gates[:, :count].ravel(), leaves.reshape(-1, 2).T, window))
        window = Window((len(gates) * count, *window.grid), (1, 1))
        gates, leaves = gates[:, count:], np.arange(len(gates) * count).reshape(-1, count)
    return stages


def pool_stages(window: Window) -> list[Stage]:
    """The OR of the window, in each channel."""
    channels, cells = window.shape[0], math.prod(window.size)
    # A tree has a power of two of leaves. Simplifying removes the ORs of the repeated ones.
    leaves = np.arange(max(2, 1 << (cells - 1).bit_length())).clip(max=cells - 1)
    return tree_stages(window, np.full((channels, len(leaves) - 1), OR), cells * np.arange(channels)[:, None] + leaves)
