"""Decides which columns of a stream are a sensor's channels, and their fixed-point scales."""

import math
import re

import numpy as np
import pyarrow as pa

from ..circuit.encodings import Channel
from ..circuit.features import HIGHEST, LOWEST
from ..readers.dates import looks_like_date
from ..readers.recordings import Stream
from .roles import names_a_thing

_CLOCK = r"t|ts|.*time(stamp)?([ _(\[].*)?|.*date|seconds?|secs?|ms|millis(econds)?|micros(econds)?|elapsed.*"
_FARTHEST_MIDDLE, _HEADROOM = 16, 2


def scaled_channel(name: str, values: np.ndarray) -> Channel:
    """Whole numbers that fit 16 bits stay as they are. Any others fill up to half the range."""
    low, high = float(values.min()), float(values.max())
    if not (values % 1).any():
        for zero in (0.0, float(-LOWEST)):
            if low - zero >= LOWEST and high - zero <= HIGHEST:
                return Channel(name, 0, zero)
    middle, reach = low / 2 + high / 2, high / 2 - low / 2
    step = 10.0 ** math.floor(math.log10(reach)) if reach else 1
    zero = round(middle / step) * step if abs(middle) > _FARTHEST_MIDDLE * reach else 0.0
    return Channel(name, math.floor(math.log2(HIGHEST / _HEADROOM / (max(high - zero, zero - low) or 1))), zero)


def find_clock(stream: Stream, names: list[str], begins: np.ndarray) -> str | None:
    """A column of dates, or with a name such as `time`, that runs forward."""
    for name, column in stream.columns(names).items():
        if pa.types.is_nested(column.type):
            continue
        first = stream.source.cells.text(column[:1]).drop_null().to_pylist()
        if pa.types.is_timestamp(column.type) or re.fullmatch(_CLOCK, name, re.I) or any(map(looks_like_date, first)):
            try:
                steps = np.diff(stream.times(name), prepend=np.nan)[~begins]
            except ValueError:
                continue
            if (steps > 0).sum() > 9 * (steps < 0).sum():
                return name
    return None


def find_channels(stream: Stream, names: list[str], begins: np.ndarray, window: int) -> dict[str, str | None]:
    """For each of these columns, why it is no channel, or None."""
    flat = {name: column for name, column in stream.columns(names).items() if not pa.types.is_nested(column.type)}
    readings = stream.source.cells.numbers(flat, truths=True)
    objections: dict[str, str | None] = dict.fromkeys(names, "it holds no numbers")
    for name, reading in readings.items():
        if (known := np.isfinite(reading.values).sum()) <= reading.stray_cells:
            continue
        steps = np.diff(reading.values, prepend=np.nan)[~begins]
        rises, falls = (steps > 0).sum(), (steps < 0).sum()
        objections[name] = None
        if 2 * known < len(begins):
            objections[name] = "most of its cells are empty"
        elif not rises + falls:
            objections[name] = "it is constant within each recording"
        elif names_a_thing(name) and (rises + falls) * window < 4 * len(steps):
            objections[name] = "it looks like an id"
        elif (
            rises > window
            and falls * max(window, 100) < rises
            and np.nanmedian(np.abs(steps)) == np.nanmedian(steps[steps > 0])
        ):
            objections[name] = "it looks like a count of the rows"
    return objections
