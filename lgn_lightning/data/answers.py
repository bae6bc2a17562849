"""What a teacher says, as float64 [rows, sums] in the order of our classes: probabilities, or numbers."""

from os import PathLike
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import nn

from ..circuit import Target
from ..common.arrays import to_numpy
from ..common.text import listing
from ..nn.modes import evaluating
from ..readers.frames import find_column
from ..readers.labels import LabelReader
from ..readers.tables import TableSource
from .raw_rows import Inputs

_MODULE_BATCH, _ROUNDING = 256, 0.02


def model_answers(model: Any, inputs: Inputs, target: Target) -> np.ndarray:
    if not hasattr(model, "predict_proba") and isinstance(model, nn.Module):
        return _module_answers(model, inputs, target)
    x = inputs.values if isinstance(model, nn.Module) else inputs.for_estimator(model)
    if target.kind != "numbers" and hasattr(model, "predict_proba"):
        found = model.predict_proba(x)
    elif target.kind == "classes":
        return np.eye(len(target))[LabelReader().encode(model.predict(x), target.names, "the teacher")]
    else:
        found = model.predict(x)
    if isinstance(found, list):  # scikit-learn's answer for several labels
        found = np.column_stack([one @ (own == 1) for one, own in zip(found, model.classes_, strict=True)])
    answers, theirs = to_numpy(found), getattr(model, "classes_", getattr(model, "classes", None))
    if target.kind != "classes" or theirs is None:
        return answers
    return answers @ np.eye(len(target))[LabelReader().indices(list(theirs), target.names, "the teacher")]


def _module_answers(module: nn.Module, inputs: Inputs, target: Target) -> np.ndarray:
    like = next((one for one in module.parameters() if one.is_floating_point()), torch.zeros(()))
    with evaluating(module):
        parts = [module(part.to(like)) for part in inputs.for_module().split(_MODULE_BATCH)]
    scores = torch.cat([getattr(part, "logits", part) for part in parts]).cpu().double()
    if target.kind != "classes":
        return (scores.sigmoid() if target.kind == "labels" else scores).numpy()
    if scores.numel() == len(scores):  # one logit, of the second class
        scores = nn.functional.pad(scores.view(-1, 1), (1, 0))
    return scores.softmax(1).numpy()


def stored_answers(source: Any, target: Target) -> np.ndarray:
    """A table's columns are found by name, bare or as `lgn predict` writes them. An array's are in order."""
    if not (isinstance(source, str | PathLike) or hasattr(source, "columns")):
        return to_numpy(source)
    table = pa.concat_tables(reader := TableSource(source))
    prefix, columns = "prediction" if target.kind == "numbers" else "probability", {}
    for name in map(str, target.names):
        spellings = [f"{prefix}_{name}", *[prefix] * (len(target) == 1), name]
        found = [index for one in spellings if (index := find_column(table.column_names, one)) is not None]
        if not found:
            raise ValueError(
                f"the teacher's table needs a column {name!r} or {spellings[0]!r}; it has {listing(table.column_names)}"
            )
        columns[name] = table.column(found[0])
    return np.column_stack([one.checked(name, "number") for name, one in reader.cells.numbers(columns).items()])


def checked_answers(answers: np.ndarray, rows: int, target: Target) -> np.ndarray:
    answers = np.asarray(answers, float)
    answers = answers[:, None] if answers.ndim == 1 else answers
    if answers.shape != (rows, len(target)):
        raise ValueError(
            f"for {rows:,} rows and {listing(target.names)}, the teacher must answer with the shape "
            f"{[rows, len(target)]}; got {list(answers.shape)}"
        )
    are_wrong = ~np.isfinite(answers).all(1)
    if target.kind != "numbers":
        are_wrong |= ((answers < 0) | (answers > 1 + _ROUNDING)).any(1)
    if target.kind == "classes":
        are_wrong |= abs(answers.sum(1) - 1) > _ROUNDING * len(target) ** 0.5
    if are_wrong.any():
        wanted = {"classes": "probabilities that add up to 1", "labels": "probabilities", "numbers": "finite numbers"}
        raise ValueError(
            f"the teacher's answers must be {wanted[target.kind]}; got {listing(answers[are_wrong][0].tolist())}"
        )
    return answers if target.kind == "numbers" else answers.clip(max=1)
