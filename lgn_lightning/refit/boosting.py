"""Boosts `Terms`: the most accuracy for each comparison that a processor makes.

A term's wires are chosen one at a time, by Newton's estimate of what its cells could then take off the loss: the log
loss, or for numbers the squared error.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array

from ..circuit.head import Kind, sigmoid
from ..circuit.terms import Terms

_RIDGE, _NEWTON_STEPS, _WIRES_PER_REFIT = 2.0, 3, 2
_MOST_COLUMNS, _NEW_COLUMN_SHARE = 64, 0.8


@dataclass(frozen=True)
class TermShape:
    """
    Attributes:
        fan_in: A term's wires.
        value_bits: Those of a cell's signed value.
        tau: Values divided by this are logits, or standardised numbers.
        new_bit_share: How much of its gain counts for a bit that no term reads yet.
    """

    fan_in: int
    value_bits: int
    tau: float
    new_bit_share: float


class Booster:
    """On one batch of prepared rows. Of two classes, only the second gets votes.

    Args:
        truth: [sums, rows]: 0 and 1, or numbers around 0.
        weights: One for each row.
        tests: As in `Encoding`.
    """

    def __init__(
        self,
        rows: np.ndarray,
        kind: Kind,
        truth: np.ndarray,
        weights: np.ndarray,
        tests: np.ndarray,
        shape: TermShape,
        seed: int,
    ) -> None:
        self._columns, self._kind, self._tests, self._shape = np.ascontiguousarray(rows.T), kind, tests, shape
        self._totals, self._weights = truth @ weights, weights.astype(np.float32)
        self._first = int(kind == "classes" and len(truth) == 2)
        self._truth = truth[self._first :].astype(np.float32, order="C")
        self._generator, self._rows = np.random.default_rng(seed), np.arange(len(rows))
        self._limits = -(2 ** (shape.value_bits - 1)), 2 ** (shape.value_bits - 1) - 1

    def fitted(self, terms: Terms | None, count: int) -> Terms:
        """So many terms. Each of these is fitted again, and any others are added after them."""
        terms = terms or self._none()
        kept, bias = min(len(terms), count), terms.bias.copy()
        wires, sums, values = (
            np.pad(one[:kept], [(0, count - kept), (0, 0)]) for one in (terms.wires, terms.sums, terms.values)
        )
        sums = sums.clip(self._first) - self._first
        scores = np.repeat(bias[self._first :, None] / np.float32(self._shape.tau), len(self._rows), 1).astype(
            np.float32
        )
        for index in range(kept):
            scores += self._scores(self._cells(wires[index]), sums[index], values[index])
        for index in [*range(kept, count), *range(kept)]:
            read = wires[: index if index >= kept else count].ravel()
            scores = self._fit(scores, wires[index], sums[index], values[index], read, index >= kept)
        slope, curve = (part.sum(1) for part in self._derivatives(scores))
        bias[self._first :] += np.round(self._shape.tau * (slope / (curve + _RIDGE)).clip(-1, 1)).astype(int)
        return Terms(wires, sums + self._first, values, bias)

    def _none(self) -> Terms:
        prior = np.zeros(len(self._totals))
        if self._kind != "numbers":
            others = self._totals[0] if self._kind == "classes" else self._weights.sum() - self._totals
            prior = np.log((self._totals + 1) / (others + 1))
        cells = np.zeros((0, 2**self._shape.fan_in), np.int64)
        bias = np.round(self._shape.tau * prior).astype(np.int64)
        return Terms(np.zeros((0, self._shape.fan_in), np.int64), cells, cells, bias)

    def _cells(self, wires: np.ndarray) -> np.ndarray:
        cells = np.zeros(len(self._rows), np.int32)
        for column, low, high in self._tests[wires].tolist():
            cells = 2 * cells + (self._columns[column] - np.uint8(low) <= high - low)
        return cells

    def _scores(self, cells: np.ndarray, sums: np.ndarray, values: np.ndarray) -> np.ndarray:
        """[sums, rows]"""
        table = np.zeros((len(self._truth), len(sums)), np.float32)
        table[sums, np.arange(len(sums))] = values / self._shape.tau
        return table.take(cells, 1)

    def _means(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What the scores expect of the truth, and for each row, the part of its loss that is not linear in them."""
        if self._kind == "numbers":
            return scores, np.square(scores).sum(0) / 2
        if self._kind == "labels":
            return sigmoid(scores), np.logaddexp(0, scores).sum(0)
        top = scores.max(0).clip(0 if self._first else None)
        powers = np.exp(scores - top)
        total = powers.sum(0) + (np.exp(-top) if self._first else 0)
        return powers / total, np.log(total) + top

    def _derivatives(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means = self._means(scores)[0]
        curve = np.ones_like(means) if self._kind == "numbers" else means * (1 - means)
        return self._weights * (self._truth - means), self._weights * curve

    def _loss(self, scores: np.ndarray, values: np.ndarray) -> float:
        losses = self._means(scores)[1] - (scores * self._truth).sum(0)
        return float(self._weights @ losses.astype(float) + _RIDGE / 2 * np.square(values / self._shape.tau).sum())

    def _worth(self, sums: np.ndarray) -> np.ndarray:
        """Of each sum's best value in a cell. The first half of the last axis has slopes, and the second curvatures."""
        slope, curve = sums[..., : len(self._truth)], sums[..., len(self._truth) :] + np.float32(_RIDGE)
        step = (slope / curve).clip(*(np.float32(limit / self._shape.tau) for limit in self._limits))
        return step * (2 * slope - step * curve)

    def _fit(
        self,
        scores: np.ndarray,
        wires: np.ndarray,
        sums: np.ndarray,
        values: np.ndarray,
        read: np.ndarray,
        is_new: bool,
    ) -> np.ndarray:
        """Changes a term if that lowers the loss, and returns the scores."""
        own, (slope, curve) = self._scores(self._cells(wires), sums, values), self._derivatives(scores)
        # Measured with the term in place, and carried over to a model without it.
        by_row, trial = np.vstack([slope + curve * own, curve]).T.copy(), wires.copy()
        places = range(len(wires)) if is_new else self._generator.permutation(len(wires))[:_WIRES_PER_REFIT]
        for place in places:
            others = trial[:place] if is_new else np.delete(trial, place)
            trial[place] = self._best_bit(by_row, others, np.append(read, others), None if is_new else trial[place])
        cells, everywhere = self._cells(trial), np.arange(len(sums))
        totals = self._histogram(cells[:, None], len(sums), by_row)
        new_sums, logits, rest = self._worth(totals).argmax(1), np.zeros(len(sums)), scores - own
        slope, curve = totals[everywhere, new_sums], totals[everywhere, new_sums + len(self._truth)]
        # The other classes' share of the softmax stays as it is, so the steps need only one score a row.
        chosen = new_sums[cells], self._rows
        odds = self._means(rest)[0][chosen].astype(float).clip(1e-7, 1 - 1e-7)
        odds, truth = odds / (1 - odds), self._truth[chosen]
        for _ in range(_NEWTON_STEPS + 1):
            logits += ((slope - _RIDGE * logits) / (curve + _RIDGE)).clip(-2, 2)
            logits = logits.clip(*(limit / self._shape.tau for limit in self._limits))
            if self._kind == "numbers":
                break  # the first step is exact
            chances = 1 - 1 / (1 + odds * np.exp(logits)[cells])
            parts = truth - chances, chances * (1 - chances)
            slope, curve = (np.bincount(cells, self._weights * part, len(sums)) for part in parts)
        new_values = np.round(logits * self._shape.tau).astype(np.int64)
        changed = rest + self._scores(cells, new_sums, new_values)
        if self._loss(changed, new_values) >= self._loss(scores, values):
            return scores
        wires[:], sums[:], values[:] = trial, new_sums, new_values
        return changed

    @staticmethod
    def _histogram(bins: np.ndarray, count: int, by_row: np.ndarray) -> np.ndarray:
        """[count, ...]: each row is added to each of its bins."""
        starts = np.arange(0, bins.size + 1, bins.shape[1], dtype=np.int32)
        return csc_array((np.ones(bins.size, np.float32), bins.ravel(), starts), (count, len(bins))) @ by_row

    def _best_bit(self, by_row: np.ndarray, others: np.ndarray, read: np.ndarray, current: int | None) -> int:
        tests, cells, count = self._tests, self._cells(others), 2 ** len(others)
        columns = self._generator.permutation(np.unique(tests[:, 0]))[:_MOST_COLUMNS]
        columns = np.union1d(columns, tests[[] if current is None else [current], 0])
        bits = np.flatnonzero(np.isin(tests[:, 0], columns))
        # The bytes of all these columns on one line, cut only where a bit begins or ends.
        lows, ends = (256 * np.searchsorted(columns, tests[bits, 0]) + tests[bits, side] + side - 1 for side in (1, 2))
        cuts = np.unique(np.r_[0, lows, ends])
        pieces = (np.searchsorted(cuts, np.arange(256 * len(columns)), "right") - 1).astype(np.int32).reshape(-1, 256)
        # Padded, since lines whose length is a power of two evict each other from the cache when they are transposed.
        bins = np.empty((len(columns), len(cells) + 16), np.int32)[:, : len(cells)]
        for line, own, column in zip(bins, pieces * count, columns, strict=True):
            np.add(own.take(self._columns[column]), cells, out=line)
        sums = self._histogram(bins.T, len(cuts) * count, by_row).reshape(len(cuts), count, -1)
        before = np.zeros((len(cuts) + 1, *sums.shape[1:]))
        np.cumsum(sums, 0, dtype=float, out=before[1:])
        ones = (before[np.searchsorted(cuts, ends)] - before[np.searchsorted(cuts, lows)]).astype(np.float32)
        whole = (before[-1] / len(columns)).astype(np.float32)
        gains = (self._worth(ones).max(2) + self._worth(whole - ones).max(2) - self._worth(whole).max(1)).sum(1)
        gains -= np.abs(gains) * (1 - self._shape.new_bit_share) * ~np.isin(bits, read)
        gains -= np.abs(gains) * (1 - _NEW_COLUMN_SHARE) * ~np.isin(tests[bits, 0], tests[read, 0])
        return int(bits[gains.argmax()])
