"""The metric of every task."""

from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from .tasks import Task


def _added(parts: Tensor) -> Tensor:
    return parts.cpu().view(torch.float64).sum(0).view(torch.int64)


class Totals(Metric):
    """Adds up a task's totals, as they are and under the rows' weights.

    Its state holds the bits of float64 as int64, which a change of precision leaves alone and every device takes.
    """

    bits: Tensor
    weighted_rows: Tensor

    def __init__(self, task: Task, **options: Any) -> None:
        super().__init__(**options)
        self._task = (task,)  # not a submodule
        none = torch.zeros(0, *[len(task.target)] * (task.kind != "classes"), dtype=torch.int64, device="cpu")
        shape = task.totals(none, none, torch.zeros(0, dtype=torch.float64, device="cpu")).shape
        self.add_state("bits", torch.zeros(2, *shape, dtype=torch.int64), _added)
        self.add_state("weighted_rows", torch.zeros((), dtype=torch.int64), "sum")

    def update(self, decided: Tensor, labels: Tensor, weights: Tensor | None = None) -> None:
        decided, labels = decided.cpu(), labels.cpu()
        plain = self._task[0].totals(decided, labels, torch.ones(len(labels), dtype=torch.float64))
        weighted = plain if weights is None else self._task[0].totals(decided, labels, weights.cpu().double())
        self.bits = _added(torch.stack([self.bits.cpu(), torch.stack([plain, weighted]).view(torch.int64)])).to(
            self.device
        )
        self.weighted_rows += len(labels) * (weights is not None)

    def compute(self) -> Any:
        """The scores, and the details."""
        (task,), (plain, weighted) = self._task, self.bits.cpu().view(torch.float64)
        scores = task.scores(plain)
        if self.weighted_rows:
            scores |= {f"weighted_{name}": value for name, value in task.scores(weighted).items()}
        return scores, task.details(plain)
