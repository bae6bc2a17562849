"""Random changes to whole batches of uint8 images, on the device that holds them."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..common.checks import positive_number, whole_number

_ELASTIC_KNOTS = 5


@dataclass
class Augment:
    """Everything is off by default. What comes in from outside an image is black.

    Args:
        shift: Moves by up to this many whole pixels each way.
        flip: Mirrors half of the images, left to right.
        crop: Cuts up to this fraction off the width and the height, at a random place, and enlarges the rest.
        rotate: Turns by up to this many degrees.
        scale: Grows or shrinks by up to this fraction.
        shear: Slants by up to this many degrees.
        elastic: Warps smoothly, by about this many pixels.
    """

    shift: int = 0
    flip: bool = False
    crop: float = 0.0
    rotate: float = 0.0
    scale: float = 0.0
    shear: float = 0.0
    elastic: float = 0.0

    def __post_init__(self) -> None:
        whole_number("shift", self.shift, 0, 1024)
        for name, limit in [("crop", 1), ("scale", 1), ("rotate", 361), ("shear", 90), ("elastic", 1024)]:
            if positive_number(name, getattr(self, name), or_zero=True) >= limit:
                raise ValueError(f"{name} must be less than {limit}; got {getattr(self, name)}")

    def __call__(self, images: Tensor, generator: np.random.Generator) -> Tensor:
        """Takes and returns [N, channels, height, width]."""
        if self.flip:
            mirrored = torch.from_numpy(generator.random(len(images)) < 0.5).to(images.device)
            images = torch.where(mirrored[:, None, None, None], images.flip(3), images)
        if self.crop or self.rotate or self.scale or self.shear or self.elastic:
            images = self._warp(images, generator)
        return self._shift(images, generator) if self.shift else images

    def _shift(self, images: Tensor, generator: np.random.Generator) -> Tensor:
        count, _, height, width = images.shape
        windows = functional.pad(images, [self.shift] * 4).unfold(2, height, 1).unfold(3, width, 1)
        dy, dx = torch.from_numpy(generator.integers(2 * self.shift + 1, size=(2, count))).to(images.device)
        return windows[torch.arange(count, device=images.device), :, dy, dx]

    def _warp(self, images: Tensor, generator: np.random.Generator) -> Tensor:
        """An affine map plus an elastic field, both given by where a few knots go, and interpolated between them."""
        count, _, height, width = images.shape
        angle, slant, growth, cut, place_x, place_y = generator.uniform(-1, 1, (6, count, 1, 1))
        angle, slant, cut = (
            angle * math.radians(self.rotate),
            np.tan(slant * math.radians(self.shear)),
            abs(cut) * self.crop,
        )
        zoom = (1 - cut) / (1 + growth * self.scale)
        half = np.array([width, height])[:, None, None] / 2
        line = np.linspace(-1, 1, _ELASTIC_KNOTS)
        x, y = np.meshgrid(line * (width - 1) / 2, line * (height - 1) / 2)
        x = x + slant * y
        knots = zoom[:, None] * np.stack(
            [np.cos(angle) * x - np.sin(angle) * y, np.sin(angle) * x + np.cos(angle) * y], 1
        )
        knots += (cut * np.stack([place_x, place_y])).swapaxes(0, 1) * half + self.elastic * generator.standard_normal(
            knots.shape
        )
        knots = torch.from_numpy(knots / half).float().to(images.device)
        grid = _spread(height, images.device) @ knots @ _spread(width, images.device).t()
        warped = functional.grid_sample(images.float(), grid.permute(0, 2, 3, 1), align_corners=False)
        return warped.round_().to(torch.uint8)


def _spread(pixels: int, device: torch.device) -> Tensor:
    """[pixels, knots]: linear interpolation as a matrix."""
    places = torch.linspace(0, _ELASTIC_KNOTS - 1, pixels, device=device)
    return (1 - (places[:, None] - torch.arange(_ELASTIC_KNOTS, device=device)).abs()).clamp(min=0)
