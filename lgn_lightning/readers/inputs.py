"""The files that `lgn predict` and `lgn explain` take, as a stream of prepared rows."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..circuit import Circuit
from ..circuit.encodings import Encoding, ImageEncoding, SensorEncoding, TableEncoding
from ..common.text import counted, listing
from .sources import local_path

_PICTURES_PER_CHUNK, _BYTES_PER_CHUNK = 512, 2**24


class Chunk(NamedTuple):
    """
    Attributes:
        rows: Prepared.
        files: Where they come from: one file for all, or for pictures, one each.
        numbers: Their rows in that file, from 1, as a spreadsheet counts them.
        table, cells: For a table, its cells, and what reads them.
    """

    rows: np.ndarray
    files: Sequence[Any]
    numbers: np.ndarray | None = None
    table: Any = None
    cells: Any = None


def read_inputs(encoding: Encoding, files: Sequence[str], /, **table_format: Any) -> Iterator[Chunk]:
    arrays = [file.lower().endswith(".npy") for file in files]
    if all(arrays):
        return _arrays(encoding, files)
    if any(arrays):
        raise ValueError(".npy arrays cannot be mixed with other files")
    if isinstance(encoding, SensorEncoding):
        return _recordings(encoding, files, table_format)
    return _pictures(encoding, files) if isinstance(encoding, ImageEncoding) else _tables(encoding, files, table_format)


def labels_of(chunk: Chunk, circuit: Circuit) -> np.ndarray | None:
    """Class indices or targets, if all rows have them: in the training file's columns, or as their folders' names."""
    from .frames import find_column
    from .labels import LabelReader

    target = getattr(circuit.encoding, "target", None)
    if circuit.head.target.kind != "classes":
        return _targets_of(chunk, getattr(circuit.encoding, "targets", ()))
    if chunk.numbers is None:
        labels = [Path(file).parent.name for file in chunk.files]
    elif chunk.table is not None and target and (index := find_column(chunk.table.column_names, target)) is not None:
        labels = [str(cell).strip() for cell in chunk.table.column(index).to_pylist()]
    else:
        return None
    try:
        return LabelReader().encode(labels, circuit.classes, "the file")
    except ValueError:
        return None


def _targets_of(chunk: Chunk, names: Sequence[str]) -> np.ndarray | None:
    from .frames import select_columns

    try:
        readings = chunk.cells.numbers(
            dict(zip(names, select_columns(chunk.table, names).columns, strict=True)), truths=True
        )
        values = np.column_stack([readings[name].values for name in names])
    except (ValueError, AttributeError):
        return None
    return values if np.isfinite(values).all() else None


def _recordings(encoding: SensorEncoding, files: Sequence[str], table_format: dict[str, Any]) -> Iterator[Chunk]:
    """A window has the line and the cells of its last reading."""
    from .recordings import encode_stream
    from .tables import TableFormat

    for file in files:
        rows, stream, windows = encode_stream(encoding, file, TableFormat(**table_format))
        if not len(rows):
            raise ValueError(f"{stream.name} has no unbroken stretch of {encoding.window} readings, which is a window")
        if windows.counts.total():
            gaps, short = windows.counts["gap"], windows.counts["short"]
            found = [counted(gaps, "gap")] * bool(gaps) + [
                f"{counted(short, 'recording')} shorter than a window"
            ] * bool(short)
            warnings.warn(
                f"{stream.name} has {' and '.join(found)}. No window covers those; --numbered "
                "gives each prediction the line of its last reading.",
                stacklevel=2,
            )
        ends = windows.starts + encoding.window - 1
        for own in np.split(np.arange(len(ends)), np.flatnonzero(np.diff(stream.file_of[ends])) + 1):
            name, last = stream.files[stream.file_of[ends[own[0]]]], ends[own]
            yield Chunk(rows[own], [name], stream.lines[last], stream.table.take(last), stream.source.cells)


def _arrays(encoding: Encoding, files: Sequence[str]) -> Iterator[Chunk]:
    step = max(1, _BYTES_PER_CHUNK // encoding.features)
    for file in files:
        array = np.atleast_1d(np.load(local_path(file), mmap_mode="r"))
        if isinstance(encoding, SensorEncoding) and array.ndim == 2:
            step = max(len(array), 1)  # one recording
        for start in range(0, max(len(array), 1), step):
            rows = encoding.prepare(array[start : start + step])
            yield Chunk(rows, [file], start + 1 + np.arange(len(rows)))


def _pictures(encoding: Encoding, files: Sequence[str]) -> Iterator[Chunk]:
    from .pictures import pictures_in

    named: list[tuple[Any, Path]] = []
    for file in files:
        path = local_path(file)
        found = [(one, one) for one in pictures_in(path)] if path.is_dir() else [(file, path)]
        if not found:
            raise ValueError(f"{path} holds no images")
        named += found
    for start in range(0, len(named), _PICTURES_PER_CHUNK):
        names, paths = zip(*named[start : start + _PICTURES_PER_CHUNK], strict=True)
        yield Chunk(encoding.prepare(paths), names)


def _tables(encoding: Encoding, files: Sequence[str], table_format: dict[str, Any]) -> Iterator[Chunk]:
    from .encode import encode_table
    from .tables import TableFormat, TableSource

    trained = encoding if isinstance(encoding, TableEncoding) else None
    wanted = [column.name for column in trained.columns] if trained else []
    for file in files:
        source = TableSource(file, TableFormat(**table_format), wanted, trained)
        for table, numbers in source.numbered():
            try:
                if trained:
                    rows = encode_table(trained, table, source.cells).rows
                else:
                    read = source.cells.numbers(dict(zip(table.column_names, table.columns, strict=True)), truths=True)
                    rows = encoding.prepare(
                        np.column_stack([read[name].checked(name, "bit") for name in table.column_names])
                    )
            except ValueError as error:
                raise ValueError(f"{source.name}: {error}") from error
            yield Chunk(rows, [file], numbers, table, source.cells)
        if source.skipped:
            warnings.warn(
                f"{source.name} has {counted(len(source.skipped), 'line')} without data, and so without a prediction: "
                f"{listing(source.skipped)}. --numbered gives each prediction the number of its line.",
                stacklevel=2,
            )
