"""Compiles the CUDA sources for every supported architecture. It needs nvcc, but no GPU and no CUDA build of torch."""

import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from torch.utils.cpp_extension import COMMON_NVCC_FLAGS, include_paths

from .build import common_flags, sources
from .toolkit import compilers

ARCHITECTURES = (75, 80, 89, 90, 100, 120)


def main() -> None:
    nvcc = os.environ.get("NVCC") or next(map(str, compilers()), None)
    if nvcc is None:
        raise SystemExit("nvcc was not found. Install the CUDA toolkit, or name the compiler in NVCC.")
    flags = [*common_flags("cuda"), *COMMON_NVCC_FLAGS, "-std=c++17", *(f"-isystem={path}" for path in include_paths())]
    flags += [f"-gencode=arch=compute_{number},code=sm_{number}" for number in ARCHITECTURES]
    # A register array that lands in local memory is a large, silent slowdown.
    flags += ["-Werror=all-warnings", "-Xptxas=--warn-on-local-memory-usage,--warn-on-spills"]

    def compile_one(source: Path) -> None:
        with tempfile.TemporaryDirectory() as folder:
            if subprocess.run([nvcc, *flags, "-c", str(source), "-o", f"{folder}/out.o"]).returncode:
                raise SystemExit(f"{source.name} does not compile")
        print(f"{source.name} compiles for {', '.join(f'sm_{number}' for number in ARCHITECTURES)}")

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(compile_one, sources("cuda")))


if __name__ == "__main__":
    main()
