"""The meaning of cells as people write them: numbers, dates, categories and gaps."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..circuit.encodings import Writing
from ..common.text import listing
from .dates import DateReader, looks_like_date, to_days
from .frames import is_text
from .spelling import TRUTH_VALUES, as_number, by_value, match_spellings

UNKNOWN, GAP = -1, -2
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


def _spellings(code: str) -> str:
    """A pattern for a missing code. For a number, it covers all that have the same value."""
    if (number := as_number(code)) is None:
        return re.escape(code)
    whole, _, fraction = f"{abs(number):f}".partition(".")
    fraction = rf"[.,]{fraction.rstrip('0')}0*" if number % 1 else r"([.,]0*)?"
    return ("-" if number < 0 else r"\+?") + whole + fraction


@dataclass
class Reading:
    """A column as float64. Gaps are NaN, and so are the cells whose distinct texts `strays` lists."""

    values: np.ndarray
    strays: list[str] = field(default_factory=list)
    stray_cells: int = 0

    def checked(self, name: str, kind: str) -> np.ndarray:
        if self.strays:
            raise ValueError(
                f"column {name!r} holds {kind}s, but also {listing(self.strays)}. Correct or empty these cells, name "
                "them with the `missing` option, or train with the column listed as `categorical`."
            )
        return self.values


class Cells:
    """Reads the columns of one source. It remembers the spellings that earlier rows have settled.

    Args:
        decimal: "." or ",". None lets the numbers decide.
        day_first: Whether 01/02/2024 is in February. None lets the dates decide.
        missing: Further cells that mean a gap.
        saved: How the training file was written. Its missing codes apply too, and it decides what the cells do not.

    Attributes:
        separator: That of the text file that the cells come from.
    """

    def __init__(
        self,
        decimal: str | None = None,
        day_first: bool | None = None,
        missing: Sequence[str] = (),
        saved: Writing | None = None,
    ) -> None:
        self.decimal, self._saved = decimal, saved or Writing()
        self.separator: str | None = None
        self.missing = list(dict.fromkeys([*self._saved.missing, *missing]))
        self._missing_numbers = [float(number) for number in map(as_number, self.missing) if number is not None]
        self._dates = DateReader(day_first, self._saved.day_first)

    @property
    def day_first(self) -> bool | None:
        return self._dates.day_first

    def text(self, column: pa.ChunkedArray) -> pa.ChunkedArray:
        """Trimmed text, with null for gaps."""
        if pa.types.is_nested(column.type):
            raise ValueError(f"a cell must hold one number, date or text; got {column.type}")
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, column)
        text = column.cast(pa.string())
        if self.separator and pc.any(pc.starts_with(text, ' "')).as_py():
            # After a separator and a space, the parser takes quotes for a part of the cell.
            text = pc.replace_substring_regex(text, r'^ "(.*)" *$', r"\1")
        text = pc.utf8_trim_whitespace(text)
        gaps = pc.is_in(text, pa.array(GAPS))
        if self.missing:
            codes = "|".join(map(_spellings, self.missing))
            gaps = pc.or_(gaps, pc.match_substring_regex(text, f"^({codes})$", ignore_case=True))
        return pc.if_else(gaps, None, text)

    def name_hashes(self, column: pa.ChunkedArray) -> np.ndarray:
        """Uint64: equal for spellings of one name, and 0 for a gap."""
        names, which = distinct(self.text(column))
        digests = [hashlib.blake2b(by_value(name).encode(errors="replace"), digest_size=8).digest() for name in names]
        return np.frombuffer(b"".join([*digests, bytes(8)]), np.uint64)[which]

    def _text_among_numbers(self, column: pa.ChunkedArray) -> pa.ChunkedArray:
        text = self.text(column)
        return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(GAPS_AMONG_NUMBERS)), None, text)

    def numbers(self, columns: dict[str, pa.ChunkedArray], truths: bool = False) -> dict[str, Reading]:
        """Takes the columns together, because one of them may show what a comma means in the others.

        With `truths`, True and False are 1 and 0.
        """
        plain = {name: self._plain_numbers(column) for name, column in columns.items()}
        unusual = {name: self._tidy(columns[name]) for name, values in plain.items() if values is None}
        texts = {name: column for name, column in columns.items() if is_text(column)}
        # A dot is open to doubt only where decimal commas are to be expected.
        expects_comma = self.separator == ";" or (self.separator is not None and self._likely_decimal() == ",")
        if self.decimal is None and (
            any(_any(text, r"^[+-]?[\d.]*,[\d,.]+([eE][+-]?\d+)?$") for text in unusual.values())
            or (expects_comma and any(_any(text, r"\d\.\d") for text in texts.values()))
        ):
            self._settle_decimal({name: self._tidy(column) for name, column in texts.items()})
        if self.decimal == ",":
            unusual |= {name: self._tidy(column) for name, column in texts.items() if name not in unusual}
        readings = {name: Reading(values) for name, values in plain.items() if values is not None}
        readings |= {name: self._written_numbers(text, truths) for name, text in unusual.items()}
        for reading in readings.values() if self._missing_numbers else ():
            reading.values = np.where(np.isin(reading.values, self._missing_numbers), np.nan, reading.values)
        return readings

    def _plain_numbers(self, column: pa.ChunkedArray) -> np.ndarray | None:
        if column.type in (pa.float16(), pa.float32()):
            # Through text, a float32 0.1 becomes the 0.1 of a CSV file, and falls on the same side of a threshold.
            column = column.cast(pa.float32()).cast(pa.string())
        if pa.types.is_temporal(column.type):
            return None
        for clean in (lambda cells: cells, self._text_among_numbers):
            try:
                return clean(column).cast(pa.float64(), safe=False).to_numpy()
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
                continue
        return None

    def _tidy(self, column: pa.ChunkedArray) -> pa.ChunkedArray:
        """Undoes a spreadsheet's number formats, apart from the decimal mark."""
        text = self._text_among_numbers(column)
        if _any(text, r"[^0-9.,eE+\-]"):
            text = pc.utf8_normalize(text, "NFKC") if _any(text, "[０-９]") else text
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

    def _likely_decimal(self) -> str | None:
        """The training file's, unless this file shows by its separator that it comes from elsewhere."""
        return self._saved.decimal if self.separator in (None, self._saved.separator) else None

    def _settle_decimal(self, texts: dict[str, pa.ChunkedArray]) -> None:
        proven, marked = set(), []
        for name, text in texts.items():
            dot, comma = (pc.match_substring_regex(text, _written_with(mark)) for mark in ".,")
            if (pc.mean(pc.or_(dot, comma)).as_py() or 0) < 0.5:
                continue
            proven |= {
                mark
                for mark, fits, other in [(".", dot, comma), (",", comma, dot)]
                if pc.any(pc.and_not(fits, other)).as_py()
            }
            cells = text.filter(pc.and_(pc.or_(dot, comma), pc.match_substring_regex(text, "[.,]")))
            marked += [(name, cell) for cell in (cells.filter(pc.match_substring(cells, ",")) or cells)[:1].to_pylist()]
        if not marked:
            return
        name, cell = max(marked, key=lambda one: "," in one[1])
        likely = self._likely_decimal() or ("," if self.separator == ";" and "," in cell else None)
        self.decimal = proven.pop() if len(proven) == 1 else None if proven else likely
        if self.decimal is None:
            raise ValueError(
                f"in column {name!r}, the {'comma' if ',' in cell else 'dot'} of {cell!r} may be a decimal mark or "
                "separate thousands. Set the `decimal` option to ',' or '.'."
            )

    def _written_numbers(self, text: pa.ChunkedArray, truths: bool) -> Reading:
        if truths:
            meant = pa.array(TRUTH_VALUES.values()).take(
                pc.index_in(pc.ascii_lower(text), pa.array(TRUTH_VALUES.keys()))
            )
            text = pc.coalesce(meant, text)
        decimal = self.decimal or "."
        written = pc.match_substring_regex(text, _written_with(decimal))
        plain = pc.replace_substring(text, "," if decimal == "." else ".", "")
        plain = pc.if_else(written, pc.replace_substring(plain, ",", "."), text)
        valid = pc.match_substring_regex(plain, _PLAIN_NUMBER)
        strays = text.filter(pc.invert(valid))
        return Reading(
            pc.if_else(valid, plain, None).cast(pa.float64()).to_numpy(), strays.unique().to_pylist(), len(strays)
        )

    def dates(self, name: str, column: pa.ChunkedArray, near: float | None = None) -> Reading:
        """Days since 1970-01-01, as `DateReader.days` gives them."""
        if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
            return Reading(to_days(column.to_pandas()))
        texts, which = distinct(self._text_among_numbers(column))
        days = np.append(self._dates.days(name, texts, near), np.nan)[which]
        strays = which[np.isnan(days) & (which >= 0)]
        return Reading(days, [texts[index] for index in np.unique(strays)], len(strays))

    def categories(self, name: str, column: pa.ChunkedArray, known: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The index in `known` of each of the column's spellings, or `UNKNOWN`, or `GAP`; and each cell's spelling.

        A cell that is not spelled like any category may still be one: in another letter case, as an equal number or
        truth value, or as the same date.
        """
        is_spelled = pa.types.is_dictionary(column.type) or is_text(column)
        encoded = (column if is_spelled else self.text(column)).combine_chunks().dictionary_encode()
        # Each spelling is tidied once. The last stands for null.
        spellings, indices = len(encoded.dictionary), encoded.indices
        which = (indices.cast(pa.int64()).fill_null(spellings) if indices.null_count else indices).to_numpy()
        which = which.astype(np.intp, copy=False)
        used = np.flatnonzero(np.bincount(which)[:spellings])
        texts, of_used = distinct(self.text(pa.chunked_array([encoded.dictionary.take(used)])))
        found = np.array([*match_spellings(texts, known), GAP])
        unseen = np.flatnonzero(found == UNKNOWN)
        if len(unseen):
            found[unseen] = self._same_dates(name, [texts[index] for index in unseen], known)
        meanings = np.full(spellings + 1, GAP)
        meanings[used] = found[of_used]
        return meanings, which

    def _same_dates(self, name: str, unseen: list[str], known: Sequence[str]) -> list[int]:
        """Where the categories or the new texts are dates, both must be."""
        dated = [text for text in known if any(map(str.isdigit, text))]
        are_dates = [2 * sum(map(looks_like_date, texts[:50])) > len(texts[:50]) for texts in (dated, unseen)]
        if not (dated and any(are_dates)):
            return [-1] * len(unseen)
        days = DateReader(self._saved.day_first).days(name, known)
        if np.isnan(days).all():
            raise ValueError(f"column {name!r} holds dates such as {unseen[0]!r}, and training saw {listing(dated, 3)}")
        found = self._dates.days(name, unseen, float(np.nanmedian(days)))
        if odd := [text for text, day in zip(unseen, found, strict=True) if np.isnan(day) and re.search(r"\d", text)]:
            raise ValueError(f"column {name!r} holds dates such as {dated[0]!r}, but also {listing(odd)}")
        indices = {day: index for index, day in enumerate(days.tolist())}
        return [indices.get(day, -1) for day in found.tolist()]


def _any(text: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())


def distinct(text: pa.ChunkedArray) -> tuple[list[str], np.ndarray]:
    """The distinct texts, and each cell's index among them, or -1 for a gap."""
    encoded = text.combine_chunks().dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.fill_null(-1).to_numpy()
