"""Batches cut straight from one array. A DataLoader's own work per batch exceeds a small network's whole step."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from .seen import row_hashes

Batch = tuple[Tensor, ...]
"""Rows, their labels, and if the data has any, their weights."""
Transform = Callable[[Tensor, np.random.Generator], Tensor]
Teaching = Callable[[np.ndarray, Batch, np.random.Generator], Batch]
"""From a batch, and where its rows lie in the array, to one with a teacher's targets."""

_CHUNK_BYTES = 2**22


@dataclass(frozen=True)
class Split:
    """Some rows of an array that other splits may share, and that may be mapped from disk.

    Attributes:
        labels: Class indices, or float64 [rows, targets].
        value_hashes: For a table, `row_hashes` of the values behind the rows' bytes.
        weights: Float32, with a mean of 1.
        groups: Uint64. Rows with the same one stay on one side of every split.
    """

    rows: Tensor
    labels: Tensor
    indices: np.ndarray
    value_hashes: np.ndarray | None = None
    weights: Tensor | None = None
    groups: np.ndarray | None = None

    @classmethod
    def whole(
        cls, rows: Any, labels: Any, value_hashes: np.ndarray | None = None, weights: Any = None, groups: Any = None
    ) -> Self:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")  # nothing here writes to it
            rows = rows.cpu() if isinstance(rows, Tensor) else torch.from_numpy(np.ascontiguousarray(rows))
        labels = torch.as_tensor(labels)
        weights = None if weights is None else torch.from_numpy(weights / weights.mean()).float()
        typed = labels.long() if labels.ndim == 1 else labels.double()
        return cls(rows, typed, np.arange(len(rows)), value_hashes, weights, groups)

    def bytes(self) -> np.ndarray:
        return self.rows.numpy().view(np.uint8)

    def hashes(self) -> np.ndarray:
        """Of all the array's rows, as `SeenFile` has them."""
        of_bytes = row_hashes(self.bytes(), self.labels.numpy())
        return np.stack([of_bytes if self.value_hashes is None else self.value_hashes, of_bytes])

    def __len__(self) -> int:
        return len(self.indices)

    def subset(self, positions: np.ndarray) -> Self:
        return replace(self, indices=self.indices[positions])

    def take(self, positions: Any) -> Batch:
        indices = torch.from_numpy(np.ascontiguousarray(self.indices[positions])).to(self.rows.device)
        return tuple(one.index_select(0, indices) for one in (self.rows, self.labels, self.weights) if one is not None)

    def spread(self, most: int) -> Batch:
        """Up to so many rows from all over it, since it may be sorted by class."""
        return self.take(slice(None, None, len(self) // most + 1))

    def on(self, device: torch.device) -> Self:
        """On the GPU, if it takes at most a quarter of the free memory there."""
        if device.type != "cuda" or self.rows.nbytes > torch.cuda.mem_get_info(device)[0] // 4:
            return self
        weights = None if self.weights is None else self.weights.to(device)
        return replace(self, rows=self.rows.to(device), labels=self.labels.to(device), weights=weights)


@dataclass
class EvaluationBatches:
    """Each sample once, in order. Every process gets the same number of batches, though one may be empty."""

    split: Split
    batch_size: int
    rank: int = 0
    processes: int = 1

    def __len__(self) -> int:
        return math.ceil(len(self.split) / (self.batch_size * self.processes))

    def __iter__(self) -> Iterator[Batch]:
        step = self.batch_size * self.processes
        for start in range(0, len(self.split), step):
            yield self.split.take(slice(start + self.rank, start + step, self.processes))


@dataclass
class TrainingBatches:
    """An endless stream of shuffled passes over the data, cut into full batches.

    Batch k is a function of the seed and k alone, so one number resumes it exactly. Several batches are gathered and
    augmented at a time.
    """

    split: Split
    batch_size: int
    seed: int
    transform: Transform | None = None
    rank: int = 0
    processes: int = 1
    most_per_chunk: int = 64
    teaching: Teaching | None = None

    def __post_init__(self) -> None:
        self._served = 0
        self._step = self.batch_size * self.processes
        batch_bytes = self.batch_size * self.split.rows[0].nbytes
        self._per_chunk = min(max(_CHUNK_BYTES // batch_bytes, 1), self.most_per_chunk)
        self._chunk: tuple[int, list[Batch]] = (-1, [])
        self._pass: tuple[int, np.ndarray] = (-1, np.empty(0))

    def __len__(self) -> int:
        return math.ceil(len(self.split) / self._step)

    def __iter__(self) -> Iterator[Batch]:
        for _ in range(len(self)):
            number, offset = divmod(self._served, self._per_chunk)
            if self._chunk[0] != number:
                self._chunk = number, self._make_chunk(number)
            self._served += 1
            yield self._chunk[1][offset]

    def _make_chunk(self, number: int) -> list[Batch]:
        size = self._per_chunk * self._step
        passes, places = np.divmod(
            np.arange(number * size + self.rank, (number + 1) * size, self.processes), len(self.split)
        )
        positions = np.concatenate([self._order(one)[places[passes == one]] for one in np.unique(passes).tolist()])
        rows, *others = self.split.take(positions)
        generator = np.random.default_rng([self.seed, 1, number, self.rank])
        if self.transform:
            parts = [self.transform(part, generator) for part in rows.split(max(_CHUNK_BYTES // rows[0].nbytes, 1024))]
            rows = torch.cat(parts) if len(parts) > 1 else parts[0]
        if self.teaching:
            rows, *others = self.teaching(self.split.indices[positions], (rows, *others), generator)
        return list(zip(*(one.split(self.batch_size) for one in (rows, *others)), strict=True))

    def _order(self, number: int) -> np.ndarray:
        if self._pass[0] != number:
            self._pass = number, np.random.default_rng([self.seed, 0, number]).permutation(len(self.split))
        return self._pass[1]

    def state_dict(self) -> dict[str, int]:
        return {"seed": self.seed, "samples": self._served * self._step}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.seed = state["seed"]
        self.__post_init__()
        self._served = state["samples"] // self._step
