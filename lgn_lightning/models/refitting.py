"""Training by sweeps of exact search, for a network that ends in a `LookupLayer`. One step is one sweep."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..callbacks.outcome import our_data
from ..callbacks.sweeps import Sweeps
from ..nn import LookupLayer, WeightedSum
from .logic import LogicModel


class Refitting(LogicModel):
    """Its settings also hold `nodes` and `searches`. With any other top layer, it trains by gradient descent."""

    _sweeps: Sweeps | None = None
    _resumed: tuple[dict[str, Any], int] = ({}, -1)

    @property
    def refits(self) -> bool:
        return self.is_built and isinstance(self.network[-2], LookupLayer)

    @property
    def monitor(self) -> str | None:
        return None if self.refits else super().monitor

    def adopt(self, network: nn.Sequential, classes: Any) -> None:
        super().adopt(network, classes)
        if self.refits:
            network.requires_grad_(False)
            # Lightning counts steps by an optimiser, and DDP refuses a module that has nothing to optimise.
            self.clock = nn.Parameter(torch.zeros(()))

    def configure_optimizers(self) -> Any:
        return torch.optim.SGD([self.clock]) if self.refits else super().configure_optimizers()

    def on_fit_start(self) -> None:
        super().on_fit_start()
        if not self.refits:
            return
        if (data := our_data(self.trainer)) is None:
            raise ValueError("refitting takes many rows at once, so it needs one of our DataModules")
        if self.task.kind == "classes" and isinstance(self.network[-1], WeightedSum):
            raise ValueError("this model was made for a budget, and cannot train further; fit a new one to that budget")
        processes = self.trainer.world_size
        shared = {"add_up": self._add_up, "rank": self.global_rank, "processes": processes} if processes > 1 else {}
        self._sweeps = Sweeps(self, data, self.hparams["nodes"], searches=self.hparams["searches"], **shared)
        data.served = self._sweeps.rows, self._sweeps.size
        (state, steps), self._resumed = self._resumed, ({}, -1)
        self._sweeps.load_state_dict(state)
        if 0 <= self.trainer.max_steps <= steps:
            self._finish()  # Lightning skips a loop with no step left, and its hooks

    def _add_up(self, sums: np.ndarray) -> None:
        wide = torch.from_numpy(sums).to(self.device, torch.int32)
        sums[:] = self.trainer.strategy.reduce(wide, reduce_op="sum").cpu().numpy()

    def on_train_start(self) -> None:
        if not self._sweeps:
            super().on_train_start()

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        if not self._sweeps:
            return super().training_step(batch, batch_idx)
        if not self._sweeps.is_over:
            scores = self._sweeps.step(batch, self.trainer.train_dataloader.seed, self.global_step)  # type: ignore[union-attr]
            self.log("train/nodes", float(self.network[-2].out_features), prog_bar=True)  # type: ignore[arg-type]
            self.log_dict({f"val/{name}": score for name, score in scores.items()}, prog_bar=True)
        self.trainer.should_stop |= self._sweeps.is_over
        return 0 * self.clock

    def on_train_end(self) -> None:
        super().on_train_end()
        self._finish()

    def _finish(self) -> None:
        if self._sweeps:
            self.kept_step, self._sweeps = self._sweeps.finish(), None
            self.task.units = self.network[-1].scale, self.network[-1].offset

    def _score(self, x: Tensor, *truth: Tensor) -> None:
        if not self._sweeps:
            return super()._score(x, *truth)
        decided = self.task.decide(self._sweeps.scores(x))
        for metric in (self.metric, self.relaxed_metric):
            metric.update(decided, *truth)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        if self._sweeps:
            checkpoint["sweeps"] = self._sweeps.state_dict()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        if self.is_fitting:
            self._resumed = checkpoint.get("sweeps", {}), checkpoint["global_step"]

    def teardown(self, stage: str) -> None:
        super().teardown(stage)
        self._sweeps = None
