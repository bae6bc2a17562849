"""Calls `ops/refit`."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from ..common.plain_library import load, thread_count
from .job import LINE_BITS, MOST_ENTRIES, MOST_ROWS, Boost, Nodes, Sweep

_POINTER, _NUMBER = ctypes.c_void_p, ctypes.c_int64
_ADD_UP = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_int16), _NUMBER)
_SETTINGS = ("seed", "searches", "tiles_searched", "shrink", "opening", "share", "slope", "most_entries", "first_row")
_BOOST_SETTINGS = ("reach", "searches", "entries", "rate", "ridge", "most_value")
_MOST_THREADS = 256


def _record(pointers: int, numbers: int) -> Any:
    """A struct of `ops/refit/job.h`."""
    kinds = [_POINTER] * pointers + [_NUMBER] * numbers
    return type("Record", (ctypes.Structure,), {"_fields_": [(f"f{index}", kind) for index, kind in enumerate(kinds)]})


_Bits, _Nodes, _Sweep = _record(2, 2), _record(2, 3), _record(5, 2 + len(_SETTINGS))
_Boost = _record(4, len(_BOOST_SETTINGS))


@cache
def library() -> Any:
    return load("refit", "the search")


def _call(name: str, *arguments: Any) -> None:
    def passed(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return _POINTER(value.ctypes.data)
        return _NUMBER(value) if isinstance(value, int) else ctypes.byref(value)

    if getattr(library(), name)(*map(passed, (*arguments, min(thread_count(), _MOST_THREADS)))):
        raise MemoryError("there is not enough memory to refit on so many rows at once")


def _lines(count: int) -> np.ndarray:
    """Uninitialised, and starting on a cache line."""
    memory = np.empty((count + 1) * 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][: count * 64]


def _by_place(values: np.ndarray, rows: int, dtype: type) -> np.ndarray:
    """In the order of `place_of_row`. Several values a row are laid out like the scores."""
    padded: np.ndarray = np.pad(np.atleast_2d(values.T).T.astype(dtype), [(0, rows - len(values)), (0, 0)])
    return padded.reshape(-1, 16, 32, padded.shape[1]).transpose(0, 2, 3, 1).copy()


class Bits:
    """Rows of bytes as packed bits. A test is (byte, low, high, mask), and holds where low ≤ byte & mask ≤ high."""

    def __init__(self, rows: np.ndarray, tests: np.ndarray, for_search: bool = True) -> None:
        self.rows, self.features = len(rows), len(tests)
        self._blocks, tiles = -(-self.rows // LINE_BITS), -(-self.features // LINE_BITS)
        self._by_row = _lines(tiles * (self._blocks * LINE_BITS + 1)) if for_search else None
        self._by_feature = _lines(self.features * self._blocks)
        by_row = None if self._by_row is None else self._by_row.ctypes.data
        self._record = _Bits(by_row, self._by_feature.ctypes.data, self._blocks, tiles)
        rows, tests = np.ascontiguousarray(rows, np.uint8), np.ascontiguousarray(tests, np.int32)
        _call("lgn_pack", self._record, rows, *rows.shape, tests.reshape(self.features, 4), self.features)

    def _nodes(self, nodes: Nodes, rounds: int) -> Any:
        if rounds and not 0 <= nodes.wires.min() <= nodes.wires.max() < self.features:
            raise ValueError(f"wires must lie from 0 to {self.features - 1}")
        return _Nodes(nodes.wires.ctypes.data, nodes.tables.ctypes.data, *nodes.wires.shape[1:], rounds)

    def votes(self, nodes: Nodes) -> np.ndarray:
        """Int32 [rows, classes]."""
        own, classes = nodes.padded(0), nodes.tables.shape[1]
        scores = np.empty((self._blocks, 32, classes, 16), np.int32)
        _call("lgn_score", self._record, self._nodes(own, len(own)), scores)
        return (scores.transpose(0, 3, 1, 2).reshape(-1, classes)[: self.rows] + len(own)) >> 1

    def term_votes(self, terms: Nodes) -> np.ndarray:
        """Int32 [outputs, rows]."""
        own, scores = terms.padded(0), np.zeros((terms.wires.shape[1], self._blocks * LINE_BITS), np.int32)
        _call("lgn_add_terms", self._record, self._nodes(own, len(own)), scores)
        return scores[:, : self.rows]

    def sweep(self, nodes: Nodes, sweep: Sweep) -> Nodes:
        """The nodes after it."""
        fitted, rows = nodes.padded(int(sweep.order.max()) + 1), self._blocks * LINE_BITS
        are_soft = sweep.labels.ndim > 1
        truth = _by_place(sweep.labels, rows, np.float32 if are_soft else np.int32)
        units, order = _by_place(sweep.units, rows, np.float32), sweep.order.astype(np.int32)
        either = (None, truth.ctypes.data) if are_soft else (truth.ctypes.data, None)
        with self._described(sweep, [*either, units.ctypes.data, order.ctypes.data]) as record:
            _call("lgn_sweep", self._record, self._nodes(fitted, len(nodes)), record)
        return fitted

    def boost(self, terms: Nodes, sweep: Sweep, boost: Boost) -> Nodes:
        """As many terms, with their values."""
        fitted, spare = terms.padded(0), self._blocks * LINE_BITS - self.rows
        by_row = boost.scores, boost.targets, boost.weights[None]
        arrays = [np.pad(one.astype(np.int32, order="C"), [(0, 0), (0, spare)]) for one in by_row]
        curve = None if boost.curve is None else np.ascontiguousarray(boost.curve, np.int32)
        pointers = *(array.ctypes.data for array in arrays), None if curve is None else curve.ctypes.data
        own = _Boost(*pointers, *(getattr(boost, name) for name in _BOOST_SETTINGS))
        with self._described(sweep, [None] * 4) as record:
            _call("lgn_boost", self._record, self._nodes(fitted, len(fitted)), record, own)
        return fitted

    @contextmanager
    def _described(self, sweep: Sweep, arrays: list[Any]) -> Iterator[Any]:
        if self.rows > MOST_ROWS or sweep.most_entries > MOST_ENTRIES:
            raise ValueError(f"a sweep takes at most {MOST_ROWS:,} rows, and {MOST_ENTRIES:,} units for a node")
        failures: list[BaseException] = []

        def add_up(sums: Any, count: int) -> None:
            try:
                if sweep.add_up and not failures:
                    sweep.add_up(np.ctypeslib.as_array(sums, (count,)))
            except BaseException as error:  # ctypes would swallow it
                failures.append(error)

        callback = _ADD_UP(add_up)
        pointers = *arrays, ctypes.cast(callback, _POINTER) if sweep.add_up else None
        yield _Sweep(*pointers, len(sweep.order), self.features, *(getattr(sweep, name) for name in _SETTINGS))
        if failures:
            raise failures[0]
