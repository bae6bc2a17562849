"""Circuits of many kinds and sizes, on real and generated data, for the cost model to be fitted to."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.datasets import make_blobs

from lgn_lightning import Circuit, LogicClassifier
from lgn_lightning.circuit import Target
from lgn_lightning.data import DigitsDataModule, ImageDataModule, LogicDataModule, TableDataModule
from lgn_lightning.refit.families import Refitted, families_for, smallest_family

from .refitting import tables

_ROWS, _MOST_TABLES = 4000, 1400


def _generated(classes: int, columns: int, scale: float, seed: int) -> pd.DataFrame:
    """Whole numbers if they are scaled. Every other column has gaps."""
    x, y = make_blobs(_ROWS, columns, centers=classes, cluster_std=9, random_state=seed)
    x = (x * scale).round() if scale else x
    x[::11, ::2] = np.nan
    return pd.DataFrame(x).add_prefix("x").assign(kind=np.take(list("abcde"), y % 5 * (x[:, 1] > 0)), target=y)


def _data(folder: Path, seed: int) -> Iterator[tuple[str, LogicDataModule]]:
    frames = {name: train for name, train, _ in tables(folder)}
    frames |= {
        f"blobs {shape}": _generated(*shape, seed) for shape in [(2, 40, 300), (3, 6, 2), (4, 9, 0), (40, 12, 2)]
    }
    for name, frame in frames.items():
        yield name, TableDataModule(frame, "target", binning="mixed", task="classification")
    yield "digits", DigitsDataModule()
    yield "mnist", ImageDataModule(folder / "mnist")


def _convolution(kernels: int, size: int, depth: int) -> list[dict[str, Any]]:
    window = {"type": "LogicConv2d", "out_channels": kernels, "kernel_size": size, "depth": depth, "padding": 1}
    return [window, {"type": "OrPool2d"}, {"type": "LogicLayer", "out_features": 200}]


def circuits(folder: Path, seed: int) -> Iterator[tuple[str, Circuit]]:
    turns = count(seed)
    torch.manual_seed(seed)
    for name, data in _data(folder, seed):
        classes, batch = len(data.classes), data.splits["train"].spread(_ROWS)
        task = data.encoder, Target(classes), np.ones(classes)
        yield f"{name}, least", smallest_family(*task).sweep(None, 1, batch, seed)[1]
        for index, family in enumerate(
            [*families_for(True, True, *task), Refitted(2 + next(turns) % 4, 0.5, 8, *task)]
        ):
            sizes = (3, 8, 24, 70, 140) if isinstance(family, Refitted) else (2, 6, 14, 30)
            size = max(min(sizes[next(turns) % len(sizes)], _MOST_TABLES // classes), 2)
            yield f"{name}, family {index} of {size}", family.sweep(None, size, batch, seed)[1]
        networks: list[dict[str, Any]] = [{"depth": 1 + next(turns) % 4, "width": 100 * (1 + next(turns) % 5)}]
        networks += [
            {"layers": _convolution(*shape)} for shape in [(4, 3, 2), (9, 2, 3), (2, 5, 1)] if name == "digits"
        ]
        networks += [{"depth": 3, "width": 3000}, {"depth": 6, "width": 2000}] * (name in ("digits", "phoneme"))
        networks += [
            {"layers": _convolution(*shape)} for shape in [(8, 5, 3), (20, 1, 1), (3, 4, 4)] if name == "mnist"
        ]
        for index, network in enumerate(networks):
            model = LogicClassifier(init="gaussian", **network)
            model.prepare_for(data)
            yield f"{name}, gates {index}", model.to_circuit()
