"""Commits choices a few at a time, so that the rest learn to make up for it.

A softmax network leans on blends that no gate can compute, and loses them all at once when it is discretised. Once
every gate is frozen, the relaxed network is the circuit, and there is nothing left to lose.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from ..gates import FIRM_ANGLE, FIRM_LEAD, FROZEN_ANGLE, FROZEN_LEAD
from ..kernels.twin import truth_entries
from .gate_layer import gate_layers

STEPS_PER_FREEZE = 20
_THAWED_LEAD = (FIRM_LEAD, 20.0)
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class _Rows:
    """The rows of one parameter, in an order that spreads evenly over the classes' groups."""

    def __init__(self, weight: Tensor, shift: Callable[[Tensor, Tensor, bool], None], pace: float = 1.0) -> None:
        self._weight, self._shift, self._pace = weight, shift, pace
        self._order = (torch.arange(len(weight), dtype=torch.float64) * _GOLDEN_RATIO % 1).argsort().to(weight.device)

    @torch.no_grad()
    def shift(self, start: float, end: float, freeze: bool) -> None:
        first, last = (round(share * self._pace * len(self._order)) for share in (start, end))
        self._shift(self._weight, self._order[first:last], freeze)


class Freezer:
    """Freezes the softmax layers of a module, or the rows of some logits.

    Its only state is in those parameters, so checkpoints carry it.
    """

    def __init__(self, module: nn.Module | Sequence[Tensor], weight_decay: bool = False) -> None:
        self._leads_wear_off, self._share = weight_decay, 0.0
        if isinstance(module, nn.Module):
            shifts = {"logits": _shift_lead, "truth_table": _shift_angles}
            layers = [layer for layer in gate_layers(module) if layer.sampler == "softmax"]
            self._parts = [_Rows(one.weight, shifts[one.parametrisation], one.freezing_pace) for one in layers]
        else:
            self._parts = [_Rows(logits, _shift_lead) for logits in module if logits.shape[1] > 1]

    def freeze(self, share: float) -> None:
        """Raises the frozen share of each layer to this, from 0 to 1, times the layer's `freezing_pace`."""
        for part in self._parts:
            part.shift(self._share, share, freeze=True)
        self._share = 0 if self._leads_wear_off else max(share, self._share)

    def thaw(self, keep: float = 0.0) -> None:
        """Lets all but the first share `keep` learn again. No choice changes."""
        for part in self._parts:
            part.shift(keep, 1, freeze=False)
        self._share = min(keep, self._share)


def _shift_lead(weight: Tensor, rows: Tensor, freeze: bool) -> None:
    logits = weight[rows]
    top, chosen = logits.max(1)
    second = logits.scatter_(1, chosen[:, None], -torch.inf).amax(1)
    frozen = top - second > FROZEN_LEAD / 2
    if freeze:
        weight[rows, chosen] = torch.where(frozen, top, top + FROZEN_LEAD)
    else:
        weight[rows, chosen] = torch.where(frozen, second + (top - second - FROZEN_LEAD).clamp(*_THAWED_LEAD), top)


def _shift_angles(weight: Tensor, rows: Tensor, freeze: bool) -> None:
    angles = weight[rows]
    signs = torch.where(truth_entries(angles) > 0.5, 1.0, -1.0).to(angles.dtype)
    if freeze:
        weight[rows] = torch.where(angles.abs() > 1.5 * FROZEN_ANGLE, angles, signs * 2 * FROZEN_ANGLE)
    else:
        weight[rows] = torch.where(angles.abs() > FROZEN_ANGLE, signs * FIRM_ANGLE, angles)
