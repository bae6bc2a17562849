"""One table of gates in a circuit."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..checks import whole_number
from ..kernels.geometry import Sliding

MOST_GATES = 2**28
"""The most gates that a circuit may have once its windows are unrolled."""


def check_groups(width: int, classes: int) -> None:
    if width % classes or width == 0:
        below = width - width % classes
        nearest = f"{below} or {below + classes}" if below else f"{classes}"
        raise ValueError(f"{classes} classes do not divide a width of {width}; the nearest that fit: {nearest}")


@dataclass(frozen=True)
class Window:
    """A window that slides over the [channels, height, width] inputs of a stage. Padding reads as 0."""

    shape: tuple[int, int, int]
    size: tuple[int, int]
    stride: tuple[int, int] = (1, 1)
    padding: tuple[int, int] = (0, 0)

    def __post_init__(self) -> None:
        for name, length, least in [("shape", 3, 1), ("size", 2, 1), ("stride", 2, 1), ("padding", 2, 0)]:
            values = tuple(whole_number(f"a window's {name}", value, least) for value in getattr(self, name))
            if len(values) != length:
                raise ValueError(f"a window's {name} has {length} numbers; got {values}")
            object.__setattr__(self, name, values)
        if min(self.grid) < 1:
            raise ValueError(f"a {self.size} window does not fit {self.shape[1:]} with a padding of {self.padding}")

    @property
    def sliding(self) -> Sliding:
        return Sliding(*self.size, *self.stride, *self.padding)

    @property
    def grid(self) -> tuple[int, int]:
        """The rows and columns of positions."""
        return self.sliding.grid(*self.shape[1:])

    @property
    def cells(self) -> int:
        return self.shape[0] * self.size[0] * self.size[1]

    def unroll(self, cells: np.ndarray) -> np.ndarray:
        """[..., rows, columns]: the input that each (channel, dy, dx) cell is at each position, or -1 for padding."""
        channel, dy, dx = (part[..., None, None] for part in np.unravel_index(cells, (self.shape[0], *self.size)))
        _, height, width = self.shape
        y = dy + np.arange(self.grid[0])[:, None] * self.stride[0] - self.padding[0]
        x = dx + np.arange(self.grid[1]) * self.stride[1] - self.padding[1]
        return np.where((y >= 0) & (y < height) & (x >= 0) & (x < width), (channel * height + y) * width + x, -1)


@dataclass(frozen=True, eq=False)
class Stage:
    """Gates that read the outputs of the stage before. The arrays are checked, copied and read-only.

    Attributes:
        inputs: The number of inputs.
        gates: [gates] gate numbers.
        wires: [2, gates]: the inputs a and b, or with a window, its cells.
        window: Repeats the table at each position; the outputs are then ordered (gate, row, column).
    """

    inputs: int
    gates: np.ndarray
    wires: np.ndarray
    window: Window | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "inputs", whole_number("a stage's inputs", self.inputs))
        if self.window and self.inputs != self.window.shape[0] * self.window.shape[1] * self.window.shape[2]:
            raise ValueError(f"a window over {self.window.shape} does not cover {self.inputs} inputs")
        self._freeze("gates", self.gates, 16, np.uint8)
        self._freeze("wires", self.wires, self.window.cells if self.window else self.inputs, np.int32)
        if self.gates.ndim != 1 or self.wires.shape != (2, len(self.gates)):
            raise ValueError(f"gates of shape {self.gates.shape} do not fit wires of shape {self.wires.shape}")
        whole_number("a stage's outputs", self.outputs, most=MOST_GATES)

    def _freeze(self, name: str, values: Any, limit: int, dtype: type) -> None:
        values = np.asarray(values)
        if values.dtype.kind not in "iu" or values.size == 0:
            raise ValueError(f"{name} must be integers, at least one; got {values.size} of {values.dtype}")
        if values.min() < 0 or values.max() >= min(limit, 2**31):
            raise ValueError(f"{name} are out of range: {values.min()} to {values.max()}, not 0 to {limit - 1}")
        values = values.astype(dtype, order="C")
        values.flags.writeable = False
        object.__setattr__(self, name, values)

    @property
    def outputs(self) -> int:
        return len(self.gates) * (self.window.grid[0] * self.window.grid[1] if self.window else 1)

    def unrolled(self) -> tuple[np.ndarray, np.ndarray]:
        """Gates [outputs] and wires [2, outputs] into the inputs. A wire of -1 reads 0."""
        if self.window is None:
            return self.gates, self.wires
        return self.gates.repeat(self.outputs // len(self.gates)), self.window.unroll(self.wires).reshape(2, -1)


def tree_stages(window: Window, gates: np.ndarray, leaves: np.ndarray) -> list[Stage]:
    """One stage per level of trees over a window. Their `gates` [trees, leaves - 1] go from the leaves to the root."""
    stages = []
    while (count := leaves.shape[1] // 2) > 0:
        stages.append(Stage(math.prod(window.shape), gates[:, :count].ravel(), leaves.reshape(-1, 2).T, window))
        window = Window((len(gates) * count, *window.grid), (1, 1))
        gates, leaves = gates[:, count:], np.arange(len(gates) * count).reshape(-1, count)
    return stages
