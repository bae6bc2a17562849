"""Finds an nvcc that suits torch. pip's torch has none, so NVIDIA's own wheel of it is one of our dependencies."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path

import torch


def compilers() -> list[Path]:
    """The system's and the wheel's. The wheel's comes first, unless CUDA_HOME says otherwise."""
    from torch.utils.cpp_extension import CUDA_HOME

    found = [Path(CUDA_HOME, "bin", "nvcc")] if CUDA_HOME else []
    with suppress(metadata.PackageNotFoundError):
        found += [Path(file.locate()) for file in metadata.files("nvidia-cuda-nvcc") or () if file.name == "nvcc"]
    return [path for path in (found if "CUDA_HOME" in os.environ else found[::-1]) if path.is_file()]


def _release(nvcc: Path) -> str:
    output = subprocess.run([nvcc, "--version"], capture_output=True, text=True).stdout
    return "".join(re.findall(r"release (\d+\.\d+)", output)[:1]) or "unknown"


def matching_compiler() -> Path:
    """One of torch's major version of CUDA: a library from any other may build, and then not load or not run."""
    releases, wanted = {nvcc: _release(nvcc) for nvcc in compilers()}, str(torch.version.cuda)
    for nvcc, release in releases.items():
        if release.split(".")[0] == wanted.split(".")[0]:
            return nvcc
    found = " and ".join(f"{nvcc} is {release}" for nvcc, release in releases.items()) or "no nvcc was found"
    raise RuntimeError(f"torch was built for CUDA {wanted}, but {found}")


@contextmanager
def in_use(folder: Path) -> Iterator[list[str]]:
    """Has `cpp_extension` use that compiler, for a build in this folder. Yields flags for the linker."""
    from torch.utils import cpp_extension

    home = matching_compiler().parents[1]
    # The wheel has libcudart.so.13, but not the name that the linker asks for.
    for runtime in sorted(home.glob("lib/libcudart.so.*"))[:1]:
        (folder / "libcudart.so").symlink_to(runtime)
    before, cpp_extension.CUDA_HOME = cpp_extension.CUDA_HOME, str(home)
    try:
        yield ["-L."]
    finally:
        cpp_extension.CUDA_HOME = before
