"""How far a flipped input bit carries towards each class's votes.

It is an estimate from the circuit alone: signals are taken as independent, and each feature as equally likely to
have any of its levels.
"""

from typing import NamedTuple

import numpy as np

from ..encodings import Encoding
from ..netlist import Netlist

_SAMPLED_BITS = 2**24


class Influence(NamedTuple):
    strength: np.ndarray
    """[classes, bits]: the votes that a flip changes, either way."""
    direction: np.ndarray
    """[classes, bits]: the votes gained, on balance, when the bit turns on."""


def estimate(netlist: Netlist, encoding: Encoding) -> Influence:
    on = np.zeros(netlist.signals)
    rows = encoding.random_rows(min(2048, max(64, _SAMPLED_BITS // encoding.bits)))
    # Never quite 0 or 1, so that every path counts.
    on[1 : netlist.first_node] = encoding.expand(rows).numpy().mean(0).clip(0.01, 0.99)
    signals, signs = netlist.operands >> 1, 1 - 2 * (netlist.operands & 1)
    slopes, sensitivities = np.empty(signals.shape), np.empty(signals.shape)
    for level in netlist.level_slices:
        is_xor = netlist.is_xor[level]
        p = np.where(signs[:, level] < 0, 1 - on[signals[:, level]], on[signals[:, level]])
        both = p[0] * p[1]
        on[netlist.first_node :][level] = np.where(is_xor, p[0] + p[1] - 2 * both, both).clip(1e-6, 1 - 1e-6)
        slopes[:, level] = signs[:, level] * np.where(is_xor, 1 - 2 * p[::-1], p[::-1])
        sensitivities[:, level] = np.where(is_xor, 1, p[::-1])

    def carried_back(literals: np.ndarray, seeds: np.ndarray, factors: np.ndarray) -> np.ndarray:
        flow = np.bincount(literals >> 1, seeds, netlist.signals).astype(float)
        for level in reversed(netlist.level_slices):
            np.add.at(flow, signals[:, level].ravel(), (factors[:, level] * flow[netlist.first_node :][level]).ravel())
        return flow[1 : netlist.first_node]

    return Influence(
        np.stack([carried_back(votes, np.ones(len(votes)), sensitivities) for votes in netlist.votes]),
        np.stack([carried_back(votes, 1 - 2 * (votes & 1), slopes) for votes in netlist.votes]),
    )
