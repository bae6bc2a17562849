"""A layer's route: its checked wires, in the order that the kernels follow (`ops/cpu/route.cpp`).

Kernels read no other indices, so no edit of a `wires` buffer can send them out of bounds.
"""

from typing import NamedTuple

import numpy as np
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from .build import library


class _Planned(NamedTuple):
    route: Tensor
    state: tuple[int, int, int]
    wires: np.ndarray


_planned = WeakIdKeyDictionary()


def route(wires: Tensor, inputs: int, verify: bool = True) -> Tensor:
    """The route of these wires, planned again only when they have changed.

    Edits through `.data` leave no trace on a tensor, so on the CPU `verify` compares the contents too.
    """
    state = (inputs, wires.data_ptr(), 0 if wires.is_inference() else wires._version)
    known = _planned.get(wires)
    if known and known.state == state and not (verify and wires.is_cpu and (wires.numpy() != known.wires).any()):
        return known.route
    on_host = wires.cpu().contiguous()
    planned = library("cpu").route(on_host, inputs).to(wires.device)
    _planned[wires] = _Planned(planned, state, on_host.numpy().copy())
    return planned
