"""Which two inputs each gate reads."""

from typing import Literal

import torch
from torch import Tensor

Wiring = Literal["random", "unique"]


def random_wires(inputs: int, gates: int) -> Tensor:
    """Random, but every input is read equally often, give or take one."""
    reads = torch.randperm(inputs)[torch.randperm(2 * gates) % inputs]
    return reads.view(2, gates)


def unique_wires(inputs: int, gates: int) -> Tensor:
    """No pair twice: neighbours first, then pairs at distance 2, 3 and so on, in shuffled order."""
    pairs = inputs * (inputs - 1) // 2
    if not inputs // 2 <= gates <= pairs:
        raise ValueError(
            f"unique wiring of {inputs:,} inputs needs at least {inputs // 2:,} gates, to read them all, and allows "
            f"at most {pairs:,}, one for each pair; got {gates:,}. Change the width, or use wiring='random'."
        )
    # Disjoint neighbours come first, so that the narrowest layer reads every input it can.
    firsts = [torch.arange(0, inputs - 1, 2), torch.arange(1, inputs - 1, 2).flip(0)]
    chosen = [torch.stack([first, first + 1]) for first in firsts]
    count, distance = inputs - 1, 2
    while count < gates:
        first = torch.arange(inputs - distance)
        chosen.append(torch.stack([first, first + distance]))
        count, distance = count + len(first), distance + 1
    return torch.cat(chosen, 1)[:, torch.randperm(gates)]


WIRINGS = {"random": random_wires, "unique": unique_wires}
