"""The meaning of cells as people write them: numbers, dates, categories and gaps."""

import re
import unicodedata
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .frames import listing

GAPS = ("", "?")
# In a column of categories these are values: NA is also Namibia.
GAPS_AMONG_NUMBERS = ("na", "n/a", "#n/a", "nan", "nat", "null", "none", "unknown", "missing", "-", "--", "–", ".")

_PLAIN_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|(?i:inf|infinity))$"
_CURRENCY = r"[$€£¥]"


def _grouped(mark: str) -> str:
    return rf"[+-]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+"


def _written_with(decimal: str) -> str:
    """A number with this decimal mark, and perhaps thousands separators."""
    separators = "," if decimal == "." else "."
    return rf"^({_grouped(separators)}|[+-]?\d*)([{decimal}]\d+)?([eE][+-]?\d+)?$"


_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"([ t,]+\d{1,2}:\d{2}.*)?$"
_YEAR_FIRST = re.compile(r"^\d{4}([-/.])\d{1,2}\1\d{1,2}" + _TIME, re.I)
_YEAR_LAST = re.compile(r"^(\d{1,2})([-/.])(\d{1,2})\2(\d{4}|\d{2})" + _TIME, re.I)
_NAMED_MONTH = re.compile(rf"^(\d{{1,2}}\.?[ -]{_MONTH}[ -]|{_MONTH} \d{{1,2}},? )(\d{{4}}|\d{{2}})" + _TIME, re.I)


@dataclass
class Reading:
    """A column as float64. Gaps are NaN, and so are the cells whose distinct texts `strays` lists."""

    values: np.ndarray
    strays: list[str] = field(default_factory=list)

    def checked(self, name: str, kind: str, lenient: bool = False) -> np.ndarray:
        if self.strays and lenient:
            warnings.warn(
                f"column {name!r}: training saw only numbers; {listing(self.strays)} count as missing", stacklevel=2
            )
        elif self.strays:
            raise ValueError(
                f"column {name!r} holds {kind}s, but also {listing(self.strays)}. Correct or empty these cells, name "
                "them with the `missing` option, or train with the column listed as `categorical`."
            )
        return self.values


@dataclass
class Cells:
    """Reads the columns of one source. It remembers the spellings that earlier rows have settled.

    Attributes:
        decimal: "." or ",". None lets the numbers decide.
        day_first: Whether 01/02/2024 is in February. None lets the dates decide.
        missing: Further texts that mean a gap.
        likely_decimal: The mark to take where the numbers do not decide: a comma, in a file of semicolons.
        likely_day_first: The order to take where the dates do not decide.
    """

    decimal: str | None = None
    day_first: bool | None = None
    missing: Sequence[str] = ()
    likely_decimal: str | None = None
    likely_day_first: bool | None = None

    def text(self, column: pa.ChunkedArray) -> pa.ChunkedArray:
        """Trimmed text, with null for gaps."""
        if pa.types.is_nested(column.type):
            raise ValueError(f"a cell must hold one number, date or text; got {column.type}")
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, column)
        text = pc.utf8_trim_whitespace(column.cast(pa.string()))
        return pc.if_else(pc.is_in(text, pa.array([*GAPS, *self.missing])), None, text)

    def _text_among_numbers(self, column: pa.ChunkedArray) -> pa.ChunkedArray:
        text = self.text(column)
        return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(GAPS_AMONG_NUMBERS)), None, text)

    def numbers(self, columns: dict[str, pa.ChunkedArray]) -> dict[str, Reading]:
        """Takes the columns together, because one of them may show what a comma means in the others."""
        plain = {name: self._plain_numbers(column) for name, column in columns.items()}
        unusual = {name: self._tidy(columns[name]) for name, values in plain.items() if values is None}
        if self.decimal is None and any(
            _any(text, r"^[+-]?[\d.]*,[\d,.]+([eE][+-]?\d+)?$") for text in unusual.values()
        ):
            self._settle_decimal({name: self._tidy(column) for name, column in columns.items() if _is_text(column)})
        if self.decimal == ",":
            unusual |= {name: self._tidy(one) for name, one in columns.items() if _is_text(one) and name not in unusual}
        readings = {name: Reading(values) for name, values in plain.items() if values is not None}
        return readings | {name: self._written_numbers(text) for name, text in unusual.items()}

    def _plain_numbers(self, column: pa.ChunkedArray) -> np.ndarray | None:
        if column.type in (pa.float16(), pa.float32()):
            # Through text, a float32 0.1 becomes the 0.1 of a CSV file, and falls on the same side of a threshold.
            column = column.cast(pa.float32()).cast(pa.string())
        if pa.types.is_temporal(column.type):
            return None
        for clean in (self.text,) if self.missing else (lambda cells: cells, self._text_among_numbers):
            try:
                return clean(column).cast(pa.float64(), safe=False).to_numpy()
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
                continue
        return None

    def _tidy(self, column: pa.ChunkedArray) -> pa.ChunkedArray:
        """Undoes a spreadsheet's number formats, apart from the decimal mark."""
        text = self._text_among_numbers(column)
        if _any(text, r"[^0-9.,eE+\-]"):
            for pattern, replacement in [
                ("−", "-"),
                (r"^\((.*\d.*)\)$", r"-\1"),
                (rf"^([+-]?){_CURRENCY}[ \x{{a0}}]?([+-]?[\d.,])", r"\1\2"),
                (rf"(\d)[ \x{{a0}}]?{_CURRENCY}$", r"\1"),
                (r"[ '’\x{a0}\x{202f}](\d{3})\b", r"\1"),
                (r"^([+-]?[\d.,]+)[ \x{a0}]?%$", r"\1e-2"),
            ]:
                text = pc.replace_substring_regex(text, pattern, replacement)
        return text

    def _settle_decimal(self, texts: dict[str, pa.ChunkedArray]) -> None:
        proven, doubtful = set(), []
        for name, text in texts.items():
            dot, comma = (pc.match_substring_regex(text, _written_with(mark)) for mark in ".,")
            if (pc.mean(pc.or_(dot, comma)).as_py() or 0) < 0.5:
                continue
            proven |= {
                mark
                for mark, fits, other in [(".", dot, comma), (",", comma, dot)]
                if pc.any(pc.and_not(fits, other)).as_py()
            }
            doubtful += [(name, cell) for cell in text.filter(pc.match_substring(text, ","))[:1].to_pylist()]
        if not doubtful:
            return
        self.decimal = proven.pop() if len(proven) == 1 else None if proven else self.likely_decimal
        if self.decimal is None:
            raise ValueError(
                f"in column {doubtful[0][0]!r}, the comma of {doubtful[0][1]!r} may be a decimal mark or separate "
                "thousands. Set the `decimal` option to ',' or '.'."
            )

    def _written_numbers(self, text: pa.ChunkedArray) -> Reading:
        decimal = self.decimal or "."
        written = pc.match_substring_regex(text, _written_with(decimal))
        plain = pc.replace_substring(text, "," if decimal == "." else ".", "")
        plain = pc.if_else(written, pc.replace_substring(plain, ",", "."), text)
        valid = pc.match_substring_regex(plain, _PLAIN_NUMBER)
        values = pc.if_else(valid, plain, None).cast(pa.float64()).to_numpy()
        return Reading(values, text.filter(pc.invert(valid)).unique().to_pylist())

    def dates(self, name: str, column: pa.ChunkedArray) -> Reading:
        """Days since 1970-01-01. A time with a zone is taken in UTC."""
        if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
            return Reading(_days(pd.to_datetime(column.to_pandas(), utc=True)))
        texts, which = _distinct(self._text_among_numbers(column))
        days = np.full(len(texts) + 1, np.nan)
        for pattern in (_YEAR_FIRST, _NAMED_MONTH, _YEAR_LAST):
            matches = {index: match for index, text in enumerate(texts) if (match := pattern.match(text))}
            day_first = pattern is _YEAR_LAST and self._settle_day_first(name, list(matches.values()))
            spelled = pd.Series([texts[index] for index in matches], dtype=object)
            days[list(matches)] = _days(
                pd.to_datetime(spelled, format="mixed", dayfirst=day_first, utc=True, errors="coerce")
            )
        return Reading(days[which], [text for text, day in zip(texts, days, strict=False) if np.isnan(day)])

    def _settle_day_first(self, name: str, dates: list[re.Match[str]]) -> bool:
        proven = {True for date in dates if int(date[1]) > 12} | {False for date in dates if int(date[3]) > 12}
        if self.day_first is None and len(proven) == 1:
            self.day_first = min(proven)
        if proven - {self.day_first}:
            raise ValueError(f"the dates of column {name!r} do not all put the day and the month in the same order")
        doubtful = [date[0] for date in dates if int(date[1]) != int(date[3]) and date[2] != "."]
        if self.day_first is None and doubtful:
            self.day_first = self.likely_day_first
        if self.day_first is None and doubtful:
            raise ValueError(
                f"in column {name!r}, {doubtful[0]!r} may start with the day or with the month. "
                "Set the `day_first` option to true or false."
            )
        return self.day_first is not False

    def categories(self, column: pa.ChunkedArray, known: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's index in `known`, or -1; and whether it is a gap.

        A cell that is not spelled like any category may still be one: in another letter case, or as an equal number.
        """
        texts, which = _distinct(self.text(column))
        exact = {text: index for index, text in enumerate(known)}
        loose: dict[str, int] = {}
        for index, text in enumerate(known):
            loose[loose_spelling(text)] = -1 if loose_spelling(text) in loose else index
        found = [exact[text] if text in exact else loose.get(loose_spelling(text), -1) for text in texts]
        return np.array([*found, -1])[which], which < 0


def looks_like_date(text: str) -> bool:
    return any(pattern.match(text) for pattern in (_YEAR_FIRST, _NAMED_MONTH, _YEAR_LAST))


def loose_spelling(text: str) -> str:
    """The same for texts that differ in letter case, spacing or Unicode form, and for 1, 01, 1.0 and 1,0."""
    if re.fullmatch(r"[+-]?[0-9]{1,25}([.,][0-9]{1,25})?", text):
        return str(Decimal(text.replace(",", ".")).normalize())
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def _is_text(column: pa.ChunkedArray) -> bool:
    return column.type in (pa.string(), pa.large_string(), pa.string_view())


def _any(text: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())


def _distinct(text: pa.ChunkedArray) -> tuple[list[str], np.ndarray]:
    """The distinct texts, and each cell's index among them, or -1 for a gap."""
    encoded = text.combine_chunks().dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.fill_null(-1).to_numpy()


def _days(moments: pd.Series) -> np.ndarray:
    return (moments.dt.tz_localize(None).to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
