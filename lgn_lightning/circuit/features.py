"""Integer features of a window of int16 readings. None multiplies, and at full scale all fit 31 bits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..common.checks import one_of, whole_number

LOWEST, HIGHEST, MOST_WINDOW = -(2**15), 2**15 - 1, 2**14
LAGS = (1, 4, 16)
NAMES = {
    "mean": "mean of {}",
    "last": "last {}",
    "dip": "dip of {}",
    "peak": "peak of {}",
    "spread": "spread of {}",
    "trend": "trend of {}",
    "crossings": "crossings of {}",
    "above": "time above of {}",
    "motion": "motion of {} at lag {}",
    "agreement": "agreement of {} and {}",
}
_FARTHEST_PARTNER, _READINGS_AT_ONCE = 8, 2**18


@dataclass(frozen=True)
class Feature:
    """Of a channel's readings x. Their `mean` is rounded down, and a reading is *high* if it exceeds that.

    Attributes:
        kind: The "mean"; the "last" x; "dip", mean - min; "peak", max - mean; "spread", Σ|x - mean|; "trend", the sum
            of the last `window // 2` less that of the first; "crossings" between high and not; the count of high ones,
            "above"; "motion", Σ|x[t] - x[t - other]|; and "agreement", how often it and the `other` channel are both
            high or both not.
    """

    kind: str
    channel: int
    other: int = 0

    def check(self, window: int, channels: int) -> None:
        one_of("a feature's kind", self.kind, NAMES)
        whole_number("a feature's channel", self.channel, 0, channels - 1)
        bounds = {"motion": (1, min(window - 1, max(LAGS))), "agreement": (0, channels - 1)}.get(self.kind, (0, 0))
        whole_number("a feature's lag or second channel", self.other, *bounds)

    def name(self, channels: Sequence[str]) -> str:
        return NAMES[self.kind].format(
            channels[self.channel], channels[self.other] if self.kind == "agreement" else self.other
        )

    def span(self, window: int) -> tuple[int, int]:
        """No value lies outside it."""
        full = HIGHEST - LOWEST
        if self.kind in ("mean", "last"):
            return LOWEST, HIGHEST
        if self.kind == "trend":
            return -(window // 2) * full, window // 2 * full
        return 0, {"dip": full, "peak": full, "spread": window * full, "motion": window * full}.get(self.kind, window)


def default_bank(window: int, channels: int) -> list[Feature]:
    bank = []
    for channel in range(channels):
        others = {
            "motion": [lag for lag in LAGS if lag < window],
            "agreement": range(channel + 1, min(channel + _FARTHEST_PARTNER + 1, channels)),
        }
        bank += [Feature(kind, channel, other) for kind in NAMES for other in others.get(kind, [0])]
    return bank


def measure(bank: Sequence[Feature], windows: np.ndarray, chosen: np.ndarray | None = None) -> np.ndarray:
    """Int32 [N, features] of [N, window, channels], or of the `chosen` ones. Those may be a view that overlaps."""
    chosen = np.arange(len(windows)) if chosen is None else chosen
    values = np.empty((len(bank), len(chosen)), np.int32)
    step = max(_READINGS_AT_ONCE // (windows.shape[1] * windows.shape[2]), 16)
    for start in range(0, len(chosen), step):
        # With time before windows, each sum adds whole vectors.
        readings = windows[chosen[start : start + step]].T.astype(np.int32, order="C")
        means = readings.sum(1, np.int32, keepdims=True) // windows.shape[1]
        are_high = readings > means
        for own, feature in zip(values, bank, strict=True):
            own[start : start + step] = _value(feature, readings[feature.channel], means[feature.channel, 0], are_high)
    return values.T


def _value(feature: Feature, x: np.ndarray, mean: np.ndarray, are_high: np.ndarray) -> np.ndarray:
    high, half = are_high[feature.channel], len(x) // 2
    match feature.kind:
        case "mean":
            return mean
        case "last":
            return x[-1]
        case "dip":
            return mean - x.min(0)
        case "peak":
            return x.max(0) - mean
        case "spread":
            terms = np.abs(x - mean)
        case "trend":
            terms = x[-half:] - x[:half]
        case "crossings":
            terms = high[1:] != high[:-1]
        case "above":
            terms = high
        case "motion":
            terms = np.abs(x[feature.other :] - x[: -feature.other])
        case _:
            terms = high == are_high[feature.other]
    return terms.sum(0, np.int32)
