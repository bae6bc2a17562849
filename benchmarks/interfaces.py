"""What users call besides a training step, on models of three sizes: Python calls, then whole commands."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from lightning.pytorch import Trainer
from sklearn.datasets import load_digits

from lgn_lightning import LogicClassifier, load_circuit
from lgn_lightning.data import DigitsDataModule
from lgn_lightning.models.trainer import quiet_lightning

from .measure import announce, markdown

DEPTH, WIDTHS = 3, (3_340, 33_400, 334_000)
SAMPLES = 100_000
# A child's peak memory starts from its parent's, so the parent must be small.
_MEASURER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def _seconds(call: Callable[[], Any]) -> str:
    start = time.perf_counter()
    call()
    return f"{time.perf_counter() - start:.2f}"


def _command(*words: Any) -> str:
    """Its seconds and its peak memory."""
    command = [sys.executable, "-Sc", _MEASURER, sys.executable, *map(str, words)]
    seconds, kilobytes = map(float, subprocess.check_output(command).split())
    return f"{seconds:.1f} ({kilobytes / 1e3:,.0f})"


def commands(width: int, folder: Path) -> dict[str, str]:
    model, images = folder / "model", folder / "images.npy"
    np.save(images, np.resize(load_digits().images.astype(np.uint8), (SAMPLES, 8, 8)))
    size = ["--model.depth", DEPTH, "--model.width", width, "--model.init", "gaussian", "--trainer.max_steps", 10]
    verbs = {
        "`lgn fit`, 10 steps": ["fit", "--config", "digits", *size, "--out", folder],
        "`lgn test`": ["test", "--config", "digits", "--out", folder],
        f"`lgn predict`, {SAMPLES:,} images": ["predict", model, images],
        "`lgn export`, C": ["export", model, "--out", folder / "c"],
        "`lgn export`, Verilog": ["export", model, "--format", "verilog", "--out", folder / "verilog"],
        "`lgn explain`": ["explain", model],
        "`lgn explain`, one image": ["explain", model, images],
    }
    return {name: _command("-m", "lgn_lightning", *words) for name, words in verbs.items()}


def calls(folder: Path) -> dict[str, str]:
    model, images = LogicClassifier.from_pretrained(folder / "model"), np.load(folder / "images.npy")
    trainer = Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
    data = DigitsDataModule()
    data.setup()
    timed: dict[str, Callable[[], Any]] = {
        "`from_pretrained`": lambda: LogicClassifier.from_pretrained(folder / "model"),
        "`load_circuit`": lambda: load_circuit(folder / "model"),
        "`predict`, the first call": lambda: model.predict(images[:1]),
        f"`predict`, {SAMPLES:,} images": lambda: model.predict(images),
        "`Trainer.validate`": lambda: trainer.validate(model, data, verbose=False),
        "`save_pretrained`": lambda: model.save_pretrained(folder / "copy"),
    }
    return {name: _seconds(call) for name, call in timed.items()}


def main() -> None:
    announce()
    with tempfile.TemporaryDirectory() as root, quiet_lightning():
        folders = [Path(root, str(width)) for width in WIDTHS]
        for folder in folders:
            folder.mkdir()
        by_command = [commands(width, folder) for width, folder in zip(WIDTHS, folders, strict=True)]
        floors = {name: _command("-c", f"import {name}") for name in ("torch", "lightning")}
        calls(folders[0])
        by_call = [calls(folder) for folder in folders]
    for title, columns in [("Seconds", by_call), ("Seconds (peak MB)", by_command)]:
        header = [title, *(f"{DEPTH * width:,} gates" for width in WIDTHS)]
        print(markdown(header, [(name, *(column[name] for column in columns)) for name in columns[0]]))
    print("Importing alone:", floors)


if __name__ == "__main__":
    main()
