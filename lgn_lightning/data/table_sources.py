"""Tables as a stream of Arrow chunks. DuckDB parses text files; every cell stays text until a column reads it."""

import glob
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..circuit.encodings.cells import Cells
from ..circuit.encodings.frames import listing, numbered_columns, to_arrow
from .sources import is_hub_id, load_splits, local_path

CHUNK_ROWS = 2**16


@dataclass
class TableFormat:
    """How to read a table. The defaults work it out from the file, and stop with a message where it is ambiguous.

    Args:
        header: Whether a row holds the column names.
        columns: The names, for a file without a header.
        separator: Needed only where it is not a comma, a semicolon, a tab or a bar.
        decimal: The decimal mark.
        day_first: Whether 01/02/2024 is in February.
        missing: Further cell texts that mean "no value". Empty cells and `?` always do.
        encoding: Of a text file: utf-8, utf-16 or latin-1.
    """

    header: bool = True
    columns: list[str] | None = None
    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    missing: Sequence[str] = ()
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ','; got {self.decimal!r}")


class TableSource:
    """A file, a Hub split or a table in memory. It can be read several times."""

    def __init__(
        self,
        source: Any,
        table_format: TableFormat | None = None,
        name_columns: Callable[[int], list[str]] = numbered_columns,
    ) -> None:
        self._format, self._name_columns = table_format or TableFormat(), name_columns
        self.cells = Cells(self._format.decimal, self._format.day_first, [str(text) for text in self._format.missing])
        is_path = isinstance(source, str | PathLike)
        self.name = str(source) if is_path else "the table"
        self._source = local_path(source) if is_path else source

    def __iter__(self) -> Iterator[pa.Table]:
        rows = 0
        for chunk in self._chunks():
            rows += len(chunk)
            if len(chunk):
                yield chunk
        if not rows:
            raise ValueError(f"{self.name} has no rows")

    def _chunks(self) -> Iterator[pa.Table]:
        source = self._source
        if isinstance(source, Path):
            if source.is_dir():
                raise ValueError(f"{self.name} is a folder; name the table's file")
            if source.suffix.lower() in (".xls", ".xlsx", ".ods"):
                raise ValueError(f"{self.name} is a workbook; save its sheet as CSV")
            if self.name.lower().endswith((".parquet", ".pq")):
                import pyarrow.parquet

                batches = pyarrow.parquet.ParquetFile(source, pre_buffer=False).iter_batches(CHUNK_ROWS)
                yield from (pa.Table.from_batches([batch]) for batch in batches)
            elif source.stat().st_size:
                yield from self._text_chunks(source)
        elif hasattr(source, "features") and hasattr(source, "with_format"):
            yield from (
                _with_class_names(chunk, source.features) for chunk in source.with_format("arrow").iter(CHUNK_ROWS)
            )
        else:
            table = self._source = to_arrow(source, self._names)
            yield from (table.slice(start, CHUNK_ROWS) for start in range(0, len(table), CHUNK_ROWS))

    def _names(self, count: int) -> list[str]:
        names = self._format.columns or self._name_columns(count)
        if len(names) != count:
            raise ValueError(f"{self.name} has {count} columns, and {len(names)} names were given")
        return list(names)

    def _text_chunks(self, path: Path, **overrides: Any) -> Iterator[pa.Table]:
        import duckdb

        # The header is found below: a title that a spreadsheet padded with separators would pass for one here.
        options: dict[str, Any] = {
            "header": False,
            "all_varchar": True,
            "encoding": self._format.encoding,
            "comment": "",
        }
        if self._format.separator:
            options["delim"] = "\t" if self._format.separator == r"\t" else self._format.separator
        options |= overrides
        arguments = "".join(f", {name} = ${name}" for name in options)
        options["path"] = glob.escape(str(path.resolve()))
        names = None
        try:
            with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
                connection.execute("SET enable_progress_bar = false")
                sniffed = connection.execute(f"SELECT Delimiter, SkipRows FROM sniff_csv($path{arguments})", options)
                ((separator, skipped),) = sniffed.fetchall()
                if skipped and not self._format.header:
                    warnings.warn(
                        f"the first {skipped} line(s) of {self.name} are taken for a title, not for rows", stacklevel=2
                    )
                self.cells.likely_decimal = self.cells.likely_decimal or ("," if separator == ";" else None)
                query = f"SELECT * FROM read_csv($path{arguments}, hive_partitioning = false)"
                for batch in connection.sql(query, params=options).to_arrow_reader(CHUNK_ROWS):
                    chunk = _without_empty_rows(pa.Table.from_batches([batch]))
                    unsplit = names is None and chunk.num_columns == 1 and len(chunk) and "delim" not in options
                    if unsplit and (separator := self._overlooked_separator(chunk.column(0))):
                        yield from self._text_chunks(path, delim=separator, null_padding=True)
                        return
                    if names is None and len(chunk):
                        names, chunk = self._take_header(chunk)
                    if names:
                        yield chunk.rename_columns(names)
        except (duckdb.Error, OSError) as error:
            reason = " ".join(str(error).split("Possible ")[0].split())[:400]
            raise ValueError(
                f"cannot read {self.name} as a table. State its `separator` or `encoding`, and see that all its lines "
                f"end alike. {reason}"
            ) from error

    def _take_header(self, chunk: pa.Table) -> tuple[list[str], pa.Table]:
        if not self._format.header or self._format.columns:
            return self._names(chunk.num_columns), chunk.slice(int(self._format.header))
        rows = [[(cell or "").strip() for cell in row.values()] for row in chunk.slice(0, 50).to_pylist()]
        filled = [sum(map(bool, row)) for row in rows]
        # Titles and notes fill one cell or few; a header fills most.
        start = next(index for index, count in enumerate(filled) if 2 * count > max(filled))
        return [name or f"column{index}" for index, name in enumerate(rows[start])], chunk.slice(start + 1)

    def _overlooked_separator(self, lines: pa.ChunkedArray) -> str | None:
        """DuckDB reads a file as one column if its rows differ in length, even where the odd ones are only spaces."""
        for separator in ",;\t":
            counts = pc.count_substring(lines, separator).to_numpy()
            usual = np.bincount(counts).argmax()
            if usual and len(odd := np.flatnonzero(counts != usual)):
                raise ValueError(
                    f"the rows of {self.name} differ in length: most have {usual + 1} cells, "
                    f"but not {listing(lines.take(odd[:3]).to_pylist())}"
                )
            if usual:
                return separator
        return None


def _without_empty_rows(chunk: pa.Table) -> pa.Table:
    empty = np.arange(len(chunk))
    for column in chunk.columns:
        cells = column if len(empty) == len(chunk) else column.take(empty)
        empty = empty[pc.equal(pc.utf8_trim_whitespace(cells), "").fill_null(True).to_numpy()]
        if not len(empty):
            return chunk
    return chunk.take(np.delete(np.arange(len(chunk)), empty))


def _with_class_names(chunk: pa.Table, features: Any) -> pa.Table:
    for index, name in enumerate(chunk.column_names):
        if names := getattr(features[name], "names", None):
            codes = chunk[name]
            chunk = chunk.set_column(index, name, pa.array(names).take(pc.if_else(pc.less(codes, 0), None, codes)))
    return chunk


def table_splits(source: Any, subset: str | None) -> dict[str, Any]:
    """A Hub data set's splits, or any other source as "train"."""
    return load_splits(source, subset) if is_hub_id(source) else {"train": source}
