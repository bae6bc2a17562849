"""Dates as people write them."""

import re
from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY, _YEAR = r"\d{1,2}(st|nd|rd|th|\.)?", r"(?P<year>\d{4}|\d{2})"
_WEEKDAY, _TIME = r"((mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? )?", r"([ t,]+\d{1,2}:\d{2}.*)?"
_YEAR_LAST = re.compile(rf"(?P<first>\d{{1,2}})(?P<mark>[-/.]) ?(?P<second>\d{{1,2}})(?P=mark) ?{_YEAR}{_TIME}", re.I)
_UNAMBIGUOUS = [
    re.compile(_WEEKDAY + spelling + _TIME, re.I)
    for spelling in (
        r"\d{4}(?P<mark>[-/.])\d{1,2}(?P=mark)\d{1,2}",
        rf"({_DAY}[ /-]?(of )?{_MONTH}|{_MONTH}[ /-]{_DAY}),?[ /-]?{_YEAR}",
        rf"\d{{4}}[ /-]{_MONTH}[ /-]{_DAY}",
        rf"{_MONTH},?[ -]\d{{4}}|(19|20)\d\d-(0[1-9]|1[0-2])",
        r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(t\d{4,6}z?)?",
    )
]


def _match(text: str) -> re.Match[str] | None:
    return next((match for pattern in (*_UNAMBIGUOUS, _YEAR_LAST) if (match := pattern.fullmatch(text))), None)


def looks_like_date(text: str) -> bool:
    return not text.isdigit() and _match(text) is not None


def to_days(moments: Any, **options: Any) -> np.ndarray:
    """Days since 1970-01-01, or NaN. A time with a zone is taken in UTC."""
    import pandas as pd

    times = pd.to_datetime(pd.Series(moments), utc=True, errors="coerce", **options).dt.tz_localize(None)
    return (times.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")


class DateReader:
    """Remembers whether the day comes first, once the user or a date has settled it.

    Args:
        day_first: Whether 01/02/2024 is in February. None lets the dates decide.
        likely_day_first: The order to take where they do not.
    """

    def __init__(self, day_first: bool | None = None, likely_day_first: bool | None = None) -> None:
        self.day_first, self._likely_day_first = day_first, likely_day_first

    def days(self, name: str, texts: Sequence[str], near: float | None = None) -> np.ndarray:
        """NaN for a text that is no date. A year of two digits is the one nearest to the day `near`, or to today."""
        year = date.today().year if near is None else 1970 + round(near / 365.25)
        matches = {index: match for index, text in enumerate(texts) if (match := _match(text))}
        days = np.full(len(texts), np.nan)
        for year_last in (False, True):
            own = {index: match for index, match in matches.items() if (match.re is _YEAR_LAST) == year_last}
            day_first = year_last and self._settle_day_first(name, list(own.values()))
            spelled = np.array([_with_century(match, year) for match in own.values()], object)
            days[list(own)] = to_days(spelled, format="mixed", dayfirst=day_first)
        return days

    def _settle_day_first(self, name: str, dates: list[re.Match[str]]) -> bool:
        proven = {first for one in dates for first in (True, False) if int(one["first" if first else "second"]) > 12}
        if self.day_first is None and len(proven) == 1:
            self.day_first = min(proven)
        if proven - {self.day_first}:
            raise ValueError(f"the dates of column {name!r} do not all put the day and the month in the same order")
        doubtful = [one[0] for one in dates if int(one["first"]) != int(one["second"]) and one["mark"] != "."]
        if self.day_first is None and doubtful:
            self.day_first = self._likely_day_first
        if self.day_first is None and doubtful:
            raise ValueError(
                f"in column {name!r}, {doubtful[0]!r} may start with the day or with the month. "
                "Set the `day_first` option to true or false."
            )
        return self.day_first is not False


def _with_century(match: re.Match[str], near: int) -> str:
    if len(match.groupdict().get("year") or "") != 2:
        return match[0]
    year = near + (int(match["year"]) - near + 50) % 100 - 50
    return f"{match[0][: match.start('year')]}{year}{match[0][match.end('year') :]}"
