"""Checkpoints from which a run goes on exactly as it would have."""

import signal
import sys
import threading
import time
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from ..common.atomic import earlier_name

_STEPS_BETWEEN_VOTES = 16


class Resumable(Checkpoint):
    """Keeps `path` up to date: every so often, at the end, and when Ctrl-C or SIGTERM arrives.

    A signal takes effect between two optimiser steps; a second Ctrl-C stops at once. The checkpoint of another run
    that lies at `path` is kept beside it, as `last-1.ckpt`.

    Args:
        path: The checkpoint file.
        every_seconds: The time between checkpoints.
        hint: Printed after a signal, to say how to go on.
    """

    def __init__(self, path: str | PathLike[str], every_seconds: float = 300, hint: str | None = None) -> None:
        self.path, self.every_seconds = Path(path).expanduser(), every_seconds
        self.hint = hint or f"Resume with ckpt_path={str(path)!r}."
        self._handlers: dict[int, Any] = {}
        self._signal = self._seen_step = 0
        self._saved_at, self._owns_path, self._stepped = 0.0, False, True

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._signal, self._seen_step, self._saved_at = 0, trainer.global_step, time.monotonic()
        self._owns_path = trainer.ckpt_path is not None and Path(trainer.ckpt_path).resolve() == self.path.resolve()
        if threading.current_thread() is threading.main_thread():
            self._handlers = {
                number: signal.signal(number, self._on_signal) for number in (signal.SIGINT, signal.SIGTERM)
            }

    def _on_signal(self, number: int, frame: Any) -> None:
        if self._signal == number == signal.SIGINT:
            raise KeyboardInterrupt
        self._signal = number

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self._stepped, self._seen_step = trainer.global_step != self._seen_step, trainer.global_step
        # A run that resumes just before a validation would skip it, and might then export other weights.
        if (
            self._stepped
            and not _validation_follows(trainer, batch_idx)
            and (trainer.world_size == 1 or trainer.global_step % _STEPS_BETWEEN_VOTES == 1)
        ):
            self._save_if_due(trainer)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking and self._stepped:
            self._save_if_due(trainer)

    def _save_if_due(self, trainer: Trainer) -> None:
        number, due = self._signal, time.monotonic() - self._saved_at >= self.every_seconds
        if trainer.world_size > 1:
            wishes = torch.tensor([number, due], device=trainer.strategy.root_device)
            number, due = trainer.strategy.reduce(wishes, reduce_op="max").tolist()
        if number or due:
            self._save(trainer)
        if number:
            if trainer.is_global_zero:
                print(f"\nStopped after step {trainer.global_step:,}. {self.hint}", file=sys.stderr)
            raise SystemExit(128 + number)

    def _save(self, trainer: Trainer) -> None:
        # Written beside the old one and renamed, so that a crash or a full disk leaves that one whole.
        partial = self.path.with_name(f".{self.path.name}.partial")
        trainer.save_checkpoint(partial, weights_only=False)
        if trainer.is_global_zero:
            if self.path.exists() and not self._owns_path:
                self.path.rename(earlier_name(self.path))
            partial.replace(self.path)
        self._saved_at, self._owns_path = time.monotonic(), True

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._save(trainer)
        self._restore_handlers()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._restore_handlers()

    def _restore_handlers(self) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())


def _validation_follows(trainer: Trainer, batch_idx: int) -> bool:
    interval = trainer.val_check_batch
    if not trainer.enable_validation or not interval or not any(trainer.num_val_batches):
        return False
    if trainer.check_val_every_n_epoch is None:
        return (trainer.fit_loop.total_batch_idx + 1) % interval == 0
    return (trainer.current_epoch + 1) % trainer.check_val_every_n_epoch == 0 and (batch_idx + 1) % interval == 0
