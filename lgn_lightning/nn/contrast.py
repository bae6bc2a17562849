"""A layer that finds an image's edges and colours, and has nothing to learn."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..circuit import Stage, Window
from ..circuit.stage import MOST_FAN_IN, MOST_GATES
from ..common.checks import whole_number
from .activations import check_input, to_feature_major, with_leading_shape
from .described import Described

# Levels are subtracted by their upper three and lower two digits. Each result takes three, so one table reads both.
MOST_LEVELS, MOST_STEP = 31, 9
_DIGITS, _LOWER_DIGITS, _MOST_DIFFERENCE = 5, 2, 3

type _Node = tuple[Sequence[int], np.ndarray]
"""Wires, and the output for each number that they spell, the first being its highest digit."""
type _Pixel = tuple[int, int, int]
"""A colour, row and column of the 2 × 2 window."""


def _numbers(digits: int) -> np.ndarray:
    return np.arange(2**digits)


def _stage(window: Window, nodes: Sequence[_Node]) -> Stage:
    fan_in = max(len(wires) for wires, _ in nodes)
    entries = np.array([outputs.repeat(2**fan_in // len(outputs)) for _, outputs in nodes], np.uint64)
    tables = (entries << _numbers(fan_in)[::-1].astype(np.uint64)).sum(1)
    padded = [np.resize(wires or [0], fan_in) for wires, _ in nodes]
    return Stage(math.prod(window.shape), tables, np.transpose(padded), window)


def _parity(wires: Sequence[int]) -> _Node:
    return wires, np.bitwise_count(_numbers(len(wires))) & 1


def _difference(first: Sequence[int], second: Sequence[int]) -> list[_Node]:
    """Three digits of first - second + 3, held within 0 and 6."""
    difference = np.subtract(*np.divmod(_numbers(2 * len(second)), 1 << len(second)))
    held = difference.clip(-_MOST_DIFFERENCE, _MOST_DIFFERENCE) + _MOST_DIFFERENCE
    return [([*first, *second], held >> digit & 1) for digit in (2, 1, 0)]


def _exceeds(wires: Sequence[int], sign: int, step: int) -> _Node:
    """From the two `_difference`s of a pair."""
    upper, lower = (part - _MOST_DIFFERENCE for part in np.divmod(_numbers(6), 8))
    return wires, sign * ((upper << _LOWER_DIGITS) + lower) >= step


class Contrast2d(Described):
    """Follows an `ImageEncoder`, and compares each pixel with its neighbours and its colours with each other.

    A pixel's level is the number of thresholds that it passes. The output is a row and a column smaller than the image.
    Its channels are, for each of these pairs and each step, whether the first level is at least that much higher, and
    whether it is that much lower: a pixel and the one to its right, a pixel and the one below, and each two colours.
    Then, for each of `brightness`, whether a pixel reaches that level, and whether it does not. Neighbours and
    brightness are those of the middle colour, which is green.

    Args:
        in_shape: The encoding's `bit_shape`.
        levels: Its number of thresholds, up to 31.
        steps: For neighbours, each from 1 to 9.
        colour_steps: The same for colours. A grey image has no use for them.
        brightness: Levels.
    """

    def __init__(
        self,
        in_shape: Sequence[int],
        levels: int,
        steps: Sequence[int] = (2, 4, 6, 9),
        colour_steps: Sequence[int] = (1, 3, 6),
        brightness: Sequence[int] = (8, 16, 24),
    ) -> None:
        super().__init__()
        if len(in_shape) != 3:
            raise ValueError(f"Contrast2d takes an image as (planes, height, width); got the shape {list(in_shape)}")
        self.levels = whole_number("the thresholds before a Contrast2d", levels, most=MOST_LEVELS)
        self.in_shape: Any = tuple(whole_number("a size in in_shape", size) for size in in_shape)
        if self.in_shape[0] not in (levels, 3 * levels) or min(self.in_shape[1:]) < 2:
            raise ValueError(
                f"Contrast2d takes {levels} planes of a grey or colour image of at least 2 × 2; got {list(in_shape)}"
            )
        self._colours, self._green = self.in_shape[0] // levels, self.in_shape[0] // levels // 2
        self.steps = self._checked("steps", steps, MOST_STEP)
        self.colour_steps = self._checked("colour_steps", colour_steps if self._colours > 1 else [], MOST_STEP)
        self.brightness = self._checked("brightness", brightness, MOST_LEVELS)
        pairs = [((self._green, 0, 0), (self._green, *place), self.steps) for place in [(0, 1), (1, 0)]]
        pairs += [((a, 0, 0), (b, 0, 0), self.colour_steps) for a, b in combinations(range(self._colours), 2)]
        self._pairs = [pair for pair in pairs if pair[2]]
        tests = whole_number("the tests of a Contrast2d", sum(len(pair[2]) for pair in pairs) + len(self.brightness))
        self.out_shape = (2 * tests, self.in_shape[1] - 1, self.in_shape[2] - 1)
        self.in_features = whole_number("in_features", math.prod(self.in_shape), most=MOST_GATES)
        self.out_features = math.prod(self.out_shape)

    def _checked(self, name: str, values: Sequence[int], most: int) -> list[int]:
        if not isinstance(values, Sequence):
            raise ValueError(f"{name} is a list of whole numbers; got {values!r}")
        checked = sorted({whole_number(f"each of {name}", value, most=most) for value in values})
        if checked and checked[-1] > self.levels:
            raise ValueError(
                f"{name} counts thresholds, and goes up to {checked[-1]}, but the encoder has only {self.levels}. "
                f"Give it {MOST_LEVELS} (--data.thresholds {MOST_LEVELS}), or name smaller {name}."
            )
        return checked

    def forward(self, x: Tensor) -> Tensor:
        x = x.flatten(-3) if x.shape[-3:] == self.in_shape else x
        check_input(self, x, self.in_features)
        planes = to_feature_major(x if x.dtype == torch.bool else x > 0.5, torch.bool).view(torch.int8)
        levels = planes.unflatten(0, (self.levels, self._colours, *self.in_shape[1:])).sum(0, dtype=torch.int8)
        _, height, width = self.out_shape

        def at(pixel: _Pixel) -> Tensor:
            colour, row, column = pixel
            return levels[colour, row : row + height, column : column + width]

        bits = []
        for first, second, steps in self._pairs:
            difference = at(first) - at(second)
            bits += [bit for step in steps for bit in (difference >= step, difference <= -step)]
        green = at((self._green, 0, 0))
        bits += [bit for level in self.brightness for bit in (green >= level, green < level)]
        return with_leading_shape(torch.stack(bits).flatten(0, 2).t(), x).unflatten(-1, self.out_shape)

    def _binary_stages(self) -> list[Stage]:
        """Each colour's level in binary. A digit of value v is the parity of every v-th plane."""
        parts: list[_Node] = []
        digits = []
        for colour in range(self._colours):
            for value in (1 << digit for digit in reversed(range(_DIGITS))):
                planes, first = range(colour, self.in_shape[0], self._colours)[value - 1 :: value], len(parts)
                parts += [_parity(planes[at : at + MOST_FAN_IN]) for at in range(0, len(planes), MOST_FAN_IN)]
                digits.append(_parity(range(first, len(parts))))
        pixels = Window(self.in_shape, (1, 1))
        of_parts = Window((len(parts), *pixels.grid), (1, 1))
        return [_stage(pixels, parts), _stage(of_parts, digits)]

    def to_stages(self) -> list[Stage]:
        cells = np.arange(self._colours * _DIGITS * 4).reshape(self._colours, _DIGITS, 2, 2).transpose(0, 2, 3, 1)
        parts: list[_Node] = []
        tests: list[_Node] = []
        for first, second, steps in self._pairs:
            wires = range(len(parts), len(parts) + 6)
            for digits in (slice(-_LOWER_DIGITS), slice(-_LOWER_DIGITS, None)):
                parts += _difference(cells[first][digits].tolist(), cells[second][digits].tolist())
            tests += [_exceeds(wires, sign, step) for step in steps for sign in (1, -1)]
        for level in self.brightness:
            tests += [([len(parts)], _numbers(1) == value) for value in (1, 0)]
            parts.append((cells[self._green, 0, 0].tolist(), _numbers(_DIGITS) >= level))
        _, height, width = self.in_shape
        of_digits = Window((self._colours * _DIGITS, height, width), (2, 2))
        of_parts = Window((len(parts), *of_digits.grid), (1, 1))
        return [*self._binary_stages(), _stage(of_digits, parts), _stage(of_parts, tests)]

    def settings(self) -> dict[str, Any]:
        lists = {name: list(getattr(self, name)) for name in ("in_shape", "steps", "colour_steps", "brightness")}
        return {**lists, "levels": self.levels}
