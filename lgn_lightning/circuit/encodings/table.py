"""Named columns of numbers, dates and categories."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ...common.checks import one_of, whole_number
from .base import MOST_BITS, Encoding

UNSEEN, MISSING = 254, 255
"""The bytes of a category that training did not keep, and of an empty cell."""
MOST_LEVELS = 254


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
        span: Training's numbers lay from the first to the second. They are rounded outward to whole binary digits.
    """

    name: str
    kind: Literal["number", "date", "category"]
    thresholds: tuple[float, ...] = ()
    categories: tuple[str, ...] = ()
    missing: int = MISSING
    one_hot: bool = False
    whole: bool = False
    may_be_code: bool = False
    span: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        one_of("a column's kind", self.kind, ("number", "date", "category"))
        object.__setattr__(self, "thresholds", tuple(map(float, self.thresholds)))
        object.__setattr__(self, "categories", tuple(self.categories))
        if self.span is not None:
            least, most = map(int, self.span)
            object.__setattr__(self, "span", (least, most))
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
class Writing:
    """How the training file was written. A later file is read the same way, wherever it does not show otherwise.

    Attributes:
        separator: Between the cells of a text file.
        decimal: The decimal mark.
        day_first: Whether 01/02/2024 is in February.
        missing: Further cells that mean "no value".
        header: Whether a row stood above the data to name the columns.
        renamed: Whether those names were replaced, by position.
    """

    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    missing: tuple[str, ...] = ()
    header: bool = True
    renamed: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "missing", tuple(map(str, self.missing)))
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ','; got {self.decimal!r}")
        if self.separator is not None and not re.fullmatch(r"[\t -!#-~]", self.separator):
            raise ValueError(f"a separator is one ASCII character, or \\t for a tab; got {self.separator!r}")


_UNSTATED = Writing()


@dataclass(frozen=True)
class TableEncoding(Encoding):
    """The columns that the circuit reads.

    Attributes:
        columns: In the order of their bits.
        layout: All the training file's columns, in its order. They name the columns of rows without a header. One
            that the circuit does not read is None.
        target: The one among them that held the labels, or several.
        writing: How that file was written.
    """

    kind = "table"
    has_columns = True

    columns: tuple[Column, ...]
    layout: tuple[str | None, ...] = ()
    target: str | tuple[str, ...] | None = None
    writing: Writing = _UNSTATED

    def __post_init__(self) -> None:
        given: tuple[Any, ...] = tuple(self.columns)
        object.__setattr__(self, "columns", tuple(Column(**one) if isinstance(one, dict) else one for one in given))
        object.__setattr__(self, "layout", tuple(self.layout) or tuple(column.name for column in self.columns))
        if isinstance(self.target, list):
            object.__setattr__(self, "target", tuple(self.target))
        if isinstance(self.writing, dict):
            object.__setattr__(self, "writing", Writing(**self.writing))
        whole_number("the number of input bits", self.bits, most=MOST_BITS)

    @property
    def targets(self) -> tuple[str, ...]:
        return (self.target,) if isinstance(self.target, str) else self.target or ()

    @property
    def features(self) -> int:
        return len(self.columns)

    @property
    def bits(self) -> int:
        return len(self.tests)

    @cached_property
    def tests(self) -> np.ndarray:
        return np.array([(index, *bounds) for index, one in enumerate(self.columns) for bounds in one.ranges], np.int64)

    def feature_name(self, feature: int) -> str:
        return self.columns[feature].name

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
