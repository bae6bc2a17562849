"""Decides, from training rows alone, what each column is and which bits it gives."""

import json
import math
import shlex
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..circuit.encodings import Column
from ..circuit.encodings.table import MISSING
from ..readers.cells import Cells, Reading
from ..readers.dates import looks_like_date
from ..readers.frames import column_indices
from ..readers.spelling import folded
from .binning import Binning, choose_thresholds
from .roles import looks_like_id

_FEW_VALUES = 32
_FEWEST_ROWS_OF_A_VALUE = (2, 5)
_NAMES_ROWS = "it looks like an id or a row number"
_IS_RARE = "it looks like an id or free text"
_HAS_REMEDY = (_NAMES_ROWS, _IS_RARE)


@dataclass
class ColumnFitter:
    """The options are those of `TableDataModule`."""

    bins: int
    binning: Binning
    one_hot: bool
    max_categories: int
    categorical: Sequence[str]
    thresholds: Mapping[str, Sequence[Any]]
    keep: Sequence[str]
    min_count: int | None
    rows: int
    """Of the whole table."""
    has_header: bool
    notes: dict[str, str] = field(default_factory=dict)
    """What became of each column."""
    left_out: dict[str, str] = field(default_factory=dict)
    """Why, for those that give no bits."""

    def fit(self, table: pa.Table, labels: np.ndarray, cells: Cells) -> list[Column]:
        names = table.column_names
        categorical = {names[index] for index in column_indices(names, self.categorical)}
        kept = {names[index] for index in column_indices(names, self.keep)}
        categorical |= {
            name for name in names if pa.types.is_dictionary(table[name].type) or table[name].type == pa.bool_()
        }
        given = {
            names[index]: values
            for index, values in zip(
                column_indices(names, list(self.thresholds)), self.thresholds.values(), strict=True
            )
        }
        flat = {one.name for one in table.schema if not (pa.types.is_nested(one.type) or pa.types.is_binary(one.type))}
        numbers = cells.numbers({name: table[name] for name in names if name in flat and name not in categorical})
        columns = []
        for name in names:
            fitted: Column | str = "its cells are not single values"
            if name in flat:
                ordered = name in numbers and self._as_ordered(name, table[name], numbers[name], cells)
                unnamed = self.has_header and name == "column0"
                is_id = (
                    ordered
                    and ordered[0] == "number"
                    and looks_like_id("id" if unnamed else name, ordered[1], self.rows)
                )
                if is_id and name not in kept and name not in given:
                    fitted = _NAMES_ROWS
                elif ordered:
                    fitted = self._ordered_column(name, *ordered, labels, given.get(name), cells)
                elif name in given:
                    raise ValueError(f"column {name!r} holds no numbers or dates, so it takes no thresholds")
                else:
                    fitted = self._category_column(name, cells.text(table[name]), name in kept)
            if isinstance(fitted, str):
                remedy = f"; --data.keep {shlex.quote(json.dumps([name]))} keeps it" * (fitted in _HAS_REMEDY)
                self.notes[name], self.left_out[name] = f"left out: {fitted}", fitted + remedy
            else:
                self.notes[name] = _describe(fitted)
                columns.append(fitted)
        if not columns:
            reasons = ". ".join(f"{name!r}: {why}" for name, why in list(self.left_out.items())[:8])
            raise ValueError(f"no column can be learned from: {reasons or 'the labels are the only one'}")
        return columns

    def _as_ordered(
        self, name: str, column: pa.ChunkedArray, numbers: Reading, cells: Cells
    ) -> tuple[str, np.ndarray] | None:
        """The column's kind and values, if it holds numbers or dates."""
        kind, reading = "number", numbers
        sample = numbers.strays[:50]
        if pa.types.is_timestamp(column.type) or 2 * sum(map(looks_like_date, sample)) > len(sample):
            kind, reading = "date", cells.dates(name, column)
        if reading.strays:
            # A few words among many numbers are to be named. Many words, or few numbers, make a column of codes.
            known = reading.values[~np.isnan(reading.values)]
            are_few = reading.stray_cells <= len(known) / (1 if len(reading.strays) <= _FEW_VALUES else 9)
            is_measure = len(np.unique(known)) > min(_FEW_VALUES, max(len(known) / 2, 8))
            if not (are_few and (is_measure or kind == "date")):
                return None
        return kind, reading.checked(name, kind)

    def _ordered_column(
        self, name: str, kind: Any, values: np.ndarray, labels: np.ndarray, given: Any, cells: Cells
    ) -> Column | str:
        present = ~np.isnan(values)
        known = values[present]
        if not len(known):
            return "it is empty"
        whole = bool((known == np.floor(known)).all() and np.abs(known).max() < 2**31 - 1)
        if given is not None:
            texts = pa.chunked_array([[str(value) for value in given]], pa.string())
            thresholds = np.unique(
                cells.dates(name, texts).checked(name, kind) if kind == "date" else np.array(given, float)
            )
        else:
            thresholds = choose_thresholds(known, labels[present], self.bins, self.binning)
        if not len(thresholds) and present.all():
            return "it is constant"
        # Without gaps in training, the network cannot learn what one means; a later gap counts as the median.
        middle = (len(known) - 1) // 2
        missing = int(np.searchsorted(thresholds, np.partition(known, middle)[middle])) if present.all() else MISSING
        may_be_code = kind == "number" and whole and len(np.unique(known)) <= _FEW_VALUES
        return Column(name, kind, tuple(thresholds), (), missing, self.one_hot, whole, may_be_code, _span(values))

    def _category_column(self, name: str, text: pa.ChunkedArray, is_kept: bool) -> Column | str:
        counted = pc.value_counts(text.drop_null())
        spellings: dict[str, Counter[str]] = {}
        for value, count in sorted(
            zip(*(counted.field(part).to_pylist() for part in ("values", "counts")), strict=True)
        ):
            spellings.setdefault(folded(value), Counter())[value] = count
        counts = Counter({one.most_common(1)[0][0]: one.total() for one in spellings.values()})
        if len(counts) + bool(text.null_count) < 2:
            return "it is constant" if counts else "it is empty"
        # A rare value teaches nothing, and may be somebody's name or address, which a saved model must not hold.
        fewest = int(np.clip(len(text) // 20, *_FEWEST_ROWS_OF_A_VALUE))
        if 2 * len(counts) > counts.total() > _FEW_VALUES / 2:
            fewest = max(_FEWEST_ROWS_OF_A_VALUE[1], len(text) // 100)
        fewest = self.min_count or fewest
        common = {value: count for value, count in counts.most_common(self.max_categories) if count >= fewest}
        if is_kept and not common:
            common = dict(counts.most_common(self.max_categories))
        if not common:
            return _IS_RARE
        if len(common) == self.max_categories and 2 * sum(common.values()) < counts.total():
            warnings.warn(
                f"column {name!r} has {len(counts):,} values, and only the {len(common)} commonest get a bit",
                stacklevel=2,
            )
        missing = MISSING if text.null_count else MISSING - 1
        return Column(name, "category", categories=tuple(sorted(common)), missing=missing)


def _span(values: np.ndarray) -> tuple[int, int]:
    """Coarse, so that it tells of no single row. With gaps, it has room for a value that marks them."""
    finite, spare = values[np.isfinite(values)], bool(np.isnan(values).any())
    least, most = math.floor(finite.min(initial=0)), math.ceil(finite.max(initial=0)) + spare
    return -(1 << (~least + spare).bit_length()) if least < 0 else 0, (1 << most.bit_length()) - 1


def _describe(column: Column) -> str:
    if column.kind == "category":
        what = f"{len(column.categories)} categories"
    else:
        what = f"{column.kind}, {len(column.thresholds)} threshold{'s' * (len(column.thresholds) != 1)}"
    return what + (", and a bit for missing" if column.missing == MISSING else "")
