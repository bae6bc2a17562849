"""The parts of `ops/` that are plain shared libraries, called through ctypes: they need no torch."""

import ctypes
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np

from . import native
from .resources import OPS

_NUMPY_NAMES = {"AVX512": {"X86_V4", "AVX512_SKX"}, "AVX2": {"X86_V3", "AVX2"}}
_loading = threading.Lock()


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


def address(array: np.ndarray) -> int:
    try:
        # Several times faster than `array.ctypes`, where it applies.
        return ctypes.addressof(ctypes.c_char.from_buffer(array))
    except (TypeError, ValueError):
        return array.ctypes.data


def load(name: str, what: str) -> ctypes.CDLL | None:
    """`ops/<name>/<name>.cpp`, built on first use, or None where its twin must run."""
    if not native.is_wanted("cpu"):
        return None
    source = OPS / name / f"{name}.cpp"
    # Fused multiplications would round otherwise from one machine to the next.
    flags = [
        *native.HOST_FLAGS,
        *native.VECTOR_FLAGS.get(vector_width(), []),
        "-std=c++17",
        "-pthread",
        "-ffp-contract=off",
    ]

    def build(folder: Path) -> Path:
        command = [os.environ.get("CXX", "c++"), *flags, "-shared", "-fPIC", str(source), "-o", f"{folder}/built.so"]
        if (result := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise RuntimeError(result.stderr)
        return folder / "built.so"

    try:
        files = [*source.parent.iterdir(), *(OPS / "runtime").iterdir(), *OPS.glob("*.h")]
        cached = native.cached_library(f"lgn_{name}", flags, files)
        with _loading:
            if not cached.exists():
                native.build_into(cached, what, build)
        return ctypes.CDLL(str(cached))
    except native.BUILD_ERRORS as error:
        native.warn_unavailable("cpu", error)
        return None
