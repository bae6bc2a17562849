"""How far a flipped input bit carries towards each class's votes.

It is an estimate from the circuit alone: signals are taken as independent, and each feature as equally likely to
have any of its levels.
"""

from typing import NamedTuple

import numpy as np

from ..circuit import truth
from ..circuit.encodings import Encoding
from ..circuit.netlist import Netlist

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
    on[1 : netlist.first_node] = encoding.expand(rows).mean(0).clip(0.01, 0.99)
    signals, signs = netlist.operands >> 1, 1 - 2 * (netlist.operands & 1)
    slopes, sensitivities = np.zeros(signals.shape), np.zeros(signals.shape)
    for level in netlist.level_slices:
        is_xor = netlist.is_xor[level]
        p = np.where(signs[:, level] < 0, 1 - on[signals[:, level]], on[signals[:, level]])
        both, other = p[0] * p[1], p[1::-1]
        chances = np.where(is_xor, p[0] + p[1] - 2 * both, both)
        slopes[:2, level] = signs[:2, level] * np.where(is_xor, 1 - 2 * other, other)
        sensitivities[:2, level] = np.where(is_xor, 1, other)
        if len(at := np.flatnonzero(netlist.tables[level])):
            nodes = level.start + at
            chances[at], slopes[:, nodes], sensitivities[:, nodes] = _through_tables(netlist.tables[nodes], p[:, at])
        on[netlist.first_node :][level] = chances.clip(1e-6, 1 - 1e-6)

    def carried_back(literals: np.ndarray, seeds: np.ndarray, factors: np.ndarray) -> np.ndarray:
        flow = np.bincount(literals >> 1, seeds, netlist.signals).astype(float)
        for level in reversed(netlist.level_slices):
            np.add.at(flow, signals[:, level].ravel(), (factors[:, level] * flow[netlist.first_node :][level]).ravel())
        return flow[1 : netlist.first_node]

    votes = [netlist.votes(index) for index in range(len(netlist.bias))]
    return Influence(
        np.stack([carried_back(voters, weights, sensitivities) for voters, weights in votes]),
        np.stack([carried_back(voters, weights * (1 - 2 * (voters & 1)), slopes) for voters, weights in votes]),
    )


def _through_tables(tables: np.ndarray, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The chance that each table is 1, and for each input, the mean change and mean size of change as it turns on."""
    entries, cells = truth.unpack(tables, len(chances)).astype(float), np.arange(2 ** len(chances))
    likelihood = np.ones_like(entries)
    for index, chance in enumerate(chances[:, :, None]):
        likelihood *= np.where(cells >> index & 1, chance, 1 - chance)
    changes = np.stack([entries[:, cells | 1 << i] - entries[:, cells & ~(1 << i)] for i in range(len(chances))])
    return (entries * likelihood).sum(1), (changes * likelihood).sum(2), (np.abs(changes) * likelihood).sum(2)
