"""Replaces the top of a gradient-trained network by lookup tables."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from lightning.pytorch import LightningModule, Trainer

from ..common.checks import positive_number, whole_number
from ..data import LogicDataModule
from ..nn import GroupSum, LearnedThresholds, LogicSequential, LookupLayer, architecture
from ..nn.scaling import scaled_head
from ..nn.wired import Wired
from ..refit.growth import DEFAULT_SWEEPS, DEFAULT_TAU
from .discretise import Improver
from .outcome import our_data
from .sweeps import Sweeps, check_sizes


def layers_on_top(layers: Sequence[Any]) -> int:
    """How many a refitted layer replaces: the dense ones above a convolution, or else the last."""
    if all(isinstance(layer, Wired | LearnedThresholds) for layer in layers):
        return 1
    return len(list(takewhile(lambda layer: isinstance(layer, Wired), reversed(layers))))


class Refit(Improver):
    """Has `Discretise` refit the top of one of our models' best weights, and keep that if it validates better.

    Args:
        layers: How many layers to replace. By default the dense ones above a convolution, or else the last.
        nodes, fan_in, searches, tau: As in `LogicClassifier`.
        sweeps: The most that are run.
    """

    def __init__(
        self,
        layers: int | None = None,
        nodes: int | None = None,
        fan_in: int = 6,
        searches: int = 1,
        tau: float | None = None,
        sweeps: int = DEFAULT_SWEEPS,
    ) -> None:
        check_sizes(nodes, fan_in, searches)
        self.layers = layers if layers is None else whole_number("layers", layers)
        self.nodes, self.fan_in, self.searches = nodes, fan_in, searches
        self.tau, self.sweeps = tau if tau is None else positive_number("tau", tau), whole_number("sweeps", sweeps)

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        data = our_data(trainer)
        if not (hasattr(pl_module, "refits") and data and "validation" in data.splits):
            raise ValueError("Refit needs one of our models, and one of our DataModules with validation rows")
        super().on_fit_start(trainer, pl_module)
        self._with_new_top(pl_module.network, data)

    def _with_new_top(self, network: Any, data: LogicDataModule) -> LogicSequential:
        encoder, *layers, head = architecture.flatten(network)
        replaced = whole_number("Refit's layers", self.layers or layers_on_top(layers), 0, len(layers))
        top = {"type": LookupLayer.__name__, "out_features": head.classes, "fan_in": self.fan_in}
        if head.kind == "classes":
            head = GroupSum(head.classes, self.tau or DEFAULT_TAU)
        else:
            head = scaled_head(head.kind, head.classes, data.training_labels().numpy(), self.tau, 0)
        return architecture.assemble([encoder, *layers[: len(layers) - replaced], top, head])

    def better_of(self, trained: Any, data: LogicDataModule) -> tuple[Any, dict[str, Any]]:
        """The trained model or its refitted copy, and for the report, how each validated."""
        refitted = trained.snapshot()
        refitted.adopt(self._with_new_top(refitted.network, data), trained.classes)
        refitted.to(trained.device).task.weights = trained.task.weights
        sweeps = Sweeps(refitted, data, self.nodes, searches=self.searches)
        batches = data.own_sweep_batches(sweeps.rows, sweeps.size)
        for number in range(self.sweeps):
            if not sweeps.is_over:
                sweeps.step(next(iter(batches)), batches.seed, number)
        sweeps.finish()
        scores = self.validated(trained, refitted, data)
        return refitted if scores["after"] > scores["before"] else trained, scores
