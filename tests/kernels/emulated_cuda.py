"""A pytest plugin: CPU tensors go through the CUDA sources, compiled against ops/cuda/emulator."""

import tempfile
from pathlib import Path

import torch
from torch.utils.cpp_extension import load

from lgn_lightning.circuit import circuit
from lgn_lightning.common.resources import OPS
from lgn_lightning.kernels import build


def pytest_sessionstart():
    native = build.library("cpu")
    with tempfile.TemporaryDirectory() as folder, build._ninja_on_path():
        source = Path(folder, "all.cpp")
        source.write_text("".join(f'#include "{path}"\n' for path in build.sources("cuda")))
        flags = [flag.replace("lgn_cpu", "lgn_emulated") for flag in build.common_flags("cpu")]
        flags += [
            "-O1",
            "-DLGN_GPU",
            "-fvisibility=hidden",
            "-fno-strict-aliasing",
            f"-I{OPS / 'cuda' / 'emulator'}",
        ]
        load("lgn_emulated", [str(source)], extra_cflags=flags, build_directory=folder, is_python_module=False)
    for name in ("route", "readers", "checksum"):
        setattr(torch.ops.lgn_emulated, name, getattr(native, name))
    build._libraries["cpu"] = torch.ops.lgn_emulated
    circuit.is_on_accelerator = torch.is_tensor
