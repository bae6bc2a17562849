"""Input that is already bits."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ...checks import whole_number
from .base import MOST_BITS, ThresholdEncoding, as_tensor, check_range


@dataclass(frozen=True)
class BitEncoding(ThresholdEncoding):
    """Rows of bools, of 0 and 1, or of grey values that count as `x > 0.5`."""

    kind = "bits"

    width: int
    names: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "width", whole_number("the number of input bits", self.width, most=MOST_BITS))
        if self.names is not None:
            object.__setattr__(self, "names", tuple(map(str, self.names)))
            if len(self.names) != self.width:
                raise ValueError(f"{len(self.names)} names were given for {self.width} bits")

    @property
    def features(self) -> int:
        return self.width

    @property
    def cuts(self) -> tuple[int, ...]:
        return (0,)

    def check(self, rows: Tensor) -> Tensor:
        if rows.ndim > 2:
            rows = rows.flatten(1)
        if rows.ndim != 2 or rows.shape[1] != self.width:
            raise ValueError(f"expected bits of shape [N, {self.width}]; got {list(rows.shape)}")
        if rows.dtype != torch.bool:
            check_range(rows, 1, "input bits")
        return rows

    def prepare(self, raw: Any) -> Tensor:
        rows = self.check(as_tensor(raw))
        return (rows if rows.dtype == torch.bool else rows > 0.5).view(torch.uint8)

    def feature_name(self, feature: int) -> str:
        return self.names[feature] if self.names else f"x{feature}"

    def bit_name(self, bit: int) -> str:
        return self.feature_name(bit)

    def level_name(self, feature: int, level: int) -> str:
        return str(level)
