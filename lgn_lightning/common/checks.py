"""Argument checks whose messages name the argument."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


def one_of(name: str, value: Any, options: Collection[str]) -> Any:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(options)}; got {value!r}")
    return value


def whole_number(name: str, value: Any, least: int = 1, most: int = 2**28) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most:,}; got {value!r}")
    return int(value)


def positive_number(name: str, value: Any, or_zero: bool = False) -> float:
    if isinstance(value, Real) and math.isfinite(value) and (float(value) > 0 or (or_zero and value == 0)):
        return float(value)
    raise ValueError(f"{name} must be a positive number{' or zero' if or_zero else ''}; got {value!r}")


def share_of_run(name: str, value: Any) -> float:
    if positive_number(name, value, or_zero=True) > 1:
        raise ValueError(f"{name} is a share of the run, from 0 to 1; got {value}")
    return float(value)
