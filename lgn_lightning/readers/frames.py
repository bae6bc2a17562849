"""Tables from Python, as Arrow tables whose columns are found by name."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ..common.arrays import is_tensor, to_numpy
from ..common.text import listing


def numbered_columns(count: int) -> list[str]:
    return [f"column{index}" for index in range(count)]


def to_arrow(raw: Any, name_columns: Callable[[int], list[str]] = numbered_columns) -> pa.Table:
    """`name_columns` names the columns of an array, given their number."""
    if isinstance(raw, pa.Table):
        return raw
    import pandas as pd

    if isinstance(raw, Mapping) or (isinstance(raw, list) and raw and isinstance(raw[0], Mapping)):
        raw = pd.DataFrame(raw)
    if isinstance(raw, pd.DataFrame):
        unnamed = list(raw.columns) == list(range(raw.shape[1]))
        names = name_columns(raw.shape[1]) if unnamed else [str(name) for name in raw.columns]
        return pa.table([to_column(raw.iloc[:, index]) for index in range(raw.shape[1])], names)
    if hasattr(raw, "__arrow_c_stream__"):
        return pa.table(raw)
    array = np.asarray(to_numpy(raw) if is_tensor(raw) else raw, object if isinstance(raw, list | tuple) else None)
    if array.ndim != 2:
        raise ValueError(f"expected a data frame, or rows of shape [N, columns]; got the shape {list(array.shape)}")
    return pa.table([to_column(values) for values in array.T], name_columns(array.shape[1]))


def to_column(values: Any) -> pa.Array:
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        import pandas as pd

        # Numbers mixed with text, as a file would hold them.
        return pa.array([None if pd.isna(value) is True else str(value) for value in values], pa.string())


def is_text(column: pa.ChunkedArray) -> bool:
    return column.type in (pa.string(), pa.large_string(), pa.string_view())


def plain_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).replace("_", " ").casefold().split())


def find_column(names: Sequence[str], wanted: str) -> int | None:
    """The column of this name; failing that, the one that differs only in letter case, spaces or underscores."""
    matches = [index for index, name in enumerate(names) if name == wanted]
    matches = matches or [index for index, name in enumerate(names) if plain_name(name) == plain_name(wanted)]
    if len(matches) > 1:
        raise ValueError(f"{len(matches)} columns are called {wanted!r}; give them different names")
    return matches[0] if matches else None


def column_indices(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    unique = {name: index for index, name in enumerate(names)} if len(set(names)) == len(names) else {}
    found = [unique[name] if name in unique else find_column(names, name) for name in wanted]
    if absent := [name for name, index in zip(wanted, found, strict=True) if index is None]:
        raise ValueError(f"there is no column {listing(absent)}; the columns are {listing(names, 30)}")
    return [index for index in found if index is not None]


def select_columns(table: pa.Table, wanted: Sequence[str]) -> pa.Table:
    """These columns, in this order and spelling."""
    return table.select(column_indices(table.column_names, wanted)).rename_columns(list(wanted))
