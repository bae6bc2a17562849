"""How a window moves over an image."""

from typing import NamedTuple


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
