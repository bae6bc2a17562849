"""Training steps and inference on shapes that nothing was tuned to, beside eager torchlogix."""

import multiprocessing
import os
from functools import partial
from typing import Any
from unittest import mock

import torch

from lgn_lightning import Circuit

from .measure import announce, markdown, seconds_per_call
from .training import ours, peer, stepper

# depth, width, batch, classes
SHAPES = [
    (3, 12, 100, 2), (3, 250, 1, 10), (3, 250, 4096, 2), (30, 250, 257, 10),
    (3, 10_007, 1, 2), (3, 10_007, 100, 2), (3, 10_007, 100, 100), (3, 10_007, 257, 10), (3, 10_007, 4096, 10),
    (30, 10_007, 100, 10), (3, 100_070, 100, 10), (3, 1_000_000, 1, 10), (3, 1_000_000, 32, 100),
]  # fmt: skip
BUILDS = [("avx512", 1), ("avx2", 2), ("avx2", 1)]
HEADER = [
    "Batch",
    "Classes",
    "torchlogix, ms a step",
    "Ours",
    "Speed-up",
    "`GraphedStep`",
    "Speed-up",
    "`votes`, µs a batch",
]


def compare(depth: int, width: int, batch: int, classes: int) -> tuple[str, ...]:
    # torchlogix refuses a layer too narrow to read all its inputs.
    sizes: dict[str, Any] = {"inputs": min(784, 2 * width), "classes": classes}
    network = ours(depth, width, **sizes)
    calls: dict[str, Any] = {
        "theirs": stepper(peer(depth, width, **sizes), batch, "cpu", **sizes),
        "ours": stepper(network, batch, "cpu", **sizes),
        "whole": stepper(network, batch, "cpu", graph=True, **sizes),
        "votes": partial(Circuit.from_module(network).votes, torch.rand(batch, sizes["inputs"]) < 0.5),
    }
    theirs, *own, votes = seconds_per_call(calls, 1 if depth * width * batch > 10**7 else 5, burst=0.05).values()
    beside = (cell for one in own for cell in (f"{1e3 * one:,.2f}", f"{theirs / one:.1f}×"))
    times = f"{1e3 * theirs:,.1f}", *beside, f"{1e6 * votes:,.0f}"
    return f"{depth} × {width:,}", f"{batch:,}", str(classes), *times


def under(capability: str, threads: int) -> tuple[str, ...]:
    """Torch reads both settings when it starts, so this takes a new process."""
    settings = {"ATEN_CPU_CAPABILITY": capability, "OMP_NUM_THREADS": str(threads)}
    with mock.patch.dict(os.environ, settings), multiprocessing.get_context("spawn").Pool(1) as pool:
        network, *cells = pool.apply(compare, (3, 10_007, 100, 2))
    return f"{network}, {capability.upper()}, {threads} thread{'s' * (threads > 1)}", *cells


def main() -> None:
    announce()
    rows = [compare(*shape) for shape in SHAPES]
    if torch.backends.cpu.get_cpu_capability() == "AVX512":
        rows += [under(*build) for build in BUILDS]
    print(markdown(["Network", *HEADER], rows))


if __name__ == "__main__":
    main()
