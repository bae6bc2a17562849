"""One progress bar for a whole fit. Lightning's starts anew each epoch, which on a small table is every few steps."""

import math
import sys
from typing import Any

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar
from tqdm import tqdm


class StepProgress(ProgressBar):
    """Counts optimiser steps, and shows the loss and the discrete validation accuracy."""

    def __init__(self) -> None:
        super().__init__()
        self._enabled = True
        self._bar: Any = None

    def enable(self) -> None:
        self._enabled = True

    def disable(self) -> None:
        self._enabled = False

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        total = trainer.estimated_stepping_batches
        self._bar = tqdm(
            desc="Training",
            total=total if 0 < total < math.inf else None,
            initial=trainer.global_step,
            unit="step",
            disable=not self._enabled,
            mininterval=0.2 if sys.stderr.isatty() else 15,
            dynamic_ncols=True,
        )

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if self._bar.update(trainer.global_step - self._bar.n):
            self._bar.set_postfix(trainer.progress_bar_metrics, refresh=False)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._bar.set_postfix(trainer.progress_bar_metrics, refresh=False)
        self._bar.close()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        if self._bar is not None:
            self._bar.close()
