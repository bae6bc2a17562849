"""Runs a circuit on rows that lie on a GPU."""

from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from ..circuit import Circuit, engine
from ..circuit.encodings import Encoding
from ..circuit.schedule import compile_program
from .build import library
from .encoding import cuts_on, expand

_BITS_PER_CHUNK = 2**28
_programs: WeakKeyDictionary[Circuit, dict[torch.device, tuple[Tensor, Tensor, Tensor, int]]] = WeakKeyDictionary()


def run(circuit: Circuit, encoding: Encoding, rows: Tensor) -> tuple[Tensor, Tensor]:
    """As `circuit.engine.run`, which does the work where the device has no kernels."""
    native, device = library(rows.device.type), rows.device
    if native is None:
        votes, winners = engine.run(circuit.program, encoding, rows.numpy(force=True))
        return torch.from_numpy(votes).to(device), torch.from_numpy(winners).to(device)
    placed = _programs.setdefault(circuit, {})
    if device not in placed:
        program = compile_program(circuit.netlist, in_order=False)
        runs, operands, bias = map(torch.from_numpy, (program.runs, program.operands, program.bias))
        placed[device] = runs, operands.to(device), bias.to(device), program.slots
    if encoding.cuts:
        return native.infer.default(rows.contiguous(), cuts_on(encoding.cuts, device), *placed[device])
    # A table's bits are spelled out before they enter the kernel, so it goes a part at a time.
    parts = (expand(encoding, part).contiguous() for part in rows.split(max(512, _BITS_PER_CHUNK // encoding.bits)))
    results = [native.infer.default(part.view(torch.uint8), cuts_on((0,), device), *placed[device]) for part in parts]
    all_votes, all_winners = zip(*results, strict=True)
    return torch.cat(all_votes), torch.cat(all_winners)
