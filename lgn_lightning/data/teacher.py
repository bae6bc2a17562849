"""Another model's answers, as the targets of the training rows."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
import torch
from scipy.special import expit, logit, softmax
from torch import Tensor

from ..circuit import Target
from ..common.checks import positive_number
from .answers import checked_answers, model_answers, stored_answers
from .batches import Batch, Split
from .raw_rows import Inputs, RawRows

_ASKED_BYTES, _FEWEST_TO_COMPARE, _LEAST_CORRELATION = 2**23, 100, 0.1


@dataclass
class Teacher:
    """A trained model whose soft labels a DataModule serves for training. Held-out rows keep their own labels.

    Args:
        source: A torch module that gives logits, or a fitted scikit-learn model. Or its answers for each row of the
            training data, as an array or a table's file: the probability of each class or label, or each number.
        share: The teacher's part in a real row's target. The row's own label makes up the rest.
        temperature: Divides the teacher's logits. Above 1, its doubts count for more.
        synthetic: For a table or bits, the share of each batch that is replaced by new rows, which only the teacher
            labels. Each takes some columns of a training row, and the others from a similar one.
    """

    source: Any
    share: float = 1.0
    temperature: float = 1.0
    synthetic: float = 0.0

    def __post_init__(self) -> None:
        positive_number("the teacher's temperature", self.temperature)
        for name in ("share", "synthetic"):
            if positive_number(f"the teacher's {name}", getattr(self, name), or_zero=True) > 1:
                raise ValueError(f"the teacher's {name} lies from 0 to 1; got {getattr(self, name)}")
        if not (self.is_model or isinstance(self.source, str | PathLike) or hasattr(self.source, "shape")):
            raise TypeError(f"a teacher is a model, an array or a file; got {type(self.source).__name__}")
        if self.synthetic and not self.is_model:
            raise ValueError("synthetic rows need a teacher that is a model, since stored answers cannot label them")

    @property
    def is_model(self) -> bool:
        methods = (getattr(self.source, name, None) for name in ("predict", "predict_proba"))
        return isinstance(self.source, torch.nn.Module) or any(map(callable, methods))

    def recipe(self) -> dict[str, Any]:
        """Without any path."""
        return vars(self) | {"source": type(self.source).__name__ if self.is_model else "stored answers"}


class Lessons:
    """Gives training batches a teacher's targets: float [rows, sums], for classes too.

    Args:
        file: All the rows of the training data.
        raw: The same, as the teacher knows them.
        are_augmented: Whether a batch's rows differ from the file's.
    """

    def __init__(self, teacher: Teacher, target: Target, file: Split, raw: RawRows, are_augmented: bool) -> None:
        self._teacher, self._target, self._file, self._raw = teacher, target, file, raw
        self._asks_again = are_augmented and teacher.is_model
        self._is_compared = False

    def _ask(self, inputs: Inputs) -> np.ndarray:
        answers = model_answers(self._teacher.source, inputs, self._target)
        return self._tempered(checked_answers(answers, len(inputs.values), self._target))

    def _tempered(self, answers: np.ndarray) -> np.ndarray:
        kind, temperature = self._target.kind, self._teacher.temperature
        with np.errstate(divide="ignore"):
            if kind == "classes":
                return softmax(np.log(answers) / temperature, 1)
        return expit(logit(answers) / temperature) if kind == "labels" else answers

    def _ask_about(self, indices: np.ndarray, rows: Tensor) -> np.ndarray:
        step = _ASKED_BYTES // rows[0].nbytes + 1
        parts = (slice(start, start + step) for start in range(0, len(rows), step))
        return np.concatenate([self._ask(self._raw.given(indices[part], rows[part])) for part in parts])

    @cached_property
    def _known(self) -> np.ndarray:
        if self._teacher.is_model:
            return self._ask_about(np.arange(len(self._file)), self._file.rows)
        stored, used = stored_answers(self._teacher.source, self._target), self._raw.is_used(len(self._file))
        return self._tempered(checked_answers(stored, len(used), self._target)[used])

    def __call__(self, indices: np.ndarray, batch: Batch, generator: np.random.Generator) -> Batch:
        (rows, labels, *weights), teacher = batch, self._teacher
        own = labels.cpu().numpy()
        own = own[:, None] == np.arange(len(self._target)) if self._target.kind == "classes" else own
        answers = self._ask_about(indices, rows) if self._asks_again else self._known[indices]
        if not self._is_compared and len(own) >= _FEWEST_TO_COMPARE:
            self._is_compared = True
            _warn_if_unrelated(answers, own)
        targets = teacher.share * answers + (1 - teacher.share) * own
        if len(new := np.flatnonzero(generator.random(len(rows)) < teacher.synthetic)):
            inputs, made = self._raw.mixed(indices, rows.cpu(), new, generator)
            rows, targets[new] = rows.index_put((torch.from_numpy(new),), made.to(rows.device)), self._ask(inputs)
        dtype = torch.float32 if self._target.kind == "classes" else torch.float64
        return rows, torch.from_numpy(targets).to(rows.device, dtype), *weights


def _warn_if_unrelated(answers: np.ndarray, labels: np.ndarray) -> None:
    theirs, own = answers - answers.mean(0), labels - labels.mean(0)
    if (theirs * own).sum() < _LEAST_CORRELATION * np.linalg.norm(theirs) * np.linalg.norm(own):
        warnings.warn(
            "the teacher agrees with the rows' own labels hardly better than chance. "
            "Check that it has the rows and the classes in the data's order.",
            stacklevel=1,
        )
