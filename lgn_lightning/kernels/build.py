"""Builds the native ops of a device on first use, and caches the library."""

import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ..common import native
from ..common.resources import OPS
from . import toolkit

_libraries: dict[str, Any] = {}
_loading = threading.RLock()


def library(device_type: str) -> Any:
    """The namespace of native ops for this type of device, or None where the twins must run."""
    if device_type not in _libraries:
        with _loading:
            if device_type not in _libraries:
                _libraries[device_type] = _load(device_type) if native.is_wanted(device_type) else None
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
        *(["-DUSE_CUDA", "-DLGN_GPU"] if device_type == "cuda" else []),
    ]


def sources(device_type: str) -> list[Path]:
    return [OPS / "bindings.cpp", *sorted((OPS / device_type).glob("*.cu" if device_type == "cuda" else "*.cpp"))]


def _load(device_type: str) -> Any:
    try:
        # A layer's route is planned on the CPU, whichever device follows it.
        if device_type == "cuda" and library("cpu") is None:
            return None
        flags = [*common_flags(device_type), *native.HOST_FLAGS]
        if device_type == "cpu":
            flags += native.VECTOR_FLAGS.get(torch.backends.cpu.get_cpu_capability(), [])
        headers = [*OPS.glob("*.h"), OPS / "runtime" / "codes.h", *(OPS / device_type).glob("*.*h")]
        facts = [
            torch.__version__,
            str(torch.version.cuda),
            *flags,
            *(_architectures() if device_type == "cuda" else []),
        ]
        cached = native.cached_library(f"lgn_{device_type}", facts, [*sources(device_type), *headers])
        if cached.exists():
            torch.ops.load_library(str(cached))
        else:
            native.build_into(cached, f"the {device_type.upper()} kernels", partial(_build, device_type, flags))
    except native.BUILD_ERRORS as error:
        native.warn_unavailable(device_type, error)
        return None
    return getattr(torch.ops, f"lgn_{device_type}")


def _architectures() -> list[str]:
    present = {str(torch.cuda.get_device_capability(index)) for index in range(torch.cuda.device_count())}
    return [os.getenv("TORCH_CUDA_ARCH_LIST", ""), *sorted(present)]


def _build(device_type: str, flags: list[str], folder: Path) -> Path:
    """Loads the library too."""
    from torch.utils.cpp_extension import load

    if not shutil.which(compiler := os.environ.get("CXX", "c++")):
        raise FileNotFoundError(f"{compiler} was not found")
    tools: Any = toolkit.in_use(folder) if device_type == "cuda" else nullcontext([])
    with _ninja_on_path(), tools as linker_flags:
        built = load(
            f"lgn_{device_type}",
            [str(path) for path in (_in_units(folder) if device_type == "cpu" else sources(device_type))],
            extra_cflags=flags,
            extra_cuda_cflags=common_flags(device_type),
            extra_ldflags=linker_flags,
            build_directory=str(folder),
            is_python_module=False,
        )
    return Path(built)


def _in_units(folder: Path) -> list[Path]:
    """The CPU's sources, joined into one file for each core, since torch's headers take as long as the rest."""
    files = sorted(sources("cpu"), key=lambda path: -path.stat().st_size)
    units: list[list[Path]] = [[] for _ in files[: os.cpu_count()]]
    for file in files:
        min(units, key=lambda unit: sum(path.stat().st_size for path in unit)).append(file)
    for index, unit in enumerate(units):
        (folder / f"unit{index}.cpp").write_text("".join(f'#include "{path}"\n' for path in unit), encoding="utf-8")
    return [folder / f"unit{index}.cpp" for index in range(len(units))]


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
