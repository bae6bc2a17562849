"""What the searches lower, for each kind of target."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..circuit import Target
from ..circuit.head import sigmoid


def sample_weights(batch: Sequence[Any]) -> np.ndarray:
    return batch[2].cpu().numpy().astype(float) if len(batch) > 2 else np.ones(len(batch[1]))


@dataclass(frozen=True)
class Objective:
    """Its *batches* are those of a DataModule. For training, they may hold a teacher's probabilities of the classes.

    Attributes:
        class_weights: One for each class, with a mean of 1 over the training rows.
        scale, offset: For numbers, those of the network's `WeightedSum`.
    """

    target: Target
    class_weights: Any = None
    scale: Any = 1.0
    offset: Any = 0.0

    def row_weights(self, batch: Sequence[Any]) -> np.ndarray:
        if self.class_weights is None:
            return sample_weights(batch)
        truth = batch[1].cpu().numpy()
        return sample_weights(batch) * (self.class_weights[truth] if truth.ndim == 1 else truth @ self.class_weights)

    def loss(self, scores: np.ndarray, batch: Sequence[Any]) -> float:
        """The squared error of numbers or probabilities. The second is the Brier score.

        It is steadier than accuracy on few rows, and unlike the log loss, not ruled by a few wrong labels.
        """
        truth = batch[1].cpu().numpy()
        if self.target.kind == "classes":
            errors = np.exp(scores - scores.max(1, keepdims=True))
            errors /= errors.sum(1, keepdims=True)
            errors[np.arange(len(truth)), truth] -= 1
        else:
            errors = sigmoid(scores) - truth if self.target.kind == "labels" else (scores - truth) / self.scale
        return float(np.average(np.square(errors).sum(1), weights=self.row_weights(batch)))
