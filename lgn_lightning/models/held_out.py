"""Finds out again which rows trained a model that has no record of them, such as one from the Hub."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data import LogicDataModule
from ..data.seen import TRAINED, SeenFile, SeenRows

_SPLIT_SETTINGS = ("val_fraction", "test_fraction", "split_seed")
_NOTHING = SeenRows((SeenFile(np.zeros((2, 1), np.uint64), np.full(1, TRAINED, np.int8), 1.0),))
"""A record that matches no row, though it is not an untrained model's."""


def recover_seen_rows(model: Any, data: LogicDataModule, split_checks: Sequence[int], scores_only: bool) -> SeenRows:
    """The data is the model's own if, split as in its recipe, it gives the very scores or checks that were saved."""
    report, configured = model.report, {name: getattr(data, name) for name in _SPLIT_SETTINGS}
    recipe = report.get("recipe", {}).get("data", {})
    try:
        vars(data).update({name: recipe[name] for name in _SPLIT_SETTINGS if name in recipe})
        data.read_as(model.encoder, model.classes, SeenRows(), kind=model.task.kind)
        trained_rows = report.get("data", {}).get("training_rows")
        scored = [split for split in ("validation", "test") if split in report and split not in data.files]
        evidence = "confusion" if model.task.kind == "classes" else "by_target"
        if data.split_check() in split_checks or (
            trained_rows == len(data.splits["train"])
            and all(model.score_batches(data.batches(split))[evidence] == report[split][evidence] for split in scored)
        ):
            return data.seen
    finally:
        vars(data).update(configured)
    if "test" in data.files or len(data.files["train"]) < (trained_rows or 0):
        return _NOTHING
    problem = "the model has no record of its training rows, and this data may hold some of them"
    if scores_only:
        raise ValueError(f"{problem}. If all its rows are new to the model, give it as `test_path` too.")
    warnings.warn(f"{problem}. If it does, the held-out scores will be too high.", stacklevel=2)
    return _NOTHING
