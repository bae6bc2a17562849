"""The samples that exported C takes, and the tests on them that give a circuit's bits.

C compares a table's cells as *keys*: unsigned integers in the order of the values. So it needs no floating point.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..circuit.deployment import INPUT_TYPES
from ..circuit.encodings import Column, Encoding, SensorEncoding, TableEncoding
from ..circuit.encodings.table import MISSING, UNSEEN
from ..common.checks import one_of
from .feature_keys import LAST_KEY, key_ranges


class ColumnTests(NamedTuple):
    """`ranges` has the lowest and the highest key of each bit, and `missing` is the key of an empty cell."""

    column: int
    missing: int
    ranges: list[tuple[int, int]]


@dataclass(frozen=True)
class InputType:
    name: str

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.name)

    @property
    def bits(self) -> int:
        return 8 * self.dtype.itemsize

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def in_c(self) -> str:
        return self.name.removesuffix("32") if self.is_float else f"{self.name}_t"

    @property
    def marker(self) -> Any:
        """The value of an empty cell."""
        return np.nan if self.is_float else np.iinfo(self.dtype).min or np.iinfo(self.dtype).max

    @property
    def last_key(self) -> int:
        return 2**self.bits - 1

    def marks_gaps(self, column: Column) -> bool:
        """A narrow type has no value to spare, so it gives one up only where training saw gaps."""
        return self.bits >= 32 or column.missing == MISSING

    def key(self, value: Any) -> int:
        if not self.is_float:
            return int(value) - int(np.iinfo(self.dtype).min)
        magnitude = int(np.abs(self.dtype.type(value)).view(f"u{self.dtype.itemsize}"))
        return 0 if np.isnan(value) else 2 ** (self.bits - 1) + (magnitude if value > 0 else -magnitude)

    def edges(self, column: Column) -> np.ndarray:
        """The largest value that is not above each threshold."""
        thresholds = np.array(column.thresholds)
        if not self.is_float:
            return np.floor(thresholds).clip(-(2**31), 2**31 - 1)
        with np.errstate(over="ignore"):
            nearest = thresholds.astype(self.dtype)
        # Python reads a float32 as the shortest decimal that stands for it.
        is_above = np.array([float(str(value)) for value in nearest]) > thresholds
        return np.where(is_above, np.nextafter(nearest, self.dtype.type(-np.inf)), nearest).astype(float)

    def values(self, column: Column) -> np.ndarray:
        """One for each byte. A number sits on the threshold that closes its interval, where an encoder slips first."""
        by_byte = np.arange(256.0).clip(max=len(column.categories))
        if column.kind != "category" and len(edges := self.edges(column)):
            beyond = np.nextafter(self.dtype.type(edges[-1]), self.dtype.type(np.inf)) if self.is_float else None
            by_byte[: len(edges) + 1] = [*edges, edges[-1] + 1 if beyond is None else beyond]
        by_byte[MISSING] = self.marker
        return by_byte

    def objection(self, column: Column) -> str | None:
        if self.is_float:
            edges = self.edges(column)
            return None if np.isfinite(edges).all() and np.diff(edges).all() else "has thresholds that it cannot hold"
        if not (column.whole or column.kind == "category"):
            return "has fractions"
        limits, values = np.iinfo(self.dtype), self.values(column)[:MISSING]
        least, most = min(values.min(), *column.span or [0]), max(values.max(), *column.span or [0])
        fits = limits.min <= least and most <= limits.max and not (self.marks_gaps(column) and self.marker in values)
        return None if fits or self.bits == 32 else f"needs room for {least:.0f} to {most:.0f}"

    def tests(self, column: Column, index: int, ranges: np.ndarray) -> ColumnTests:
        """For those bits of a column that have these ranges of bytes."""
        marker, is_marked = self.key(self.marker), column.missing == MISSING
        if column.kind == "category":
            starts = [self.key(level) for level in range(len(column.categories) + 1)]
        else:
            starts = [int(is_marked and marker == 0), *(self.key(edge) + 1 for edge in self.edges(column))]
            starts.append(self.last_key + 1 - (is_marked and marker > 0))
        keys = [(marker, marker) if low == MISSING else (starts[low], starts[high + 1] - 1) for low, high in ranges]
        stands_in = self.marks_gaps(column) and column.missing < UNSEEN
        return ColumnTests(index, self.key(self.values(column)[column.missing]) if stands_in else marker, keys)


def input_type_for(encoding: Encoding, given: str | None, for_chip: bool = False) -> InputType:
    """By default the first that holds every column: int32, for a chip float32, and double."""
    if isinstance(encoding, SensorEncoding):
        if given not in (None, "int16"):
            raise ValueError(f"this model takes a sensor's 16-bit readings, so its input type is int16; got {given!r}")
        return InputType("int16")
    if not isinstance(encoding, TableEncoding):
        if given not in (None, "uint8"):
            raise ValueError(f"this model takes bytes, so its input type is uint8; got {given!r}")
        return InputType("uint8")
    for name in [given] if given else ["int32", *["float32"] * for_chip, "double"]:
        kind = InputType(one_of("input_type", name, INPUT_TYPES))
        objections = (f"column {one.name!r} {why}" for one in encoding.columns if (why := kind.objection(one)))
        if (objection := next(objections, None)) is None:
            return kind
    raise ValueError(f"the input type {name} does not suit this model: {objection}")


def column_tests(encoding: Encoding, bits: np.ndarray, kind: InputType) -> list[ColumnTests]:
    """Of the columns behind these bits. Their tests are in the order of `bits`, once those are sorted by column."""
    tests = encoding.tests[bits]
    tests = tests[tests[:, 0].argsort(kind="stable")]
    parts = np.split(tests, np.flatnonzero(np.diff(tests[:, 0])) + 1) if len(tests) else []
    if isinstance(encoding, SensorEncoding):
        return [ColumnTests(int(part[0, 0]), LAST_KEY, key_ranges(encoding, part[0, 0], part[:, 1:])) for part in parts]
    if isinstance(encoding, TableEncoding):
        return [kind.tests(encoding.columns[part[0, 0]], int(part[0, 0]), part[:, 1:]) for part in parts]
    return [ColumnTests(int(part[0, 0]), kind.last_key, list(map(tuple, part[:, 1:].tolist()))) for part in parts]


def c_input(encoding: Encoding, samples: np.ndarray, kind: InputType) -> np.ndarray:
    """What C takes for a sensor's windows; or for prepared rows, values that encode to their bits."""
    if isinstance(encoding, SensorEncoding) or not isinstance(encoding, TableEncoding):
        return np.ascontiguousarray(samples)
    values = np.empty(samples.shape, kind.dtype)
    for index, column in enumerate(encoding.columns):
        values[:, index] = kind.values(column)[samples[:, index]]
    return values
