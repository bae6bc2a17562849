"""Classification scores, all from one confusion matrix."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torchmetrics.classification import MulticlassConfusionMatrix


def confusion_metric(classes: int, **options: Any) -> MulticlassConfusionMatrix:
    # Labels were checked where they entered. torchmetrics refuses a single class.
    return MulticlassConfusionMatrix(max(classes, 2), validate_args=False, **options)


def scores(confusion: Tensor) -> dict[str, float]:
    """Accuracy, and recall and F1 averaged over classes. Rows are the true classes."""
    confusion = confusion.cpu().double()
    right, true, predicted = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    return {
        "accuracy": (right.sum() / true.sum()).item(),
        "balanced_accuracy": (right / true).nanmean().item(),
        "f1": (2 * right / (true + predicted)).nanmean().item(),
    }


@torch.no_grad()
def evaluate(classify: Callable[[Tensor], Tensor], batches: Iterable[Any], classes: int) -> dict[str, Any]:
    """The scores of one process on all of `batches`, with the confusion matrix and the number of samples."""
    metric = confusion_metric(classes, sync_on_compute=False)
    for x, labels in batches:
        metric.update(classify(x).cpu().long(), labels.cpu().long())
    confusion = metric.compute()[:classes, :classes]
    return {**scores(confusion), "samples": int(confusion.sum()), "confusion": confusion.tolist()}
