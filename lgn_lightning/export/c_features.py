"""The features that a sensor's C computes, as the records of `ops/runtime/features.h` and `sensor_rows.h`."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..circuit.encodings import SensorEncoding
from ..circuit.features import NAMES, Feature

KINDS = ("centre", *NAMES)
_WITHOUT_MEAN = ("last", "trend", "motion")


class Records(NamedTuple):
    """The `features` are in the order of their records. `key_bytes` of the `data` hold the limits."""

    features: list[Feature]
    data: np.ndarray
    key_bytes: int = 0
    has_ranges: bool = False

    @property
    def kinds(self) -> list[str]:
        used = {feature.kind for feature in self.features}
        return [kind for kind in KINDS if kind in used]


def _centres(features: Sequence[Feature]) -> list[Feature]:
    """One for each channel whose mean these need."""
    channels = {one.channel for one in features if one.kind not in _WITHOUT_MEAN}
    channels |= {one.other for one in features if one.kind == "agreement"}
    return [Feature("centre", channel) for channel in sorted(channels)]


def _start(feature: Feature, width: int = 0) -> list[int]:
    return [width << 4 | KINDS.index(feature.kind), feature.channel, feature.other]


def key_records(features: list[Feature]) -> Records:
    """For straight code. Each ends in the place of its key. A centre's is 0, which the first feature overwrites."""
    centres = _centres(features)
    places = [0] * len(centres) + list(range(len(features)))
    records = [[*_start(one), place] for one, place in zip(centres + features, places, strict=True)]
    return Records(centres + features, np.array(records, np.uint8))


def bit_records(encoding: SensorEncoding, columns: Sequence[tuple[int, int, int, int]], limits: list[int]) -> Records:
    """For the other forms, from the parts of an `Encoder`."""
    features = [encoding.bank[index] for _, index, _, _ in columns]
    counts = [(rising, ranges) for _, _, rising, ranges in columns]
    centres, has_ranges = _centres(features), any(ranges for _, ranges in counts)
    data, waiting, key_bytes = bytearray(), iter(limits), 0
    for feature, (rising, ranges) in zip(centres + features, [(0, 0)] * len(centres) + counts, strict=True):
        own = list(islice(waiting, rising + 2 * ranges))
        width = -(-max([1, *own]).bit_length() // 8)
        keys = [limit.to_bytes(width) for limit in own]
        data += b"".join(
            [bytes([*_start(feature, width), rising]), *keys[:rising], bytes([ranges] * has_ranges), *keys[rising:]]
        )
        key_bytes += width * len(own)
    return Records(centres + features, np.frombuffer(data, np.uint8), key_bytes, has_ranges)
