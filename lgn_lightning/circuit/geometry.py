"""How a window moves over an image."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..common.checks import whole_number


class Sliding(NamedTuple):
    """In the order that the kernels take. The default visits each pixel once."""

    height: int = 1
    width: int = 1
    row_stride: int = 1
    column_stride: int = 1
    row_padding: int = 0
    column_padding: int = 0

    def grid(self, rows: int, columns: int) -> tuple[int, int]:
        """The rows and columns of positions on an image of this size."""
        return (
            (rows + 2 * self.row_padding - self.height) // self.row_stride + 1,
            (columns + 2 * self.column_padding - self.width) // self.column_stride + 1,
        )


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
