"""A long table of readings, or a folder of such tables, cut into windows that never cross a recording or a gap."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view

from ..circuit.encodings import SensorEncoding
from ..circuit.features import measure
from ..common.arrays import is_tensor, to_numpy
from .dates import looks_like_date
from .frames import find_column, select_columns
from .sources import split_of
from .tables import TableFormat, TableSource, table_splits

_SUFFIXES = {".csv", ".tsv", ".txt", ".data", ".dat", ".parquet", ".json", ".jsonl", ".ndjson", ".xlsx", ".gz"}
_LONGEST_STEP = 2.5


def _folder(source: Any) -> Path | None:
    return path if isinstance(source, str | PathLike) and (path := Path(source).expanduser()).is_dir() else None


def _is_table(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in _SUFFIXES and path.stem.lower() not in ("readme", "license")


def recording_splits(source: Any, subset: str | None) -> dict[str, Any]:
    """As `table_splits`. A folder is several splits if all that it holds is named after one."""
    if (folder := _folder(source)) is None:
        return table_splits(source, subset)
    inside = [path for path in folder.glob("[!.]*") if path.is_dir() or _is_table(path)]
    named = {split_of(path.stem): path for path in inside}
    return named if "train" in named and None not in named and len(named) == len(inside) else {"train": folder}  # type: ignore[return-value]


@dataclass(frozen=True)
class Stream:
    """All the rows of a table or a folder.

    Attributes:
        source: That of the first file. Its `cells` read them all.
        files: Their paths, or the one source.
        file_of, lines: For each row.
    """

    source: TableSource
    name: str
    table: pa.Table
    files: list[Any]
    file_of: np.ndarray
    lines: np.ndarray

    @classmethod
    def read(cls, given: Any, table_format: TableFormat | None, wanted: Sequence[str], trained: Any) -> Self:
        files = [given]
        if folder := _folder(given):
            visible = (
                path for path in folder.rglob("*") if not any(part[0] == "." for part in path.relative_to(folder).parts)
            )
            if not (files := sorted(filter(_is_table, visible))):
                raise ValueError(f"{given} holds no tables")
        sources = [TableSource(file, table_format, wanted, trained) for file in files]
        chunks: list[tuple[pa.Table, np.ndarray, np.ndarray]] = []
        for index, source in enumerate(sources):
            source.cells = sources[0].cells
            for chunk, lines in source.numbered():
                if chunks and chunk.column_names != (names := chunks[0][0].column_names):
                    try:
                        chunk = select_columns(chunk, names)
                    except ValueError as error:
                        raise ValueError(f"{source.name}: {error}") from error
                chunks.append((chunk, np.full(len(lines), index, np.int32), lines))
        tables, file_of, lines = zip(*chunks, strict=True)
        if len({table.schema for table in tables}) > 1:
            tables = tuple(
                table.cast(pa.schema([(name, pa.string()) for name in table.column_names])) for table in tables
            )
        name = str(given) if folder else sources[0].name
        return cls(sources[0], name, pa.concat_tables(tables), files, np.concatenate(file_of), np.concatenate(lines))

    def has(self, name: str | None) -> bool:
        return name is not None and find_column(self.table.column_names, name) is not None

    def columns(self, names: Sequence[str]) -> dict[str, pa.ChunkedArray]:
        try:
            return dict(zip(names, select_columns(self.table, names).columns, strict=True))
        except ValueError as error:
            raise ValueError(f"{self.name}: {error}") from error

    def recordings(self, sequence: Sequence[str], window: int) -> tuple["Stream", np.ndarray]:
        """With each recording's rows together, and for each row, whether one begins there.

        A recording is a run of rows of one file with the same names. Where such runs are short and the names recur,
        several recordings were logged side by side.
        """
        keys = self.file_of.astype(np.uint64)
        for column in self.columns([name for name in sequence if self.has(name)]).values():
            keys = keys * np.uint64(0x9E3779B97F4A7C15) + self.source.cells.name_hashes(column)
        runs = np.flatnonzero(begins := np.append(True, keys[1:] != keys[:-1]))
        if 2 * len(np.unique(keys[runs])) > len(runs) or np.median(np.diff(runs, append=len(keys))) >= window:
            return self, begins
        _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
        order = firsts[which].argsort(kind="stable")
        moved = replace(self, table=self.table.take(order), file_of=self.file_of[order], lines=self.lines[order])
        return moved, np.append(True, np.diff(which[order]) != 0)

    def times(self, name: str) -> np.ndarray:
        (column,), cells = self.columns([name]).values(), self.source.cells
        first = cells.text(column[:1000]).drop_null()[:1].to_pylist()
        if pa.types.is_timestamp(column.type) or any(map(looks_like_date, first)):
            return cells.dates(name, column).checked(name, "date")
        return cells.numbers({name: column})[name].checked(name, "number")

    def values(self, names: Sequence[str]) -> list[np.ndarray]:
        readings = self.source.cells.numbers(self.columns(names), truths=True)
        return [readings[name].checked(name, "number") for name in names]


class Windows(NamedTuple):
    """
    Attributes:
        readings: Int16 [rows, channels].
        starts: The first row of each window.
        spans: For each, the number of the unbroken stretch that it lies in.
        counts: Of the "gap"s, and of the stretches that are too "short" for a window.
    """

    readings: np.ndarray
    starts: np.ndarray
    spans: np.ndarray
    counts: Counter[str]

    def view(self, window: int) -> np.ndarray:
        """[rows - window + 1, window, channels]"""
        enough = np.pad(self.readings, [(0, window), (0, 0)]) if len(self.readings) < window else self.readings
        return sliding_window_view(enough, window, 0).swapaxes(1, 2)


def cut(stream: Stream, begins: np.ndarray, how: Any) -> Windows:
    """`how` has the `channels`, the `time`, the `window` and the `stride` of a `SensorEncoding`."""
    values = stream.values([channel.name for channel in how.channels])
    is_whole = ~np.any([np.isnan(own) for own in values], 0)
    jumps = np.zeros(len(begins), bool)
    if stream.has(how.time):
        steps = np.diff(stream.times(how.time), prepend=np.nan)
        if len(forward := steps[~begins & (steps > 0)]):
            jumps = (steps < 0) | (steps > _LONGEST_STEP * np.median(forward))
    firsts = np.flatnonzero(begins | jumps | (is_whole != np.roll(is_whole, 1)))
    lengths = np.diff(firsts, append=len(begins))[is_whole[firsts]]
    gaps = ~begins & (np.roll(is_whole, 1) & (jumps | ~is_whole))
    numbers = ((lengths - how.window) // how.stride + 1).clip(0)
    spans = np.arange(len(lengths)).repeat(numbers)
    starts = (
        firsts[is_whole[firsts]][spans] + (np.arange(len(spans)) - (numbers.cumsum() - numbers)[spans]) * how.stride
    )
    readings = [channel.readings(np.nan_to_num(own)) for channel, own in zip(how.channels, values, strict=True)]
    counts = Counter(gap=int(gaps.sum()), short=int((numbers == 0).sum()))
    return Windows(np.stack(readings, 1), starts, spans, counts)


def encode_stream(
    encoding: SensorEncoding, given: Any, table_format: TableFormat | None = None
) -> tuple[np.ndarray, Stream, Windows]:
    """A prepared row for each window."""
    stream = Stream.read(given, table_format, [channel.name for channel in encoding.channels], encoding)
    stream, begins = stream.recordings(encoding.sequence, encoding.window)
    windows = cut(stream, begins, encoding)
    return (
        encoding.from_features(measure(encoding.bank, windows.view(encoding.window), windows.starts)),
        stream,
        windows,
    )


def encode_readings(encoding: SensorEncoding, raw: Any) -> np.ndarray:
    """Of a data frame, of one recording as [rows, channels], or of windows as [N, window, channels]."""
    channels = encoding.channels
    if not (isinstance(raw, np.ndarray) or is_tensor(raw) or (isinstance(raw, list | tuple) and np.ndim(raw) > 1)):
        return encode_stream(encoding, raw)[0]
    values = np.asarray(to_numpy(raw) if is_tensor(raw) else raw, float)
    if values.shape[1:] == (len(channels),):
        return encode_stream(encoding, {one.name: own for one, own in zip(channels, values.T, strict=True)})[0]
    if values.shape[1:] != (encoding.window, len(channels)) or np.isnan(values).any():
        raise ValueError(
            f"expected a recording [rows, {len(channels)}], or windows [N, {encoding.window}, {len(channels)}] without "
            f"NaN; got {list(values.shape)}"
        )
    return encoding.from_windows(np.stack([one.readings(values[..., at]) for at, one in enumerate(channels)], 2))
