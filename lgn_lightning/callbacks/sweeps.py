"""One run of sweeps over a DataModule, for a model's own fit and for `Refit` alike."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..circuit.confidence import with_best_thresholds
from ..circuit.stage import MOST_FAN_IN
from ..common.checks import whole_number
from ..data import LogicDataModule, splitting
from ..data.batches import Batch, Split
from ..refit.job import Nodes
from ..refit.objective import Objective, sample_weights
from ..refit.search import Search
from ..refit.term_search import TermSearch

_AUGMENTED_COPIES, _BORROWED_SHARE, MOST_JUDGING_ROWS = 3, 0.15, 2**15
_MOST_NODES = 2**20


def check_sizes(nodes: int | None, fan_in: int, searches: int) -> None:
    whole_number("searches", searches, most=whole_number("fan_in", fan_in, 2, MOST_FAN_IN))
    if nodes is not None:
        whole_number("nodes", nodes, most=_MOST_NODES)


def rows_and_judges(data: LogicDataModule) -> tuple[Split, Split | None]:
    """The training and the validation rows. Without the second, some are borrowed from the first, if it has enough."""
    rows = data.splits["train"]
    if "validation" in data.splits:
        return rows, data.splits["validation"]
    labels, groups = data.training_labels().numpy(), None if rows.groups is None else rows.groups[rows.indices]
    parts = splitting.for_training(labels, {"validation": _BORROWED_SHARE}, data.split_seed, None, groups)
    return (rows.subset(parts["train"]), rows.subset(parts["validation"])) if len(parts["validation"]) else (rows, None)


def sweep_size(rows: Split, data: LogicDataModule, most: int) -> int:
    return min(len(rows) * (_AUGMENTED_COPIES if data.makes_new_rows else 1), most)


def objective_of(model: Any, data: LogicDataModule) -> Objective:
    target, weights, head = model.task.target, model.task.weights, model.network[-1]
    if target.kind != "classes":
        return Objective(target, None, np.array(head.scale), np.array(head.offset) * (target.kind == "numbers"))
    own = np.ones(len(target)) if weights is None else weights.double().cpu().numpy()
    return Objective(target, own / np.average(own, weights=data.class_counts().numpy()))


def choose_thresholds(network: Any, scores: np.ndarray, batch: Sequence[Tensor]) -> None:
    """For a network of labels, by its scores on held-out rows."""
    top = network[-1]
    head = top.to_head(len(top.weights) if top.weights else top.classes)
    network[-1] = top.with_head(with_best_thresholds(head, scores, batch[1].numpy(), sample_weights(batch)))


class Sweeps:
    """Fits the `LookupLayer` at the top of a model's network.

    The validation rows judge each sweep. Without any, some training rows do, and the last sweep takes them back.

    Args:
        nodes: The most tables or terms, or None for the default.
        options: Those of `Search`.

    Attributes:
        rows, size: What the sweeps draw their batches from, and the rows of one batch over all processes.
    """

    def __init__(self, model: Any, data: LogicDataModule, nodes: int | None, **options: Any) -> None:
        self._network, self._task, self._data = model.network, model.task, data
        self._objective = objective_of(model, data)
        kind = Search if self._task.kind == "classes" else TermSearch
        self._search = kind(self._network, self._objective, **options)
        self.rows, self._judges = rows_and_judges(data)
        self.size, self._most = self._size(self.rows), nodes and -(-nodes // self._search.classes)
        self._nodes = self._search.nodes()
        self._plan(inherited=len(self._nodes))

    def _plan(self, inherited: int) -> None:
        rows_are_fresh = self._data.makes_new_rows or 2 * self.size <= len(self.rows)
        self._inherited, self._growth = inherited, self._search.growth(self._most, rows_are_fresh, inherited)

    def _size(self, rows: Split) -> int:
        return sweep_size(rows, self._data, self._search.most_rows)

    @cached_property
    def _judged(self) -> tuple[Any, Batch]:
        assert self._judges is not None
        batch = self._judges.spread(min(MOST_JUDGING_ROWS, self._search.most_rows))
        return self._search.pack(batch[0], for_search=False), batch

    def scores(self, rows: Tensor) -> Tensor:
        """Those of the network, far quicker than through a circuit."""
        return torch.from_numpy(self._search.scores(self._search.pack(rows, for_search=False), self._nodes))

    def _judge(self, step: int) -> dict[str, float]:
        bits, batch = self._judged
        scores, task = self._search.scores(bits, self._nodes), self._task
        self._growth.record(self._nodes, loss := self._objective.loss(scores, batch), step)
        logged = {"squared_error" if task.kind == "numbers" else "brier": loss}
        # Lightning's own validation scores any rows that are not borrowed.
        if "validation" not in self._data.splits:
            logged[task.main_score] = task.score(task.decide(torch.from_numpy(scores)), batch)
        return logged

    def step(self, batch: Sequence[Tensor], seed: int, earlier: int) -> dict[str, float]:
        """One sweep, after so many earlier ones. Returns its scores on the held-out rows, if there are any."""
        if self._judges is not None and len(self._nodes) and self._growth.best is None:
            self._judge(earlier)  # a model that was trained before is the one to beat
        self._nodes = self._search.sweep(self._nodes, self._growth.next_rounds(self._nodes), batch, seed + earlier)
        self._search.install(self._nodes)
        return {} if self._judges is None else self._judge(earlier + 1)

    @property
    def is_over(self) -> bool:
        return self._growth.is_over or self._search.is_complete(self._nodes, self._growth)

    def finish(self) -> int | None:
        """Leaves the best nodes in the layer, and returns their step, if any rows have judged them."""
        if (best := self._growth.best) is None:
            return None
        everything, nodes = self._data.splits["train"], best
        if self.rows is not everything:
            batches = self._data.sweep_batches(everything, self._size(everything))
            nodes = self._search.take_back(best, next(iter(batches)), batches.seed - 1, self._inherited)
        self._search.install(nodes)
        if self._task.kind == "labels":
            bits, batch = self._judged
            choose_thresholds(self._network, self._search.scores(bits, best), batch)
        return self._growth.best_step

    def state_dict(self) -> dict[str, Any]:
        growth, state = self._growth, {"latest": _packed(self._nodes), "inherited": self._inherited}
        if growth.best is None:
            return state
        return (
            state
            | _packed(growth.best)
            | {"loss": growth.least_loss, "stalls": growth.stalls, "step": growth.best_step}
        )

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if "latest" in state:
            self._nodes = self._unpacked(state["latest"])
            self._plan(state["inherited"])
        if "loss" in state:
            self._growth.best, self._growth.best_step = self._unpacked(state), state["step"]
            self._growth.least_loss, self._growth.stalls = state["loss"], state["stalls"]

    def _unpacked(self, state: dict[str, Tensor]) -> Nodes:
        return Nodes(state["wires"].cpu().numpy(), state["tables"].cpu().numpy().view(self._nodes.tables.dtype))


def _packed(nodes: Nodes) -> dict[str, Any]:
    return {"wires": torch.from_numpy(nodes.wires), "tables": torch.from_numpy(nodes.tables.view(np.int64))}
