"""A sensor's features as a chip compares them. A feature's *key* is its value less the lowest that it can have."""

import math

import numpy as np

from ..circuit.encodings import SensorEncoding
from ..circuit.encodings.table import MISSING

LAST_KEY = 2**32 - 1


def key_ranges(encoding: SensorEncoding, feature: int, ranges: np.ndarray) -> list[tuple[int, int]]:
    """The lowest and the highest key of those bits that have these ranges of bytes. `LAST_KEY` means no bound."""
    column, (least, most) = encoding.columns[feature], encoding.bank[feature].span(encoding.window)
    size = most - least + 1
    starts = [0, *(min(max(math.floor(threshold) + 1 - least, 0), size) for threshold in column.thresholds)]
    starts.append(size if column.one_hot else LAST_KEY + 1)
    # No feature is ever missing.
    return [
        (size, starts[-1] - 1) if low == MISSING else (starts[low], starts[high + 1] - 1)
        for low, high in ranges.tolist()
    ]
