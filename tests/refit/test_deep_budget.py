"""A budget keeps trained layers under a new top where that validates better."""

import numpy as np
import pandas as pd
import pytest
import torch
from support import quiet_trainer

from lgn_lightning import GroupSum, ImageEncoder, LogicClassifier, LogicRegressor, LutLayer, load_circuit
from lgn_lightning.callbacks import Budget, Discretise
from lgn_lightning.circuit import Stage
from lgn_lightning.data import ArrayDataModule, DigitsDataModule, TableDataModule
from lgn_lightning.export import CompiledC
from lgn_lightning.export.costs import measure_costs
from lgn_lightning.nn.architecture import assemble
from lgn_lightning.refit.hidden import Hidden

BITS = np.random.default_rng(0).random((4000, 12)) < 0.5
PARITY = BITS.sum(1) % 2


def fitted(model, data, steps=1, **budget):
    export = Discretise()
    quiet_trainer(max_steps=steps, callbacks=[Budget(**budget), export]).fit(model, data)
    return export.model


def parity_layers():
    """The parities of both halves of the bits, among random nodes. No sum of six-input tables beats a guess."""
    generator, layer = np.random.default_rng(1), LutLayer(12, 400, wiring="random")
    tables, wires = generator.integers(2**63, size=400, dtype=np.uint64), generator.integers(12, size=(6, 400))
    tables[:100] = 0x6996966996696996
    wires[:, :100] = np.tile(np.arange(12).reshape(2, 6).T, 50)
    layer.from_stages([Stage(12, tables, wires)])
    return [layer, {"type": "LogicLayer", "out_features": 400}]


def layer_types(model):
    return [one["type"] for one in model.describe()["layers"][1:-1]]


@pytest.mark.parametrize("limits", [{"luts": 40}, {"flash": 3000}])
def test_a_rule_that_needs_depth_gets_it_within_the_budget(limits, tmp_path):
    budget = {f"max_{name}": most for name, most in limits.items()}
    model = fitted(LogicClassifier(layers=parity_layers()), ArrayDataModule(BITS, PARITY, val_fraction=0.2), **budget)
    circuit = load_circuit(model.save_pretrained(tmp_path))
    assert layer_types(model)[0] == "LutLayer" and layer_types(model)[-1] == "LookupLayer"
    assert circuit.predict(BITS).tolist() == PARITY.tolist()
    assert circuit.fingerprint == LogicClassifier.from_pretrained(tmp_path).to_circuit().fingerprint
    costs = measure_costs(circuit)
    assert all(getattr(costs, name) <= most for name, most in limits.items())
    CompiledC(circuit).verify(circuit.encoding.prepare(BITS))


@pytest.mark.parametrize(
    ("kind", "task", "targets", "score"),
    [
        (LogicRegressor, "regression", {"y": 5.0 + 3 * PARITY}, "r2"),
        (LogicClassifier, "multilabel", {"odd": PARITY, "even": 1 - PARITY}, "micro_f1"),
    ],
)
def test_other_tasks_get_depth_too(kind, task, targets, score):
    frame = pd.DataFrame(BITS.astype(int)).add_prefix("bit").assign(**targets)
    data = TableDataModule(frame, list(targets), task=task, val_fraction=0.2)
    model = fitted(kind(layers=parity_layers()), data, max_flash=4000)
    assert layer_types(model)[0] == "LutLayer" and model.report["test"][score] > 0.95
    assert model.to_circuit().costs().flash <= 4000


def test_rows_that_the_layers_have_trained_on_do_not_choose_them():
    model = fitted(LogicClassifier(layers=parity_layers()), ArrayDataModule(BITS, PARITY, val_fraction=0), max_luts=40)
    assert layer_types(model) == ["LookupLayer"]


def test_one_layer_wins_over_a_convolution_that_has_not_learned():
    layers = [
        {"type": "LogicConv2d", "out_channels": 2},
        {"type": "OrPool2d"},
        {"type": "LogicLayer", "out_features": 100},
    ]
    model = fitted(LogicClassifier(layers=layers), DigitsDataModule(), max_luts=400)
    assert layer_types(model) == ["LookupLayer"] and model.report["test"]["accuracy"] > 0.85


@pytest.mark.parametrize("top", [[], [{"type": "LogicLayer", "out_features": 43}]])
def test_hidden_bits_are_the_layers_own(top, device):
    below = [{"type": "LogicConv2d", "out_channels": 5}, {"type": "OrPool2d"}]
    layers = list(assemble([ImageEncoder((9, 9), 2), *below, *top, GroupSum(1)]).to(device))[:-1]
    images = torch.randint(256, (700, 1, 9, 9), dtype=torch.uint8)
    expected = torch.nn.Sequential(*layers).eval()(images.to(device)) > 0.5
    assert torch.equal(Hidden(layers, device).bits(images), expected.cpu())
