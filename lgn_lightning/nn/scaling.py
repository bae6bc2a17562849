"""Heads whose votes suit the targets of the training rows."""

from typing import Any

import numpy as np

from ..circuit.head import Kind
from .group_sum import WeightedSum

TERM_TAUS = {"numbers": 512.0, "labels": 32.0}
"""For refitting: the votes of a standard deviation, or of a unit of a logit."""
_FARTHEST_MEAN, _SPARE_VOTES, _UNKNOWN_REACH = 256, 1.5, 4


def _power_of_two(value: Any) -> Any:
    return 2 ** np.round(np.log2(value))


def scaled_head(kind: Kind, outputs: int, targets: np.ndarray | None, tau: float | None, voters: int) -> WeightedSum:
    """It predicts the targets' mean while half of each output's `voters` say yes. For none, it awaits terms.

    A number's votes are then a fixed-point number: its scale is a power of two, and it needs an offset only where it
    lies far from 0.
    """
    if targets is None:
        targets = np.repeat([[0], [1]] if kind == "labels" else [[-1], [1]], outputs, 1)
        tau = tau or max(voters / 2 / _UNKNOWN_REACH, 1) * bool(voters)
    mean, scale, offset = targets.mean(0), np.ones(outputs), np.zeros(outputs)
    if kind == "labels":
        ones = targets.sum(0) + 0.5
        centre, tau = np.log(ones / (len(targets) + 1 - ones)), tau or TERM_TAUS[kind]
    else:
        spread = np.where(np.ptp(targets, axis=0) > 0, targets.std(0), np.abs(mean) + (mean == 0))
        scale = _power_of_two(spread.clip(1e-100))
        offset = np.where(np.abs(mean) > _FARTHEST_MEAN * scale, np.round(mean / scale) * scale, 0)
        centre, reach = (mean - offset) / scale, max((np.abs(targets - mean) / scale).max(), 1)
        tau = tau or (float(_power_of_two(voters / 2 / _SPARE_VOTES / reach)) if voters else TERM_TAUS[kind])
    bias = np.round(centre * tau - voters / 2).astype(int).tolist()
    return WeightedSum(outputs, tau, None if voters else [0] * outputs, bias, kind, scale.tolist(), offset.tolist())
