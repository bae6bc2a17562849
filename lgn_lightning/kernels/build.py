"""Builds the native ops of a device on first use, and caches the library."""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from ..resources import OPS

_VECTOR_FLAGS = {
    "AVX512": ["-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mfma", "-mprefer-vector-width=512"],
    "AVX2": ["-mavx2", "-mfma"],
}
_INSTALL = {
    "cpu": "a C++ compiler (`apt install g++`, or `xcode-select --install` on macOS)",
    "cuda": "the CUDA toolkit, whose nvcc matches `torch.version.cuda`, and a C++ compiler",
}
_libraries: dict[str, Any] = {}
_loading = threading.RLock()


class KernelsUnavailableWarning(RuntimeWarning):
    """The fused kernels could not be built, so their slower PyTorch twins run."""


def library(device_type: str) -> Any:
    """The namespace of native ops for this type of device, or None where the twins must run."""
    if device_type not in _libraries:
        with _loading:
            if device_type not in _libraries:
                wanted = device_type in _INSTALL and os.environ.get("LGN_KERNELS") != "0"
                _libraries[device_type] = _load(device_type) if wanted else None
    return _libraries[device_type]


def release_memory() -> None:
    """Returns the CPU kernels' idle buffers to the operating system, like `torch.cuda.empty_cache()`."""
    if _libraries.get("cpu"):
        _libraries["cpu"].release_memory()


def common_flags(device_type: str) -> list[str]:
    """What every compiler needs for this device's sources."""
    return [
        "-O3",
        "-DTORCH_TARGET_VERSION=0x020b000000000000",  # the stable ABI of torch 2.11
        f"-DLGN_LIBRARY=lgn_{device_type}",
        f"-DLGN_DISPATCH_KEY={device_type.upper()}",
        *(["-DUSE_CUDA"] if device_type == "cuda" else []),
    ]


def sources(device_type: str) -> list[Path]:
    return [OPS / "bindings.cpp", *sorted((OPS / device_type).glob("*.cu" if device_type == "cuda" else "*.cpp"))]


def _load(device_type: str) -> Any:
    try:
        # A layer's route is planned on the CPU, whichever device follows it.
        if device_type == "cuda" and library("cpu") is None:
            return None
        flags = [*common_flags(device_type), "-fvisibility=hidden", "-fno-strict-aliasing"]
        if device_type == "cpu":
            flags += _VECTOR_FLAGS.get(torch.backends.cpu.get_cpu_capability(), [])
        cached = _cache_folder() / f"lgn_{device_type}_{_fingerprint(device_type, flags)}.so"
        if cached.exists():
            torch.ops.load_library(str(cached))
        else:
            _build_and_load(device_type, flags, cached)
    except (OSError, RuntimeError, subprocess.SubprocessError) as error:
        warnings.warn(
            f"The fused {device_type.upper()} kernels are not available, so plain PyTorch runs instead: the same "
            f"results, many times slower. They need {_INSTALL[device_type]}. Cause: {str(error)[-2000:]}",
            KernelsUnavailableWarning,
            stacklevel=2,
        )
        return None
    return getattr(torch.ops, f"lgn_{device_type}")


def _cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "torch_extensions"
    return Path(os.environ.get("TORCH_EXTENSIONS_DIR") or default) / "lgn_lightning"


def _identify(program: str) -> str:
    found = shutil.which(program)
    if found is None:
        raise FileNotFoundError(f"{program} was not found")
    path = Path(found).resolve()
    return f"{path} {path.stat().st_size} {path.stat().st_mtime}"


def _fingerprint(device_type: str, flags: list[str]) -> str:
    facts = [torch.__version__, platform.machine(), _identify(os.environ.get("CXX", "c++")), *flags]
    if device_type == "cuda":
        from torch.utils.cpp_extension import CUDA_HOME

        facts += [_identify(f"{CUDA_HOME}/bin/nvcc" if CUDA_HOME else "nvcc"), os.getenv("TORCH_CUDA_ARCH_LIST", "")]
        facts += sorted({str(torch.cuda.get_device_capability(index)) for index in range(torch.cuda.device_count())})
    digest = hashlib.sha256("\n".join(facts).encode())
    headers = [*OPS.glob("*.h"), *(OPS / "runtime").glob("*.h"), *(OPS / device_type).glob("*.*h")]
    for path in [*sources(device_type), *sorted(headers)]:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:20]


def _build_and_load(device_type: str, flags: list[str], cached: Path) -> None:
    """Each process builds in a folder of its own and renames the result into place, so none waits on a lock."""
    from torch.utils.cpp_extension import load

    print(f"Building the {device_type.upper()} kernels into {cached.parent}. This happens once.", file=sys.stderr)
    cached.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="build-", dir=cached.parent) as folder, _ninja_on_path():
        built = load(
            f"lgn_{device_type}",
            [str(path) for path in sources(device_type)],
            extra_cflags=flags,
            extra_cuda_cflags=common_flags(device_type),
            build_directory=folder,
            is_python_module=False,
        )
        with Path(built).open("rb") as file:
            os.fsync(file.fileno())
        Path(built).replace(cached)


@contextmanager
def _ninja_on_path() -> Iterator[None]:
    """Torch looks for ninja on PATH, where a virtual environment that was not activated does not put it."""
    import ninja

    before = os.environ.get("PATH", os.defpath)
    os.environ["PATH"] = os.pathsep.join([before, ninja.BIN_DIR])
    try:
        yield
    finally:
        os.environ["PATH"] = before
