"""A training step beside torchlogix: forward, backward and fused Adam, in one process."""

import argparse
import itertools
import multiprocessing
import resource
import statistics
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
from lightning.pytorch import Callback, Trainer
from torch import nn

from lgn_lightning import GraphedStep, GroupSum, LogicClassifier, LogicLayer, LogicSequential, parameter_groups
from lgn_lightning.callbacks import StepProgress
from lgn_lightning.data import ArrayDataModule
from lgn_lightning.kernels import twin
from lgn_lightning.models.trainer import quiet_lightning, without_profiling
from lgn_lightning.nn import ImageEncoder

from .measure import announce, markdown, seconds_per_call

INPUTS, CLASSES, TAU = 784, 10, 10


def stack(
    layer: Callable[[int, int], nn.Module], depth: int, width: int, inputs: int = INPUTS, classes: int = CLASSES
) -> list[nn.Module]:
    return [layer(*pair) for pair in itertools.pairwise([inputs, *[width] * (depth - 1), width + -width % classes])]


def ours(
    depth: int,
    width: int,
    container: Any = LogicSequential,
    inputs: int = INPUTS,
    classes: int = CLASSES,
    **options: Any,
) -> nn.Module:
    return container(*stack(partial(LogicLayer, **options), depth, width, inputs, classes), GroupSum(classes, TAU))


def peer(depth: int, width: int, device: str = "cpu", inputs: int = INPUTS, classes: int = CLASSES) -> nn.Module:
    from torchlogix import layers

    dense = stack(partial(layers.LogicDense, device=device), depth, width, inputs, classes)
    return nn.Sequential(*dense, layers.GroupSum(classes, TAU, device=device))


class Twin(nn.Module):
    """Our network in plain PyTorch."""

    def __init__(self, depth: int, width: int) -> None:
        super().__init__()
        self.layers: Any = nn.ModuleList(stack(LogicLayer, depth, width))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = x.t()
        for layer in self.layers:
            x = twin.dense(x, twin.choose(layer.weight, layer.table), layer.wires, 1.0, False)
        return twin.group_sum(x, CLASSES, 1 / TAU)


def stepper(
    network: nn.Module,
    batch: int,
    device: str,
    bits: bool = False,
    graph: bool = False,
    bfloat16: bool = False,
    inputs: int = INPUTS,
    classes: int = CLASSES,
) -> Callable[[], None]:
    network.to(device)
    optimizer = torch.optim.Adam(parameter_groups(network), 0.01, fused=True)
    rows = torch.rand(16, batch, inputs, device=device) < 0.3
    batches = itertools.cycle(
        zip(rows if bits else rows.float(), torch.randint(classes, (16, batch), device=device), strict=True)
    )
    graphed = GraphedStep(network, optimizer)

    def step() -> None:
        x, labels = next(batches)
        with torch.autocast(device, torch.bfloat16, enabled=bfloat16):
            if graph:
                graphed(x, labels)
                return
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(network(x), labels)
        loss.backward()
        optimizer.step()

    return step


def compare(depth: int, width: int, batch: int, device: str, with_peer: bool, compiles: bool = False) -> None:
    gpu = device == "cuda"
    others: dict[str, Any] = {}
    if with_peer:
        others["torchlogix, eager"] = peer(depth, width, device)
    if with_peer and (gpu or compiles):
        others["torchlogix, compiled"] = torch.compile(peer(depth, width, device))
    if gpu:
        others["our twin, compiled"] = torch.compile(Twin(depth, width))
    if gpu and find_spec("difflogic_cuda"):
        import difflogic

        others["difflogic"] = nn.Sequential(
            *stack(difflogic.LogicLayer, depth, width), difflogic.GroupSum(CLASSES, TAU)
        )
    calls = {name: stepper(network, batch, device) for name, network in others.items()}

    def add(name: str, network: nn.Module, **options: Any) -> None:
        calls[name] = stepper(network, batch, device, **{"graph": gpu, **options})

    for tnorm in ("product", "zadeh", "lukasiewicz"):
        add(tnorm, ours(depth, width, tnorm=tnorm))
    add("stochastic", ours(depth, width, sampler="gumbel"))
    add("stochastic, packed", ours(depth, width, sampler="gumbel"), bits=True)
    add("product, in a `torch.nn.Sequential`", ours(depth, width, nn.Sequential), graph=False)
    add("product, in a plain loop" if gpu else "product, by `GraphedStep`", ours(depth, width), graph=not gpu)
    add("`GraphedStep` in bfloat16", ours(depth, width), graph=True, bfloat16=True)
    add("the same with four parameters", ours(depth, width, parametrisation="truth_table"), graph=True, bfloat16=True)
    times = seconds_per_call(calls)
    best = min((times[name] for name in others), default=None)
    rows = [
        (name, f"{1e3 * value:.3g}" if value < 1 else f"{1e3 * value:.0f}", f"{best / value:.1f}×" if best else "")
        for name, value in times.items()
    ]
    print(markdown([f"{depth} × {width:,}, batch {batch}", "ms a step", "Speed-up"], rows), flush=True)


class _BareLoopInTurns(Callback):
    """Times stretches of the fit, and of a bare loop between them."""

    def __init__(self, bare: Callable[[], None], stretch: int) -> None:
        self.bare, self.stretch, self.start = bare, stretch, 0.0
        self.pairs: list[tuple[float, float]] = []

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if trainer.global_step % self.stretch == 0:
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            fit = (time.perf_counter() - self.start) / self.stretch
            self.pairs.append((fit, seconds_per_call({"": self.bare}, 1, min(fit * self.stretch, 1))[""]))
            self.start = time.perf_counter()


def trainer_overhead(depth: int, width: int, batch: int, device: str, folder: str) -> tuple[str, ...]:
    data = ArrayDataModule(
        torch.randint(256, (60_000, 28, 28), dtype=torch.uint8),
        torch.arange(60_000) % CLASSES,
        ImageEncoder((28, 28)),
        batch_size=batch,
    )
    turns = _BareLoopInTurns(
        stepper(ours(depth, width), batch, device, graph=True),
        stretch=100 if width < 20_000 or device == "cuda" else 20,
    )
    with quiet_lightning():
        settings: dict[str, Any] = {
            "accelerator": device,
            "devices": 1,
            "limit_val_batches": 0,
            "enable_checkpointing": False,
            "enable_model_summary": False,
        }
        trainer = Trainer(
            max_steps=16 * turns.stretch,
            callbacks=[turns, StepProgress()],
            default_root_dir=folder,
            **without_profiling(settings),
        )
        trainer.fit(LogicClassifier(depth, width, TAU, init="gaussian", lr=0.01), data)
    fit, bare = (statistics.median(values) for values in zip(*turns.pairs[1:], strict=True))
    return f"{depth} × {width:,}", f"{1e3 * bare:.3g}", f"{1e3 * fit:.3g}", f"{fit / bare - 1:+.0%}"


def report_overhead(shapes: list[tuple[int, int]], batch: int, device: str) -> None:
    rows = [trainer_overhead(*shape, batch, device, "runs/bench") for shape in shapes]
    print(markdown(["Network", "`GraphedStep`, ms", "Trainer.fit, ms", "Overhead"], rows), flush=True)


def resident_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def footprint(
    depth: int, width: int, batch: int, device: str, inputs: int = INPUTS, sampler: str = "softmax"
) -> tuple[float, float]:
    """The peak megabytes that a network adds to a process that has trained a tiny one, and its seconds per step."""
    stepper(ours(2, 10), batch, device)()
    before = resident_bytes()
    step = stepper(
        ours(depth, width, LogicSequential, inputs, sampler=sampler), batch, device, bits=True, inputs=inputs
    )
    seconds = seconds_per_call({"": step}, 2)[""]
    return (torch.cuda.max_memory_allocated() if device == "cuda" else resident_bytes() - before) / 1e6, seconds


def footprints(batch: int, device: str, large: bool) -> None:
    shapes = [(6, 64_000, INPUTS)] + [(5, width, 31 * 3072) for width in (256_000, 512_000, 1_024_000) if large]
    rows = []
    for (depth, width, inputs), sampler in itertools.product(shapes, ["softmax", "gumbel"]):
        # A new process each time, since a peak cannot be reset.
        with multiprocessing.get_context("forkserver").Pool(1) as pool:
            megabytes, seconds = pool.apply(footprint, (depth, width, batch, device, inputs, sampler))
        rows.append((f"{depth} × {width:,} on {inputs:,} bits", sampler, f"{megabytes:,.0f}", f"{1e3 * seconds:.3g}"))
    print(markdown(["Network", "Sampler", "Peak MB", "ms a step"], rows, 2), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.training", description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--shapes", nargs="+", default=["6x8000", "6x64000"], metavar="DEPTHxWIDTH")
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument(
        "--parts", nargs="+", choices=["steps", "trainer", "memory"], default=["steps", "trainer", "memory"]
    )
    parser.add_argument("--large", action="store_true", help="measure the memory of the large CIFAR-10 networks too")
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--compile", action="store_true", help="time the compiled peer too, which on a CPU is slower")
    options = parser.parse_args()
    shapes = [(int(shape.split("x")[0]), int(shape.split("x")[1])) for shape in options.shapes]
    announce(torch.device(options.device))
    if "steps" in options.parts:
        for shape in shapes:
            torch.compiler.reset()
            compare(*shape, options.batch, options.device, not options.no_peer, options.compile)
    if "trainer" in options.parts:
        report_overhead(shapes, options.batch, options.device)
    if "memory" in options.parts:
        footprints(options.batch, options.device, options.large)


if __name__ == "__main__":
    main()
