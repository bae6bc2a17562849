"""Pixels against thresholds."""

import math
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from ...checks import one_of, whole_number
from .base import MOST_BITS, ThresholdEncoding, as_tensor, check_range


@dataclass(frozen=True)
class ImageEncoding(ThresholdEncoding):
    """One plane of bits per threshold: `pixel / max_value > threshold`. Several thresholds make a thermometer code.

    Attributes:
        shape: Channels, height and width.
        thresholds: Rising fractions of `max_value`.
        max_value: The brightest pixel.
        fit: How an image file of another size gets this one: "resize", or "trim" its empty border.
    """

    kind = "image"

    shape: tuple[int, int, int]
    thresholds: tuple[float, ...] = (0.5,)
    max_value: int = 255
    fit: Literal["resize", "trim"] = "resize"

    def __post_init__(self) -> None:
        one_of("fit", self.fit, ("resize", "trim"))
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

    def prepare(self, raw: Any) -> Tensor:
        """Takes [N, C, H, W], [N, H, W, C], [N, H, W] or flat rows: integer pixels, or floats from 0 to 1.

        Also takes a list of paths or PIL images, of any size and colour mode.
        """
        if (
            isinstance(raw, list | tuple)
            and raw
            and (isinstance(raw[0], str | PathLike) or hasattr(raw[0], "getbands"))
        ):
            from .pictures import read_picture

            pictures = np.stack([read_picture(picture, self.shape, self.fit) for picture in raw])
            raw = (pictures * (self.max_value / 255)).round().astype(np.uint8) if self.max_value < 255 else pictures
        pixels = self._flat(as_tensor(raw))
        if pixels.is_floating_point() or pixels.dtype == torch.bool:
            pixels = pixels.float()
            check_range(pixels, 1, "float pixels", f" Pass pixels from 0 to {self.max_value} as uint8.")
            return (pixels * self.max_value).round().to(torch.uint8)
        if pixels.dtype != torch.uint8 or self.max_value < 255:
            check_range(pixels, self.max_value, "pixels")
        return pixels.to(torch.uint8)

    def _flat(self, pixels: Tensor) -> Tensor:
        channels, height, width = self.shape
        sample = tuple(pixels.shape[1:])
        if sample in (self.shape, (self.features,)) or (channels == 1 and sample == (height, width)):
            return pixels.flatten(1)
        if sample == (height, width, channels):
            return pixels.movedim(3, 1).flatten(1)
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
