"""The kinds of model that a budget chooses among. Each grows or shrinks to any size, and improves with each sweep."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor, nn

from ..circuit import Circuit
from ..nn import BitEncoder, Encoder, GroupSum, LookupLayer
from .boosting import Booster, TermShape
from .hidden import Hidden
from .objective import Objective
from .search import Search

_MOST_BOOSTED_SCORES, _MOST_HIDDEN_BITS = 2**19, 2**28


class Family(ABC):
    least: int
    most: int
    most_rows: int

    def __init__(self, encoder: Encoder, objective: Objective) -> None:
        self.encoder, self.objective, self.target = encoder, objective, objective.target

    @abstractmethod
    def sweep(self, state: Any, size: int, batch: Sequence[Tensor], seed: int) -> tuple[Any, Circuit]:
        """From an earlier sweep's state, or None."""


class Boosted(Family):
    """Terms with small weights in their cells. They make the most of a processor's instructions."""

    least, most = 1, 128

    def __init__(self, shape: TermShape, *task: Any) -> None:
        super().__init__(*task)
        self.shape, self.most_rows = shape, int(np.clip(_MOST_BOOSTED_SCORES // len(self.target), 2**12, 2**15))

    def sweep(self, state: Any, size: int, batch: Sequence[Tensor], seed: int) -> tuple[Any, Circuit]:
        encoding, rows = self.encoder.encoding, self.encoder.prepare(batch[0]).numpy()
        objective, kind, truth, tau = self.objective, self.target.kind, batch[1].numpy(), self.shape.tau
        if truth.ndim == 1:
            truth = truth[:, None] == np.arange(len(self.target))
        else:
            truth = (truth - objective.offset) / objective.scale
        # Numbers are boosted around their mean, which then goes into the bias.
        mean = np.round(truth.mean(0) * tau).astype(np.int64) * (kind == "numbers")
        booster = Booster(
            rows, kind, (truth - mean / tau).T, objective.row_weights(batch), encoding.tests, self.shape, seed
        )
        terms = booster.fitted(state and replace(state, bias=state.bias - mean), size)
        terms = replace(terms, bias=terms.bias + mean)
        stage, head = terms.to_tables(encoding.bits, self.target, tau / objective.scale, objective.offset)
        return terms, Circuit([stage], head, encoding)


class Refitted(Family):
    """Tables with one vote each, in rounds of one for each class. They make the most of LUTs, and of flash."""

    least = 2

    def __init__(self, fan_in: int, softness: float, opening: int, *task: Any) -> None:
        super().__init__(*task)
        layers = LookupLayer(self.encoder.out_features, len(self.target), fan_in), GroupSum(len(self.target))
        self._search = Search(
            nn.Sequential(self.encoder, *layers),
            self.objective,
            min(2, fan_in),
            opening=opening,
            is_thorough=not opening,
        )
        self._none, self._softness = self._search.nodes(), softness
        self.most, self.most_rows = max(2**14 // len(self.target), 16), self._search.most_rows

    def sweep(self, state: Any, size: int, batch: Sequence[Tensor], seed: int) -> tuple[Any, Circuit]:
        nodes = self._none if state is None else state[:size]
        self._search.tau = round(self._softness * math.sqrt(size), 2)
        nodes = self._search.sweep(nodes, size, batch, seed)
        return nodes, Circuit(self._search.stages(nodes), self.target.names, self.encoder.encoding, self._search.tau)


class Deep(Family):
    """Another family on top of trained layers. A node of those that the top does not read costs nothing."""

    def __init__(self, front: Hidden, top: Family) -> None:
        super().__init__(front.layers[0], top.objective)
        self.front, self._top, self.least, self.most = front, top, top.least, top.most
        self.most_rows = min(top.most_rows, max(_MOST_HIDDEN_BITS // top.encoder.out_features, 2**10))
        self._latest: tuple[Tensor, Tensor] | None = None

    def sweep(self, state: Any, size: int, batch: Sequence[Tensor], seed: int) -> tuple[Any, Circuit]:
        rows, *truth = batch
        if self._latest is None or self._latest[0] is not rows:
            self._latest = rows, self.front.bits(rows)
        state, top = self._top.sweep(state, size, (self._latest[1], *truth), seed)
        return state, Circuit([*self.front.stages, *top.stages], top.head, self.encoder.encoding)


def smallest_family(*task: Any) -> Family:
    return Boosted(TermShape(2, 2, 1, 1), *task)


def families_for(on_processor: bool, on_fpga: bool, encoder: Encoder, objective: Objective) -> list[Family]:
    task, target, is_table = (encoder, objective), objective.target, encoder.encoding.has_columns
    # On an FPGA, a new threshold costs a comparator.
    is_thrifty = on_fpga and is_table
    # A cell's class and its value share a byte.
    bits = int(np.clip(8 - (len(target) - 1).bit_length(), 3, 4))
    shapes = [(6, bits, 2 ** (bits - 2) * (1 + (bits < 4))), (4, bits, 2 ** (bits - 2))] * on_processor
    if target.kind == "classes":
        shapes += [(6, 2, 2)] * (len(target) == 2 and (on_processor or is_table))
    elif target.kind == "labels":
        shapes += [(6, 2, 2), (6, 3, 2)]
    else:
        bits = max(8 - (len(target) - 1).bit_length(), 4)
        shapes = [(fan_in, bits, 2 ** (bits - 2)) for fan_in in (6, 4)] * on_processor
        shapes += [(6, 4, 8), *[(6, 3, 8), (6, 2, 4)] * on_fpga]
    boosted = [Boosted(TermShape(*shape, 0.6 if is_thrifty else 0.9), *task) for shape in shapes]
    if target.kind != "classes":
        return [*boosted]
    openings = (30, 100) if is_thrifty else (8 * is_table,)
    softnesses = (0.4, 0.65) if on_fpga else (0.5,)
    return [*boosted, *(Refitted(6, softness, opening, *task) for softness in softnesses for opening in openings)]


def deep_families(on_processor: bool, on_fpga: bool, front: Hidden, objective: Objective) -> list[Family]:
    """Each hidden node that a top reads costs the nodes below it. So tops open few, and the narrowest read two."""
    task = BitEncoder(front.outputs), objective
    if objective.target.kind == "classes":
        return [Deep(front, Refitted(fan_in, 0.5, 30, *task)) for fan_in in (2, 6)]
    return [Deep(front, families_for(on_processor, on_fpga, *task)[0])]
