"""Input that is already bits."""

import math
from dataclasses import dataclass
from typing import Any

from ...common.arrays import Array, as_array, bools_as_bytes, check_range, type_name
from ...common.checks import whole_number
from .base import MOST_BITS, ThresholdEncoding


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

    def check(self, rows: Array) -> Array:
        if rows.ndim > 2:
            rows = rows.reshape(len(rows), math.prod(rows.shape[1:]))
        if rows.ndim != 2 or rows.shape[1] != self.width:
            raise ValueError(f"expected bits of shape [N, {self.width}]; got {list(rows.shape)}")
        if type_name(rows) != "bool":
            check_range(rows, 1, "input bits")
        return rows

    def from_array(self, values: Any) -> Array:
        rows = self.check(as_array(values))
        return bools_as_bytes(rows if type_name(rows) == "bool" else rows > 0.5)

    def feature_name(self, feature: int) -> str:
        return self.names[feature] if self.names else f"x{feature}"

    def bit_name(self, bit: int) -> str:
        return self.feature_name(bit)

    def level_name(self, feature: int, level: int) -> str:
        return str(level)
