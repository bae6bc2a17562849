"""Simulated annealing over the tables and wires of every layer of a small network of gates (`ops/anneal`)."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ..circuit import Stage
from ..common.plain_library import load

_TEMPERATURES = 100


class _Job(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.c_void_p) for name in ("gates", "starts", "bits", "labels", "weights")),
        *((name, ctypes.c_int64) for name in ("layers", "rows", "classes", "moves", "seed")),
        *((name, ctypes.c_double) for name in ("tau", "price", "temperature")),
    ]


@cache
def library() -> Any:
    if found := load("anneal", "the search of gates"):
        found.lgn_anneal.restype = ctypes.c_double
    return found


@dataclass(frozen=True)
class Annealing:
    """The energy is the cross-entropy summed over the rows, plus a `price` for each gate that reads both its inputs."""

    classes: int
    tau: float
    price: float
    hottest: float
    coldest: float
    moves_per_gate: int

    def run(
        self, stages: Sequence[Stage], bits: np.ndarray, labels: np.ndarray, weights: np.ndarray, seed: int
    ) -> tuple[list[Stage], float]:
        """The stages with the least energy after any temperature, which may be the given ones, and that energy."""
        starts = np.cumsum([0, bits.shape[1], *(stage.outputs for stage in stages)], dtype=np.int32)
        parts = [np.vstack([stage.wires + start, stage.tables]) for stage, start in zip(stages, starts, strict=False)]
        gates = np.hstack(parts).T.astype(np.int32, order="C")
        words = np.packbits(np.pad(bits, [(0, -len(bits) % 64), (0, 0)]), 0, "little").T.copy()
        arrays = gates, starts, words, labels.astype(np.int32), weights.astype(np.float64)
        moves = -(-self.moves_per_gate * len(gates) // _TEMPERATURES)
        best, least = gates.copy(), np.inf
        # The first call only measures. Between calls, Python can be interrupted.
        for turn, temperature in enumerate([0, *np.geomspace(self.hottest, self.coldest, _TEMPERATURES)]):
            sizes = len(stages), len(bits), self.classes, moves * bool(turn), seed % 2**48 * 2**8 + turn
            job = _Job(*(one.ctypes.data for one in arrays), *sizes, self.tau, self.price, temperature)
            if (energy := library().lgn_anneal(ctypes.byref(job))) < 0:
                raise MemoryError("there is not enough memory to search the gates on so many rows")
            if energy < least:
                best, least = gates.copy(), energy
        own = np.split(best.T, starts[2:-1] - starts[1], 1)
        pairs = zip(own, starts, np.diff(starts).tolist(), strict=False)
        return [Stage(inputs, part[2], part[:2] - start) for part, start, inputs in pairs], least
