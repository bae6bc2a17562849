"""Circuits of many kinds and sizes, on real and generated data, for the cost model to be fitted to."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.datasets import make_blobs

from lgn_lightning import Circuit, LogicClassifier
from lgn_lightning.circuit import Stage, Target
from lgn_lightning.circuit.encodings import Channel, Column, Encoding, SensorEncoding, TableEncoding
from lgn_lightning.circuit.features import NAMES, default_bank, measure
from lgn_lightning.circuit.terms import Terms
from lgn_lightning.data import DigitsDataModule, ImageDataModule, LogicDataModule, TableDataModule
from lgn_lightning.refit.families import Refitted, families_for, smallest_family
from lgn_lightning.refit.objective import Objective

from .refitting import tables

_ROWS, _MOST_TABLES = 4000, 1400
_WINDOWS_AND_CHANNELS = [
    (128, 6),
    (50, 3),
    (16, 1),
    (256, 3),
    (100, 9),
    (64, 2),
    (20, 16),
    (32, 4),
    (1000, 1),
    (125, 6),
]
_WINDOWS_AND_CHANNELS += [(8, 130), (4096, 12), (300, 5), (512, 8), (5, 2), (200, 3), (64, 24), (90, 7)]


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


def trained(folder: Path, seed: int) -> Iterator[tuple[str, Circuit]]:
    turns = count(seed)
    torch.manual_seed(seed)
    for name, data in _data(folder, seed):
        classes, batch = len(data.classes), data.splits["train"].spread(_ROWS)
        task = data.encoder, Objective(Target(classes))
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


def _terms(
    generator: np.random.Generator, encoding: Encoding, target: Target, terms: int, fan_in: int, bits: int
) -> Circuit:
    """Each cell adds to any of three or more classes. Otherwise a term keeps to one sum."""
    shape, are_classes = (terms, 2**fan_in), target.kind == "classes"
    sums = np.broadcast_to(np.arange(terms)[:, None] % len(target), shape)
    if are_classes:
        sums = generator.integers(len(target) == 2, len(target), shape)
    # As in boosting, later terms correct less.
    reach = (2 ** (bits - 1) / np.sqrt(1 + np.arange(terms) // len(target) * (bits > 4))).astype(int)[:, None]
    wires = np.array([generator.choice(encoding.bits, fan_in, replace=False) for _ in range(terms)])
    bias = generator.integers(-(2 ** (bits + 5)), 2 ** (bits + 5), len(target)) >> 4 * are_classes
    made = Terms(wires, sums, generator.integers(-reach, reach, shape), bias)
    stage, head = made.to_tables(encoding.bits, target, 2)
    return Circuit([stage], head, encoding)


def _sensor(generator: np.random.Generator, window: int, channels: int, kinds: int, one_hot: bool) -> SensorEncoding:
    """With so many kinds of feature, cut at the quantiles of random windows."""
    chosen = generator.permutation(list(NAMES))[:kinds]
    bank = [feature for feature in default_bank(window, channels) if feature.kind in chosen]
    bank = bank or default_bank(window, channels)
    columns = [Column(str(one), "number", (0,), missing=0, whole=True, span=one.span(window)) for one in bank]
    named, stride = (Channel("x"),) * channels, int(generator.integers(1, 2 * window))
    encoding = SensorEncoding(tuple(columns), window=window, stride=stride, channels=named, bank=tuple(bank))
    cuts = np.quantile(measure(bank, encoding.random_windows(64) // 8), np.linspace(0.05, 0.95, 12), 0).T
    columns = [
        replace(one, thresholds=tuple(np.unique(own)), one_hot=one_hot) for one, own in zip(columns, cuts, strict=True)
    ]
    return replace(encoding, columns=tuple(columns))


def sensors(seed: int) -> Iterator[tuple[str, Circuit]]:
    generator = np.random.default_rng(seed)
    for index, (window, channels) in enumerate(_WINDOWS_AND_CHANNELS * 8):
        kinds, classes = int(generator.choice([1, 2, 4, 7, 10, 10, 10])), int(generator.integers(2, 7))
        encoding = _sensor(generator, window, channels, kinds, index % 7 == 6)
        size, fan_in = int(generator.choice([1, 3, 6, 12, 24])), min(int(generator.integers(3, 7)), encoding.bits)
        if index % 4 < 2:
            circuit = _terms(generator, encoding, Target(classes), size, fan_in, 3)
        else:
            depth, fan_in = (2, 2) if index % 8 == 7 else (1, fan_in)
            stages = [
                Stage(
                    inputs,
                    generator.integers(2**2**fan_in, size=width, dtype=np.uint64),
                    generator.integers(inputs, size=(fan_in, width)),
                )
                for inputs, width in pairwise([encoding.bits, *[(size + 1) * classes] * depth])
            ]
            circuit = Circuit(stages, classes, encoding)
        yield f"sensor {index} of {window} x {channels}", circuit


def numbers(seed: int) -> Iterator[tuple[str, Circuit]]:
    """And labels, which are alike with small values."""
    generator = np.random.default_rng(seed)
    for index, bits in enumerate([2, 3, 4, 6, 8, 9, 12, 15] * 12):
        cuts = [np.unique(generator.integers(generator.choice([120, 30_000]), size=9)) for _ in range(3 + index % 9)]
        columns = [
            Column(
                f"x{place}", "number", tuple(own), missing=0, whole=True, span=(0, 2 ** int(own[-1]).bit_length() - 1)
            )
            for place, own in enumerate(cuts)
        ]
        target = Target(int(generator.choice([1, 1, 1, 2, 3, 5])), "labels" if bits < 4 else "numbers")
        terms, fan_in = len(target) * int(generator.choice([1, 2, 4, 8])), int(generator.integers(2, 7))
        circuit = _terms(generator, TableEncoding(tuple(columns)), target, terms, fan_in, bits)
        yield f"{len(target)} {target.kind} {index}, {terms} terms of {fan_in} and {bits} bits", circuit
