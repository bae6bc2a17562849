"""Runs each kernel on a small input, for `paths` to compare across devices. It leaves torch's generators alone."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..circuit import Circuit, Stage, twin
from ..circuit.geometry import Sliding
from . import adam, engine, functional
from .relaxations import COEFFICIENTS

_WIRES, _BATCH = 48, 40


def results(device: torch.device, has_kernels: bool) -> dict[str, list[Tensor]]:
    """Outputs and gradients by name, as float32 on the CPU."""
    generator = np.random.default_rng(0)

    def eighths(*shape: int) -> Tensor:
        return torch.tensor(generator.integers(9, size=shape) / 8, dtype=torch.float32, device=device)

    def indices(*shape: int, below: int = _WIRES) -> Tensor:
        return torch.tensor(generator.integers(below, size=shape), device=device)

    def with_gradients(function: Callable[..., Tensor], *inputs: Tensor) -> list[Tensor]:
        output = function(*(value.requires_grad_() for value in inputs))
        return [output, *torch.autograd.grad(output, inputs, eighths(*output.shape).to(output))]

    table, wires = torch.tensor(COEFFICIENTS["product"], device=device), indices(2, _WIRES)

    def stack(x: Tensor, logits: Tensor, *noise: Tensor) -> Tensor:
        return functional.stack(x, [(functional.Choice(logits, table, None, *noise), wires, 1.0)] * 2, 4, 0.5)

    def sampled(logits: Tensor) -> Tensor:
        return stack(eighths(_WIRES, _BATCH) > 0.5, logits, eighths() + 1, eighths() + 1, indices())

    blend = partial(functional.blend, candidates=indices(9, 4), least=0.0, dtype=torch.float32)
    conv = partial(functional.conv, wires=indices(3, 4, below=8), window=Sliding(2, 2), pool=Sliding(2, 2, 2, 2))
    found = {
        "dense layers": with_gradients(stack, eighths(_WIRES, _BATCH), 4 * eighths(_WIRES, 16)),
        "sampled gates": with_gradients(sampled, eighths(_WIRES, 16)),
        "mixtures": with_gradients(lambda one: functional.choose(functional.Choice(one, table)), eighths(_WIRES, 16)),
        "sums": with_gradients(partial(functional.group_sum, groups=4, scale=0.5), eighths(_WIRES, _BATCH)),
        "learned wires": with_gradients(blend, eighths(_WIRES, _BATCH), eighths(9, 4)),
        "lookup tables": with_gradients(
            partial(functional.lookup, wires=indices(6, 9)), eighths(_WIRES, _BATCH), eighths(9, 64)
        ),
        "convolutions": with_gradients(conv, eighths(2, 5, 5, _BATCH), table[indices(3, 3, below=16)]),
    }
    if has_kernels or device.type == "cpu":
        found |= {"Adam": _adam(eighths(99), eighths(99)), "circuits": _votes(eighths(_BATCH, _WIRES) > 0.5)}
        found["whole steps"] = _whole_step(
            eighths(_WIRES, _BATCH), functional.Choice(eighths(_WIRES, 16), table), wires
        )
    return {name: [part.detach().float().cpu() for part in parts] for name, parts in found.items()}


def _adam(value: Tensor, gradient: Tensor) -> list[Tensor]:
    optimizer = torch.optim.AdamW([value], weight_decay=0.5, fused=True)
    adam.step(optimizer, optimizer.param_groups[0], {value: gradient}, value.new_tensor(0.25))
    return [value, *optimizer.state[value].values()]


def _whole_step(x: Tensor, choice: functional.Choice, wires: Tensor) -> list[Tensor]:
    logits, rate, stack = choice.logits.requires_grad_(), x.new_tensor(0.25), (x, [(choice, wires, 1.0)], 4, 0.5)
    optimizer = torch.optim.AdamW([logits], eps=1.0, fused=True)
    if functional.has_kernels(x.device):
        adam.StackStep(optimizer, optimizer.param_groups[0], *stack[1:])(rate, x, torch.sum)
    else:
        (gradient,) = torch.autograd.grad(functional.stack(*stack).sum(), logits)
        adam.step(optimizer, optimizer.param_groups[0], {logits: gradient}, rate)
    return [logits, *optimizer.state[logits].values()]


def _votes(bits: Tensor) -> list[Tensor]:
    generator, rows = np.random.default_rng(0), bits.view(torch.uint8)
    stages = [
        Stage(_WIRES, generator.integers(2**2**fan_in, size=_WIRES), generator.integers(_WIRES, size=(fan_in, _WIRES)))
        for fan_in in (4, 2, 2)
    ]
    circuit = Circuit(stages, 4)
    if bits.is_cpu:
        return [torch.from_numpy(twin.run(circuit.program, circuit.encoding, rows.numpy())[0])]
    return [engine.run(circuit, circuit.encoding, rows)[0]]
