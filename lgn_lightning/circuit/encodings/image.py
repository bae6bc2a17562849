"""Pixels against thresholds."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ...common.arrays import Array, as_array, cast, check_range, type_name
from ...common.checks import one_of, whole_number
from .base import MOST_BITS, ThresholdEncoding


@dataclass(frozen=True)
class ImageEncoding(ThresholdEncoding):
    """One plane of bits per threshold: `pixel / max_value > threshold`. Several thresholds make a thermometer code.

    Attributes:
        shape: Channels, height and width.
        thresholds: Rising fractions of `max_value`.
        max_value: The brightest pixel.
        fit: How an image file of another size gets this one: "resize", or "trim" its empty border.
        deep_range: In image files of more than 8 bits, the values that count as black and as white.
    """

    kind = "image"

    shape: tuple[int, int, int]
    thresholds: tuple[float, ...] = (0.5,)
    max_value: int = 255
    fit: Literal["resize", "trim"] = "resize"
    deep_range: tuple[float, float] = (0.0, 65535.0)

    def __post_init__(self) -> None:
        one_of("fit", self.fit, ("resize", "trim"))
        object.__setattr__(self, "deep_range", tuple(map(float, self.deep_range)))
        if len(self.deep_range) != 2 or not -math.inf < self.deep_range[0] < self.deep_range[1] < math.inf:
            raise ValueError(f"deep_range is a value for black, then a larger one for white; got {self.deep_range}")
        if len(self.shape) != 3:
            raise ValueError(f"an image shape is (channels, height, width); got {self.shape}")
        object.__setattr__(self, "shape", tuple(whole_number("an image size", size) for size in self.shape))
        object.__setattr__(self, "max_value", whole_number("max_value", self.max_value, most=255))
        object.__setattr__(self, "thresholds", tuple(map(float, self.thresholds)))
        if not self.thresholds or not all(0 <= value < 1 for value in self.thresholds):
            raise ValueError(
                f"thresholds are fractions of the brightest pixel, from 0 to below 1; got {self.thresholds}"
            )
        if list(self.thresholds) != sorted(set(self.thresholds)):
            raise ValueError(f"thresholds must rise; got {self.thresholds}")
        whole_number("the number of input bits", self.bits, most=MOST_BITS)

    @property
    def features(self) -> int:
        return math.prod(self.shape)

    @property
    def bit_shape(self) -> tuple[int, ...]:
        return (len(self.thresholds) * self.shape[0], *self.shape[1:])

    @cached_property
    def cuts(self) -> tuple[int, ...]:
        fractions = np.arange(self.max_value + 1) / self.max_value
        return tuple(int((fractions <= threshold).sum()) - 1 for threshold in self.thresholds)

    def from_array(self, values: Any) -> Array:
        """Takes [N, C, H, W], [N, H, W, C], [N, H, W] or flat rows: integer pixels, or floats from 0 to 1."""
        pixels = self._channels_first(as_array(values))
        pixels, kind = pixels.reshape(len(pixels), self.features), type_name(pixels)
        if "int" not in kind:
            pixels = cast(pixels, "float32")
            check_range(pixels, 1, "float pixels", f" Pass pixels from 0 to {self.max_value} as uint8.")
            return cast((pixels * self.max_value).round(), "uint8")
        if kind != "uint8" or self.max_value < 255:
            check_range(pixels, self.max_value, "pixels")
        return pixels if kind == "uint8" else cast(pixels, "uint8")

    def _channels_first(self, pixels: Array) -> Array:
        channels, height, width = self.shape
        sample = tuple(pixels.shape[1:])
        if sample in (self.shape, (self.features,)) or (channels == 1 and sample == (height, width)):
            return pixels
        if sample == (height, width, channels):
            return pixels.swapaxes(2, 3).swapaxes(1, 2)
        raise ValueError(
            f"expected images of shape [N, {channels}, {height}, {width}] or [N, {height}, {width}, {channels}]; "
            f"got {list(pixels.shape)}"
        )

    def feature_name(self, feature: int) -> str:
        channel, row, column = np.unravel_index(feature, self.shape)
        plane = ("red", "green", "blue")[channel] if self.shape[0] == 3 else f"channel{channel}"
        return f"{'pixel' if self.shape[0] == 1 else plane}[{row}, {column}]"

    def bit_name(self, bit: int) -> str:
        return f"{self.feature_name(bit % self.features)} > {self.cuts[bit // self.features]}"

    def level_name(self, feature: int, level: int) -> str:
        edges = [-1, *self.cuts, self.max_value]
        above = int(np.searchsorted(edges, level))
        return f"{edges[above - 1] + 1}..{edges[above]}"
