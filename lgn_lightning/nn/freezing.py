"""Commits gates to one function a few at a time, so that the rest learn to make up for it.

A softmax network leans on blends that no gate can compute, and loses them all at once when it is discretised. Once
every gate is frozen, the relaxed network is the circuit, and there is nothing left to lose.
"""

import torch
from torch import Tensor, nn

from .gate_layer import gate_layers

# A lead so large that the other 15 probabilities, and the gate's gradient, are exactly 0. No training reaches half.
_LEAD = 100.0
_THAWED_LEAD = (8, 20)  # decided enough that the network still computes its circuit, and not too much to learn
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class Freezer:
    """Freezes the softmax layers of a module. Its only state is in their logits, so checkpoints carry it."""

    def __init__(self, module: nn.Module, weight_decay: bool = False) -> None:
        self._leads_wear_off = weight_decay
        self._weights = [layer.weight for layer in gate_layers(module) if layer.sampler == "softmax"]
        # An order that spreads evenly over the classes' groups.
        self._orders = [
            (torch.arange(len(weight), dtype=torch.float64) * _GOLDEN_RATIO % 1).argsort().to(weight.device)
            for weight in self._weights
        ]
        self._share = 0.0

    def freeze(self, share: float) -> None:
        """Raises the frozen share of each layer to this, from 0 to 1."""
        for weight, order in zip(self._weights, self._orders, strict=True):
            _shift_lead(weight, order[round(self._share * len(order)) : round(share * len(order))], freeze=True)
        self._share = 0 if self._leads_wear_off else max(share, self._share)

    def thaw(self, keep: float = 0.0) -> None:
        """Lets all but the first share `keep` learn again. No gate changes its function."""
        for weight, order in zip(self._weights, self._orders, strict=True):
            _shift_lead(weight, order[round(keep * len(order)) :], freeze=False)
        self._share = min(keep, self._share)


@torch.no_grad()
def _shift_lead(weight: Tensor, gates: Tensor, freeze: bool) -> None:
    logits = weight[gates]
    top, chosen = logits.max(1)
    second = logits.scatter_(1, chosen[:, None], -torch.inf).amax(1)
    frozen = top - second > _LEAD / 2
    if freeze:
        weight[gates, chosen] = torch.where(frozen, top, top + _LEAD)
    else:
        weight[gates, chosen] = torch.where(frozen, second + (top - second - _LEAD).clamp(*_THAWED_LEAD), top)
