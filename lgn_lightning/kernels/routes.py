"""A layer's checked wires, in the order that the kernels follow (`ops/cpu/route.cpp`).

Kernels read no other indices, so no edit of a buffer of wires can send them out of bounds.
"""

import weakref
from typing import NamedTuple

from torch import Tensor

from .build import library
from .checksum import checksum


class _Plan(NamedTuple):
    state: tuple[int, ...]
    checksum: int
    lists: Tensor


class _Planner:
    """Calls a native planner, and again only when the wires have changed."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._plans: dict[int, _Plan] = {}

    def __call__(self, wires: Tensor, inputs: int, verify: bool = True) -> Tensor:
        """Edits through `.data` leave no trace on a tensor, so on the CPU `verify` looks at the contents too."""
        native, known = library("cpu"), self._plans.get(id(wires))
        state = (inputs, wires.data_ptr(), 0 if wires.is_inference() else wires._version)
        if known is None:
            weakref.finalize(wires, self._plans.pop, id(wires), None)
        elif known.state == state:
            edited = verify and wires.is_cpu and checksum(wires) != known.checksum
            if not edited:
                return known.lists
        on_host = wires.cpu().contiguous()
        lists = getattr(native, self._name)(on_host, inputs).to(wires.device)
        self._plans[id(wires)] = _Plan(state, checksum(on_host), lists)
        return lists


route, readers = _Planner("route"), _Planner("readers")
