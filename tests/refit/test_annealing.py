"""The search over the gates and wires of all layers."""

import itertools

import numpy as np
import pytest
import torch
from scipy.special import log_softmax
from support import naive_votes, needs, quiet_trainer, random_circuit

from lgn_lightning import Circuit, LogicClassifier
from lgn_lightning.callbacks import Discretise, SearchGates
from lgn_lightning.data import ArrayDataModule
from lgn_lightning.nn import BitEncoder
from lgn_lightning.refit.annealing import Annealing

pytestmark = needs("c++")


@pytest.mark.parametrize(("widths", "classes", "rows"), [([1, 2], 2, 1), ([9, 14, 7, 12], 3, 64), ([5, 20, 8], 4, 131)])
def test_the_energy_is_that_of_the_circuit_and_falls(widths, classes, rows):
    generator, start = np.random.default_rng(0), random_circuit(0, widths, classes)
    bits, labels = generator.random((rows, widths[0])) < 0.5, generator.integers(classes, size=rows)
    weights = generator.uniform(0.5, 2, rows)

    def energy(stages):
        logs = log_softmax(np.asarray(naive_votes(Circuit(stages, classes), bits)) / 0.7, 1)[np.arange(rows), labels]
        return 0.4 * sum((~np.isin(stage.tables, [0, 3, 5, 10, 12, 15])).sum() for stage in stages) - weights @ logs

    search = Annealing(classes, 0.7, 0.4, 2, 0.1, 500)
    stages, found = search.run(start.stages, bits, labels, weights, 1)
    assert found == pytest.approx(energy(stages))
    assert found < energy(start.stages)
    assert search.run(start.stages, bits, labels, weights, 1)[1] == found


def fit(model, **split):
    bits = torch.tensor(list(itertools.product([False, True], repeat=8)))
    data, export = ArrayDataModule(bits, bits[:, :5].sum(1) % 2, BitEncoder(8), **split), Discretise()
    quiet_trainer(max_steps=5, callbacks=[SearchGates(), export]).fit(model, data)
    return export


@pytest.mark.parametrize(("wiring", "val_fraction"), [("random", 0), ("learned", 0.1)])
def test_it_finds_a_rule_that_needs_every_layer(wiring, val_fraction, tmp_path):
    export = fit(LogicClassifier(4, 12, 0.5, wiring=wiring), val_fraction=val_fraction)
    assert export.report["test"]["accuracy"] == 1
    saved = LogicClassifier.from_pretrained(export.model.save_pretrained(tmp_path))
    assert saved.to_circuit().fingerprint == export.circuit.fingerprint


@pytest.mark.parametrize(
    ("settings", "message"), [({"method": "refit"}, "LogicLayer"), ({"width": 5000}, "up to 4,096")]
)
def test_what_it_cannot_search_is_refused_before_training(settings, message):
    with pytest.raises(ValueError, match=message):
        fit(LogicClassifier(**settings))
