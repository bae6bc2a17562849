"""The head that turns gate outputs into class scores."""

from typing import Any

from torch import Tensor, nn

from ..circuit.head import Head, check_groups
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
