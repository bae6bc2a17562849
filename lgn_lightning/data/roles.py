"""Tells numbers that measure something from numbers that name something."""

import re
from collections.abc import Sequence

import numpy as np

from ..circuit import Label
from ..readers.spelling import as_number

_ID_WORDS = {"id", "uid", "uuid", "idx", "pk", "unnamed", "rownames"}
_NAMED_THINGS = (
    "index|key|serial|row|line|record|sample|case|entry|obs|order|invoice|ticket|account|"
    "customer|client|patient|user|member|subject|passenger|employee|student"
)
_RECORDED_THINGS = "recording|sequence|session|trial|run|experiment|person|participant|machine|device|unit|group"
_MEASURE_WORDS = "year|yr|month|week|day|date|hour|minute|second|time|timestamp|age|cycle"
_FEWEST_ROWS, _YEARS = 16, (1500, 2200)
_MOST_NUMBERED_CLASSES, _MOST_FRACTIONAL_CLASSES = 30, 10


def _words(name: str) -> list[str]:
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


def names_a_thing(name: str, things: str = f"{_NAMED_THINGS}|{_RECORDED_THINGS}") -> bool:
    words = _words(name)
    return bool(
        _ID_WORDS & {*words[-1:]} or re.fullmatch(f"(?=.)({things})?(id|no|nr|num|number|code)?", "".join(words))
    )


def looks_like_id(name: str, values: np.ndarray, rows: int) -> bool:
    """For a sample, in order, of a column of so many `rows`. In a file sorted by class, an id gives the label away."""
    values = values[~np.isnan(values)]
    if (values != np.floor(values)).any() or np.isinf(values).any():
        return False
    if (distinct := len(np.unique(values))) < max(0.9 * len(values), _FEWEST_ROWS):
        return False
    if names_a_thing(name, _NAMED_THINGS):
        return True
    low, high = values.min(), values.max()
    if (
        distinct < len(values)
        or any(re.fullmatch(f"({_MEASURE_WORDS})s?", word) for word in _words(name))
        or _YEARS[0] <= low <= high <= _YEARS[1]
    ):
        return False
    # Nearly every number of its range occurs once. In order, that is a count of the rows only if it starts like one.
    steps = np.diff(values)
    is_sorted = (steps > 0).all() or (steps < 0).all()
    return bool(high - low < 1.25 * rows and (not is_sorted or 0 <= low <= 10 * rows / len(values)))


def looks_like_quantity(classes: Sequence[Label], rows: int) -> bool:
    numbers = [as_number(str(label)) for label in classes]
    if None in numbers or any(re.match(r"0\d", str(label)) for label in classes):
        return False
    is_sparse = any(number and number % 1 for number in numbers) or 3 * len(classes) > rows
    return len(classes) > (_MOST_FRACTIONAL_CLASSES if is_sparse else _MOST_NUMBERED_CLASSES)
