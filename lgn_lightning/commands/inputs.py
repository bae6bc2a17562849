"""The files that `lgn predict` and `lgn explain` take, as a stream of prepared rows."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from ..circuit.encodings import Encoding, ImageEncoding, TableEncoding

_PICTURES_PER_CHUNK, _BYTES_PER_CHUNK = 512, 2**24

Chunk = tuple[Tensor, list[Path] | None]
"""Prepared rows, and for image files, the path of each."""


def read_inputs(encoding: Encoding, files: Sequence[str], /, **table_format: Any) -> Iterator[Chunk]:
    arrays = [file.lower().endswith(".npy") for file in files]
    if all(arrays):
        return _arrays(encoding, files)
    if any(arrays):
        raise ValueError(".npy arrays cannot be mixed with other files")
    return _pictures(encoding, files) if isinstance(encoding, ImageEncoding) else _tables(encoding, files, table_format)


def _arrays(encoding: Encoding, files: Sequence[str]) -> Iterator[Chunk]:
    step = max(1, _BYTES_PER_CHUNK // encoding.features)
    for file in files:
        array = np.atleast_1d(np.load(file, mmap_mode="r"))
        for start in range(0, max(len(array), 1), step):
            yield encoding.prepare(array[start : start + step]), None


def _pictures(encoding: Encoding, files: Sequence[str]) -> Iterator[Chunk]:
    from ..circuit.encodings.pictures import pictures_in

    paths = []
    for path in map(Path, files):
        found = pictures_in(path) if path.is_dir() else [path]
        if not found:
            raise ValueError(f"{path} holds no images")
        paths += found
    for start in range(0, len(paths), _PICTURES_PER_CHUNK):
        yield encoding.prepare(paths[start : start + _PICTURES_PER_CHUNK]), paths[start : start + _PICTURES_PER_CHUNK]


def _tables(encoding: Encoding, files: Sequence[str], table_format: dict[str, Any]) -> Iterator[Chunk]:
    from ..data.table_sources import TableFormat, TableSource

    for file in files:
        if isinstance(encoding, TableEncoding):
            source = TableSource(file, TableFormat(**table_format), encoding.names_by_position)
            yield from ((encoding.prepare(chunk, source.cells), None) for chunk in source)
        else:
            source = TableSource(file, TableFormat(**table_format))
            for chunk in source:
                numbers = source.cells.numbers(dict(zip(chunk.column_names, chunk.columns, strict=True)))
                yield (
                    encoding.prepare(
                        np.column_stack([numbers[name].checked(name, "bit") for name in chunk.column_names])
                    ),
                    None,
                )
