"""Oracles and makers that several test files share. The oracles use none of the library's tables."""

import os
import re
import shutil
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import Callback, Trainer

from lgn_lightning import Circuit
from lgn_lightning.circuit import Head, Stage, Target, Window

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
        fan_in = 2 if seed % 3 else int(generator.integers(1, 7))
        size = np.minimum(generator.integers(1, 4, 2), shape[1:])
        tiles = generator.random() < 0.5
        stride, padding = (size, (0, 0)) if tiles else (generator.integers(1, 3, 2), generator.integers(3, size=2))
        window, count = Window(shape, tuple(size), tuple(stride), tuple(padding)), generator.integers(1, 12)
        wires = generator.integers(window.cells, size=(fan_in, count))
        tables = generator.integers(16, size=count) if fan_in == 2 else random_tables(generator, fan_in, count)
        stages.append(Stage(np.prod(shape), tables, wires, window))
        shape = (count, *window.grid) if generator.random() < 0.8 else (window.grid[1], count, window.grid[0])
    if seed % 2:
        width, fan_in = stages[-1].outputs + stages[-1].inputs * (seed % 8 == 5), 2 if seed % 3 else 5
        stages.append(Stage(width, random_tables(generator, fan_in, 9), generator.integers(width, size=(fan_in, 9))))
    return Circuit(stages, stages[-1].outputs, encoding)


def random_tables(generator, fan_in, count):
    """Often ones that ignore an input, or are nearly constant."""
    entries = generator.random((count, 2**fan_in)) < generator.choice([0.05, 0.5, 0.5, 0.95], (count, 1))
    entries = np.take_along_axis(
        entries, np.arange(2**fan_in) | generator.choice([0, 0, 1, 5], (count, 1)) % 2**fan_in, 1
    )
    return np.array([int("".join(map(str, row.astype(int))), 2) for row in entries], np.uint64)


def random_head(generator, voters, sums, kind="classes"):
    """Unequal groups, some empty, with weights and biases of both signs."""
    groups = np.diff([0, *np.sort(generator.integers(voters + 1, size=sums - 1)), voters])
    weights = generator.choice([-300, -3, -1, 0, 1, 1, 2, 4, 5, 64], voters)
    scale = {} if kind == "classes" else {"tau": generator.uniform(1, 9, sums), "offset": generator.normal(size=sums)}
    return Head(Target(sums, kind), groups, weights, generator.integers(-20, 20, sums), **scale)


def random_table_circuit(seed, widths, sums, encoding=None, kind="classes"):
    """Tables of any fan-in that reach back over any number of stages, under a weighted head."""
    generator, stages = np.random.default_rng(seed), []
    for index, width in enumerate(widths[1:], 1):
        inputs, fan_in = sum(widths[generator.integers(index) : index]), int(generator.integers(1, 7))
        fan_in = 6 - seed % 4 if index == len(widths) - 1 else fan_in
        stages.append(
            Stage(inputs, random_tables(generator, fan_in, width), generator.integers(inputs, size=(fan_in, width)))
        )
    return Circuit(stages, random_head(generator, widths[-1], sums, kind), encoding)


def naive_votes(circuit, bits):
    """Looks each output up in its table, written out as binary digits."""
    signals = x = np.asarray(bits).astype(np.uint8)
    for stage in circuit.stages:
        cells = signals[:, -stage.inputs :, None]
        if window := stage.window:
            images = torch.tensor(cells).float().view(len(x), *window.shape)
            cells = torch.nn.functional.unfold(images, window.size, 1, window.padding, window.stride).long().numpy()
        row = sum(cells[:, wire] << place for place, wire in enumerate(stage.wires[::-1]))
        distinct, which = np.unique(stage.tables, return_inverse=True)
        digits = np.array(
            [list(map(int, f"{table:0{2 ** len(stage.wires)}b}")) for table in distinct.tolist()], np.uint8
        )
        x = digits[which[:, None], row].reshape(len(x), stage.outputs)
        signals = np.hstack([signals, x])
    head = circuit.head
    groups = np.split(x * head.weights.astype(np.int64), np.cumsum(head.groups)[:-1], 1)
    return np.stack([group.sum(1) for group in groups], 1) + head.bias


def votes_by_rules(text, x):
    """Evaluates rules whose conditions have been rewritten as `x[bit]`."""
    names, votes = {"x": x}, []
    for name, expression in re.findall(r"(t\d+) = (.*)", text):
        names[name] = eval(expression, names)
    for section in text.split("Class ")[1:]:
        gained = sum(int(count) * eval(rule, names) for count, rule in re.findall(r"\+(\d+) if (.*)", section))
        votes.append(int(re.search(r"starts with (-?\d+)", section)[1]) + gained)
    return votes


def all_inputs(count):
    return (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(bool)


INTERRUPTED = ["--trainer.callbacks+=support.Interrupt"]


class Interrupt(Callback):
    plan = None

    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        if Interrupt.plan and trainer.fit_loop.total_batch_idx + 1 == Interrupt.plan[0]:
            os.kill(os.getpid(), Interrupt.plan[1])
            Interrupt.plan = None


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
