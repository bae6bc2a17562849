"""Files whose cells have types: Parquet, workbooks and JSON."""

import json
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..common.text import listing
from .frames import to_column
from .header import SAMPLED_ROWS, HeaderFinder, Start
from .text_tables import open_text


def parquet_chunks(path: Path, rows: int) -> Iterator[pa.Table]:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(path, pre_buffer=False)
    declared = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}")).get("info", {})
    names = {name: one["names"] for name, one in declared.get("features", {}).items() if "names" in one}
    for batch in file.iter_batches(rows):
        yield with_class_names(pa.Table.from_batches([batch]), names)


def with_class_names(chunk: pa.Table, names: dict[str, list[str]]) -> pa.Table:
    """`datasets` stores a class as its index, and no class as -1."""
    for index, name in enumerate(chunk.column_names):
        if names.get(name):
            texts = chunk[name].cast(pa.string()).combine_chunks().dictionary_encode()
            known = {str(code): text for code, text in enumerate(names[name])} | {"-1": None}
            known |= {text: text for text in names[name] if not pa.types.is_integer(chunk[name].type)}
            spelled = pa.array([known.get(text, text) for text in texts.dictionary.to_pylist()], pa.string())
            chunk = chunk.set_column(index, name, spelled.take(texts.indices))
    return chunk


def json_chunks(path: Path, encoding: str, rows: int) -> Iterator[pa.Table]:
    """JSON Lines, or one list of objects. A key that a record lacks is an empty cell."""

    def records() -> Iterator[dict[str, Any]]:
        with open_text(path, encoding) as file:
            for number, line in enumerate(file, 1):
                is_list = line.lstrip().startswith("[")
                try:
                    # As text, so that a column has one type however its values are written.
                    found = json.loads(line + file.read() if is_list else f"[{line}]", **as_text)
                except json.JSONDecodeError as error:
                    raise ValueError(f"line {number + (error.lineno - 1) * is_list} is not JSON: {error.msg}") from None
                if not all(isinstance(record, dict) for record in found):
                    raise ValueError(f"line {number} holds something else than a JSON object for each row")
                yield from found

    as_text: dict[str, Any] = dict.fromkeys(("parse_int", "parse_float", "parse_constant"), str)
    names, stream = list({name: None for record in records() for name in record}), records()
    while chunk := list(islice(stream, rows)):
        columns = ([None if (cell := record.get(name)) is None else str(cell) for record in chunk] for name in names)
        yield pa.table([pa.array(cells, pa.string()) for cells in columns], names)


def read_workbook(path: Path, finder: HeaderFinder, sheet: str | None) -> tuple[pa.Table, Start]:
    """The rows below the header, from the one sheet that has the wanted columns."""
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings(action="ignore", category=UserWarning):
        try:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        except (KeyError, OSError, zipfile.BadZipFile) as error:
            raise ValueError("it is a zip file, but no xlsx workbook. Unzip it, or save it as xlsx or CSV.") from error
        sheets = {one.title: one for one in book.worksheets if sheet in (None, one.title)}
        if not sheets:
            raise ValueError(f"it has no sheet {sheet!r}; its sheets are {listing(book.sheetnames)}")
        grids = {}
        for title, one in sheets.items():
            one.reset_dimensions()  # some programs write wrong ones
            first = list(islice(one.values, SAMPLED_ROWS))
            width = max(map(len, first), default=0)
            grids[title] = [["" if cell is None else str(cell) for cell in _padded(row, width)] for row in first]
        named = [title for title, grid in grids.items() if finder.by_name(grid)]
        if len(named) > 1:
            raise ValueError(f"the sheets {listing(named)} all have these columns; choose one with the `sheet` option")
        title = (named or [title for title, grid in grids.items() if any(map(any, grid))] or list(grids))[0]
        start = finder.by_name(grids[title]) or finder.by_position(grids[title])
        rows = [_padded(row, len(start.names)) for row in islice(sheets[title].values, start.rows, None)]
    return pa.table([to_column([row[index] for row in rows]) for index in range(len(start.names))], start.names), start


def _padded(row: Any, width: int) -> tuple[Any, ...]:
    return (*row, *[None] * (width - len(row)))
