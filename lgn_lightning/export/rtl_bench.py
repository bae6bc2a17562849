"""What the test bench of a streaming core sends, and when it expects each answer."""

from itertools import cycle
from typing import NamedTuple

import numpy as np

from .rtl_features import FeatureSteps
from .samples import random_samples

_MOST_READINGS, _MOST_SKIPPED, _WINDOWS_PER_RECORDING = 2**13, 2**12, 3


class Traffic(NamedTuple):
    """
    Attributes:
        words, ends: Each transfer's tdata and tlast.
        prepared: The row behind each answer.
        sources: The transfer that completes each answer's sample.
        times: The cycle in which that sample enters the pipeline of votes, if nothing stalls.
    """

    words: list[int]
    ends: list[bool]
    prepared: np.ndarray
    sources: list[int]
    times: list[int]


def sample_traffic(words: list[int], prepared: np.ndarray) -> Traffic:
    places = list(range(len(words)))
    return Traffic(words, [place % 3 == 0 for place in places], prepared, places, places)


def sensor_traffic(features: FeatureSteps, windows: int) -> Traffic:
    """At least two recordings with a window each. Some end on a window, some short of one, and some hold none."""
    encoding = features.encoding
    window, stride, channels = encoding.window, encoding.stride, len(encoding.channels)
    # A long stride would make a bench too long to simulate.
    most, tail = (_WINDOWS_PER_RECORDING, stride - 1) if stride <= _MOST_SKIPPED else (1, 1)
    windows = max(min(windows, _MOST_READINGS // (window + tail)), 2)
    ends: list[bool] = []
    sources: list[int] = []
    for extra in cycle([tail, 0]):
        if not (count := min(most, windows - 1, windows - len(sources))):
            break
        ends += [False] * (window - 2) + [True] if sources and not extra else []
        sources += [len(ends) + window - 1 + index * stride for index in range(count)]
        ends += [False] * (sources[-1] + extra - len(ends)) + [True]
    readings = random_samples(encoding, len(ends) // window + 1).reshape(-1, channels)[: len(ends)]
    prepared = encoding.from_windows(np.stack([readings[last + 1 - window : last + 1] for last in sources]))
    words = [int.from_bytes(reading.tobytes(), "little") for reading in readings.astype("<i2")]
    times = [channels * (last + 1) + features.cycles * done - 1 for done, last in enumerate(sources, 1)]
    return Traffic(words, ends, prepared, sources, times)
