"""A layer's route: its checked wires, in the order that the kernels follow (`ops/cpu/route.cpp`).

Kernels read no other indices, so no edit of a `wires` buffer can send them out of bounds.
"""

import weakref
from typing import NamedTuple

from torch import Tensor

from .build import library


class _Planned(NamedTuple):
    state: tuple[int, ...]
    checksum: int
    route: Tensor


_planned: dict[int, _Planned] = {}


def route(wires: Tensor, inputs: int, verify: bool = True) -> Tensor:
    """The route of these wires, planned again only when they have changed.

    Edits through `.data` leave no trace on a tensor, so on the CPU `verify` looks at the contents too.
    """
    native, known = library("cpu"), _planned.get(id(wires))
    state = (inputs, wires.data_ptr(), 0 if wires.is_inference() else wires._version)
    if known is None:
        weakref.finalize(wires, _planned.pop, id(wires), None)
    elif known.state == state:
        edited = verify and wires.is_cpu and native.checksum.default(wires.contiguous()) != known.checksum
        if not edited:
            return known.route
    on_host = wires.cpu().contiguous()
    planned = native.route(on_host, inputs).to(wires.device)
    _planned[id(wires)] = _Planned(state, native.checksum(on_host), planned)
    return planned
