"""The head that turns gate outputs into class scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..circuit.head import Head, Kind, Target, check_groups
from ..common.checks import positive_number, whole_number
from ..kernels import functional
from .activations import activation_type, check_input, to_feature_major, with_leading_shape


class GroupSum(nn.Module):
    """Sums `classes` equal, contiguous groups of its input, and divides by `tau`."""

    kind: Kind = "classes"
    weights: tuple[int, ...] | None = None
    scale: Any = 1.0
    offset: Any = 0.0

    def __init__(self, classes: int, tau: float = 1.0) -> None:
        super().__init__()
        self.classes = whole_number("classes", classes)
        self.tau = positive_number("tau", tau)

    def forward(self, x: Tensor) -> Tensor:
        check_input(self, x)
        check_groups(x.shape[-1], self.classes)
        rows = to_feature_major(x, activation_type(x, may_round=False))
        return self.finish(with_leading_shape(functional.group_sum(rows, self.classes, self.factor), x))

    @property
    def factor(self) -> float:
        """What the kernels multiply the sums by, before `finish`."""
        return 1 / self.tau

    def finish(self, scores: Tensor) -> Tensor:
        return scores

    def with_head(self, head: Head) -> "GroupSum":
        """A module with the same `scale` that computes this head."""
        tau, are_ones = float(head.tau[0] * np.ravel(self.scale)[0]), bool((head.weights == 1).all())
        if are_ones and head.target.kind == "classes" and not head.bias.any():
            return GroupSum(self.classes, tau)
        weights = None if are_ones else head.weights.tolist()
        return WeightedSum(self.classes, tau, weights, head.bias, head.target.kind, self.scale, head.offset)

    def to_head(self, voters: int) -> Head:
        return Head.counting(voters, self.classes, self.tau)

    def settings(self) -> dict[str, Any]:
        return {"classes": self.classes, "tau": self.tau}

    def extra_repr(self) -> str:
        return f"classes={self.classes}, tau={self.tau}"


class WeightedSum(GroupSum):
    """A score is `(weighted sum + bias) / tau * scale + offset`. None of these learns.

    Args:
        weights: A whole one for each input. By default they are 1.
        bias: A whole one for each sum.
        kind: What the scores mean: "classes", "labels" or "numbers".
        scale, offset: One for each sum of the last two kinds, whose scores are float64.
    """

    def __init__(
        self,
        classes: int,
        tau: float,
        weights: Sequence[int] | None = None,
        bias: Any = 0,
        kind: Kind = "classes",
        scale: Any = 1.0,
        offset: Any = 0.0,
    ) -> None:
        super().__init__(classes, tau)
        self.kind, self.weights = kind, None if weights is None else tuple(weights)
        self.bias, self.scale, self.offset = (
            tuple(np.broadcast_to(one, classes).tolist()) for one in (bias, scale, offset)
        )
        self.to_head(self.classes if self.weights is None else len(self.weights))
        self._affine: dict[torch.device, Tensor] = {}

    def forward(self, x: Tensor) -> Tensor:
        if self.weights is None:
            return super().forward(x)
        check_input(self, x, len(self.weights))
        x = x.to(self._precision(x))
        return self.finish((x * x.new_tensor(self.weights)).unflatten(-1, (self.classes, -1)).sum(-1))

    @property
    def factor(self) -> float:
        return 1

    def _precision(self, x: Tensor) -> torch.dtype:
        return torch.float32 if self.kind == "classes" or x.is_mps else torch.float64

    def finish(self, scores: Tensor) -> Tensor:
        if scores.device not in self._affine:
            with torch.inference_mode(False):
                parts = self.bias, self.scale, self.offset
                self._affine[scores.device] = torch.tensor(parts, dtype=self._precision(scores), device=scores.device)
        bias, scale, offset = self._affine[scores.device]
        return (scores + bias) / self.tau * scale + offset

    def to_head(self, voters: int) -> Head:
        check_groups(voters, self.classes)
        weights = np.ones(voters, np.int16) if self.weights is None else np.array(self.weights)
        groups = np.full(self.classes, voters // self.classes)
        return Head(
            Target(self.classes, self.kind), groups, weights, self.bias, self.tau / np.array(self.scale), self.offset
        )

    def settings(self) -> dict[str, Any]:
        own = {"weights": self.weights and list(self.weights), "bias": list(self.bias)}
        meaning = {"kind": self.kind, "scale": list(self.scale), "offset": list(self.offset)}
        return super().settings() | own | ({} if self.kind == "classes" else meaning)
