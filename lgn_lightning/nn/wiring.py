"""Which inputs each gate reads, or may read."""

from collections.abc import Callable, Sequence
from typing import Literal

import torch
from torch import Tensor

from ..circuit import Window

Wiring = Literal["random", "unique", "learned"]
_REACH = (1, 2, 3, 3)  # in thresholds, colours, rows and columns


def random_wires(inputs: int, gates: int, fan_in: int = 2) -> Tensor:
    """Random, but every input is read equally often, give or take one."""
    reads = torch.randperm(inputs)[torch.randperm(fan_in * gates) % inputs]
    return reads.view(fan_in, gates)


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


def dealt(options: int, hands: int, size: int) -> Tensor:
    """[hands, size], dealt from shuffled decks of the options: all come up equally often, and a hand seldom repeats."""
    decks = torch.rand(-(-hands * size // options), options).argsort(1)
    return decks.flatten()[: hands * size].view(hands, size).clone()


def nearby(wires: Tensor, image: Sequence[int], generator: torch.Generator | None = None) -> Tensor:
    """For each bit of a [thresholds, colours, height, width] image, a random one that lies close to it."""
    near = torch.zeros_like(wires)
    for place, size, reach in zip(torch.unravel_index(wires, tuple(image)), image, _REACH, strict=True):
        first, end = (place - reach).clamp(min=0), (place + reach + 1).clamp(max=size)
        near = near * size + first + torch.randint(2**30, wires.shape, generator=generator) % (end - first)
    return near


def tree_wires(window: Window, kernels: int, leaves: int, groups: int, channels_per_kernel: int) -> Tensor:
    """[kernels, leaves] cells. A kernel's leaves share a few channels of its group evenly, at different places."""
    per_group, places = window.shape[0] // groups, window.size[0] * window.size[1]
    count = min(channels_per_kernel, per_group, leaves)
    channels = torch.cat([group * per_group + dealt(per_group, kernels // groups, count) for group in range(groups)])
    which, turn = torch.arange(leaves) % count, torch.arange(leaves) // count
    cells = channels[:, which] * places + torch.rand(kernels, count, places).argsort(2)[:, which, turn % places]
    return cells.gather(1, torch.rand(kernels, leaves).argsort(1))


FIXED_WIRINGS: dict[str, Callable[[int, int], Tensor]] = {"random": random_wires, "unique": unique_wires}
