"""The columns that say what to predict, how much each row counts, and which rows belong together."""

import copy
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..circuit import Label
from ..circuit.head import Kind
from ..common.text import listing
from ..readers.cells import Cells, distinct
from ..readers.frames import column_indices, find_column
from ..readers.labels import MOST_CLASSES, LabelReader
from .roles import looks_like_quantity

_FEW_VALUES, _MOST_REPEATED_VALUES, _ROWS_OF_A_REPEATED_VALUE = 10, 30, 10
_LARGEST_NUMBER = 1e100
_ASK = "say which with --task classification or --task regression, or with `task` in Python"

Columns = dict[str, pa.ChunkedArray]


class Annotations(NamedTuple):
    """`labels` are class indices, or float64 [rows, targets]. A row that is not `usable` has any values."""

    usable: np.ndarray
    labels: np.ndarray
    weights: np.ndarray | None
    groups: np.ndarray | None

    def of(self, rows: Any) -> "Annotations":
        return Annotations(*(None if one is None else one[rows] for one in self))  # type: ignore[arg-type]


@dataclass
class TargetReader:
    """The arguments are those of `TableDataModule`."""

    targets: list[str]
    weight: str | None
    group: str | None
    label_map: dict[Any, Any] | None

    @property
    def names(self) -> list[str]:
        return [*self.targets, *(name for name in (self.weight, self.group) if name is not None)]

    def columns(self, chunk: pa.Table, needs_all: bool) -> Columns:
        """Rows that only score a model need no weight and no group."""
        names = chunk.column_names
        wanted = [
            name for name in self.names if needs_all or name in self.targets or find_column(names, name) is not None
        ]
        return {name: chunk.column(index) for name, index in zip(wanted, column_indices(names, wanted), strict=True)}

    def kind(self, columns: Columns, cells: Cells) -> Kind:
        """Where the user has named no task."""
        if len(self.targets) == 1:
            return self._kind_of(columns[self.targets[0]], cells)
        readings = copy.deepcopy(cells).numbers({name: columns[name] for name in self.targets}, truths=True)
        values = np.concatenate([reading.checked(name, "number") for name, reading in readings.items()])
        if set(found := np.unique(values[~np.isnan(values)]).tolist()) <= {0, 1}:
            return "labels"
        if len(found) > _MOST_REPEATED_VALUES or any(value % 1 for value in found):
            return "numbers"
        raise ValueError(
            "several targets are either labels of 0 and 1, or quantities: for those, add --task regression"
        )

    def _kind_of(self, column: pa.ChunkedArray, cells: Cells) -> Kind:
        values = _labels(column, cells).unique().drop_null()
        if len(values) <= _FEW_VALUES or self.label_map:
            return "classes"
        some = values[: 4 * MOST_CLASSES]
        written, is_fractional = some.to_pylist(), False
        with suppress(ValueError):  # only the other columns can tell what its commas mean
            reading = copy.deepcopy(cells).numbers({"": pa.chunked_array([some])})[""]
            numbers = reading.values[np.isfinite(reading.values)]
            has_codes = any(str(value)[:1] == "0" and str(value)[1:2].isdigit() for value in written)
            written, is_fractional = [f"{number:f}" for number in numbers], bool((numbers % 1).any())
            # A few words among fractions are to be named. Among whole numbers, they may be further codes.
            if has_codes or len(reading.strays) > len(some) // 10 * (is_fractional or len(values) > MOST_CLASSES):
                return "classes"
        is_repeated = len(values) <= min(_MOST_REPEATED_VALUES, len(column) / _ROWS_OF_A_REPEATED_VALUE)
        if len(values) > MOST_CLASSES or (is_fractional and not is_repeated):
            return "numbers"
        if looks_like_quantity(written, len(column)):
            raise ValueError(
                f"column {self.targets[0]!r} holds {len(values)} different numbers, such as "
                f"{listing(some.to_pylist(), 3)}. They may be classes or a quantity: {_ASK}."
            )
        return "classes"

    def classes(self, columns: Columns, cells: Cells, kind: Kind) -> list[Label]:
        """The name of each sum."""
        if kind != "classes":
            return list(self.targets)
        if len(self.targets) > 1:
            raise ValueError("classification takes one target; several are for --task multilabel or --task regression")
        counted = pc.value_counts(_labels(columns[self.targets[0]], cells).drop_null())[: 4 * MOST_CLASSES + 1]
        pairs = zip(*(counted.field(part).to_pylist() for part in ("values", "counts")), strict=True)
        return LabelReader(self.label_map).classes(pairs, f"column {self.targets[0]!r}")

    def read(
        self, columns: Columns, cells: Cells, kind: Kind, classes: Sequence[Label], where: str, dropped: Counter[str]
    ) -> Annotations:
        """It adds the rows that cannot be used to `dropped`, by the reason."""
        if kind == "classes":
            encoded = _labels(columns[self.targets[0]], cells).combine_chunks().dictionary_encode()
            indices = LabelReader(self.label_map).indices(encoded.dictionary.to_pylist(), classes, where)
            labels = np.append(indices, -1)[encoded.indices.fill_null(-1).to_numpy()]
            faults = {"have no label": labels < 0}
        else:
            labels = np.column_stack(
                [self._numbers(name, columns[name], cells, kind) for name in self._in_order(classes)]
            )
            faults = {"have no label": np.isnan(labels).any(1)}
        weights = groups = None
        if self.weight in columns:
            weights = cells.numbers({self.weight: columns[self.weight]})[self.weight].checked(self.weight, "number")
            if len(bad := weights[(weights < 0) | (weights > _LARGEST_NUMBER)]):
                raise ValueError(
                    f"column {self.weight!r} holds weights, which are finite and not below 0; got {bad[0]}"
                )
            faults["have no weight, or a weight of zero"] = ~(weights > 0)
        if self.group in columns:
            groups = cells.name_hashes(columns[self.group])
            faults["have no group"] = groups == 0
        usable = np.ones(len(labels), bool)
        for why, is_faulty in faults.items():
            dropped[why] += int((usable & is_faulty).sum())
            usable &= ~is_faulty
        return Annotations(usable, labels, weights, groups)

    def _in_order(self, classes: Sequence[Label]) -> list[str]:
        """That of a trained model. A lone target may have another name."""
        if len(classes) != len(self.targets):
            raise ValueError(f"the model predicts {listing(classes)}, and the targets are {listing(self.targets)}")
        if len(classes) == 1:
            return self.targets
        return [self.targets[index] for index in column_indices(self.targets, list(map(str, classes)))]

    def _numbers(self, name: str, column: pa.ChunkedArray, cells: Cells, kind: Kind) -> np.ndarray:
        if self.label_map:
            texts, which = distinct(cells.text(column))
            meant = [str(one) for one in LabelReader(self.label_map).mapped(texts)]
            column = pa.chunked_array([pa.array([*meant, None], pa.string()).take(which % (len(meant) + 1))])
        reading = cells.numbers({name: column}, truths=True)[name]
        known = reading.values[~np.isnan(reading.values)]
        is_odd = (known != 0) & (known != 1) if kind == "labels" else np.abs(known) > _LARGEST_NUMBER
        if odd := reading.strays or known[is_odd][:3].tolist():
            wanted = "0 or 1, yes or no, or true or false" if kind == "labels" else "finite numbers"
            raise ValueError(
                f"the target {name!r} must hold {wanted}, but has {listing(odd, 3)}. "
                "Correct or empty these cells, or name them with the `missing` or the `label_map` option."
            )
        return reading.values


def _labels(column: pa.ChunkedArray, cells: Cells) -> pa.ChunkedArray:
    """With null for gaps. Typed numbers stay numbers."""
    if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or column.type == pa.bool_()):
        return cells.text(column)
    return pc.if_else(has_value(column, cells), column, None)


def has_value(column: pa.ChunkedArray, cells: Cells) -> pa.ChunkedArray:
    if cells.missing or not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        return cells.text(column).is_valid()
    return pc.invert(column.is_null(nan_is_null=True))
