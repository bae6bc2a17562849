"""The native search against its twin, bit for bit."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from lgn_lightning.refit import native, twin
from lgn_lightning.refit.job import Boost, Nodes, Sweep


def problem(seed, rows, columns, features, classes):
    generator = np.random.default_rng(seed)
    values = generator.integers(256, size=(rows, columns), dtype=np.uint8)
    tests = np.column_stack(
        [generator.integers(columns, size=features), np.sort(generator.integers(256, size=(features, 2)))]
    )
    tests = np.column_stack([tests, generator.choice([255, 255, 0xB5, 0x4E], features)])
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


def test_a_sweep_on_probabilities_equals_its_twin_and_on_certain_ones_that_on_labels():
    values, tests, sweep = problem(0, 1500, 21, 600, 5)
    soft = np.random.default_rng(0).dirichlet(np.ones(5), 1500)

    def fitted(backend, labels):
        nodes = backend.Bits(values, tests).sweep(Nodes.none(5, 4), replace(sweep, labels=labels))
        return nodes.wires.tolist(), nodes.tables.tolist()

    assert fitted(native, soft.astype(np.float32)) == fitted(twin, soft.astype(np.float32))
    assert fitted(native, np.eye(5, dtype=np.float32)[sweep.labels]) == fitted(native, sweep.labels)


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


def boosting(seed, rows, columns, features, outputs, has_curve):
    values, tests, sweep = problem(seed, rows, columns, features, 2)
    generator, chances = np.random.default_rng(seed), 1 / (1 + np.exp(-np.arange(-40, 41) / 8))
    truth = values[:, -outputs:].T.astype(int) + values[:, 0]
    curve = (np.column_stack([chances, chances * (1 - chances) / 8]) * 2**20).astype(int) if has_curve else None
    scores, weights = generator.integers(-60, 60, truth.shape), generator.integers(0, 2000, rows)
    targets = (truth > 250) * 2**20 if has_curve else 90 * truth
    return values, tests, sweep, Boost(scores, targets, weights, curve, True, 900, 77, 300, 2000)


@pytest.mark.parametrize("fan_in", [2, 5, 6])
@pytest.mark.parametrize("has_curve", [False, True])
@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (513, 8, 511, 3), (9000, 9, 1100, 1)], ids=str)
def test_boosting_equals_its_twin_on_any_number_of_threads(fan_in, has_curve, shape):
    values, tests, sweep, boost = boosting(fan_in, *shape, has_curve)
    sweep, before, results = replace(sweep, share=99, tiles_searched=2, first_row=5), torch.get_num_threads(), []
    try:
        for backend, threads in [(twin, 1), (native, 1), (native, 3)]:
            torch.set_num_threads(threads)
            bits = backend.Bits(values, tests)
            terms = bits.boost(Nodes.no_terms(shape[3], fan_in).padded(5), sweep, boost)
            again = bits.boost(terms, sweep, replace(boost, searches=False, rate=200))
            results.append([one.tolist() for one in (terms.wires, terms.tables, again.tables, bits.term_votes(again))])
    finally:
        torch.set_num_threads(before)
    assert results[0] == results[1] == results[2] and np.array_equal(again.wires, terms.wires)


def test_a_terms_cell_takes_its_share_of_the_weighted_mean():
    values, tests = np.arange(8, dtype=np.uint8)[:, None], np.array([[0, 4, 255, 255], [0, 2, 5, 255]])
    targets, weights = np.array([[10, 30, -8, -8, 0, 100, 7, 9]]), np.array([1, 3, 1, 1, 1, 0, 1, 1]) * 10**6
    terms = Nodes(np.array([[[0, 1]]], np.int32), np.zeros((1, 1, 4), np.int32))
    boost = Boost(0 * targets, targets, weights, None, False, 0, 256, 1)
    fitted = native.Bits(values, tests).boost(terms, problem(0, 8, 1, 2, 2)[2], boost)
    assert fitted.tables.tolist() == [[[25, 8, -8, 0]]]
