"""The search, in terms of a circuit's stages."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from ..circuit import Stage
from . import native, twin
from .growth import Growth
from .hidden import Hidden
from .job import LINE_BITS, MOST_UNITS, AddUp, Nodes, Sweep
from .objective import Objective

_UNITS, _SHRINK, _SHARE, _OPENING, _THOROUGH_TILES = 8, 1, 128, 8, 6
_HEAVIEST_ROW = 2
_MOST_BITS, _MOST_SCORES, _MOST_ROWS = 2**32, 2**26, 2**18


def _reversed(tables: np.ndarray, fan_in: int) -> np.ndarray:
    """Between a stage's order of entries and the search's."""
    bits = np.unpackbits(tables.astype(">u8").reshape(-1, 1).view(np.uint8), axis=1, bitorder="big")
    return np.packbits(bits, axis=1, bitorder="little").view("<u8").reshape(tables.shape) >> np.uint64(64 - 2**fan_in)


class Search:
    """For a network that ends in a `LookupLayer` and a `GroupSum`. Only `install` changes the network.

    Args:
        network: Its layers below the tables give the candidate bits.
        searches: The wires that each table chooses again in a sweep.
        add_up, rank, processes: Where several processes each hold some of the rows.
        opening: As in `Sweep`.
        is_thorough: Look at more of the candidates. That suits a small layer on many rows, which cannot overfit.
    """

    def __init__(
        self,
        network: nn.Sequential,
        objective: Objective,
        searches: int = 1,
        add_up: AddUp | None = None,
        rank: int = 0,
        processes: int = 1,
        opening: int = _OPENING,
        is_thorough: bool = False,
    ) -> None:
        self._network: Any = network
        self._objective, self._processes = objective, processes
        parts: list[Any] = list(network)
        *below, self._layer, head = parts
        self.classes, self.tau, self._bits = head.classes, head.tau, self._layer.in_features
        self._searches, self._add_up, self._rank, self._opening = searches, add_up, rank, opening
        self._hidden = Hidden(below, self._layer.wires.device) if len(below) > 1 else None
        tests = self._hidden.tests if self._hidden else np.insert(below[0].encoding.tests.astype(int), 3, 255, axis=1)
        # A search looks at some tiles of bits, so each tile must be a fair sample of them all.
        self._bit_at = np.random.default_rng(0).permutation(self._bits)
        self._tests = tests[self._bit_at]
        self._tiles = max(-(-self._bits // (4 * LINE_BITS)), _THOROUGH_TILES if is_thorough else 2)
        self._share = 256 if is_thorough else _SHARE

    @property
    def most_rows(self) -> int:
        """Those that one sweep takes, which bounds its memory."""
        return max(min(_MOST_ROWS, _MOST_BITS // self._bits, _MOST_SCORES // self.classes), LINE_BITS)

    def nodes(self) -> Nodes:
        """Those of the layer, or none if it is yet to be fitted."""
        (stage,) = self._layer.to_stages()
        if not (stage.tables.any() or stage.wires.any()):
            return Nodes.none(self.classes, stage.fan_in)
        wires = np.argsort(self._bit_at)[stage.wires[::-1]].reshape(stage.fan_in, self.classes, -1)
        tables = _reversed(stage.tables, stage.fan_in).reshape(self.classes, -1)
        return Nodes(wires.T.astype(np.int32, order="C"), tables.T.copy())

    def growth(self, most: int | None, rows_are_fresh: bool, inherited: int) -> Growth:
        """`most` are the rounds that the user asked for, and `inherited` those from before this fit."""
        return Growth.planned(most, self.tau, rows_are_fresh)

    def is_complete(self, nodes: Nodes, growth: Growth) -> bool:
        """Whether another sweep could change nothing."""
        return False

    def install(self, nodes: Nodes) -> None:
        self._layer.from_stages(self.stages(nodes))

    def stages(self, nodes: Nodes) -> list[Stage]:
        wires = self._bit_at[nodes.wires.T.reshape(nodes.wires.shape[2], -1)[::-1]]
        return [Stage(self._bits, _reversed(nodes.tables.T.ravel(), len(wires)), wires)]

    def pack(self, rows: torch.Tensor, for_search: bool = True) -> Any:
        """The candidate bits of a batch."""
        values = self._hidden.packed(rows) if self._hidden else rows.flatten(1).cpu().numpy()
        backend = native if native.library() else twin
        return backend.Bits(values, self._tests, for_search)

    def scores(self, bits: Any, nodes: Nodes) -> np.ndarray:
        """[rows, sums], as the network would give them."""
        return bits.votes(nodes) / self.tau

    def sweep(self, nodes: Nodes, rounds: int, batch: Sequence[torch.Tensor], seed: int) -> Nodes:
        """Adds rounds until there are so many, and fits the earlier ones again."""
        rows, labels, weights = batch[0], batch[1].cpu().numpy(), self._objective.row_weights(batch)
        heaviest = 1 if self._objective.class_weights is None else self._objective.class_weights.max()
        if len(batch) > 2:
            # A row has only so many units, so a heavy one is taken several times.
            copies = np.ceil(batch[2].cpu().numpy() / _HEAVIEST_ROW).astype(int)
            taken = np.arange(len(labels)).repeat(copies)
            rows, labels, weights = rows[torch.from_numpy(taken)], labels[taken], (weights / copies.clip(1))[taken]
            heaviest *= _HEAVIEST_ROW
        units = (weights * min(_UNITS, MOST_UNITS / heaviest)).clip(max=MOST_UNITS)
        order = np.r_[len(nodes) : rounds, : len(nodes)]
        return self.pack(rows).sweep(
            nodes, replace(self._settings(seed, len(labels)), labels=labels, units=units, order=order)
        )

    def take_back(self, nodes: Nodes, batch: Sequence[torch.Tensor], seed: int, inherited: int) -> Nodes:
        """As many nodes, for rows that include those that have judged them."""
        return self.sweep(nodes, len(nodes), batch, seed) if len(nodes) > 1 else nodes

    def _settings(self, seed: int, rows: int) -> Sweep:
        none = np.zeros(0, np.int32)
        own = self._searches, self._tiles, self._share, _SHRINK, self._opening
        return Sweep(none, none, none, seed % 2**31, self.tau, *own, first_row=self._rank * rows, add_up=self._add_up)
