"""Convolutions, learned wiring and tables beside torchlogix: a training step, its memory, and inference."""

import argparse
import multiprocessing
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import nn

from lgn_lightning import GroupSum, LogicClassifier, LogicConv2d, LogicLayer, LogicSequential, LutLayer, OrPool2d

from . import inference
from .measure import announce, markdown, seconds_per_call
from .training import CLASSES, INPUTS, TAU, resident_bytes, stepper

# The input's shape, each block's kernels, window and padding, and the dense layers, as published.
CONVOLUTIONAL = {
    "MNIST S": ((1, 28, 28), [(16, 5, 0), (48, 3, 1), (144, 3, 1)], [1296, 40_960, 20_480, 10_240]),
    "CIFAR-10 S": ((9, 32, 32), [(32, 3, 1), (128, 3, 1), (512, 3, 1), (1024, 3, 1)], [4096, 40_960, 20_480, 10_240]),
}
TABLES = [([2000, 2000], 4), ([8000, 8000], 4), ([2000, 2000], 6)]  # widths, fan-in
# widths, candidates
LEARNED = [([8000], 8), ([8000], 32), ([8000, 8000], 16)]


def convolutional(name: str, peer: bool, device: str) -> nn.Module:
    shape, blocks, widths = CONVOLUTIONAL[name]
    if peer:
        from torchlogix import layers as theirs
    modules: list[nn.Module] = [nn.Unflatten(1, shape)]
    for kernels, size, padding in blocks:
        if peer:
            conv = theirs.LogicConv2d(shape[1], shape[0], kernels, 3, size, padding=padding, device=device)
            modules += [conv, theirs.OrPooling2d(2, 2)]
        else:
            modules += [LogicConv2d(shape, kernels, size, padding=padding), OrPool2d()]
        side = (shape[1] + 2 * padding - size + 1) // 2
        shape = (kernels, side, side)
    modules.append(nn.Flatten())
    if peer:
        dense = [theirs.LogicDense(*pair, device) for pair in pairwise(widths)]
        return nn.Sequential(*modules, *dense, theirs.GroupSum(CLASSES, TAU, device=device))
    return LogicSequential(*modules, *(LogicLayer(*pair) for pair in pairwise(widths)), GroupSum(CLASSES, TAU))


def learned(widths: list[int], candidates: int, peer: bool, device: str) -> nn.Module:
    pairs = list(pairwise([INPUTS, *widths]))
    if not peer:
        ours = [LogicLayer(*pair, wiring="learned", candidates=candidates) for pair in pairs]
        return nn.Sequential(*ours, GroupSum(CLASSES, TAU))
    from torchlogix import layers

    options = {"connections": "learnable", "connections_kwargs": {"num_candidates": candidates}}
    dense = [layers.LogicDense(*pair, device, **options) for pair in pairs]
    return nn.Sequential(*dense, layers.GroupSum(CLASSES, TAU, device=device))


def tables(widths: list[int], fan_in: int, peer: bool, device: str) -> nn.Module:
    pairs = list(pairwise([INPUTS, *widths]))
    if not peer:
        return nn.Sequential(*(LutLayer(*pair, fan_in, "random") for pair in pairs), GroupSum(CLASSES, TAU))
    from torchlogix import layers

    dense = [layers.LogicDense(*pair, device, lut_rank=fan_in, parametrization="light") for pair in pairs]
    return nn.Sequential(*dense, layers.GroupSum(CLASSES, TAU, device=device))


def _step(make: Callable[..., nn.Module], inputs: int, peer: bool, batch: int, device: str) -> Callable[[], None]:
    return stepper(make(peer, device), batch, device, bits=not peer, graph=device == "cuda" and not peer, inputs=inputs)


def _peak_megabytes(make: Callable[..., nn.Module], inputs: int, peer: bool, batch: int, device: str) -> float:
    stepper(learned([400], 2, peer, device), 2, device)()
    before, step = resident_bytes(), _step(make, inputs, peer, batch, device)
    for _ in range(2):
        step()
    return (torch.cuda.max_memory_allocated() if device == "cuda" else resident_bytes() - before) / 1e6


def steps(batch: int, device: str) -> None:
    cases: dict[str, Any] = {
        name: (partial(convolutional, name), torch.Size(shape).numel()) for name, (shape, *_) in CONVOLUTIONAL.items()
    }
    for widths, count in LEARNED:
        cases[f"Learned, {len(widths)} × {widths[0]:,}, {count} candidates"] = partial(learned, widths, count), INPUTS
    for widths, fan_in in TABLES:
        cases[f"Tables, {len(widths)} × {widths[0]:,}, {fan_in} inputs"] = partial(tables, widths, fan_in), INPUTS
    rows = []
    for name, (make, inputs) in cases.items():
        calls = {str(peer): _step(make, inputs, peer, batch, device) for peer in (True, False)}
        theirs, ours = (1e3 * seconds for seconds in seconds_per_call(calls, rounds=3).values())
        del calls
        # A new process each time, since a peak cannot be reset.
        with multiprocessing.get_context("forkserver").Pool(1, maxtasksperchild=1) as pool:
            peaks = [pool.apply(_peak_megabytes, (make, inputs, peer, batch, device)) for peer in (True, False)]
        times = f"{theirs:,.0f}", f"{ours:.3g}", f"{theirs / ours:.0f}×"
        rows.append((name, *times, *(f"{peak:,.0f}" for peak in peaks)))
    header = [f"Batch {batch}", "torchlogix, ms a step", "Ours", "Speed-up", "torchlogix, peak MB", "Ours"]
    print(markdown(header, rows), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.layers", description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--model", type=Path, help="time the inference of this trained image model, and no training")
    options = parser.parse_args()
    announce(torch.device(options.device))
    if options.model is None:
        return steps(options.batch, options.device)
    model = LogicClassifier.from_pretrained(options.model)
    # A circuit's time does not depend on its input.
    rows = torch.from_numpy(model.encoder.encoding.random_rows(inference.SAMPLES))
    return inference.compare(model, rows, with_peer=True, single=False)


if __name__ == "__main__":
    main()
