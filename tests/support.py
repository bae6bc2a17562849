"""Oracles and makers that several test files share. The oracles use none of the library's tables."""

import os
import shutil
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import Trainer

from lgn_lightning import Circuit
from lgn_lightning.circuit import Stage, Window

TNORMS = ["product", "zadeh", "lukasiewicz"]
SAMPLERS = ["softmax", "gumbel"]
AWKWARD_NAMES = [
    'say "hi"',
    "*/ x /*",
    "two\nlines",
    "Łódź 猫",
    "??/",
    "back\\",
    "$x^$",
    "%s `id` {{7*7}}",
    "<b>|[a](b)",
]


def needs(*programs):
    """CI installs them all, so there a missing one must fail, not skip."""
    absent = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(absent) and not os.environ.get("CI"), reason=f"needs {', '.join(absent)}")


def shell(*command, **options):
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result


def python(code, **environment):
    return shell(sys.executable, "-c", code, env={**os.environ, **environment})


def random_circuit(seed, widths, classes, encoding=None, gates=range(16)):
    generator = np.random.default_rng(seed)
    stages = [
        Stage(inputs, generator.choice(list(gates), width), generator.integers(inputs, size=(2, width)))
        for inputs, width in pairwise(widths)
    ]
    return Circuit(stages, classes, encoding)


def random_sliding_circuit(seed, shape, encoding=None):
    """One to four random windows, often ones that tile their input, then perhaps a dense stage."""
    generator, stages = np.random.default_rng(seed), []
    for _ in range(generator.integers(1, 5)):
        size = np.minimum(generator.integers(1, 4, 2), shape[1:])
        tiles = generator.random() < 0.5
        stride, padding = (size, (0, 0)) if tiles else (generator.integers(1, 3, 2), generator.integers(3, size=2))
        window, count = Window(shape, tuple(size), tuple(stride), tuple(padding)), generator.integers(1, 12)
        wires = generator.integers(window.cells, size=(2, count))
        stages.append(Stage(np.prod(shape), generator.integers(16, size=count), wires, window))
        shape = (count, *window.grid) if generator.random() < 0.8 else (window.grid[1], count, window.grid[0])
    if seed % 2:
        width = stages[-1].outputs
        stages.append(Stage(width, generator.integers(16, size=9), generator.integers(width, size=(2, 9))))
    return Circuit(stages, stages[-1].outputs, encoding)


def naive_votes(circuit, bits):
    """Looks each output up in its gate's number, which is its truth table."""
    x = np.asarray(bits).astype(np.int64)
    for stage in circuit.stages:
        cells = x[:, :, None]
        if window := stage.window:
            images = torch.tensor(x).float().view(len(x), *window.shape)
            cells = torch.nn.functional.unfold(images, window.size, 1, window.padding, window.stride).long().numpy()
        a, b = cells[:, stage.wires[0]], cells[:, stage.wires[1]]
        x = (stage.gates.astype(np.int64)[:, None] >> (3 - 2 * a - b) & 1).reshape(len(x), stage.outputs)
    return x.reshape(len(x), len(circuit.classes), x.shape[1] // len(circuit.classes)).sum(2)


def all_inputs(count):
    return (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(bool)


def quiet_trainer(**settings):
    defaults = {
        "logger": False,
        "enable_progress_bar": False,
        "enable_checkpointing": False,
        "enable_model_summary": False,
    }
    return Trainer(**{"accelerator": "cpu", "num_sanity_val_steps": 0, **defaults, **settings})


def people(count=400, seed=0):
    """A table whose label follows from a number, a category and a date."""
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": generator.integers(18, 80, count),
            "income": generator.uniform(100, 9000, count).round(2),
            "city": generator.choice(["Oslo", "Łódź", "New York", "NA"], count),
            "joined": (pd.Timestamp("2020-01-01") + pd.to_timedelta(generator.integers(0, 1500, count), "D")).strftime(
                "%Y-%m-%d"
            ),
        }
    )
    score = (frame.age > 45) * 1 + (frame.income > 4000) + (frame.city == "NA") + (frame.joined > "2022")
    frame.loc[::13, "income"] = np.nan
    return frame.assign(label=np.where(score >= 2, "yes", "no"))
