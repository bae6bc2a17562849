"""Decides, from training rows alone, what each column is and which bits it gives."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..circuit.encodings import Column
from ..circuit.encodings.cells import Cells, Reading, looks_like_date
from ..circuit.encodings.frames import column_indices
from ..circuit.encodings.table import MISSING
from .binning import Binning, choose_thresholds

_FEW_VALUES, _FEW_STRAYS, _FEWEST_ROWS_FOR_AN_ID = 32, 3, 50


@dataclass
class ColumnFitter:
    """The options are those of `TableDataModule`."""

    bins: int
    binning: Binning
    one_hot: bool
    max_categories: int
    categorical: Sequence[str]
    thresholds: Mapping[str, Sequence[Any]]
    notes: dict[str, str] = field(default_factory=dict)
    """What became of each column."""

    def fit(self, table: pa.Table, labels: np.ndarray, cells: Cells) -> list[Column]:
        names = table.column_names
        categorical = {names[index] for index in column_indices(names, self.categorical)}
        categorical |= {
            name for name in names if pa.types.is_dictionary(table[name].type) or table[name].type == pa.bool_()
        }
        given = {
            names[index]: values
            for index, values in zip(
                column_indices(names, list(self.thresholds)), self.thresholds.values(), strict=True
            )
        }
        flat = [
            name
            for name in names
            if not pa.types.is_nested(table[name].type) and not pa.types.is_binary(table[name].type)
        ]
        numbers = cells.numbers({name: table[name] for name in flat if name not in categorical})
        columns = []
        for name in names:
            fitted: Column | str = "left out: its cells are not single values"
            if name in flat:
                ordered = name in numbers and self._as_ordered(name, table[name], numbers[name], cells)
                if ordered:
                    fitted = self._ordered_column(name, *ordered, labels, given.get(name), cells)
                elif name in given:
                    raise ValueError(f"column {name!r} holds no numbers or dates, so it takes no thresholds")
                else:
                    fitted = self._category_column(name, cells.text(table[name]))
            self.notes[name] = fitted if isinstance(fitted, str) else _describe(fitted)
            columns += [] if isinstance(fitted, str) else [fitted]
        if not columns:
            reasons = "; ".join(f"{name!r} is {note}" for name, note in list(self.notes.items())[:8])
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
            # A few words among many numbers are typing errors, to be named. More of them make a column of codes.
            distinct = len(np.unique(reading.values[~np.isnan(reading.values)]))
            if distinct <= _FEW_VALUES or len(reading.strays) > max(_FEW_STRAYS, distinct // 100):
                return None
        return kind, reading.checked(name, kind)

    def _ordered_column(
        self, name: str, kind: Any, values: np.ndarray, labels: np.ndarray, given: Any, cells: Cells
    ) -> Column | str:
        present = ~np.isnan(values)
        known = values[present]
        if not len(known):
            return "left out: it is empty"
        whole = bool((known == np.floor(known)).all() and np.abs(known).max() < 2**31 - 1)
        distinct = len(np.unique(known))
        if given is not None:
            texts = pa.chunked_array([[str(value) for value in given]], pa.string())
            thresholds = np.unique(
                cells.dates(name, texts).checked(name, kind) if kind == "date" else np.array(given, float)
            )
        elif kind == "number" and whole and _is_row_number(known, distinct):
            return "left out: it numbers the rows"
        else:
            thresholds = choose_thresholds(known, labels[present], self.bins, self.binning)
        if not len(thresholds) and present.all():
            return "left out: it is constant"
        # Without gaps in training, the network cannot learn what one means; a later gap counts as the median.
        missing = (
            int(np.searchsorted(thresholds, np.quantile(known, 0.5, method="lower"))) if present.all() else MISSING
        )
        may_be_code = kind == "number" and whole and distinct <= _FEW_VALUES
        return Column(name, kind, tuple(thresholds), (), missing, self.one_hot, whole, may_be_code)

    def _category_column(self, name: str, text: pa.ChunkedArray) -> Column | str:
        counted = pc.value_counts(text.drop_null())
        values, counts = counted.field("values"), counted.field("counts").to_numpy()
        if len(values) + bool(text.null_count) < 2:
            return "left out: it is constant"
        commonest = pc.sort_indices(
            pa.table([counts, values], ["count", "value"]), [("count", "descending"), ("value", "ascending")]
        )
        kept = commonest.to_numpy()[: self.max_categories]
        if len(values) > _FEW_VALUES and 2 * len(values) > counts.sum():
            # Mostly unique text. Only values that recur often can mean anything.
            kept = kept[counts[kept] >= max(5, len(text) // 100)]
            if not len(kept):
                return "left out: it looks like an id or free text"
        elif len(values) > len(kept) and 2 * counts[kept].sum() < counts.sum():
            warnings.warn(
                f"column {name!r} has {len(values):,} values, and only the {len(kept)} commonest get a bit",
                stacklevel=2,
            )
        categories = tuple(sorted(values.take(kept).to_pylist()))
        return Column(name, "category", categories=categories, missing=MISSING if text.null_count else MISSING - 1)


def _is_row_number(values: np.ndarray, distinct: int) -> bool:
    """Unique integers that run in the order of the rows. In a file sorted by class, they would give the label away."""
    steps = np.diff(values)
    return distinct == len(values) >= _FEWEST_ROWS_FOR_AN_ID and bool((steps > 0).all() or (steps < 0).all())


def _describe(column: Column) -> str:
    if column.kind == "category":
        what = f"{len(column.categories)} categories"
    else:
        what = f"{column.kind}, {len(column.thresholds)} threshold{'s' * (len(column.thresholds) != 1)}"
    return what + (", and a bit for missing" if column.missing == MISSING else "")
