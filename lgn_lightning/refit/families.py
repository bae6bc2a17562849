"""The kinds of model that a budget chooses among. Each grows or shrinks to any size, and improves with each sweep."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from torch import Tensor, nn

from ..circuit import Circuit, Target
from ..nn import Encoder, GroupSum, LookupLayer
from .boosting import Booster, TermShape
from .search import Search

_MOST_BOOSTED_SCORES = 2**19


class Family(ABC):
    """`weights` has one for each class."""

    least: int
    most: int
    most_rows: int

    def __init__(self, encoder: Encoder, target: Target, weights: np.ndarray) -> None:
        self.encoder, self.target, self.weights = encoder, target, weights

    @abstractmethod
    def sweep(self, state: Any, size: int, batch: tuple[Tensor, Tensor], seed: int) -> tuple[Any, Circuit]:
        """From an earlier sweep's state, or None."""


class Boosted(Family):
    """Terms with small weights in their cells. They make the most of a processor's instructions."""

    least, most = 1, 128

    def __init__(self, shape: TermShape, *task: Any) -> None:
        super().__init__(*task)
        self.shape, self.most_rows = shape, int(np.clip(_MOST_BOOSTED_SCORES // len(self.target), 2**12, 2**15))

    def sweep(self, state: Any, size: int, batch: tuple[Tensor, Tensor], seed: int) -> tuple[Any, Circuit]:
        encoding, rows = self.encoder.encoding, self.encoder.prepare(batch[0]).numpy()
        terms = Booster(rows, batch[1].numpy(), encoding.tests, self.weights, self.shape, seed).fitted(state, size)
        stage, head = terms.to_tables(encoding.bits, self.target, self.shape.tau)
        return terms, Circuit([stage], head, encoding)


class Refitted(Family):
    """Tables with one vote each, in rounds of one for each class. They make the most of LUTs, and of flash."""

    least = 2

    def __init__(self, fan_in: int, softness: float, opening: int, *task: Any) -> None:
        super().__init__(*task)
        layers = LookupLayer(self.encoder.out_features, len(self.target), fan_in), GroupSum(len(self.target))
        self._search = Search(
            nn.Sequential(self.encoder, *layers), min(2, fan_in), opening=opening, is_thorough=not opening
        )
        self._none, self._softness = self._search.nodes(), softness
        self.most, self.most_rows = max(2**14 // len(self.target), 16), self._search.most_rows

    def sweep(self, state: Any, size: int, batch: tuple[Tensor, Tensor], seed: int) -> tuple[Any, Circuit]:
        nodes = self._none if state is None else state[:size]
        self._search.tau = round(self._softness * math.sqrt(size), 2)
        nodes = self._search.sweep(nodes, size, batch, self.weights, seed)
        return nodes, Circuit(self._search.stages(nodes), self.target.names, self.encoder.encoding, self._search.tau)


def smallest_family(*task: Any) -> Family:
    return Boosted(TermShape(2, 2, 1, 1), *task)


def families_for(
    on_processor: bool, on_fpga: bool, encoder: Encoder, target: Target, weights: np.ndarray
) -> list[Family]:
    task, is_table = (encoder, target, weights), encoder.encoding.has_columns
    # On an FPGA, a new threshold costs a comparator.
    is_thrifty = on_fpga and is_table
    # A cell's class and its value share a byte.
    bits = int(np.clip(8 - (len(target) - 1).bit_length(), 3, 4))
    shapes = [(6, bits, 2 ** (bits - 2) * (1 + (bits < 4))), (4, bits, 2 ** (bits - 2))] * on_processor
    shapes += [(6, 2, 2)] * (len(target) == 2 and (on_processor or is_table))
    boosted = [Boosted(TermShape(*shape, 0.6 if is_thrifty else 0.9), *task) for shape in shapes]
    openings = (30, 100) if is_thrifty else (8 * is_table,)
    softnesses = (0.4, 0.65) if on_fpga else (0.5,)
    return [*boosted, *(Refitted(6, softness, opening, *task) for softness in softnesses for opening in openings)]
