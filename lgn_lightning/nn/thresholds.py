"""A layer that picks a few of an encoder's thresholds by gradient descent."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..circuit import Stage, Window
from ..circuit.encodings import Encoding
from ..circuit.stage import COPY
from ..common.checks import whole_number
from ..common.memory import check_memory
from ..kernels import functional
from .activations import activation_type, check_input, to_feature_major, with_leading_shape

_UNITS_ACROSS = 40  # of the parameter, over a whole thermometer, so that the gates' learning rate suits it
_WIDTHS_ACROSS, _LEAST_WIDTH = 16, 0.7
_MOST_LEVELS, _BYTES_PER_CANDIDATE = 255, 24


def thermometers(encoding: Encoding) -> int | list[int]:
    """The `levels` of a layer that follows this encoding."""
    if encoding.kind == "image":
        return len(encoding.cuts)
    feature_and_top = encoding.tests[:, ::2]
    ends = np.flatnonzero(np.diff(feature_and_top, axis=0, append=-1).any(1))
    return np.diff(ends, prepend=-1).tolist()


class LearnedThresholds(nn.Module):
    """Follows an encoder with many thresholds, and passes on `count` of them for each column or colour.

    They start evenly spaced, and slide. The output is always those bits, so there is no gap; the gradient is that of a
    soft step. Other bits, such as categories, pass unchanged.

    Args:
        in_shape: The encoding's `bit_shape`.
        levels: For an image, its number of thresholds. For flat bits, the length of each thermometer in turn, where
            any other bit counts as one of 1.
        count: The thresholds to keep.

    Attributes:
        shift: How far each has moved.
    """

    candidates: Tensor
    starts: Tensor
    lengths: Tensor

    def __init__(self, in_shape: Sequence[int], levels: int | Sequence[int], count: int = 3) -> None:
        super().__init__()
        shape = tuple(whole_number("a size in in_shape", size) for size in in_shape)
        self.in_features, self.count = whole_number("in_features", math.prod(shape)), whole_number("count", count)
        self._shape, self._plane = shape, math.prod(shape[1:])
        given = levels if isinstance(levels, Sequence) else [levels]
        sizes = np.array([whole_number("a thermometer's length", one, most=_MOST_LEVELS) for one in given], int)
        self.levels = sizes.tolist() if isinstance(levels, Sequence) else int(levels)
        if len(shape) == 1 and isinstance(levels, Sequence) and sizes.sum() == shape[0]:
            kept = sizes.clip(max=self.count)
            lengths, firsts, stride = sizes.repeat(kept), (sizes.cumsum() - sizes).repeat(kept), 1
            places = np.arange(kept.sum()) - (kept.cumsum() - kept).repeat(kept)
        elif len(shape) == 3 and not isinstance(levels, Sequence) and shape[0] % levels == 0:
            stride = shape[0] // levels
            places, firsts = np.divmod(np.arange(min(self.count, levels) * stride), stride)
            lengths = np.full(len(places), levels)
            self.in_shape, self.out_shape = shape, (len(places), *shape[1:])
        else:
            raise ValueError(f"the thermometers of `levels` do not make up the shape {list(shape)}")
        self.out_features = len(places) * self._plane
        check_memory("learning so many thresholds", self.out_features * int(sizes.max()) * _BYTES_PER_CANDIDATE)
        self._sources = firsts[:, None] + stride * np.arange(sizes.max()).clip(max=lengths[:, None] - 1)
        candidates = self._sources[:, None] * self._plane + np.arange(self._plane)[:, None]
        starts = (places + 1) * (lengths + 1) / (lengths.clip(max=self.count) + 1) - 1
        self.shift = nn.Parameter(torch.zeros(len(places)))
        self.register_buffer("candidates", torch.tensor(candidates.reshape(self.out_features, -1)), persistent=False)
        # In whole 256ths, which no cast of the module rounds.
        self.register_buffer("starts", torch.tensor((256 * starts).astype(int)), persistent=False)
        self.register_buffer("lengths", torch.tensor(lengths), persistent=False)

    def _levels_per_unit(self) -> Tensor:
        return self.lengths * (self.lengths > self.count) / _UNITS_ACROSS

    def _positions(self) -> Tensor:
        return self.starts / 256 + self.shift.float() * self._levels_per_unit()

    def chosen(self) -> Tensor:
        """Each threshold's place among those of its column or colour."""
        return self._positions().detach().round().long().clamp(min=0).minimum(self.lengths - 1)

    def forward(self, x: Tensor) -> Tensor:
        x = x.flatten(-3) if len(self._shape) == 3 and x.shape[-3:] == self._shape else x
        check_input(self, x, self.in_features)
        dtype, chosen = activation_type(x, self.shift.dtype, self.training), self.chosen()[:, None]
        rows = to_feature_major(x if x.dtype == torch.bool else x > 0.5, torch.bool)
        if self.training and self.shift.requires_grad:
            levels, lengths = torch.arange(self.candidates.shape[1], device=x.device), self.lengths[:, None]
            distances = (levels - self._positions()[:, None]) / (lengths / _WIDTHS_ACROSS).clamp(min=_LEAST_WIDTH)
            soft = (-distances.square() / 2).masked_fill(levels >= lengths, -torch.inf).softmax(1)
            weights = (levels == chosen) + (soft - soft.detach())
            rows = functional.blend(rows, weights.repeat_interleave(self._plane, 0), self.candidates, 0.0, dtype)
        else:
            rows = rows[self.candidates.gather(1, chosen.repeat_interleave(self._plane, 0))[:, 0]].to(dtype)
        return with_leading_shape(rows.t(), x).unflatten(-1, getattr(self, "out_shape", (-1,)))

    def to_stages(self) -> list[Stage]:
        wires = np.take_along_axis(self._sources, self.chosen().cpu().numpy()[:, None], 1).T
        window = Window(self.in_shape, (1, 1)) if len(self._shape) == 3 else None
        return [Stage(self.in_features, np.full(wires.shape[1], COPY), wires, window)]

    @torch.no_grad()
    def from_stages(self, stages: list[Stage]) -> None:
        places = torch.from_numpy((self._sources == stages[0].wires.T).argmax(1)).to(self.starts)
        self.shift.copy_(((places - self.starts / 256) / self._levels_per_unit()).nan_to_num(0, 0, 0))

    def settings(self) -> dict[str, Any]:
        return {"in_shape": list(self._shape), "levels": self.levels, "count": self.count}

    def extra_repr(self) -> str:
        return f"{self.in_features} -> {self.out_features} bits, count={self.count}"
