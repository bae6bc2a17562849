"""A model's record of the rows that it has seen, so that none of them is ever scored as held out.

A row is known by two hashes that include its label: one of its values, and one of its encoded bytes, which outlasts
rounding. Equal rows also occur by chance, in a table of few columns all the time. So a file's rows count as seen only
if it shares more rows with an earlier file than that file's own rows share with each other.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

FRESH, VALIDATED, TRAINED = 0, 1, 2
"""A row's standing."""

_BYTES_AT_ONCE, _SAMPLED_ROWS = 2**20, 1024
_DEVIATIONS = 4


def _scrambled(x: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64. Saved records depend on it."""
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return x ^ x >> np.uint64(31)


def row_hashes(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Uint64 [N] for rows of bytes or of float32, with class indices or rows of targets."""
    if labels.ndim > 1:
        with np.errstate(over="ignore"):
            labels = row_hashes(labels.astype(np.float32), np.zeros(len(labels), np.uint64))
    rows, hashes = rows.reshape(len(rows), -1), labels.astype(np.uint64)
    step = max(1, _BYTES_AT_ONCE // (rows.shape[1] * rows.itemsize))
    padded = np.zeros((min(step, len(rows)), rows.shape[1] + -rows.shape[1] % (4 // rows.itemsize)), rows.dtype)
    factors = _scrambled(np.arange(1, padded.view(np.uint32).shape[1] + 1, dtype=np.uint64))
    for start in range(0, len(rows), step):
        part = rows[start : start + step]
        # Every NaN is the same gap, and -0 is 0.
        padded[: len(part), : rows.shape[1]] = part if rows.itemsize == 1 else np.where(part == part, part + 0, np.nan)
        hashes[start : start + step] += padded[: len(part)].view(np.uint32) @ factors
    return _scrambled(hashes)


def chance_of_a_twin(rows: np.ndarray) -> float:
    """That two rows of bytes are equal, if their features are independent."""
    sample = np.sort(rows[:: max(1, len(rows) // _SAMPLED_ROWS)].reshape(-1, rows[0].size).T, 1, kind="stable")
    starts = np.flatnonzero(np.diff(sample.astype(np.int16), axis=1, prepend=-1))
    runs = np.diff(starts, append=sample.size) / sample.shape[1]
    return float(np.bincount(starts // sample.shape[1], runs**2).prod())


@dataclass(frozen=True, eq=False)
class SeenFile:
    """
    Attributes:
        hashes: [2, rows] in the file's order: of the values, and of the bytes.
        standing: [rows].
        twin_chance: As `chance_of_a_twin`.
    """

    hashes: np.ndarray
    standing: np.ndarray
    twin_chance: float

    def standing_of(self, hashes: np.ndarray) -> np.ndarray:
        if np.array_equal(hashes, self.hashes):
            return self.standing
        by_values = self._paired(self.hashes[0], hashes[0], exact=True)
        same = np.array_equal(*hashes) and np.array_equal(*self.hashes)
        if by_values is not None and (same or np.count_nonzero(by_values) >= np.count_nonzero(self.standing)):
            return by_values
        found = [by_values, None if same else self._paired(self.hashes[1], hashes[1], exact=False)]
        return max(
            (one for one in found if one is not None), key=np.count_nonzero, default=np.zeros(len(hashes[0]), np.int8)
        )

    def _paired(self, own: np.ndarray, others: np.ndarray, exact: bool) -> np.ndarray | None:
        """The k-th copy of a row there stands as its k-th copy does here. None if they agree only as by chance."""
        order, their_order = np.argsort(own, kind="stable"), np.argsort(others, kind="stable")
        own, others, standing = own[order], others[their_order], self.standing[order]
        first, end = np.searchsorted(own, others), np.searchsorted(own, others, "right")
        partner = first + np.arange(len(others)) - np.searchsorted(others, others)
        present, paired = end > first, partner < end
        starts = np.flatnonzero(np.append(True, own[1:] != own[:-1]))
        chance = 1 - (np.diff(starts, append=len(own)) == 1).sum() / (len(own) + 1)

        def are_copies(matches: np.ndarray) -> bool:
            if exact and self.twin_chance * len(own) * len(matches) < 0.05:
                return True
            spread = np.sqrt(chance * (1 - chance) * (1 / max(len(matches), 1) + 2 / len(own)))
            # Coarse bytes coincide more often in any file of commoner rows, so they must show much more.
            return matches.sum() > len(matches) * (chance + max(_DEVIATIONS * spread, 0 if exact else (1 - chance) / 4))

        sizes = len(own), len(others)
        is_same_file = exact and paired.sum() == min(sizes) >= 0.9 * max(sizes)
        if not (is_same_file or are_copies(present)):
            return None
        found = np.zeros(len(others), np.int8)
        found[paired] = standing[partner[paired]]
        if are_copies(present[~paired]):
            highest = np.maximum.reduceat(standing, starts)
            found[present & ~paired] = highest[np.searchsorted(starts, first[present & ~paired])]
        found[their_order] = found.copy()
        return found


@dataclass(frozen=True)
class SeenRows:
    """The files that a model has trained or validated on."""

    files: tuple[SeenFile, ...] = ()

    def standing_of(self, hashes: np.ndarray) -> np.ndarray:
        return np.max([np.zeros(hashes.shape[1], np.int8), *(file.standing_of(hashes) for file in self.files)], 0)

    def with_file(self, file: SeenFile) -> "SeenRows":
        return SeenRows((*(one for one in self.files if not np.array_equal(one.hashes, file.hashes)), file))

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays: dict[str, np.ndarray] = {}
        for index, file in enumerate(self.files):
            parts = file.hashes.view(np.int64), file.standing, np.array([file.twin_chance])
            arrays |= dict(zip(_names(index), parts, strict=True))
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any]) -> Self:
        files = []
        for index in range(len(arrays) // 3):
            hashes, standing, chance = (np.asarray(arrays[name]) for name in _names(index))
            if hashes.shape != (2, len(standing)) or hashes.dtype != np.int64:
                raise ValueError("its hashes do not fit its rows")
            files.append(SeenFile(hashes.view(np.uint64), standing, chance.item()))
        return cls(tuple(files))


def _names(index: int) -> list[str]:
    return [f"{index}.{name}" for name in ("hashes", "standing", "twin_chance")]
