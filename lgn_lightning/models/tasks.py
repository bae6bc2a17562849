"""A task is all that depends on what a model predicts: its loss, its decision and its scores."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn

from ..circuit import Label, Target
from ..circuit.head import Kind
from ..common.checks import one_of, positive_number
from ..data import LogicDataModule
from ..refit.objective import sample_weights

ClassWeights = Literal["balanced"] | list[float] | None


class Task(nn.Module, ABC):
    """
    Args:
        classes: The name of each sum.
        scale, offset: Those of the network's `WeightedSum`.

    Attributes:
        weights: One per class in the loss, or None.
    """

    name: str
    kind: Kind
    main_score: str
    weights: Tensor | None

    def __init__(self, classes: int | Sequence[Label], scale: Any = 1.0, offset: Any = 0.0) -> None:
        super().__init__()
        self.target, self.units = Target(classes, self.kind), (scale, offset)
        self.register_buffer("weights", None, persistent=False)

    def weigh(self, setting: ClassWeights, data: LogicDataModule | None) -> None:
        if setting is not None:
            raise ValueError(f"class_weights are for classification, not {self.name}; give each row a weight instead")

    def checked(self, labels: Tensor, count: int) -> Tensor:
        labels = labels[:, None] if labels.ndim == 1 else labels
        if labels.shape != (count, len(self.target)) or not labels.isfinite().all():
            raise ValueError(f"targets must be finite numbers [{count}, {len(self.target)}]; got {list(labels.shape)}")
        return labels

    def loss(self, scores: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
        losses = self.losses(scores, labels)
        return (losses if weights is None else losses * weights).mean()

    @abstractmethod
    def losses(self, scores: Tensor, labels: Tensor) -> Tensor:
        """One for each row."""

    @abstractmethod
    def decide(self, scores: Tensor) -> Tensor: ...

    @abstractmethod
    def totals(self, decided: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        """Float64 sums over these rows, from which the scores follow. All are on the CPU."""

    @abstractmethod
    def scores(self, totals: Tensor) -> dict[str, float]:
        """The main one first."""

    @abstractmethod
    def details(self, totals: Tensor) -> dict[str, Any]:
        """The number of samples, and what else a card shows."""

    def score(self, decided: Any, batch: Sequence[Tensor]) -> float:
        """The main one, of one batch with its weights."""
        weights = torch.from_numpy(sample_weights(batch))
        return self.scores(self.totals(torch.as_tensor(decided), batch[1].cpu(), weights))[self.main_score]


class Classification(Task):
    """One class for each sample, given as its index."""

    name, kind, main_score = "classification", "classes", "accuracy"

    def weigh(self, setting: ClassWeights, data: LogicDataModule | None) -> None:
        if isinstance(setting, str):
            one_of("class_weights, unless it is a list,", setting, ["balanced"])
            if data is None:
                raise ValueError("class_weights='balanced' needs one of our DataModules; pass one weight per class")
            counts = data.class_counts()
            self.weights = (counts.sum() / (len(counts) * counts.where(counts > 0, 1))).float()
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

    def loss(self, scores: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
        if weights is None:
            return nn.functional.cross_entropy(scores, labels, self.weights)
        return super().loss(scores, labels, weights)

    def losses(self, scores: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(scores, labels, self.weights, reduction="none")

    def decide(self, scores: Tensor) -> Tensor:
        return scores.argmax(1)

    def totals(self, decided: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        """The confusion matrix. Its rows are the true classes."""
        count = len(self.target)
        return (labels * count + decided).bincount(weights, count**2).double().view(count, count)

    def scores(self, totals: Tensor) -> dict[str, float]:
        right, true, predicted = totals.diagonal(), totals.sum(1), totals.sum(0)
        return {
            "accuracy": (right.sum() / true.sum()).item(),
            "balanced_accuracy": (right / true).nanmean().item(),
            "f1": (2 * right / (true + predicted)).nanmean().item(),
        }

    def details(self, totals: Tensor) -> dict[str, Any]:
        return {"samples": int(totals.sum()), "confusion": totals.long().tolist()}


class Multilabel(Task):
    """Any of the labels, each given as 0 or 1."""

    name, kind, main_score = "multilabel", "labels", "micro_f1"

    def losses(self, scores: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.binary_cross_entropy_with_logits(scores, labels.to(scores), reduction="none").mean(1)

    def decide(self, scores: Tensor) -> Tensor:
        return scores > scores.new_tensor(self.units[1])

    def totals(self, decided: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        """For each label: all rows, hits, those that have it plus those that get it, and rows with all labels right."""
        decided, labels = decided.double(), labels.double()
        are_right = (decided == labels).all(1, keepdim=True).expand_as(labels).double()
        return torch.stack(
            [weights @ one for one in (torch.ones_like(labels), decided * labels, decided + labels, are_right)]
        )

    def scores(self, totals: Tensor) -> dict[str, float]:
        rows, hits, both, right = totals
        return {
            "micro_f1": (2 * hits.sum() / both.sum()).nan_to_num(1).item(),
            "f1": (2 * hits / both).nanmean().nan_to_num(1).item(),
            "accuracy": (right[0] / rows[0]).item(),
        }

    def details(self, totals: Tensor) -> dict[str, Any]:
        rows, hits, both, _ = totals
        return {"samples": int(rows[0]), "by_target": {"f1": (2 * hits / both).nan_to_num(1).tolist()}}


class Regression(Task):
    """A number for each target."""

    name, kind, main_score = "regression", "numbers", "r2"

    def __init__(self, classes: int | Sequence[Label], scale: Any = 1.0, offset: Any = 0.0) -> None:
        super().__init__(classes, scale, offset)
        self._scale, self._offset = (torch.tensor(one, dtype=torch.float64, device="cpu") for one in self.units)
        self._placed = self._scale

    def losses(self, scores: Tensor, labels: Tensor) -> Tensor:
        self._placed = self._placed.to(scores)
        return ((scores - labels.to(scores)) / self._placed).square().mean(1)

    def decide(self, scores: Tensor) -> Tensor:
        return scores

    def totals(self, decided: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        errors, truth = decided.double() - labels, labels - self._offset
        return torch.stack(
            [weights @ one for one in (torch.ones_like(truth), truth, truth**2, errors.abs(), errors**2)]
        )

    def _by_target(self, totals: Tensor) -> dict[str, Tensor]:
        mean, square, absolute, squared_error = totals[1:] / totals[0]
        variance = square - mean**2
        # As in scikit-learn, a constant target scores 1 if it is met, and else 0.
        r2 = torch.where(variance > 1e-12 * square, 1 - squared_error / variance, (squared_error == 0).double())
        return {"r2": r2, "mae": absolute, "rmse": squared_error.sqrt()}

    def scores(self, totals: Tensor) -> dict[str, float]:
        return {name: values.mean().item() for name, values in self._by_target(totals).items()}

    def details(self, totals: Tensor) -> dict[str, Any]:
        by_target = {name: values.tolist() for name, values in self._by_target(totals).items()}
        return {"samples": int(totals[0, 0]), "by_target": by_target}


TASK_OF_KIND: dict[Kind, type[Task]] = {"classes": Classification, "labels": Multilabel, "numbers": Regression}
