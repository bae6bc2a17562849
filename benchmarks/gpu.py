"""Everything that needs a GPU, most important first. It runs from a checkout, without datasets, wandb or jsonargparse.

torchlogix and difflogic are timed if they import. `--pack-mnist` runs on a machine that has `datasets`, and writes the
one file that `--mnist` takes.
"""

import argparse
import importlib.util
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Trainer

from lgn_lightning import ImageEncoder, LogicClassifier
from lgn_lightning.callbacks import Discretise
from lgn_lightning.cli.recipe_book import read_recipe
from lgn_lightning.data import ArrayDataModule, Augment
from lgn_lightning.models.trainer import quiet_lightning, trainer_defaults, with_length

from . import inference, layers, training
from .measure import announce, seconds_per_call

PARTS = ("parity", "sanitizer", "speed", "mnist")
PYTEST = [sys.executable, "-m", "pytest", "-q", "-k", "cuda and not emulation"]


def parity() -> None:
    subprocess.run(
        [
            *PYTEST,
            "tests/test_gates.py",
            "tests/kernels",
            "tests/nn",
            "tests/circuit/test_engine.py",
            "tests/training/test_classifier.py",
        ],
        check=True,
    )


def sanitizer() -> None:
    tool = shutil.which("compute-sanitizer")
    if tool is None:
        print("compute-sanitizer: not found, so not run")
        return
    # Without torch's pool, each tensor is an allocation of its own, and an overrun cannot hide inside a block.
    files = ["tests/kernels/test_parity.py", "tests/circuit/test_engine.py"]
    for check in ("memcheck", "racecheck"):
        command = [tool, "--tool", check, "--error-exitcode", "1", "--kernel-name", "kns=lgn", *PYTEST, *files]
        subprocess.run(["env", "PYTORCH_NO_CUDA_MEMORY_CACHING=1", *command], check=True)


def speed() -> None:
    buffer = torch.empty(2**28, device="cuda")
    bandwidth = 2 * buffer.nbytes / seconds_per_call({"": buffer.clone})[""]
    del buffer
    for depth, width in [(6, 8000), (6, 64_000), (5, 256_000)]:
        torch.compiler.reset()
        training.compare(depth, width, 128, "cuda", with_peer=importlib.util.find_spec("torchlogix") is not None)
        # Per gate: five passes over 128 activations, and ten over 16 logits, seven of them Adam's.
        floor = depth * width * 4 * (5 * 128 + 10 * 16) / bandwidth
        print(f"Memory-traffic floor: {1e3 * floor:.3f} ms, at the {bandwidth / 1e12:.2f} TB/s of a copy")
        if importlib.util.find_spec("difflogic_cuda"):
            import difflogic

            network = torch.nn.Sequential(
                *training.stack(difflogic.LogicLayer, depth, width), difflogic.GroupSum(10, 10)
            )
            print(
                f"difflogic: {1e3 * seconds_per_call({'': training.stepper(network, 128, 'cuda')})['']:.3g} ms a step"
            )
    print("Bare loop, Trainer.fit, overhead:", *training.trainer_overhead(6, 64_000, 128, "cuda", "runs/bench"))
    training.footprints(128, "cuda", large=True)
    if importlib.util.find_spec("torchlogix"):
        layers.steps(128, "cuda")


def mnist(file: Path) -> None:
    arrays, recipe = np.load(file), read_recipe("mnist/fast")
    splits = [(arrays[f"{split}_images"], arrays[f"{split}_labels"]) for split in ("train", "test")]
    settings = recipe["data"]
    encoder, augment = ImageEncoder((28, 28), settings["thresholds"]), Augment(**settings["augment"])
    data, exporter = (
        ArrayDataModule(*splits[0], encoder, splits[1], augment, val_fraction=settings["val_fraction"]),
        Discretise(),
    )
    data.setup()
    with quiet_lightning():
        options = with_length({**trainer_defaults(), **recipe["trainer"]}, data)
        trainer = Trainer(
            **options, callbacks=[exporter], logger=False, enable_checkpointing=False, enable_progress_bar=False
        )
        trainer.fit(LogicClassifier(**recipe["model"]), data)
    print(
        f"mnist/fast: test accuracy {exporter.model.report['test']['accuracy']:.2%}", exporter.model.report["training"]
    )

    circuit = inference.trained(64_000, ArrayDataModule(*splits[0], ImageEncoder((28, 28))), "cuda").to_circuit()
    bits = torch.from_numpy(splits[1][0] > 127).flatten(1)
    on_gpu = bits.cuda().repeat(100, 1)
    if not torch.equal(circuit.votes(on_gpu).cpu(), circuit.votes(bits).repeat(100, 1)):
        raise AssertionError("the GPU's votes differ from the CPU's")
    seconds = seconds_per_call({"": partial(circuit.votes, on_gpu)})[""]
    print(f"Inference at 6 × 64,000: {1e9 * seconds / len(on_gpu):.1f} ns a sample")


def pack_mnist(source: str, file: Path) -> None:
    from lgn_lightning.data import ImageDataModule

    data = ImageDataModule(source, val_fraction=0)
    data.setup()
    arrays: dict[str, Any] = {
        name: [part.numpy() for part in split.take(slice(None))] for name, split in data.splits.items()
    }
    np.savez_compressed(
        file,
        **{f"{name}_{kind}": parts[i] for name, parts in arrays.items() for i, kind in enumerate(["images", "labels"])},
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--mnist", type=Path, default=Path("runs/mnist.npz"))
    parser.add_argument("--pack-mnist", metavar="FOLDER_OR_HUB_ID")
    options = parser.parse_args()
    if options.pack_mnist:
        options.mnist.parent.mkdir(parents=True, exist_ok=True)
        return pack_mnist(options.pack_mnist, options.mnist)
    if not torch.cuda.is_available():
        raise SystemExit("torch sees no GPU")
    announce(torch.device("cuda"))
    for part in options.parts:
        print(f"== {part}", flush=True)
        mnist(options.mnist) if part == "mnist" else {"parity": parity, "sanitizer": sanitizer, "speed": speed}[part]()
    return None


if __name__ == "__main__":
    main()
