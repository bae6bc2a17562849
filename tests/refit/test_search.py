"""The native search against its twin, bit for bit."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from lgn_lightning.refit import native, twin
from lgn_lightning.refit.job import Nodes, Sweep


def problem(seed, rows, columns, features, classes):
    generator = np.random.default_rng(seed)
    values = generator.integers(256, size=(rows, columns), dtype=np.uint8)
    tests = np.column_stack(
        [generator.integers(columns, size=features), np.sort(generator.integers(256, size=(features, 2)))]
    )
    labels = (values[:, 0] // 64 + (values[:, -1] > 99) + (generator.random(rows) < 0.1)) % classes
    return values, tests, Sweep(labels, generator.uniform(0, 15, rows), np.array([0, 1, 2, 0, 3, 1, 2]), seed, 2.5)


@pytest.mark.parametrize("fan_in", range(2, 7))
@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ((1, 1, 1, 2), {}),
        ((37, 3, 9, 1), {"shrink": 0}),
        ((513, 8, 511, 3), {"share": 60, "opening": 9, "searches": 3}),
        ((1500, 21, 1100, 7), {"tiles_searched": 2, "searches": 7, "first_row": 999}),
        ((9000, 9, 70, 2), {"tau": 0.1}),
        ((3000, 4, 513, 2), {"most_entries": 500, "tiles_searched": 5, "share": 1}),
    ],
    ids=str,
)
def test_a_sweep_equals_its_twin(fan_in, shape, settings):
    values, tests, sweep = problem(fan_in, *shape)
    results = []
    for backend in (native, twin):
        bits, nodes = backend.Bits(values, tests), Nodes.none(shape[3], fan_in)
        for again in range(2):
            nodes = bits.sweep(nodes, replace(sweep, **settings, seed=2**32 - 1 - again))
        results.append([nodes.wires.tolist(), nodes.tables.tolist(), bits.votes(nodes).tolist()])
    assert results[0] == results[1]


def test_the_threads_change_nothing():
    values, tests, sweep = problem(0, 20_000, 12, 600, 5)
    before, results = torch.get_num_threads(), []
    try:
        for threads in (1, 2, 7):
            torch.set_num_threads(threads)
            nodes = native.Bits(values, tests).sweep(Nodes.none(5, 6), replace(sweep, order=np.arange(300)))
            results.append(nodes.wires.tobytes() + nodes.tables.tobytes())
    finally:
        torch.set_num_threads(before)
    assert len(set(results)) == 1
    assert native.Bits(values, tests, False).votes(nodes).tolist() == twin.Bits(values, tests).votes(nodes).tolist()
