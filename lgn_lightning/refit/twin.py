"""The search in plain NumPy. It defines what `ops/refit` must compute, and runs where there is no compiler."""

from typing import Any

import numpy as np

from .job import LINE_BITS, MOST_UNITS, Boost, Nodes, Sweep

_NOT_DRAWN, _UNITS_PER_SHRINK = 0x7FFF, 2048


def _scramble(x: Any) -> Any:
    """For integers, or arrays of uint64, that stand for uint32."""
    x = x & 0xFFFFFFFF
    x = (x ^ x >> 16) * 0x85EBCA6B & 0xFFFFFFFF
    x = (x ^ x >> 13) * 0xC2B2AE35 & 0xFFFFFFFF
    return x ^ x >> 16


def _added_up(sums: np.ndarray, sweep: Sweep) -> np.ndarray:
    if sweep.add_up:
        sums = sums.astype(np.int16)
        sweep.add_up(sums.reshape(-1))
    return sums.astype(np.int64)


def _added_up_wide(numbers: np.ndarray, sweep: Sweep) -> np.ndarray:
    """Int64, as digits in base 128."""
    places = 7 * np.arange(10, dtype=np.uint64)
    digits = _added_up(numbers.astype(np.uint64)[..., None] >> places & 127, sweep)
    return (digits.astype(np.uint64) << places).sum(-1).astype(np.int64)


def _die_of(random: np.ndarray) -> np.ndarray:
    return (16 + (random >> 16) / 2**16).astype(np.float32)


class Bits:
    """As `native.Bits`."""

    def __init__(self, rows: np.ndarray, tests: np.ndarray, for_search: bool = True) -> None:
        self.rows, self.features = len(rows), len(tests)
        values = rows.T[tests[:, 0]] & tests[:, 3:].astype(np.uint8)
        self._bits = (values >= tests[:, 1:2].astype(np.uint8)) & (values <= tests[:, 2:3].astype(np.uint8))

    def _cells(self, wires: np.ndarray, rows: Any = slice(None)) -> np.ndarray:
        return sum(
            (self._bits[wire, rows].astype(np.int64) << slot for slot, wire in enumerate(wires)),
            0 * self._bits[0, rows],
        )

    def _outputs(self, nodes: Nodes, round_: int) -> np.ndarray:
        own = zip(nodes.wires[round_], nodes.tables[round_], strict=True)
        return np.stack([table >> self._cells(wires).astype(np.uint64) & 1 for wires, table in own], 1).astype(np.int32)

    def votes(self, nodes: Nodes) -> np.ndarray:
        none = np.zeros((self.rows, nodes.tables.shape[1]), np.int32)
        return sum((self._outputs(nodes, round_) for round_ in range(len(nodes))), none)

    def sweep(self, nodes: Nodes, sweep: Sweep) -> Nodes:
        fitted, rounds = nodes.padded(int(sweep.order.max()) + 1), len(nodes)
        scores = 2 * self.votes(nodes) - rounds
        for step, round_ in enumerate(sweep.order.tolist()):
            is_new, seed = round_ == rounds, _scramble(sweep.seed + _scramble(step + 1))
            prices = np.where(np.isin(np.arange(self.features), fitted.wires[:rounds]), 0, sweep.opening)
            if not is_new:
                scores -= 2 * self._outputs(fitted, round_) - 1
            for own, units in enumerate(self._units(scores, sweep, seed)):
                wires = fitted.wires[round_, own]
                fitted.tables[round_, own] = self._fit(wires, units, sweep, prices, _scramble(seed + own), is_new)
            scores += 2 * self._outputs(fitted, round_) - 1
            rounds += is_new
        return fitted

    def term_votes(self, terms: Nodes) -> np.ndarray:
        votes = np.zeros((terms.wires.shape[1], self.rows), np.int32)
        for round_, own in np.ndindex(terms.wires.shape[:2]):
            votes[own] += terms.tables[round_, own][self._cells(terms.wires[round_, own])]
        return votes

    def boost(self, terms: Nodes, sweep: Sweep, boost: Boost) -> Nodes:
        fitted, scores, weights = terms.padded(0), boost.scores.astype(np.int64), boost.weights.astype(np.int64)
        prices, sizes = np.full(self.features, sweep.opening), dict[int, int]()
        for round_, own in np.ndindex(terms.wires.shape[:2]):
            wires, values = fitted.wires[round_, own], fitted.tables[round_, own]
            means, slopes = scores[own], 1
            if boost.curve is not None:
                means, slopes = boost.curve[means.clip(-boost.reach, boost.reach) + boost.reach].T
            errors, seed = boost.targets[own] - means, _scramble(sweep.seed + _scramble(round_ + 1))
            size = int(_added_up_wide(np.abs(weights * errors).sum(keepdims=True), sweep)[0])
            # The native code knows the size of the gains only as it was one term earlier.
            scale, sizes[own] = np.float32(boost.entries / (sizes.get(own, size) + 1)), size
            if boost.searches:
                gains = (errors.astype(np.float32) * weights.astype(np.float32) * scale).clip(-MOST_UNITS, MOST_UNITS)
                die = _die_of(
                    _scramble(np.arange(self.rows, dtype=np.uint64) + sweep.first_row + _scramble(seed + own))
                )
                self._fit(wires, (gains + die).astype(np.int64) - 16, sweep, prices, _scramble(seed - own - 1), True)
            cells, sums = self._cells(wires), np.zeros((len(values), 2), np.int64)
            np.add.at(sums, cells, np.column_stack([weights * errors, weights * slopes]))
            gain, curvature = _added_up_wide(sums, sweep).T
            steps = gain.astype(float) * boost.rate / 256 / (curvature + boost.ridge)
            values[:] = steps.clip(-boost.most_value, boost.most_value).round()
            scores[own] += values[cells]
        return fitted

    def _units(self, scores: np.ndarray, sweep: Sweep, seed: int) -> list[np.ndarray]:
        """For each class, the target less the softmax, rounded to units at random."""
        below = np.maximum(scores - scores.max(1, keepdims=True), -((60 << 23) // sweep.slope))
        powers = (below * sweep.slope + (127 << 23)).astype(np.int32).view(np.float32).T
        whole = sweep.units.astype(np.float32)
        share = whole / sum(powers)
        stride = _scramble(np.arange(self.rows, dtype=np.uint64) + sweep.first_row + seed)
        units = []
        for own, power in enumerate(powers):
            die = _die_of(_scramble(stride) + own * stride & 0xFFFFFFFF)
            target = sweep.labels == own if sweep.labels.ndim == 1 else sweep.labels[:, own]
            units.append((whole * target - power * share + die).astype(np.int64) - 16)
        return units

    def _thinned(self, units: np.ndarray, sweep: Sweep, seed: int) -> tuple[np.ndarray, int]:
        """The rows that count, and their units over all processes."""
        rows = np.flatnonzero(units)
        while (total := int(_added_up_wide(np.abs(units[rows]).sum(keepdims=True), sweep)[0])) > sweep.most_entries:
            bar = (sweep.most_entries * 15 // 16 << 32) // total
            rows, seed = rows[_scramble(rows.astype(np.uint64) + sweep.first_row + seed) < bar], _scramble(seed + 1)
        return rows, total

    def _fit(
        self, wires: np.ndarray, units: np.ndarray, sweep: Sweep, prices: np.ndarray, seed: int, is_new: bool
    ) -> int:
        """Changes the wires, and returns the table."""
        (rows, total), inputs, tiles = self._thinned(units, sweep, seed), len(wires), -(-self.features // LINE_BITS)
        shrink = sweep.shrink + total // _UNITS_PER_SHRINK

        def cell_sums(read: np.ndarray) -> np.ndarray:
            return _added_up(np.bincount(self._cells(read, rows), units[rows], 2 ** len(read)), sweep)

        def worth(sums: np.ndarray) -> Any:
            return np.maximum(np.abs(sums) - shrink, 0).sum(0)

        for search in range(inputs if is_new else sweep.searches):
            slot, own_seed = search if is_new else (seed % 720 + search) % inputs, _scramble(seed + search + 1)
            others = wires[:slot] if is_new else np.delete(wires, slot)
            best, totals = -np.inf if is_new else worth(cell_sums(wires)), cell_sums(others)
            gains = (self._cells(others, rows) == np.arange(len(totals))[:, None]) * units[rows].astype(np.float32)
            if not (is_new and slot):
                first = seed % tiles if is_new else int(wires[slot]) // LINE_BITS
                turns = range(1, min(sweep.tiles_searched, tiles))
                searched = [first, *((first + 1 + (own_seed + turn) % (tiles - 1)) % tiles for turn in turns)]
            for tile in searched:
                own = slice(tile * LINE_BITS, (tile + 1) * LINE_BITS)
                ones = _added_up(gains @ self._bits[own][:, rows].T, sweep)
                features, tile_seed = np.arange(ones.shape[1]), own_seed + tile
                drawn = _scramble(features.astype(np.uint64) + (tile_seed << 9)) >> 24 < sweep.share
                net = worth(ones) + worth(totals[:, None] - ones) - prices[own] - _NOT_DRAWN * ~drawn
                chosen = (net * LINE_BITS + (features ^ tile_seed) % LINE_BITS).argmax()
                if net[chosen] > best:
                    best, wires[slot] = net[chosen], own.start + chosen
        sums, cells = cell_sums(wires), np.arange(2**inputs)
        # With little evidence, a cell follows its neighbours.
        neighbours = sum(sums[cells ^ 1 << slot] for slot in range(inputs)) * (np.abs(sums) <= shrink)
        return sum(1 << cell for cell in np.flatnonzero(inputs * sums + neighbours > 0).tolist())
