"""Named columns of numbers, dates and categories."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from torch import Tensor

from ...checks import one_of, whole_number
from .base import MOST_BITS, Encoding

if TYPE_CHECKING:
    from .cells import Cells

UNSEEN, MISSING = 254, 255
"""The bytes of a category that training did not keep, and of an empty cell."""
MOST_LEVELS = 254
C_MISSING_INTEGER = -(2**31)


@dataclass(frozen=True)
class Column:
    """A cell's byte is the number of thresholds below its value, or the index of its category.

    Attributes:
        name: As in the training data.
        kind: A date counts as the days since 1970-01-01.
        thresholds: Rising; each gives the bit `value > threshold`.
        categories: Each gives the bit `value == category`. Any other value sets none of them.
        missing: The byte of an empty cell. `MISSING` has a bit of its own, and sets no other.
        one_hot: One bit per interval between thresholds, in place of the thermometer code.
        whole: Training saw only integers, which fit 32 bits.
        may_be_code: It saw so few of them that they may be codes. Text then counts as missing, not as an error.
    """

    name: str
    kind: Literal["number", "date", "category"]
    thresholds: tuple[float, ...] = ()
    categories: tuple[str, ...] = ()
    missing: int = MISSING
    one_hot: bool = False
    whole: bool = False
    may_be_code: bool = False

    def __post_init__(self) -> None:
        one_of("a column's kind", self.kind, ("number", "date", "category"))
        object.__setattr__(self, "thresholds", tuple(map(float, self.thresholds)))
        object.__setattr__(self, "categories", tuple(self.categories))
        whole_number("a missing value's byte", self.missing, 0, MISSING)
        if not all(isinstance(text, str) for text in (self.name, *self.categories)):
            raise ValueError(f"the name and categories of column {self.name!r} must be text")
        if not np.isfinite(self.thresholds).all() or (np.diff(self.thresholds) <= 0).any():
            raise ValueError(f"the thresholds of column {self.name!r} must be finite and rising")
        if max(len(self.thresholds) + 1, len(self.categories)) > MOST_LEVELS:
            raise ValueError(f"column {self.name!r} has more than {MOST_LEVELS} intervals or categories")
        if self.thresholds if self.kind == "category" else self.categories:
            raise ValueError(f"column {self.name!r} has both thresholds and categories")

    @cached_property
    def ranges(self) -> list[tuple[int, int]]:
        """For each bit, the lowest and highest byte that set it."""
        if self.kind == "category" or self.one_hot:
            ranges = [(level, level) for level in range(len(self.categories) or len(self.thresholds) + 1)]
        else:
            ranges = [(level + 1, len(self.thresholds)) for level in range(len(self.thresholds))]
        return ranges + [(MISSING, MISSING)] * (self.missing == MISSING)

    def condition(self, low: int, high: int) -> str:
        """The values whose bytes lie from `low` to `high`, in words."""
        if low >= UNSEEN:
            return "is missing" if low == MISSING else "is any other value"
        if self.kind == "category":
            return f"= {self.categories[low]}"
        above = self._show(self.thresholds[low - 1]) if low else None
        up_to = self._show(self.thresholds[high]) if high < len(self.thresholds) else None
        if above and up_to:
            return f"is in ({above}, {up_to}]"
        return f"> {above}" if above else f"<= {up_to}" if up_to else "is present"

    def _show(self, value: float) -> str:
        if self.kind == "date":
            return str(
                np.datetime64(round(value * 86400), "s").astype("datetime64[D]" if self.whole else "datetime64[s]")
            )
        return f"{np.floor(value) if self.whole else value:.15g}"


@dataclass(frozen=True)
class TableEncoding(Encoding):
    """The columns that the circuit reads.

    Attributes:
        columns: In the order of their bits.
        layout: All the training file's columns, in its order. They name the columns of rows without a header.
        target: The one among them that held the labels.
    """

    kind = "table"

    columns: tuple[Column, ...]
    layout: tuple[str, ...] = ()
    target: str | None = None

    def __post_init__(self) -> None:
        given: tuple[Any, ...] = tuple(self.columns)
        object.__setattr__(self, "columns", tuple(Column(**one) if isinstance(one, dict) else one for one in given))
        object.__setattr__(self, "layout", tuple(self.layout) or tuple(column.name for column in self.columns))
        whole_number("the number of input bits", self.bits, most=MOST_BITS)

    @property
    def features(self) -> int:
        return len(self.columns)

    @property
    def bits(self) -> int:
        return len(self.tests)

    @cached_property
    def tests(self) -> np.ndarray:
        """[bits, 3]: each bit's column, and the lowest and highest byte that set it."""
        return np.array([(index, *bounds) for index, one in enumerate(self.columns) for bounds in one.ranges], np.int64)

    @property
    def takes_integers(self) -> bool:
        """Whether the exported C takes int32_t, and needs no floating point."""
        return all(column.whole or column.kind == "category" for column in self.columns)

    def names_by_position(self, count: int) -> list[str]:
        """Names for rows without a header: the training file's columns, with or without the labels."""
        unlabelled = [name for name in self.layout if name != self.target]
        for names in (list(self.layout), unlabelled):
            if len(names) == count:
                return names
        raise ValueError(f"rows without column names need the model's {len(unlabelled)} columns in order; got {count}")

    def prepare(self, raw: Any, cells: "Cells | None" = None) -> Tensor:
        """Takes a data frame, an Arrow table, a dict of columns, or a 2-D array in the training columns' order."""
        from .cells import Cells
        from .frames import select_columns, to_arrow

        table = select_columns(to_arrow(raw, self.names_by_position), [column.name for column in self.columns])
        cells = cells or Cells()
        numeric = {column.name: table[column.name] for column in self.columns if column.kind == "number"}
        numbers = cells.numbers(numeric)
        codes = np.empty((self.features, len(table)), np.uint8)
        for index, column in enumerate(self.columns):
            if column.kind == "category":
                found, missing = cells.categories(table[column.name], column.categories)
                codes[index] = np.where(missing, column.missing, np.where(found < 0, UNSEEN, found))
            else:
                read = numbers[column.name] if column.kind == "number" else cells.dates(column.name, table[column.name])
                values = read.checked(column.name, column.kind, lenient=column.may_be_code)
                codes[index] = np.where(np.isnan(values), column.missing, np.searchsorted(column.thresholds, values))
        return torch.from_numpy(np.ascontiguousarray(codes.T))

    @cached_property
    def _tests_by_device(self) -> dict[torch.device, tuple[Tensor, Tensor, Tensor]]:
        return {}

    def expand(self, prepared: Tensor) -> Tensor:
        if prepared.device not in self._tests_by_device:
            columns, low, high = torch.tensor(self.tests, device=prepared.device).t()
            self._tests_by_device[prepared.device] = (
                columns.contiguous(),
                low[:, None].byte(),
                (high - low)[:, None].byte(),
            )
        columns, low, span = self._tests_by_device[prepared.device]
        # A byte below `low` wraps round to a large one.
        return prepared.t().contiguous().index_select(0, columns).sub_(low).le_(span).view(torch.bool).t()

    def engine_input(self, prepared: Tensor) -> tuple[Tensor, tuple[int, ...]]:
        return self.expand(prepared).view(torch.uint8), (0,)

    def c_input(self, prepared: Tensor) -> np.ndarray:
        """Each number sits exactly on the threshold that closes its interval, where an encoder would slip first."""
        codes, integers = prepared.cpu().numpy(), self.takes_integers
        values = np.empty(codes.shape, np.int32 if integers else np.float64)
        for index, column in enumerate(self.columns):
            by_byte = np.arange(256.0)
            if column.kind != "category":
                edges = np.floor(column.thresholds) if integers else np.array(column.thresholds)
                last = edges[-1] if len(edges) else 0
                by_byte[: len(edges) + 1] = [*edges, last + 1 if integers else np.nextafter(last, np.inf)]
            by_byte[MISSING] = C_MISSING_INTEGER if integers else np.nan
            values[:, index] = by_byte[codes[:, index]]
        return values

    def feature_name(self, feature: int) -> str:
        return self.columns[feature].name

    def feature_of_bits(self) -> np.ndarray:
        return self.tests[:, 0]

    def bit_name(self, bit: int) -> str:
        index, low, high = self.tests[bit]
        return f"{self.columns[index].name} {self.columns[index].condition(low, high)}"

    def levels(self, feature: int) -> list[int]:
        column = self.columns[feature]
        if column.kind == "category":
            present = [*range(len(column.categories)), UNSEEN]
        else:
            # No integer lies between two thresholds with the same floor.
            edges = np.floor(column.thresholds) if column.whole else column.thresholds
            present = np.flatnonzero(np.diff([-np.inf, *edges, np.inf]) > 0).tolist()
        return present + [MISSING] * (column.missing == MISSING)

    def level_name(self, feature: int, level: int) -> str:
        return re.sub("^(= |is in |is )", "", self.columns[feature].condition(level, level))
