"""Searches the gates and wires of a tiny network on the discrete circuit itself."""

from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer

from ..common.checks import positive_number, whole_number
from ..data import LogicDataModule
from ..nn import GroupSum, LogicLayer, architecture
from ..refit import annealing
from .discretise import Improver
from .outcome import our_data
from .sweeps import objective_of

MOST_GATES, MOST_GATES_TIMES_ROWS = 4096, 10**7


class SearchGates(Improver):
    """Has `Discretise` anneal every gate and wire of one of our classifiers, which leaves no gap to lose.

    The result is kept, unless there are validation rows and it does worse on them. The search lowers the cross-entropy
    under the model's tau, summed over the training rows, and the next three are in that unit.

    Args:
        price: Of each gate that reads both its inputs. It favours the simple circuits that generalise.
        hottest, coldest: The first and the last temperature.
        moves_per_gate: How many changes it tries.
    """

    def __init__(
        self, price: float = 1.0, hottest: float = 2.0, coldest: float = 0.3, moves_per_gate: int = 10_000
    ) -> None:
        self.price = positive_number("price", price, or_zero=True)
        self.hottest, self.coldest = positive_number("hottest", hottest), positive_number("coldest", coldest)
        self.moves_per_gate = whole_number("moves_per_gate", moves_per_gate)

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not (hasattr(pl_module, "refits") and (data := our_data(trainer))):
            raise ValueError("SearchGates needs one of our models, and one of our DataModules")
        super().on_fit_start(trainer, pl_module)
        if data.teacher:
            raise ValueError("SearchGates fits the rows' own labels, so it takes no teacher")
        network: Any = pl_module.network
        _, *layers, head = architecture.flatten(network)
        if type(head) is not GroupSum or any(type(layer) is not LogicLayer for layer in layers):
            raise ValueError("SearchGates takes a classifier of `LogicLayer`s: give the model a depth and a width")
        gates, rows = sum(layer.out_features for layer in layers), len(data.splits["train"])
        if gates > MOST_GATES or gates * rows > MOST_GATES_TIMES_ROWS:
            raise ValueError(
                f"SearchGates takes up to {MOST_GATES:,} gates, and {MOST_GATES_TIMES_ROWS:,} gates × rows; "
                f"got {gates:,} gates and {rows:,} rows. Refitting serves larger problems."
            )
        if annealing.library() is None:
            raise RuntimeError("SearchGates needs a C++ compiler")

    def better_of(self, trained: Any, data: LogicDataModule) -> tuple[Any, dict[str, Any]]:
        """The trained model or its searched copy, and for the report, the energy and how each validated."""
        searched, batch = trained.snapshot().eval(), data.splits["train"].take(slice(None))
        encoder, *layers, head = architecture.flatten(searched.network)
        labels, weights = batch[1].numpy(), objective_of(trained, data).row_weights(batch)
        search = annealing.Annealing(
            head.classes, head.tau, self.price, self.hottest, self.coldest, self.moves_per_gate
        )
        start = [layer.to_stages()[0] for layer in layers]
        stages, energy = search.run(
            start, encoder(batch[0]).numpy(), labels, weights / weights.mean(), torch.initial_seed()
        )
        for layer, stage in zip(layers, stages, strict=True):
            layer.from_stages([stage])
        if "validation" not in data.splits:
            return searched, {"energy": energy}
        scores = self.validated(trained, searched, data)
        return searched if scores["after"] >= scores["before"] else trained, {"energy": energy, **scores}
