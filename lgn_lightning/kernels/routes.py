"""The checked wires of a layer or a stack, in the order that the kernels follow (`ops/cpu/route.cpp`).

Kernels read no other indices, so no edit of a buffer of wires can send them out of bounds.
"""

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

from .build import library
from .checksum import checksum

_recordings: list[list[Callable[[], bool]]] = []


class _Plan(NamedTuple):
    state: tuple[object, ...]
    contents: tuple[object, ...]
    lists: Tensor


class _Planner:
    """Calls a native planner, and again only when the wires have changed."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._plans: dict[tuple[int, ...], _Plan] = {}

    def __call__(self, wires: Sequence[Tensor], inputs: int, verify: bool = True) -> Tensor:
        """Edits through `.data` leave no trace on a tensor, so on the CPU `verify` looks at the contents too."""
        lists = self._planned(wires, inputs, verify)
        if _recordings and verify:
            _recordings[-1].append(lambda: self._planned(wires, inputs, verify) is lists)
        return lists

    def _planned(self, wires: Sequence[Tensor], inputs: int, verify: bool) -> Tensor:
        known = self._plans.get(key := tuple(map(id, wires)))
        state = (inputs, *[(one.data_ptr(), 0 if one.is_inference() else one._version) for one in wires])
        if known and known.state == state and not (verify and wires[0].is_cpu):
            return known.lists
        # DDP writes the same wires over them at every step.
        contents = (inputs, [one.shape for one in wires], wires[0].device, checksum(*wires))
        if known and known.contents == contents:
            lists = known.lists
        else:
            with torch.inference_mode(False):
                fresh = getattr(library("cpu"), self._name)([one.cpu().contiguous() for one in wires], inputs)
                # In place where it fits, so that a CUDA graph follows the new wires.
                fits = known and known.contents[:-1] == contents[:-1]
                lists = known.lists.copy_(fresh) if known and fits else fresh.to(wires[0].device)
        for one in () if known else wires:
            weakref.finalize(one, self._plans.pop, key, None)
        self._plans[key] = _Plan(state, contents, lists)
        return lists


route, readers = _Planner("route"), _Planner("readers")


@contextmanager
def recorded_plans() -> Iterator[list[Callable[[], bool]]]:
    """A call for each plan used meanwhile. It brings the plan up to date, and says whether that lies where it did."""
    _recordings.append([])
    try:
        yield _recordings[-1]
    finally:
        _recordings.pop()
