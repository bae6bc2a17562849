"""A task is all that depends on what a model predicts: its loss, its decision and its metrics."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torchmetrics import Metric
from torchmetrics.classification import MulticlassConfusionMatrix

from ..circuit import Label, Target
from ..common.checks import one_of, positive_number
from ..data import LogicDataModule

ClassWeights = Literal["balanced"] | list[float] | None


class Classification(nn.Module):
    """One class for each sample, given as its index.

    Attributes:
        target: The classes.
        weights: One per class in the loss, or None.
    """

    name = "classification"
    weights: Tensor | None

    def __init__(self, classes: int | Sequence[Label]) -> None:
        super().__init__()
        self.target = Target(classes)
        self.register_buffer("weights", None, persistent=False)

    def weigh(self, setting: ClassWeights, data: LogicDataModule | None) -> None:
        if isinstance(setting, str):
            one_of("class_weights, unless it is a list,", setting, ["balanced"])
            if data is None:
                raise ValueError("class_weights='balanced' needs one of our DataModules; pass one weight per class")
            counts = data.class_counts()
            self.weights = counts.sum() / (len(counts) * counts.clamp(min=1))
        elif setting is not None and len(setting) != len(self.target):
            raise ValueError(f"class_weights has {len(setting)} weights for {len(self.target)} classes")
        else:
            self.weights = setting and torch.tensor([positive_number("a class weight", one) for one in setting])  # type: ignore[assignment]

    def checked(self, labels: Tensor, count: int) -> Tensor:
        if labels.is_floating_point() or labels.shape != (count,):
            raise ValueError(f"labels must be one class index per sample; got {labels.dtype} {list(labels.shape)}")
        if count:
            low, high = int(labels.min()), int(labels.max())
            if low < 0 or high >= len(self.target):
                raise ValueError(f"labels must be class indices from 0 to {len(self.target) - 1}; got {low} to {high}")
        return labels.long()

    def loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(scores, labels, self.weights)

    def decide(self, scores: Tensor) -> Tensor:
        return scores.argmax(1)

    def metric(self, **options: Any) -> Metric:
        """One that takes decisions and labels, for `scores` to read."""
        # Labels were checked where they entered. torchmetrics refuses a single class.
        return MulticlassConfusionMatrix(max(len(self.target), 2), validate_args=False, **options)

    def scores(self, confusion: Tensor) -> dict[str, float]:
        """The main one first: accuracy, then recall and F1 averaged over classes."""
        confusion = confusion.cpu().double()
        right, true, predicted = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
        return {
            "accuracy": (right.sum() / true.sum()).item(),
            "balanced_accuracy": (right / true).nanmean().item(),
            "f1": (2 * right / (true + predicted)).nanmean().item(),
        }

    def report(self, confusion: Tensor) -> dict[str, Any]:
        """The scores, and what else a card shows. Rows are the true classes."""
        confusion = confusion[: len(self.target), : len(self.target)]
        return {**self.scores(confusion), "samples": int(confusion.sum()), "confusion": confusion.tolist()}
