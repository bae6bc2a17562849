"""Commits choices a few at a time, so that the rest learn to make up for it.

A softmax network leans on blends that no gate can compute, and loses them all at once when it is discretised. Once
every gate is frozen, the relaxed network is the circuit, and there is nothing left to lose.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .choices import Choices
from .gate_layer import GateLayer
from .lut import LutLayer

STEPS_PER_FREEZE = 20
_TILE, _FEWEST_TILES = 16, 400
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def frozen_share(step: int, start: float, end: float) -> float:
    """Rises from 0 to 1 between these two steps, every `STEPS_PER_FREEZE`."""
    step -= step % STEPS_PER_FREEZE
    return 1 if step >= end else max(step - start, 0) / (end - start) if step > start else 0


def mixing_layers(module: nn.Module) -> list[Choices]:
    """Those that learn as mixtures, and so have something to freeze."""
    return [
        part
        for part in module.modules()
        if (isinstance(part, LutLayer) or (isinstance(part, GateLayer) and part.sampler == "softmax"))
        and part.weight.requires_grad
    ]


def _order(part: Choices) -> Tensor:
    """It spreads evenly over the classes' groups. A wide layer goes by tiles, which the CPU's kernels then skip."""
    count = len(part.rows)
    tile = _TILE if isinstance(part, GateLayer) and count >= _TILE * _FEWEST_TILES else 1
    return ((torch.arange(count) // tile).double() * _GOLDEN_RATIO % 1).argsort(stable=True)


class Freezer:
    """Freezes the gates of a module's softmax layers and the entries of its `LutLayer`s, or some other `Choices`.

    What is frozen is in the module's state dict, so checkpoints carry it.
    """

    def __init__(self, module: nn.Module | Sequence[Choices]) -> None:
        parts = mixing_layers(module) if isinstance(module, nn.Module) else module
        self._orders = {part: _order(part) for part in parts}
        self._share = 0.0

    def _rows(self, part: Choices, start: float, end: float) -> Tensor:
        first, last = (round(share * part.freezing_pace * len(part.rows)) for share in (start, end))
        return self._orders[part][first:last].to(part.rows.device)

    def freeze(self, share: float) -> None:
        """Raises the frozen share of each layer to this, from 0 to 1, times the layer's `freezing_pace`."""
        if share > self._share:
            for part in self._orders:
                part.freeze(self._rows(part, self._share, share))
            self._share = share

    def thaw(self, keep: float = 0.0) -> None:
        """Lets all but the first share `keep` learn again. No choice changes."""
        for part in self._orders:
            part.thaw(self._rows(part, keep, 1) if keep else None)
        self._share = min(keep, self._share)
