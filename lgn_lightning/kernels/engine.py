"""Runs a circuit on rows that lie on a GPU."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from ..circuit import Circuit, engine
from ..circuit.encodings import Encoding
from ..circuit.tasks import compile_tasks
from .build import library
from .paths import path_on

# The circuit keeps its encodings alive, so their ids stay theirs.
_placed: WeakKeyDictionary[Circuit, dict[tuple[int, torch.device], tuple[Any, ...]]] = WeakKeyDictionary()


def _arguments(circuit: Circuit, encoding: Encoding, device: torch.device) -> tuple[Any, ...]:
    compiled = compile_tasks(circuit.netlist)
    column, low, high = encoding.tests[compiled.inputs].T
    tests = np.column_stack([column, low, high - low, compiled.inputs])[column.argsort(kind="stable")]
    arrays = (
        tests.astype(np.int32),
        compiled.tasks,
        compiled.starts,
        compiled.operands,
        circuit.netlist.bias.astype(np.int32),
    )
    on_device = (torch.from_numpy(array).to(device) for array in arrays)
    return *on_device, torch.from_numpy(compiled.starts), encoding.features, compiled.slots


def run(circuit: Circuit, encoding: Encoding, rows: Tensor) -> tuple[Tensor, Tensor]:
    """As `circuit.engine.run`, which does the work where the device has no kernels."""
    device = rows.device
    if path_on(device) != "kernels":
        votes, winners = engine.run(circuit.program, encoding, rows.numpy(force=True))
        return torch.from_numpy(votes).to(device), torch.from_numpy(winners).to(device)
    placed, key = _placed.setdefault(circuit, {}), (id(encoding), device)
    if key not in placed:
        placed[key] = _arguments(circuit, encoding, device)
    return library(device.type).infer.default(rows.contiguous(), *placed[key])
