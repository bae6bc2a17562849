"""What the builds of `ops/` share: their flags, their cache, and what is said when one fails."""

import hashlib
import os
import platform
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

BUILD_ERRORS = (OSError, RuntimeError, ValueError, subprocess.SubprocessError)
HOST_FLAGS = ["-O3", "-fvisibility=hidden", "-fno-strict-aliasing"]
VECTOR_FLAGS = {
    "AVX512": ["-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mfma", "-mprfchw", "-mprefer-vector-width=512"],
    "AVX2": ["-mavx2", "-mfma", "-mprfchw"],
}
_NEEDED = {
    "cpu": "a C++ compiler (`apt install g++`, or `xcode-select --install` on macOS)",
    "cuda": "a C++ compiler, and an nvcc of torch's major CUDA version, which pip installs beside a torch for CUDA 13",
}
TWINS_RUN = "their plain twins run instead: the same results, many times slower"
CAUSE_LENGTH = 2000
_warned: set[str] = set()


class KernelsUnavailableWarning(RuntimeWarning):
    """Native code could not be built or failed its check, so a slower path runs."""


def is_wanted(device_type: str) -> bool:
    return device_type in _NEEDED and os.environ.get("LGN_KERNELS") != "0"


def warn_once(topic: str, message: str) -> None:
    if topic not in _warned:
        _warned.add(topic)
        warnings.warn(message, KernelsUnavailableWarning, stacklevel=3)


def warn_unavailable(device_type: str, error: Exception) -> None:
    warn_once(
        device_type,
        f"The {device_type.upper()} kernels are not available, so {TWINS_RUN}. They need {_NEEDED[device_type]}. "
        f"Cause: {str(error)[-CAUSE_LENGTH:]}",
    )


def cached_library(name: str, facts: Iterable[str], files: Iterable[Path]) -> Path:
    """Where the library of these sources belongs. The compiler is no part of its name, so it loads without one."""
    digest = hashlib.sha256("\n".join([platform.machine(), *platform.libc_ver(), *facts]).encode())
    for path in sorted(files):
        digest.update(path.read_bytes())
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "torch_extensions"
    folder = Path(os.environ.get("TORCH_EXTENSIONS_DIR") or default).expanduser() / "lgn_lightning"
    return folder / f"{name}_{digest.hexdigest()[:20]}.so"


def build_into(cached: Path, what: str, build: Callable[[Path], Path]) -> None:
    """Each process builds in a folder of its own and renames the result into place, so none waits on a lock."""
    print(f"Building {what} into {cached.parent}. This happens once.", file=sys.stderr)
    cached.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="build-", dir=cached.parent) as folder:
        built = build(Path(folder))
        with built.open("rb") as file:
            os.fsync(file.fileno())
        built.replace(cached)
