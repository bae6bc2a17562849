"""Inference of trained MNIST networks beside torchlogix's compiled circuit, and the cost of exporting."""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Trainer

from lgn_lightning import Circuit, LogicClassifier
from lgn_lightning.circuit import Stage
from lgn_lightning.data import ImageDataModule
from lgn_lightning.export import CompiledC
from lgn_lightning.models.trainer import quiet_lightning, trainer_defaults

from . import peer_circuit
from .measure import announce, markdown, seconds_per_call

CACHE = Path("runs/bench")
# width: tau, steps
NETWORKS = {8000: (10, 4000), 64000: (30, 1200)}
SAMPLES, SINGLE_SAMPLES = 9984, 256  # the peer takes multiples of 64


def trained(width: int, data: Any, device: str = "cpu") -> LogicClassifier:
    """By the papers' method, which keeps more gates than our defaults do."""
    folder = CACHE / f"mnist-6x{width}"
    if not folder.exists():
        tau, steps = NETWORKS[width]
        torch.manual_seed(0)
        model = LogicClassifier(6, width, tau, init="gaussian", lr=0.1, freeze=0)
        settings = {
            **trainer_defaults(),
            "accelerator": device,
            "enable_progress_bar": False,
            "enable_checkpointing": False,
        }
        with quiet_lightning():
            Trainer(max_steps=steps, limit_val_batches=0, logger=False, **settings).fit(model, data)
        model.save_pretrained(folder)
    return LogicClassifier.from_pretrained(folder)


def on_threads(count: int, call: Callable[[], Any]) -> Callable[[], Any]:
    def run() -> Any:
        torch.set_num_threads(count)
        return call()

    return run


def report(title: str, calls: dict[str, Callable[[], Any]], samples: int) -> None:
    times = {name: 1e9 * value / samples for name, value in seconds_per_call(calls).items()}
    best = min((value for name, value in times.items() if name.startswith("torchlogix")), default=None)
    rows = [(name, f"{value:,.0f}", f"{best / value:.1f}×" if best else "") for name, value in times.items()]
    print(markdown([title, "ns a sample", "Speed-up"], rows), flush=True)


def compare(model: LogicClassifier, images: torch.Tensor, with_peer: bool, single: bool) -> None:
    circuit = model.to_circuit()
    bits = model.encoder(images).contiguous()
    on_bits = Circuit(circuit.stages, circuit.classes)
    native, portable = (CompiledC(on_bits, flags=flags) for flags in (["-O2", "-march=native"], ["-O2"]))
    rows, sizes = bits.view(torch.uint8).numpy(), circuit.statistics()

    def peers(word_bits: int | None, count: int) -> dict[str, Callable[[], Any]]:
        libraries = peer_circuit.compiled_libraries(on_bits, word_bits, CACHE) if with_peer else {}
        return {
            f"torchlogix, {option}": peer_circuit.caller(path, on_bits, rows[:count], bool(word_bits))
            for option, path in libraries.items()
        }

    calls: dict[str, Any] = peers(64, SAMPLES) | {
        "`Circuit.votes`": on_threads(1, partial(circuit.votes, bits)),
        "`Circuit.votes`, two threads": on_threads(2, partial(circuit.votes, bits)),
        "`model.predict`, from uint8 images": on_threads(1, partial(model.predict, images)),
        "exported C, `-O2 -march=native`": partial(native.run, rows),
        "exported C, `-O2`": partial(portable.run, rows),
    }
    report(f"{sizes.gates_trained:,} gates, {sizes.gates_kept:,} kept", calls, SAMPLES)
    if single:
        calls = peers(None, SINGLE_SAMPLES) | {
            "exported C, `-O2`": partial(portable.run, rows[:SINGLE_SAMPLES], one_by_one=True)
        }
        report("One sample at a time", calls, SINGLE_SAMPLES)


def export_cost(depth: int, width: int) -> tuple[str, ...]:
    """On random gates, of which more survive than of trained ones."""
    generator, gates = np.random.default_rng(0), [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14]
    inputs = [784, *[width] * (depth - 1)]
    stages = [
        Stage(count, generator.choice(gates, width), generator.permutation(2 * width).reshape(2, -1) % count)
        for count in inputs
    ]
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        circuit = Circuit(stages, 10)
        source = circuit.export_c(folder)
        exported = time.perf_counter()
        subprocess.run(["cc", "-O2", "-c", source], cwd=folder, check=True)
        compiled = time.perf_counter()
        circuit.export_verilog(folder, test_vectors=4)
        spans = exported - start, compiled - exported, time.perf_counter() - compiled
    return f"{depth * width:,}", f"{circuit.statistics().gates_kept:,}", *(f"{span:.2f}" for span in spans)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.inference", description=__doc__)
    parser.add_argument("--data", type=Path, help="a local data folder; by default MNIST is downloaded")
    parser.add_argument("--widths", nargs="*", type=int, choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    data = ImageDataModule(options.data / "mnist" if options.data else "ylecun/mnist", thresholds=1)
    data.setup()
    models = {width: trained(width, data) for width in options.widths}
    announce()
    for width, model in models.items():
        compare(model, data.splits["test"].take(slice(SAMPLES))[0], not options.no_peer, single=width == min(NETWORKS))
    print(
        markdown(
            ["Gates", "Kept", "Simplify and write C, s", "`cc -O2`, s", "Write Verilog, s"],
            [export_cost(6, 64_000), export_cost(5, 1_024_000)],
        )
    )


if __name__ == "__main__":
    main()
