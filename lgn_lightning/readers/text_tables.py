"""Text files of separated values. Arrow parses them; every cell stays text until a column reads it."""

import csv
import io
import threading
import weakref
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .header import SAMPLED_ROWS, Grid, HeaderFinder, Start, usual_width

# The rarer first: a file of semicolons may well have a comma in every cell.
_SEPARATORS = "\t;|,"
_NONE = "\x1f"
_BLOCK_BYTES = 2**22


def open_bytes(path: Path) -> Any:
    """Unzipped, if it is gzip."""
    with path.open("rb") as file:
        is_gzip = file.read(2) == b"\x1f\x8b"
    return pa.input_stream(str(path), "gzip" if is_gzip else None)


def open_text(path: Path, encoding: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(
        open_bytes(path), "utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding, newline=""
    )


def _split(lines: list[str], separator: str) -> tuple[Grid, list[int]]:
    """The rows, and the lines up to the end of each."""
    reader, rows, ends = csv.reader(lines, delimiter=separator), [], []
    try:
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error:
        pass  # a vast cell: the rows before it will do
    return rows, ends


class TextTable:
    """
    Attributes:
        separator: The one stated, or else the one under which a row names the wanted columns.
        start: Where the data starts.
    """

    def __init__(self, path: Path, encoding: str, separator: str | None, finder: HeaderFinder) -> None:
        self._path, self._encoding = path, encoding
        with open_text(path, encoding) as file:
            lines = list(islice(file, SAMPLED_ROWS))
        if any("\0" in line for line in lines):
            raise UnicodeError("it holds null bytes")
        saved = (finder.trained and finder.trained.writing.separator) or ""
        # A space separates only where it is known to, or where the header shows it.
        options = {one: _split(lines, one) for one in separator or saved + _SEPARATORS}
        named = options if separator else options | {one: _split(lines, one) for one in " " + _NONE}
        starts = {one: start for one, (grid, _) in named.items() if (start := finder.by_name(grid))}
        # A header of one name has nothing to separate, so any comma below it is a decimal mark.
        starts = {one: start for one, start in starts.items() if len(start.names) > 1 or one in (separator, _NONE)}
        fitting = [one for one, start in starts.items() if len(start.names) == usual_width(named[one][0])]
        fitting = [one for one in fitting if one != _NONE or len(starts) == 1]
        if starts and not (set(starts) == {" "} and not fitting):
            self.separator = min(fitting or starts, key=lambda one: (starts[one].rows, one == " "))
            self.start: Start = starts[self.separator]
        else:
            self.separator = separator or _likeliest({one: grid for one, (grid, _) in options.items()})
            self.start = finder.by_position(named[self.separator][0])
        self._lines_before = [0, *named[self.separator][1]][self.start.rows]
        self._has_rows = bool(self.start.names) and self._lines_before < len(lines)

    def __iter__(self) -> Iterator[tuple[pa.Table, np.ndarray]]:
        """Chunks, with the number of each row in the file, from 1."""
        if not self._has_rows:
            return
        names, skipped, odd = [str(index) for index in range(len(self.start.names))], [], []

        def on_odd_row(row: Any) -> str:
            if row.text.replace(self.separator, "").replace('"', "").strip():
                odd.append(row)
                return "error"
            skipped.append(row.number)
            return "skip"

        reading = pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=_BLOCK_BYTES,
            skip_rows=self._lines_before,
            column_names=names,
            encoding=self._encoding,
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=on_odd_row
        )
        converting = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        dropped = threading.Event()
        weakref.finalize(on_odd_row, dropped.set)
        del on_odd_row
        last = self._lines_before
        try:
            with open_bytes(self._path) as stream:
                for batch in pyarrow.csv.open_csv(stream, reading, parsing, converting):
                    numbers = np.arange(last + 1, last + 1 + len(batch) + len(skipped))
                    numbers = numbers[~np.isin(numbers, skipped)][: len(batch)]
                    last = int(numbers[-1]) if len(batch) else last
                    skipped[:] = [number for number in skipped if number > last]
                    self._check_quotes(batch, numbers)
                    yield pa.Table.from_batches([batch]).rename_columns(self.start.names), numbers
        except pa.ArrowInvalid as error:
            if not odd:
                raise (UnicodeError if "UTF8" in str(error) else ValueError)(str(error)) from error
            raise ValueError(
                f"its rows differ in length: line {odd[0].number} has {odd[0].actual_columns} cells, not {len(names)}: "
                f"{odd[0].text[:100]!r}"
            ) from None
        finally:
            # Arrow drops the handler on a thread of its own, which aborts the process if Python has begun to exit.
            del parsing
            dropped.wait(1)

    def _check_quotes(self, batch: pa.RecordBatch, numbers: np.ndarray) -> None:
        """A quote that opens a cell by mistake swallows the rows up to the next one."""
        for column in batch.columns:
            text = column.buffers()[2].to_pybytes()
            if b"\n" not in text and b"\r" not in text:
                continue
            separators = max(batch.num_columns - 1, 0)
            for row in np.flatnonzero(pc.match_substring_regex(column, "[\r\n]").to_numpy(False)):
                cell = column[row].as_py()
                lines = cell.splitlines()
                swallowed = cell.count(self.separator) == separators * (len(lines) - 1)
                if swallowed and (separators or len(lines) > 2):
                    raise ValueError(
                        f"line {numbers[row]} opens a quote that runs on over other rows: {lines[0][:60]!r}. "
                        'Close it, or write a quote inside a quoted cell as "".'
                    )


def _likeliest(grids: dict[str, Grid]) -> str:
    """The separator that cuts the most rows into the same number of cells."""

    def agreement(separator: str) -> int:
        width = usual_width(grids[separator])
        return sum(len(row) == width > 1 for row in grids[separator])

    best = max(grids, key=agreement)
    return best if agreement(best) else _NONE
