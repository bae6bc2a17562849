"""Callbacks whose work is spread over a run, however the run's length is given."""

import math
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Timer

from ..nn.freezing import STEPS_PER_FREEZE

_UNSTATED_EPOCHS = (-1, 1000)  # no limit, and Lightning's default
_FEWEST_CLOSING_STEPS, _CLOSING_SHARE = 200, 0.5
_HOLD = 10**9


class Paced(Callback):
    """Calls `advance` after each optimiser step, with that step and the steps of the whole run.

    Those follow from `max_steps`, `max_epochs` or `max_time`. A run with none of them ends when something like
    `EarlyStopping` says so. It then goes on for half as long again, and the steps count from there.
    """

    def __init__(self) -> None:
        self._is_active = self._holds = False
        self._steps_done = 0
        self._total = math.inf
        self._stopped_at: int | None = None

    def begin(self, trainer: Trainer, pl_module: LightningModule, step: int, total: float) -> bool:
        """`step` is the last one taken, or -1. Returns whether the module has any work for this callback."""
        raise NotImplementedError

    def advance(self, step: int, total: float) -> None:
        raise NotImplementedError

    def end(self) -> None:
        raise NotImplementedError

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._stopped_at, self._total = None, math.inf

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._steps_done = trainer.global_step
        timers = [one for one in trainer.callbacks if isinstance(one, Timer)]  # type: ignore[attr-defined]
        self._timer = next((timer for timer in timers if timer.time_remaining() is not None), None)
        if (steps := trainer.estimated_stepping_batches) > 0 and not self._timer:
            self._total = steps
        self._is_active = self.begin(trainer, pl_module, *self._position(trainer.global_step - 1))
        is_unlimited = trainer.max_steps < 0 and trainer.max_epochs in _UNSTATED_EPOCHS and not self._timer
        self._hold(trainer, self._is_active and is_unlimited)
        if self._stopped_at is not None and self._holds:
            trainer.should_stop = True

    def _position(self, step: int) -> tuple[int, float]:
        if self._stopped_at is None:
            return step, self._total
        return step - self._stopped_at, max(_FEWEST_CLOSING_STEPS, _CLOSING_SHARE * self._stopped_at)

    def _hold(self, trainer: Trainer, holds: bool) -> None:
        """Lightning puts off a stop until `min_epochs` are done. Each callback adds to them, and takes that back."""
        if holds != self._holds:
            trainer.fit_loop.min_epochs = (trainer.min_epochs or 0) + (_HOLD if holds else -_HOLD)
            self._holds = holds

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # A loader without a length shows it after its first epoch.
        if trainer.num_training_batches == math.inf and trainer.current_epoch and (trainer.max_epochs or 0) > 0:
            self._total = min(self._total, trainer.global_step / trainer.current_epoch * (trainer.max_epochs or 0))

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        for step in range(self._steps_done, trainer.global_step) if self._is_active else ():
            if self._timer and step % STEPS_PER_FREEZE == 0 and step:
                self._total = trainer.strategy.broadcast(self._steps_in_time(trainer, self._timer))
            if self._holds and trainer.should_stop and self._stopped_at is None:
                self._stopped_at = step
            position, total = self._position(step)
            self.advance(position, total)
            if self._stopped_at is not None and position >= total + STEPS_PER_FREEZE:
                self._hold(trainer, False)
        self._steps_done = trainer.global_step

    def _steps_in_time(self, trainer: Trainer, timer: Timer) -> float:
        limit = trainer.estimated_stepping_batches
        steps = trainer.global_step * (1 + (timer.time_remaining() or 0) / timer.time_elapsed())
        return min(steps, limit) if limit > 0 else steps

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._hold(trainer, False)
        self.end()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._hold(trainer, False)

    def state_dict(self) -> dict[str, Any]:
        return {"stopped_at": self._stopped_at} if self._holds else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._stopped_at = state_dict.get("stopped_at")
