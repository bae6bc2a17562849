"""Runs a program on the CPU: `ops/engine`, a plain shared library that needs no torch, or its twin."""

import ctypes
import os
import subprocess
import sys
import threading
from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..common import native
from ..common.resources import OPS
from . import twin
from .encodings import Encoding
from .program import Program

_POINTER, _NUMBER = ctypes.c_void_p, ctypes.c_int64
_NUMPY_NAMES = {"AVX512": {"X86_V4", "AVX512_SKX"}, "AVX2": {"X86_V3", "AVX2"}}
_loading = threading.Lock()


class _Job(ctypes.Structure):
    """As in `ops/engine/engine.cpp`."""

    _fields_ = (
        *((name, _POINTER) for name in ("runs", "operands", "bias", "cuts", "tests")),
        *((name, _NUMBER) for name in ("run_count", "operand_count", "operand_bytes", "sums", "slots")),
        *((name, _NUMBER) for name in ("features", "cut_count", "bits")),
    )


_jobs: WeakKeyDictionary[Program, dict[int, tuple[Any, ...]]] = WeakKeyDictionary()


def vector_width() -> str:
    """As torch names it, and under the same limit, ATEN_CPU_CAPABILITY."""
    extensions = np.show_config("dicts")["SIMD Extensions"]
    found = {*extensions["baseline"], *extensions.get("found", ())}
    allowed = {"default": [], "avx2": ["AVX2"]}.get(os.environ.get("ATEN_CPU_CAPABILITY", ""), list(_NUMPY_NAMES))
    return next((width for width in allowed if found & _NUMPY_NAMES[width]), "DEFAULT")


def thread_count() -> int:
    """Torch's, if it is in use. Otherwise OMP_NUM_THREADS, or the cores that this process may use."""
    if "torch" in sys.modules:
        return sys.modules["torch"].get_num_threads()
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(wanted) if wanted.isdigit() else cores or 1)


@cache
def library() -> Any:
    """The native engine, built on first use, or None where the twin must run."""
    if not native.is_wanted("cpu"):
        return None
    source = OPS / "engine" / "engine.cpp"
    flags = [*native.HOST_FLAGS, *native.VECTOR_FLAGS.get(vector_width(), []), "-std=c++17", "-pthread"]

    def build(folder: Path) -> Path:
        command = [os.environ.get("CXX", "c++"), *flags, "-shared", "-fPIC", str(source), "-o", f"{folder}/engine.so"]
        if (result := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise RuntimeError(result.stderr)
        return folder / "engine.so"

    try:
        cached = native.cached_library("lgn_engine", flags, [*source.parent.iterdir(), *(OPS / "runtime").iterdir()])
        with _loading:
            if not cached.exists():
                native.build_into(cached, "the inference engine", build)
        loaded = ctypes.CDLL(str(cached))
    except native.BUILD_ERRORS as error:
        native.warn_unavailable("cpu", error)
        return None
    loaded.lgn_run.argtypes = [_POINTER] * 3 + [_NUMBER] * 4
    return loaded


def _address(array: np.ndarray) -> int:
    try:
        # Several times faster than `array.ctypes`, where it applies.
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return array.ctypes.data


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
    threads, addresses = thread_count() if count > 128 else 1, [_address(rows), _address(results)]
    if engine.lgn_run(_job(program, encoding), *addresses, count, *rows.strides, threads):
        raise MemoryError(f"there is not enough memory for the {program.slots:,} wires of this circuit")
    return results[count:].reshape(count, sums), results[:count]
