"""Chooses the thresholds that turn a number into bits."""

import math
from typing import Literal

import numpy as np

from ..circuit.head import Kind

Binning = Literal["labels", "quantile", "uniform", "mixed"]

DEFAULT_BINS = 16
_CANDIDATES, _MIXED_SHARE = 512, 4
_EVENNESS = 2.0  # about the gain, per class, that noise alone gives the best cut


def default_bins(binning: Binning, columns: int, rows: int, kind: Kind) -> int:
    """Mixed thresholds are candidates for refitting, so there are as many as it can search quickly.

    Never one for each row of a small table, which would spell out its values. Numbers need finer ones than classes.
    """
    most = np.clip(rows // 8, DEFAULT_BINS, 253 if kind == "numbers" else 63)
    return int(np.clip(2048 // max(columns, 1), 8, most)) if binning == "mixed" else DEFAULT_BINS


def choose_thresholds(values: np.ndarray, labels: np.ndarray, count: int, binning: Binning) -> np.ndarray:
    """At most `count` rising thresholds, each with values on both sides. `values` holds no NaN."""
    order = values.argsort()
    rising = values[order]
    # The rows up to each distinct value.
    ranks = np.flatnonzero(np.append(rising[1:] != rising[:-1], True)) + 1
    distinct, places = rising[ranks - 1], np.arange(1, len(ranks) + 1)
    finite = distinct[np.isfinite(distinct)]
    if len(finite) < 2:
        return finite if len(finite) and distinct[-1] == np.inf else finite[:0]
    if binning == "uniform":
        return np.unique(np.linspace(finite[0], finite[-1], count + 2)[1:-1])
    # A cut is the index of the largest value below it.
    cuts = places[:-1] - 1
    if len(cuts) > count and binning == "quantile":
        cuts = _quantile_cuts(ranks, count)
    elif len(cuts) > count:
        if len(cuts) > _CANDIDATES:
            # By rows and by distinct values: a column that is mostly zero still gets cuts in its tail.
            cuts = np.union1d(_quantile_cuts(ranks, _CANDIDATES // 2), _quantile_cuts(places, _CANDIDATES // 2))
        informed = int(np.clip(count // _MIXED_SHARE, 1, DEFAULT_BINS)) if binning == "mixed" else count
        bins = np.repeat(np.arange(len(cuts) + 1), np.diff(ranks[cuts], prepend=0, append=len(values)))
        cuts = cuts[_informative_cuts(bins, labels[order], informed)]
        for totals in (ranks, places) if binning == "mixed" else ():
            cuts = np.union1d(cuts, _quantile_cuts(totals, count - len(cuts)))
    thresholds = map(_round_between, distinct[cuts].tolist(), distinct[cuts + 1].tolist())
    return np.unique([value for value in thresholds if math.isfinite(value)])


def _quantile_cuts(totals: np.ndarray, count: int) -> np.ndarray:
    """`totals` are the running sums of the distinct values' weights."""
    cuts = np.searchsorted(totals, -(-totals[-1] * np.arange(1, count + 1) // (count + 1)))
    return np.unique(cuts.clip(max=len(totals) - 2))


def _informative_cuts(bins: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """The splits of a small decision tree on this column alone.

    Equal-sized intervals earn a little too, so that a column which matters only together with others, and looks like
    noise alone, is cut near its quantiles.
    """
    classes, size = labels.max() + 1, bins.max() + 1
    below = np.zeros((classes, size + 1))
    below[:, 1:] = np.bincount(labels * size + bins, minlength=size * classes).reshape(classes, size).cumsum(1)
    evenness = _EVENNESS * (classes - 1) * (count / len(bins)) ** 2

    def cost(counts: np.ndarray) -> np.ndarray:
        rows = counts.sum(0)
        return rows * (np.log(np.maximum(rows, 1)) + evenness * rows) - (counts * np.log(np.maximum(counts, 1))).sum(0)

    def best_split(start: int, end: int) -> tuple[float, int, int, int]:
        # The first place leaves the interval whole.
        places = below[:, start:end]
        costs = cost(places - places[:, :1]) + cost(below[:, end, None] - places)
        middle = 1 + int(costs[1:].argmin())
        return costs[0] - costs[middle], start, start + middle, end

    chosen: list[int] = []
    open_splits = [best_split(0, size)]
    while open_splits and len(chosen) < count:
        open_splits.sort()
        _, start, middle, end = open_splits.pop()
        chosen.append(middle - 1)
        open_splits += [best_split(*part) for part in ((start, middle), (middle, end)) if part[1] - part[0] > 1]
    return np.sort(chosen)


def _round_between(low: float, high: float) -> float:
    """A short number near the middle, at least `low` and below `high`: rules read better with 2.5 than 2.4999."""
    if not (math.isfinite(low) and math.isfinite(high)):
        return low if math.isfinite(low) else np.nextafter(high, -np.inf)
    middle = low / 2 + high / 2
    for digits in range(1, 18):
        rounded = float(f"{middle:.{digits}g}")
        if abs(rounded - middle) <= (high - low) / 4 and low <= rounded < high:
            return rounded
    return low
