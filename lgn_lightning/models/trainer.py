"""Trainer settings that suit these networks, for the command line and for scikit-learn alike."""

import logging
import os
import tempfile
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.profilers import PassThroughProfiler

from ..common.native import warn_once
from ..data import LogicDataModule
from ..kernels.paths import fault_of
from ..refit.growth import DEFAULT_SWEEPS
from .sizing import default_steps

_MOST_VALIDATIONS, _ROWS_PER_VALIDATION = 10, 200


class _NoProfiler(PassThroughProfiler):
    """Lightning's own starts a generator around each of a step's hundred hooks."""

    _nothing = nullcontext()

    def profile(self, action_name: str) -> Any:
        return self._nothing


def trainer_defaults() -> dict[str, Any]:
    return {
        "accelerator": "auto",
        "devices": 1,
        "check_val_every_n_epoch": None,
        "num_sanity_val_steps": 0,
        "log_every_n_steps": 50,
        "enable_model_summary": False,
    }


def on_best_device(settings: dict[str, Any], refits: bool = False) -> dict[str, Any]:
    """Settles "auto". Lightning would take any GPU: a Mac's, a faulty one, or one that a search leaves idle."""
    if settings["accelerator"] != "auto":
        return settings
    is_useful = not refits and torch.cuda.is_available()
    if is_useful and (cause := fault_of(torch.device("cuda"), "twins")):
        warn_once("device", f"The GPU failed its check, so the CPU trains. Cause: {cause}")
        is_useful = False
    return {**settings, "accelerator": "cuda" if is_useful else "cpu"}


def under_any_scheduler(settings: dict[str, Any], root: Path | None = None) -> dict[str, Any]:
    """Under SLURM, Lightning loads any `hpc_ckpt_*` in its root folder, and takes the job's other tasks for its own.

    So only a fit, which has a `root`, can find such a checkpoint, and only one that the same job left.
    """
    if root is None:
        root = Path(tempfile.gettempdir(), f"lgn-{uuid.uuid4().hex}")
    elif "SLURM_NTASKS" in os.environ:
        root = root / f"slurm-{os.environ.get('SLURM_JOB_ID', uuid.uuid4().hex)}"
    is_alone = settings["devices"] in (1, "1") and settings.get("num_nodes", 1) == 1 and not settings.get("plugins")
    return {**settings, "default_root_dir": root, **({"plugins": [LightningEnvironment()]} if is_alone else {})}


def without_profiling(settings: dict[str, Any]) -> dict[str, Any]:
    """Unless they ask for it."""
    return {**settings, "profiler": settings.get("profiler") or _NoProfiler()}


def with_length(settings: dict[str, Any], data: LogicDataModule, refits: bool = False) -> dict[str, Any]:
    """Fills in how long to train and how often to validate, where the settings leave that open."""
    settings = {"max_steps": -1, **settings}
    if settings["max_steps"] < 0 and settings.get("max_epochs") is None:
        rows = len(data.splits["train"])
        settings["max_steps"] = DEFAULT_SWEEPS if refits else default_steps(rows, data.batch_size)
    if refits:
        settings |= {"log_every_n_steps": 1, "val_check_interval": 1, "check_val_every_n_epoch": None}
    if "validation" not in data.splits:
        settings["limit_val_batches"] = 0
    if settings.get("check_val_every_n_epoch") is None:
        settings |= _when_to_validate(settings, len(data.splits.get("validation", ())))
    return settings


def _when_to_validate(settings: dict[str, Any], rows: int) -> dict[str, Any]:
    steps, interval = settings["max_steps"], settings.get("val_check_interval")
    batches_per_step = settings.get("accumulate_grad_batches", 1)
    if isinstance(interval, int):
        # A recipe that is cut short still validates once.
        return {"val_check_interval": min(interval, steps * batches_per_step)} if steps > 0 else {}
    if interval is not None or steps <= 0 or (settings.get("max_epochs") or -1) > 0:
        return {"check_val_every_n_epoch": 1}
    # Among many candidates, a few validation rows would pick a lucky one, not a good one.
    validations = min(max(rows // _ROWS_PER_VALIDATION, 1), _MOST_VALIDATIONS)
    return {"val_check_interval": max(steps // validations, 1) * batches_per_step}


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Hides Lightning's tips, and the warnings that do not apply to our DataModules."""
    loggers = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        for message in (
            "The number of training batches .* is smaller than the logging interval",
            ".*isinstance\\(treespec, LeafSpec\\)",
            "GPU available but not used",  # the user or `on_best_device` chose the CPU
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
