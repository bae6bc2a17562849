"""Any table as a stream of Arrow chunks."""

import codecs
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..circuit.encodings import TableEncoding, Writing
from ..common.text import counted
from . import typed_tables
from .cells import Cells
from .frames import is_text, select_columns, to_arrow
from .header import HeaderFinder, Start
from .sources import data_files, is_hub_id, load_splits, local_path
from .text_tables import TextTable, open_bytes

CHUNK_ROWS, _CHUNK_BYTES = 2**16, 2**27
_JSON = r'\ufeff?\s*(\[\s*)?\{\s*"'


@dataclass
class TableFormat:
    """What the user says about a table. The rest follows from the file, or from the model's training file.

    Args:
        header: Whether a row holds the column names.
        columns: The names, for a file without a header.
        separator: Needed only where it is not a comma, a semicolon, a tab or a bar.
        decimal: The decimal mark.
        day_first: Whether 01/02/2024 is in February.
        missing: Further cells that mean "no value". Empty cells and `?` always do.
        encoding: Of a text file, such as utf-8, utf-16 or latin-1.
        sheet: Of a workbook, if several have the columns.
    """

    header: bool = True
    columns: list[str] | None = None
    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    missing: Sequence[Any] = ()
    encoding: str = "utf-8"
    sheet: str | None = None

    def __post_init__(self) -> None:
        self.separator = "\t" if self.separator == r"\t" else self.separator
        self.missing = Writing(self.separator, self.decimal, missing=tuple(self.missing)).missing
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise ValueError(f"there is no encoding {self.encoding!r}; try utf-8, utf-16 or latin-1") from None


class Files(NamedTuple):
    """The files of a Hub split, and the class names of its columns."""

    name: str
    paths: list[Path]
    class_names: dict[str, list[str]]


Numbered = tuple[pa.Table, np.ndarray]
"""A chunk, and the number of each row in its file, from 1."""


class TableSource:
    """A file, a Hub split or a table in memory. It can be read several times.

    Args:
        source: The table.
        table_format: What the user says about it.
        wanted: The columns that it must have, by which its header is found.
        trained: The encoding that it is read for.

    Attributes:
        cells: Reads its columns.
        skipped: The numbers of the rows that are left out: empty ones between others, and totals.
    """

    def __init__(
        self,
        source: Any,
        table_format: TableFormat | None = None,
        wanted: Sequence[str] = (),
        trained: TableEncoding | None = None,
    ) -> None:
        self._format = stated = table_format or TableFormat()
        self._finder = HeaderFinder(wanted, stated.header, stated.columns, trained)
        self.cells = Cells(stated.decimal, stated.day_first, stated.missing, trained.writing if trained else Writing())
        if isinstance(source, str | PathLike):
            source = Files("standard input" if source == "-" else str(source), [local_path(source)], {})
        self._source, self.name = source, source.name if isinstance(source, Files) else "the table"
        self._start: Start | None = None
        self.skipped: list[int] = []

    @property
    def writing(self) -> Writing:
        """What reading it has shown."""
        has_header = self._start is None or self._start.header is not None
        cells, renamed = self.cells, self._start is not None and has_header and bool(self._format.columns)
        separator = cells.separator if cells.separator in ("\t", *map(chr, range(32, 127))) else None
        return Writing(separator, cells.decimal, cells.day_first, tuple(cells.missing), has_header, renamed)

    def __iter__(self) -> Iterator[pa.Table]:
        return (chunk for chunk, _ in self.numbered())

    def numbered(self) -> Iterator[Numbered]:
        is_empty, self.skipped = True, []
        for chunk in self._chunks():
            if len(chunk[0]):
                is_empty = False
                yield chunk
        if is_empty:
            raise ValueError(f"{self.name} has no rows")

    def _chunks(self) -> Iterator[Numbered]:
        source = self._source
        if isinstance(source, Files):
            names = None
            for path in source.paths:
                for chunk, numbers in self._checked_file(path):
                    chunk = chunk if names in (None, chunk.column_names) else select_columns(chunk, names)
                    names = chunk.column_names
                    yield typed_tables.with_class_names(chunk, source.class_names), numbers
        elif hasattr(source, "features") and hasattr(source, "with_format"):
            chunks = source.with_format("arrow").iter(CHUNK_ROWS)
            yield from _counted(typed_tables.with_class_names(one, _class_names(source.features)) for one in chunks)
        else:
            table = self._source = to_arrow(source, self._finder.name_columns)
            yield from _counted(table.slice(start, CHUNK_ROWS) for start in range(0, len(table), CHUNK_ROWS))

    def _checked_file(self, path: Path) -> Iterator[Numbered]:
        if path.is_dir():
            raise ValueError(f"{self.name} is a folder; name the table's file")
        try:
            yield from self._file(path)
        except UnicodeError as error:
            raise ValueError(
                f"{self.name} is not {self._format.encoding} text ({error}). "
                "Name its `encoding`, such as latin-1, cp1252 or utf-16."
            ) from error
        except (ValueError, OSError, pa.ArrowException) as error:
            raise ValueError(f"cannot read {self.name}: {error}") from error

    def _file(self, path: Path) -> Iterator[Numbered]:
        """By its content, since standard input and many URLs have no suffix."""
        stated = self._format
        with open_bytes(path) as stream:
            first = stream.read(64)
        if first.startswith(b"\xd0\xcf\x11\xe0"):
            raise ValueError("it is an xls workbook; save it as xlsx or CSV")
        if first.startswith(b"PAR1\x15"):
            yield from _counted(typed_tables.parquet_chunks(path, CHUNK_ROWS))
        elif first.startswith(b"PK\3\4"):
            table, self._start = typed_tables.read_workbook(path, self._finder, stated.sheet)
            yield from self._rows_with_values([(table, self._start.rows + 1 + np.arange(len(table)))], self._start)
        elif re.search(r"\.(jsonl?|ndjson)(\.gz)?$", self.name, re.I) or re.match(
            _JSON, first.decode(stated.encoding, "ignore")
        ):
            yield from _counted(typed_tables.json_chunks(path, stated.encoding, CHUNK_ROWS))
        else:
            text = TextTable(path, stated.encoding, stated.separator, self._finder)
            self._start, self.cells.separator = text.start, text.separator
            if text.start.rows and text.start.header is None and text.start.names:
                lines = counted(text.start.rows, "line")
                warnings.warn(f"the first {lines} of {self.name}: taken for a title, not for rows", stacklevel=2)
            yield from self._rows_with_values(_joined(text), text.start)

    def _rows_with_values(self, chunks: Iterable[Numbered], start: Start) -> Iterator[Numbered]:
        """Without empty rows, totals and repeated headers. In a lone column, an empty row before others is a gap."""
        last, repeated = start.rows, [cell.strip() for cell in start.header or ()]
        for chunk, numbers in chunks:
            dropped = _rows_like(chunk, [""] * chunk.num_columns)
            if len(dropped) and chunk.num_columns == 1:
                # Only those at the very end are surely no rows.
                dropped = dropped[np.arange(len(chunk) - len(dropped), len(chunk)) == dropped]
            if len(repeated) == chunk.num_columns > 1:
                dropped = np.union1d(dropped, _rows_like(chunk, repeated))
            if len(dropped):
                kept = np.delete(np.arange(len(chunk)), dropped)
                chunk, numbers = chunk.take(kept), numbers[kept]
            if len(chunk) > 1 and _ends_in_total(chunk):
                self.skipped.append(int(numbers[-1]))
                chunk, numbers = chunk[:-1], numbers[:-1]
            if len(numbers) and numbers[-1] - last > len(numbers):
                self.skipped += np.setdiff1d(np.arange(last + 1, numbers[-1]), numbers).tolist()
            last = numbers[-1] if len(numbers) else last
            yield chunk, numbers


def _counted(chunks: Iterable[pa.Table]) -> Iterator[Numbered]:
    rows = 0
    for chunk in chunks:
        yield chunk, rows + 1 + np.arange(len(chunk))
        rows += len(chunk)


def _joined(chunks: Iterable[Numbered]) -> Iterator[Numbered]:
    """Into larger ones, since each costs some Python for every column."""
    tables: list[pa.Table] = []
    numbers: list[np.ndarray] = []
    for table, own in chunks:
        if sum(map(len, tables)) >= CHUNK_ROWS or sum(one.get_total_buffer_size() for one in tables) >= _CHUNK_BYTES:
            yield pa.concat_tables(tables), np.concatenate(numbers)
            tables, numbers = [], []
        tables.append(table)
        numbers.append(own)
    if tables:
        yield pa.concat_tables(tables), np.concatenate(numbers)


def _ends_in_total(chunk: pa.Table) -> bool:
    """Whether the last row starts with a word for a total, which no other row has there."""
    first = next(((column, cell) for column in chunk.columns if (cell := column[-1].as_py()) not in (None, "")), None)
    if not first or not re.fullmatch(r"\s*(grand )?(totals?|sum):?\s*", str(first[1]), re.I):
        return False
    return pc.sum(pc.equal(*first)).as_py() == 1


def _rows_like(chunk: pa.Table, cells: Sequence[str]) -> np.ndarray:
    rows = np.arange(len(chunk))
    for column, cell in zip(chunk.columns, cells, strict=True):
        if len(rows):
            column = column if len(rows) == len(chunk) else column.take(rows)
            text = pc.utf8_trim_whitespace(column if is_text(column) else column.cast(pa.string()))
            rows = rows[pc.equal(text, cell).fill_null(not cell).to_numpy()]
    return rows


def _class_names(features: Any) -> dict[str, list[str]]:
    return {name: one.names for name, one in (features or {}).items() if hasattr(one, "names")}


def table_splits(source: Any, subset: str | None) -> dict[str, Any]:
    """A Hub data set's splits, or any other source as "train"."""
    if not is_hub_id(source):
        return {"train": source}
    # Text goes through our reader, as a local file does. That of `datasets` has other rules.
    if (found := data_files(source, subset, lambda reader, _: reader in ("csv", "json"))) is None:
        return load_splits(source, subset)
    names = _class_names(found.features)
    return {split: Files(f"{source} ({split})", _files_in(paths), names) for split, paths in found.paths.items()}


def _files_in(paths: list[Path]) -> list[Path]:
    inside = (sorted(path.rglob("[!.]*")) if path.is_dir() else [path] for path in paths)
    return [file for files in inside for file in files if file.is_file()]
