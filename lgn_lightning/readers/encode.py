"""A table's cells as the bytes of its encoding."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from ..circuit.encodings import TableEncoding
from ..circuit.encodings.table import UNSEEN
from ..circuit.engine import levels
from ..common.text import listing
from .cells import GAP, UNKNOWN, Cells, Reading
from .dates import looks_like_date
from .frames import select_columns, to_arrow
from .header import HeaderFinder


class Encoded(NamedTuple):
    rows: np.ndarray
    """Uint8 [N, features], stored column by column."""
    values: np.ndarray
    """Float32 [N, features]: the numbers behind those bytes. It is empty unless asked for."""


def encode_table(encoding: TableEncoding, raw: Any, cells: Cells | None = None, with_values: bool = False) -> Encoded:
    """Takes a data frame, an Arrow table, a dict of columns, or a 2-D array in the training columns' order."""
    table = to_arrow(raw, HeaderFinder(trained=encoding).name_columns)
    table = select_columns(table, [column.name for column in encoding.columns])
    cells = cells or Cells(saved=encoding.writing)
    numbers = cells.numbers(
        {one.name: table[one.name] for one in encoding.columns if one.kind == "number"}, truths=True
    )
    codes = np.empty((encoding.features, len(table)), np.uint8)
    kept = np.empty(codes.shape if with_values else 0, np.float32)
    for index, column in enumerate(encoding.columns):
        if column.kind == "category":
            meanings, which = cells.categories(column.name, table[column.name], column.categories)
            code_of = np.select([meanings == GAP, meanings == UNKNOWN], [column.missing, UNSEEN], meanings)
            code_of.astype(np.uint8).take(which, out=codes[index], mode="clip")
            values = meanings.clip(UNKNOWN).take(which) if with_values else meanings
        else:
            near = float(np.median(column.thresholds)) if column.kind == "date" and column.thresholds else None
            read = (
                numbers[column.name] if column.kind == "number" else cells.dates(column.name, table[column.name], near)
            )
            values = _codes_as_gaps(column.name, read) if column.may_be_code else read.checked(column.name, column.kind)
            codes[index] = levels(values, column.thresholds, column.missing)
        if with_values:
            with np.errstate(over="ignore"):
                kept[index] = values
    return Encoded(codes.T, kept.T)


def _codes_as_gaps(name: str, read: Reading) -> np.ndarray:
    if any(map(looks_like_date, read.strays[:50])):
        return read.checked(name, "number")
    if read.strays:
        warnings.warn(
            f"column {name!r}: training saw only numbers; {listing(read.strays)} count as missing", stacklevel=2
        )
    return read.values
