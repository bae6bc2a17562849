"""Trainer settings that suit these networks, for the command line and for scikit-learn alike."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from .data.module import LogicDataModule
from .sizing import default_steps

_MOST_VALIDATIONS, _ROWS_PER_VALIDATION = 10, 200


def trainer_defaults() -> dict[str, Any]:
    return {
        # Not "auto": on a Mac that would pick the GPU, which has no kernels and is slower than the CPU.
        "accelerator": "cuda" if torch.cuda.is_available() else "cpu",
        "devices": 1,
        "check_val_every_n_epoch": None,
        "num_sanity_val_steps": 0,
        "log_every_n_steps": 50,
        "enable_model_summary": False,
    }


def with_length(settings: dict[str, Any], data: LogicDataModule) -> dict[str, Any]:
    """Fills in how long to train and how often to validate, where the settings leave that open."""
    settings, rows = dict(settings), len(data.splits["train"])
    by_epochs = (settings.get("max_epochs") or -1) > 0
    if settings.get("max_steps", -1) < 0 and settings.get("max_epochs") is None:
        settings["max_steps"] = default_steps(rows, data.batch_size)
    if "validation" not in data.splits:
        settings["limit_val_batches"] = 0
    interval: Any = settings.get("val_check_interval")
    if (
        settings.get("check_val_every_n_epoch") is None
        and interval is None
        and not by_epochs
        and settings["max_steps"] > 0
    ):
        # Among many candidates, a few validation rows would pick a lucky one, not a good one.
        validations = min(max(len(data.splits.get("validation", ())) // _ROWS_PER_VALIDATION, 1), _MOST_VALIDATIONS)
        steps = max(settings["max_steps"] // validations, 1)
        settings["val_check_interval"] = steps * settings.get("accumulate_grad_batches", 1)
    elif settings.get("check_val_every_n_epoch") is None and not isinstance(interval, int):
        settings["check_val_every_n_epoch"] = 1
    elif settings.get("check_val_every_n_epoch") is None and settings["max_steps"] > 0:
        # A recipe that is cut short still validates once.
        settings["val_check_interval"] = min(
            interval, settings["max_steps"] * settings.get("accumulate_grad_batches", 1)
        )
    return settings


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Hides Lightning's tips, and the warnings that do not apply to our DataModules."""
    loggers = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        for message in (
            "The number of training batches .* is smaller than the logging interval",
            ".*isinstance\\(treespec, LeafSpec\\)",
            "LightningCLI's args parameter is intended",
            "`instantiate_classes` is deprecated",
        ):
            warnings.filterwarnings("ignore", message)
        for logger in loggers:
            logger.setLevel(logging.WARNING)
        try:
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
