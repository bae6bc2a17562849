"""A netlist's nodes as the instructions of `ops/runtime/codes.h`. A node with one reader is fused into it."""

from dataclasses import dataclass

import numpy as np

from .netlist import Netlist
from .program import FEWEST_TABLE_INPUTS, Op

_INNER_XOR, _OUTER_XOR = 3, 5


@dataclass(frozen=True)
class Instructions:
    """One row per signal, though only those of unfused nodes are run. An absent operand is signal 0."""

    codes: np.ndarray
    operands: np.ndarray
    tables: np.ndarray
    depths: np.ndarray
    """0 for a signal that is no instruction."""

    def pieces(self, signals: np.ndarray) -> np.ndarray:
        """[signals, 4]: their truth tables, 16 entries at a time."""
        return self.tables[signals].astype("<u8").view("<u2").reshape(len(signals), 4)

    def only_vote(self, netlist: Netlist) -> np.ndarray:
        """Per signal: whether it is an instruction that casts one vote, and that no other reads."""
        readers = np.bincount(self.operands[self.depths > 0].ravel(), minlength=netlist.signals)
        votes_cast = np.bincount(netlist.voters >> 1, np.bitwise_count(netlist.weights), netlist.signals)
        return (self.depths > 0) & (readers == 0) & (votes_cast == 1)


def fuse(netlist: Netlist) -> Instructions:
    first, signals = netlist.first_node, netlist.signals
    readers = np.bincount(np.concatenate([netlist.operands.ravel(), netlist.voters]) >> 1, minlength=signals)
    fusable, codes, depths = np.zeros(signals, bool), np.zeros(signals, np.uint8), np.zeros(signals, np.int32)
    operands = np.zeros((signals, max(3, len(netlist.operands))), np.int64)
    for level in netlist.level_slices:
        nodes, is_gate = np.arange(level.start, level.stop) + first, netlist.tables[level] == 0
        is_xor, x, y = netlist.is_xor[level], netlist.operands[0][level], netlist.operands[1][level]
        fused = is_gate & (fusable[x >> 1] | fusable[y >> 1])
        # The fused operand goes first. A plain AND has its inverted operand second.
        swap = np.where(fused, ~fusable[x >> 1], (x & 1) > (y & 1))
        x, y = np.where(swap, [y, x], [x, y])
        inner = np.where(is_xor, _INNER_XOR, (x & 1) + (y & 1))
        outer = np.where(is_xor, _OUTER_XOR, 1 + 2 * (x & 1) + (y & 1))
        codes[nodes] = np.where(fused, 4 * outer + codes[x >> 1], inner)
        with_child, alone = np.column_stack([operands[x >> 1, :2], y >> 1]), np.column_stack([x >> 1, y >> 1, 0 * x])
        operands[nodes, :3] = np.where(fused[:, None], with_child, alone)
        if len(tables := nodes[~is_gate]):
            operands[tables] = netlist.operands[:, tables - first].T >> 1
            codes[tables] = Op.TABLE + (operands[tables] > 0).sum(1) - FEWEST_TABLE_INPUTS
        depths[nodes] = depths[operands[nodes]].max(1) + 1
        depths[x[fused] >> 1] = 0
        fusable[nodes] = is_gate & ~fused & (readers[nodes] == 1)
    return Instructions(codes, operands, np.pad(netlist.tables, (first, 0)), depths)
