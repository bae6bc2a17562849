"""The samples that exported C takes."""

import numpy as np

from ..circuit.encodings import Encoding, TableEncoding
from ..circuit.encodings.table import MISSING

_MISSING_INTEGER = -(2**31)


def takes_integers(encoding: TableEncoding) -> bool:
    """Whether it takes int32_t, and needs no floating point."""
    return all(column.whole or column.kind == "category" for column in encoding.columns)


def c_input(encoding: Encoding, prepared: np.ndarray) -> np.ndarray:
    """Samples that encode to the bits of these rows.

    Each number sits exactly on the threshold that closes its interval, where an encoder would slip first.
    """
    if not isinstance(encoding, TableEncoding):
        return np.ascontiguousarray(prepared)
    integers = takes_integers(encoding)
    values = np.empty(prepared.shape, np.int32 if integers else np.float64)
    for index, column in enumerate(encoding.columns):
        by_byte = np.arange(256.0)
        if column.kind != "category":
            edges = np.floor(column.thresholds) if integers else np.array(column.thresholds)
            last = edges[-1] if len(edges) else 0
            by_byte[: len(edges) + 1] = [*edges, last + 1 if integers else np.nextafter(last, np.inf)]
        by_byte[MISSING] = _MISSING_INTEGER if integers else np.nan
        values[:, index] = by_byte[prepared[:, index]]
    return values
