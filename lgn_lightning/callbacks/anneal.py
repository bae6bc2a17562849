"""Annealing of the stochastic sampler's noise."""

from typing import Any, Literal

from lightning.pytorch import Callback, LightningModule, Trainer

from ..common.checks import one_of, positive_number
from ..nn import GateLayer, gate_layers
from .schedules import interpolate


class AnnealBeta(Callback):
    """Multiplies each gumbel layer's learned β by a factor that moves from `start` to `end` over the run.

    Args:
        schedule: The curve between them.
        start: The first factor.
        end: The last. An exponential curve cannot reach 0.
        steps: The steps that it takes. By default, the whole run.
    """

    def __init__(
        self,
        schedule: Literal["linear", "cosine", "exponential"] = "cosine",
        start: float = 1.0,
        end: float = 0.1,
        steps: int | None = None,
    ) -> None:
        self.schedule = one_of("schedule", schedule, ("linear", "cosine", "exponential"))
        self.start = positive_number("start", start, or_zero=schedule != "exponential")
        self.end = positive_number("end", end, or_zero=schedule != "exponential")
        self.steps = steps and positive_number("steps", steps)
        self._layers: list[GateLayer] = []
        self._length = 1.0

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._layers = [layer for layer in gate_layers(pl_module, learning=True) if layer.sampler == "gumbel"]
        if not self._layers:
            raise ValueError("AnnealBeta has nothing to anneal: no layer has sampler='gumbel'")
        self._length = self.steps or trainer.estimated_stepping_batches
        if not 0 < self._length < float("inf"):
            raise ValueError("AnnealBeta needs `steps`, or a Trainer with max_steps or max_epochs")

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        factor = interpolate(self.schedule, self.start, self.end, trainer.global_step / max(self._length - 1, 1))
        for layer in self._layers:
            layer.beta_factor.fill_(factor)
