"""Runs a program on the CPU: `ops/engine`, a plain shared library that needs no torch, or its twin."""

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..common.plain_library import address, load, thread_count
from . import twin
from .encodings import Encoding
from .program import Program

_POINTER, _NUMBER = ctypes.c_void_p, ctypes.c_int64
_FEW_VALUES = 512


class _Job(ctypes.Structure):
    """As in `ops/engine/engine.cpp`."""

    _fields_ = (
        *((name, _POINTER) for name in ("runs", "operands", "bias", "cuts", "tests")),
        *((name, _NUMBER) for name in ("run_count", "operand_count", "operand_bytes", "sums", "slots")),
        *((name, _NUMBER) for name in ("features", "cut_count", "bits")),
    )


_jobs: WeakKeyDictionary[Program, dict[int, tuple[Any, ...]]] = WeakKeyDictionary()


@cache
def library() -> Any:
    if loaded := load("engine", "the inference engine"):
        loaded.lgn_run.argtypes = [_POINTER] * 3 + [_NUMBER] * 4
        loaded.lgn_levels.argtypes, loaded.lgn_levels.restype = loaded.lgn_run.argtypes, None
    return loaded


def _job(program: Program, encoding: Encoding) -> int:
    """The address of what stays the same from call to call."""
    known = _jobs.setdefault(program, {})
    if id(encoding) not in known:
        cuts = np.array(encoding.cuts, np.uint8)
        tests = np.ascontiguousarray(encoding.tests if not len(cuts) else [], np.int32)
        addresses = [array.ctypes.data for array in (program.runs, program.operands, program.bias, cuts, tests)]
        sizes = len(program.runs), len(program.operands), program.operands.itemsize, len(program.bias), program.slots
        job = _Job(*addresses, *sizes, encoding.features, len(cuts), encoding.bits)
        known.setdefault(id(encoding), (ctypes.addressof(job), job, encoding, cuts, tests))
    return known[id(encoding)][0]


def run(program: Program, encoding: Encoding, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Int32 votes [N, sums] and the index of the largest [N], for an encoding's prepared rows."""
    if (engine := library()) is None:
        return twin.run(program, encoding, rows)
    rows = np.ascontiguousarray(rows) if encoding.cuts else rows
    count, sums = len(rows), len(program.bias)
    results = np.empty(count * (sums + 1), np.int32)
    threads, addresses = thread_count() if count > 128 else 1, [address(rows), address(results)]
    if engine.lgn_run(_job(program, encoding), *addresses, count, *rows.strides, threads):
        raise MemoryError(f"there is not enough memory for the {program.slots:,} wires of this circuit")
    return results[count:].reshape(count, sums), results[:count]


def levels(values: np.ndarray, thresholds: Sequence[float], missing: int) -> np.ndarray:
    """Uint8: for each value, the number of a column's thresholds below it, or `missing` for a NaN."""
    if len(values) < _FEW_VALUES or (engine := library()) is None:
        return np.where(np.isnan(values), missing, np.searchsorted(thresholds, values)).astype(np.uint8)
    arrays = np.ascontiguousarray(values, float), np.array(thresholds, float), np.empty(len(values), np.uint8)
    engine.lgn_levels(*(array.ctypes.data for array in arrays), len(values), len(thresholds), missing, thread_count())
    return arrays[-1]
