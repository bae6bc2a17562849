"""The search for numbers and labels: boosted terms, each of which becomes a table for every binary digit."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor, nn

from ..circuit.head import Head, sigmoid
from ..circuit.terms import Terms
from .growth import Growth
from .job import Boost, Nodes
from .objective import Objective
from .search import Search

_WHOLE_WEIGHT, _CERTAIN, _FARTHEST_LOGIT, _FARTHEST_TARGET = 256, 2**20, 10, 2**24
_RIDGE = {"numbers": 5, "labels": 1}
_RATES, _ENTRIES = (0.1, 0.4), (8192, 24_000)
_FIRST_TERMS, _MOST_TERMS, _MOST_TERMS_IN_ALL = 32, 1024, 2**15


class TermSearch(Search):
    """For a network that ends in a `LookupLayer` and a `WeightedSum`. A sweep only adds terms."""

    def __init__(self, network: nn.Sequential, objective: Objective, **options: Any) -> None:
        super().__init__(network, objective, **options)
        self._head: Head = self._network[-1].to_head(self._layer.out_features)

    def nodes(self) -> Nodes:
        (stage,) = self._layer.to_stages()
        terms = Terms.of(stage, self._network[-1].to_head(stage.outputs))
        # Each cell that has votes goes to the next free round of its sum.
        term, cell = np.nonzero(terms.values)
        pairs, which = np.unique(np.column_stack([terms.sums[term, cell], term]), axis=0, return_inverse=True)
        owners, rounds = pairs[:, 0], np.arange(len(pairs)) - np.searchsorted(pairs[:, 0], pairs[:, 0])
        nodes = Nodes.no_terms(self.classes, stage.fan_in).padded(int(rounds.max(initial=-1)) + 1)
        nodes.wires[rounds, owners] = np.argsort(self._bit_at)[terms.wires[pairs[:, 1], ::-1]]
        nodes.tables[rounds[which], owners[which], cell] = terms.values[term, cell]
        return nodes

    def growth(self, most: int | None, rows_are_fresh: bool, inherited: int) -> Growth:
        added = most or int(np.clip(_MOST_TERMS_IN_ALL // self.classes, _FIRST_TERMS, _MOST_TERMS))
        return Growth(inherited + min(_FIRST_TERMS, added), inherited + added, rows_are_fresh)

    def is_complete(self, nodes: Nodes, growth: Growth) -> bool:
        return len(nodes) >= growth.most

    def install(self, nodes: Nodes) -> None:
        wires, values = self._bit_at[nodes.wires[..., ::-1]], nodes.tables.reshape(-1, nodes.tables.shape[2])
        sums = np.broadcast_to(np.arange(len(values))[:, None] % self.classes, values.shape)
        terms = Terms(wires.reshape(len(values), nodes.wires.shape[2]), sums, values, self._head.bias)
        stage, head = terms.to_tables(self._bits, self._head.target, self._head.tau, self._head.offset)
        self._layer.from_stages([stage])
        self._network[-1] = self._network[-1].with_head(head)

    def scores(self, bits: Any, nodes: Nodes) -> np.ndarray:
        return self._head.scores(bits.term_votes(nodes).T + self._head.bias)

    def sweep(self, nodes: Nodes, rounds: int, batch: Sequence[Tensor], seed: int) -> Nodes:
        return self._boosted(nodes, nodes.padded(rounds)[len(nodes) :], batch, seed, searches=True)

    def take_back(self, nodes: Nodes, batch: Sequence[Tensor], seed: int, inherited: int) -> Nodes:
        """The terms of this fit keep their wires, and get their values afresh."""
        return self._boosted(nodes[:inherited], nodes[inherited:], batch, seed, searches=False)

    def _boosted(self, fixed: Nodes, terms: Nodes, batch: Sequence[Tensor], seed: int, searches: bool) -> Nodes:
        bits, truth, head = self.pack(batch[0], searches), batch[1].cpu().numpy(), self._head
        kind, rows = head.target.kind, len(truth) * self._processes
        scores, curve, ridge = bits.term_votes(fixed), None, _RIDGE[kind] * _WHOLE_WEIGHT
        if kind == "numbers":
            targets = ((truth - head.offset) * head.tau - head.bias).round().clip(-_FARTHEST_TARGET, _FARTHEST_TARGET)
        else:
            tau = float(head.tau[0])
            chances = sigmoid(np.arange(-math.ceil(_FARTHEST_LOGIT * tau), math.ceil(_FARTHEST_LOGIT * tau) + 1) / tau)
            curve = (np.column_stack([chances, chances * (1 - chances) / tau]) * _CERTAIN).round()
            scores = scores + (head.bias + head.offset * tau).round().astype(np.int32)[:, None]
            targets, ridge = truth * _CERTAIN, round(ridge * _CERTAIN / tau)
        weights = (self._objective.row_weights(batch) * _WHOLE_WEIGHT).round()
        # More rows bear longer steps.
        rate = round(256 * np.clip(math.sqrt(rows) / 600, *_RATES))
        entries = min(2 * rows, int(np.clip(rows // 8, *_ENTRIES)))
        boost = Boost(scores, targets.T, weights, curve, searches, entries, rate, ridge)
        return fixed + bits.boost(terms, replace(self._settings(seed, len(truth)), opening=0), boost)
