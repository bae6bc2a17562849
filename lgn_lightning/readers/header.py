"""Finds where a table starts in a grid of cells, and what its columns are called."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..circuit.encodings import TableEncoding
from .frames import numbered_columns, plain_name

Grid = Sequence[Sequence[str]]
"""The first rows of a file."""

SAMPLED_ROWS = 100


class Start(NamedTuple):
    """`rows` come before the data: titles, and the header if there is one."""

    rows: int
    names: list[str]
    header: Sequence[str] | None


@dataclass(frozen=True)
class HeaderFinder:
    """
    Attributes:
        wanted: The columns that the table must have. The header is the row that names them.
        has_header: False if the user has said that there is none.
        names: The user's names for all the columns, in order.
        trained: The encoding of the model that reads the table, which knows its training file.
    """

    wanted: Sequence[str] = ()
    has_header: bool = True
    names: Sequence[str] | None = None
    trained: TableEncoding | None = None

    def by_name(self, grid: Grid) -> Start | None:
        """At the first row that names all the wanted columns, and is no mere title."""
        if self.names or not (self.has_header and self.wanted):
            return None
        wanted = set(map(plain_name, self.wanted))
        for index in _full_rows(grid):
            if wanted <= set(map(plain_name, names := _header_names(grid, index))):
                return Start(index + 1, names, grid[index])
        return None

    def by_position(self, grid: Grid) -> Start:
        """At the first full row, where no header has the wanted names."""
        if not (full := _full_rows(grid)):
            return Start(len(grid), [], None)
        writing = self.trained.writing if self.trained else None
        if not self.has_header or (writing and not writing.header and not self.names):
            # Rows of data may be nearly empty, so here only the number of cells tells them from a title.
            width = usual_width(grid)
            first = next(index for index, row in enumerate(grid) if len(row) == width or index >= full[0] > 0)
            return Start(first, self.name_columns(width), None)
        names = _header_names(grid, full[0])
        renamed = self.names or (writing and writing.renamed)
        return Start(full[0] + 1, self.name_columns(len(names)) if renamed else names, grid[full[0]])

    def name_columns(self, count: int) -> list[str]:
        """Names for so many columns without one: the user's, or the training file's with or without its labels."""
        if self.names and len(self.names) == count:
            return list(self.names)
        if self.trained is None:
            if self.names:
                raise ValueError(f"the table has {count} columns, and {len(self.names)} names were given")
            return numbered_columns(count)
        layout = self.trained.layout
        unlabelled = [name for name in layout if name not in self.trained.targets]
        for names in (layout, unlabelled):
            if len(names) == count:
                return [f"\0unread {index}" if name is None else name for index, name in enumerate(names)]
        raise ValueError(f"rows without column names need the model's {len(unlabelled)} columns in order; got {count}")


def usual_width(grid: Grid) -> int:
    """That of most rows with a value; on a tie, the larger."""
    counts = Counter(len(row) for row in grid if any(map(str.strip, row)))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _full_rows(grid: Grid) -> list[int]:
    """Titles and notes fill one cell or few, and a header fills most."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in grid]
    most = max(filled, default=0)
    # Above two columns, one name is enough if it is the second: an index column has none.
    return [
        index
        for index, (row, count) in enumerate(zip(grid, filled, strict=True))
        if 2 * count > most or (most == len(row) == 2 and row[1].strip())
    ]


def _header_names(grid: Grid, index: int) -> list[str]:
    cells, below = [cell.strip() for cell in grid[index]], grid[index + 1 :]
    # A separator at the end of the header's line, or of all the others, adds no column.
    width = usual_width(below) or len(cells)
    if not any(cell.strip() for row in [cells, *below] for cell in row[min(width, len(cells)) :]):
        cells = [*cells, *[""] * width][:width]
    return [name or f"column{place}" for place, name in enumerate(cells)]
