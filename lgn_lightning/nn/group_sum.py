"""The head that turns gate outputs into class scores."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor, nn

from ..circuit.head import Head, Target, check_groups
from ..common.checks import positive_number, whole_number
from ..kernels import functional
from .activations import activation_type, check_input, to_feature_major, with_leading_shape


class GroupSum(nn.Module):
    """Sums `classes` equal, contiguous groups of its input, and divides by `tau`."""

    def __init__(self, classes: int, tau: float = 1.0) -> None:
        super().__init__()
        self.classes = whole_number("classes", classes)
        self.tau = positive_number("tau", tau)

    def forward(self, x: Tensor) -> Tensor:
        check_input(self, x)
        check_groups(x.shape[-1], self.classes)
        rows = to_feature_major(x, activation_type(x, may_round=False))
        return with_leading_shape(functional.group_sum(rows, self.classes, 1 / self.tau), x)

    def to_head(self, voters: int) -> Head:
        return Head.counting(voters, self.classes, self.tau)

    def settings(self) -> dict[str, Any]:
        return {"classes": self.classes, "tau": self.tau}

    def extra_repr(self) -> str:
        return f"classes={self.classes}, tau={self.tau}"


class WeightedSum(GroupSum):
    """The same with a whole weight for each input, and a whole bias for each class. Neither learns."""

    def __init__(self, classes: int, tau: float, weights: Sequence[int], bias: Sequence[int]) -> None:
        super().__init__(classes, tau)
        check_groups(len(weights), self.classes)
        self._head = Head(Target(classes), np.full(classes, len(weights) // classes), np.array(weights), bias, tau)

    def forward(self, x: Tensor) -> Tensor:
        check_input(self, x, len(self._head.weights))
        x = x.to(activation_type(x, may_round=False))
        weighted = (x * x.new_tensor(self._head.weights)).unflatten(-1, (self.classes, -1))
        return (weighted.sum(-1) + x.new_tensor(self._head.bias)) / self.tau

    def to_head(self, voters: int) -> Head:
        return replace(self._head, tau=self.tau)

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "weights": self._head.weights.tolist(), "bias": self._head.bias.tolist()}
