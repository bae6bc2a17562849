"""One run of sweeps over a DataModule, for a model's own fit and for `Refit` alike."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..circuit.stage import MOST_FAN_IN
from ..common.checks import whole_number
from ..data import LogicDataModule, splitting
from ..data.batches import Split, Transform
from ..refit.growth import Growth, brier_score
from ..refit.job import Nodes
from ..refit.search import Search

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
    labels = rows.labels.numpy()[rows.indices]
    parts = splitting.for_training(labels, {"validation": _BORROWED_SHARE}, data.split_seed, None)
    return (rows.subset(parts["train"]), rows.subset(parts["validation"])) if len(parts["validation"]) else (rows, None)


def sweep_size(rows: Split, transform: Transform | None, most: int) -> int:
    return min(len(rows) * (_AUGMENTED_COPIES if transform else 1), most)


def relative_weights(weights: Tensor | None, data: LogicDataModule) -> np.ndarray:
    """Class weights whose mean over the training rows is 1."""
    counts = data.class_counts().numpy()
    own = np.ones(len(counts)) if weights is None else weights.double().cpu().numpy()
    return own / np.average(own, weights=counts)


class Sweeps:
    """Fits the `LookupLayer` at the top of a network.

    The validation rows judge each sweep. Without any, some training rows do, and the last sweep takes them back.

    Args:
        nodes: The most tables, or None for the default.
        weights: One per class, or None.
        options: Those of `Search`.

    Attributes:
        rows, size: What the sweeps draw their batches from, and the rows of one batch over all processes.
    """

    def __init__(
        self, network: nn.Sequential, data: LogicDataModule, nodes: int | None, weights: Tensor | None, **options: Any
    ) -> None:
        self.search, self._data = Search(network, **options), data
        self._layer: Any = network[-2]
        self.rows, self._judges = rows_and_judges(data)
        self.size, self._weights = self._size(self.rows), relative_weights(weights, data)
        self._growth = Growth.planned(
            nodes and -(-nodes // self.search.classes),
            self.search.tau,
            rows_are_fresh=data.transform is not None or 2 * self.size <= len(self.rows),
        )

    def _size(self, rows: Split) -> int:
        return sweep_size(rows, self._data.transform, self.search.most_rows)

    @cached_property
    def _judged(self) -> tuple[Any, np.ndarray]:
        assert self._judges is not None
        rows, labels = self._judges.spread(min(MOST_JUDGING_ROWS, self.search.most_rows))
        return self.search.pack(rows, for_search=False), labels.numpy()

    def _judge(self, nodes: Nodes, step: int) -> dict[str, float]:
        bits, labels = self._judged
        votes = bits.votes(nodes)
        loss = brier_score(votes, labels, self.search.tau, self._weights)
        self._growth.record(nodes, loss, step)
        # Lightning's own validation scores any rows that are not borrowed.
        is_borrowed = "validation" not in self._data.splits
        return {"brier": loss, **({"accuracy": float((votes.argmax(1) == labels).mean())} if is_borrowed else {})}

    def step(self, batch: Sequence[Tensor], seed: int, earlier: int) -> dict[str, float]:
        """One sweep, after so many earlier ones. Returns its scores on the held-out rows, if there are any."""
        nodes = self.search.nodes()
        if self._judges is not None and len(nodes) and self._growth.best is None:
            self._judge(nodes, earlier)  # a model that was trained before is the one to beat
        nodes = self.search.sweep(nodes, self._growth.next_rounds(nodes), batch, self._weights, seed + earlier)
        self._layer.from_stages(self.search.stages(nodes))
        return {} if self._judges is None else self._judge(nodes, earlier + 1)

    @property
    def is_over(self) -> bool:
        return self._growth.is_over

    def finish(self) -> int | None:
        """Leaves the best nodes in the layer, and returns their step, if any rows have judged them."""
        if (nodes := self._growth.best) is None:
            return None
        everything = self._data.splits["train"]
        if self.rows is not everything and len(nodes) > 1:
            batches = self._data.sweep_batches(everything, self._size(everything))
            nodes = self.search.sweep(nodes, len(nodes), next(iter(batches)), self._weights, batches.seed - 1)
        self._layer.from_stages(self.search.stages(nodes))
        return self._growth.best_step

    def state_dict(self) -> dict[str, Any]:
        growth = self._growth
        if growth.best is None:
            return {}
        arrays = {"wires": growth.best.wires, "tables": growth.best.tables.view(np.int64)}
        state = {name: torch.from_numpy(array) for name, array in arrays.items()}
        return {**state, "loss": growth.least_loss, "stalls": growth.stalls, "step": growth.best_step}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state:
            self._growth.best = Nodes(state["wires"].cpu().numpy(), state["tables"].cpu().numpy().view(np.uint64))
            self._growth.least_loss, self._growth.stalls = state["loss"], state["stalls"]
            self._growth.best_step = state["step"]
