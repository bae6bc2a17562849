"""Curves from one value to another over a training run."""

import math
from typing import Literal

Curve = Literal["constant", "linear", "cosine", "exponential"]


def interpolate(curve: Curve, start: float, end: float, progress: float) -> float:
    progress = min(max(progress, 0.0), 1.0)
    if curve == "exponential":
        return start * (end / start) ** progress
    share = {"constant": 0.0, "linear": progress, "cosine": (1 - math.cos(math.pi * progress)) / 2}[curve]
    return start + (end - start) * share
