"""Refitting as users meet it: in a Trainer, on the command line and in the estimator."""

import json
import re
import signal
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from support import INTERRUPTED, Interrupt, all_inputs, naive_votes, people, quiet_trainer, shell, votes_by_rules
from torch.utils.data import DataLoader, TensorDataset

from lgn_lightning import GroupSum, LogicClassifier, LogicGateClassifier, LookupLayer, load_circuit
from lgn_lightning.callbacks import Discretise, Refit
from lgn_lightning.circuit import Circuit, Target
from lgn_lightning.data import DigitsDataModule, TableDataModule
from lgn_lightning.export import CompiledC
from lgn_lightning.nn import BitEncoder
from lgn_lightning.refit import native
from lgn_lightning.refit.job import Nodes
from lgn_lightning.refit.objective import Objective
from lgn_lightning.refit.search import Search


def fitted(model, data, *callbacks, steps=6):
    export = Discretise()
    quiet_trainer(max_steps=steps, callbacks=[*callbacks, export]).fit(model, data)
    return export.model


@pytest.mark.parametrize("fan_in", range(2, 7))
def test_the_search_the_layer_and_the_circuit_count_the_same_votes(fan_in):
    generator, bits = np.random.default_rng(fan_in), torch.tensor(all_inputs(9))
    network = torch.nn.Sequential(BitEncoder(9), LookupLayer(9, 3, fan_in), GroupSum(3))
    tables = generator.integers(2**2**fan_in, size=(7, 3), dtype=np.uint64)
    nodes = Nodes(generator.integers(9, size=(7, 3, fan_in), dtype=np.int32), tables)
    (search := Search(network, Objective(Target(3)))).install(nodes)
    expected = naive_votes(Circuit.from_module(network), bits).tolist()
    assert search.pack(bits).votes(nodes).tolist() == network(bits).tolist() == expected
    assert (search.nodes().tables == nodes.tables).all() and (search.nodes().wires == nodes.wires).all()


@pytest.mark.parametrize("fan_in", [2, 4, 6])
def test_it_learns_saves_loads_and_exports(fan_in, tmp_path):
    data = DigitsDataModule()
    model = fitted(LogicClassifier(method="refit", fan_in=fan_in, nodes=1500, tau=8), data)
    assert model.report["test"]["accuracy"] > 0.94 and model.network[-2].out_features <= 1500
    model.save_pretrained(tmp_path)
    images, _ = data.splits["test"].take(slice(None))
    votes = LogicClassifier.from_pretrained(tmp_path).predict_votes(images).tolist()
    assert votes == (model(images) * 8).round().tolist() == CompiledC(load_circuit(tmp_path)).run(images)[0].tolist()


def test_the_c_and_the_rules_hold_only_what_is_read_and_can_happen():
    frame = people(2000)
    frame["joined"] = pd.to_datetime(frame.joined)
    circuit = LogicGateClassifier(nodes=24, tau=2, random_state=0).fit(frame.drop(columns="label"), frame.label)
    circuit = circuit.model_.to_circuit()
    assert set(circuit.c_bits) <= set(circuit.stages[0].wires.ravel()) and len(circuit.c_bits) < 100
    frame.loc[::5, "age"] = np.nan  # a gap that training never saw
    rows = np.vstack([circuit.encoding.prepare(frame), circuit.encoding.random_rows(500)])
    CompiledC(circuit).verify(rows)

    names = {f"[{circuit.encoding.bit_name(bit)}]": f"x[{bit}]" for bit in range(circuit.encoding.bits)}
    text = re.sub(r"\[.*?\]", lambda found: names[found[0]], circuit.explain().rules())
    for x, expected in zip(circuit.encoding.expand(rows[-300:]).tolist(), circuit.run(rows[-300:])[0], strict=True):
        assert votes_by_rules(text, x) == expected.tolist()


def test_the_twin_finds_the_same_circuit(monkeypatch):
    def circuit():
        torch.manual_seed(0)
        return fitted(LogicClassifier(method="refit", nodes=40, tau=2), TableDataModule(people(), "label")).to_circuit()

    expected = circuit().fingerprint
    monkeypatch.setattr(native, "library", lambda: None)
    assert circuit().fingerprint == expected


def test_noise_gets_a_small_layer_and_a_fine_pattern_a_large_one():
    x = np.random.default_rng(0).random((4000, 2))
    noise, pattern = np.arange(4000) % 2, (x * 6).astype(int).sum(1) % 2
    small, large = (LogicGateClassifier(random_state=0).fit(x, y).model_.network[-2] for y in (noise, pattern))
    assert small.out_features == 240 < large.out_features


def test_rows_that_are_borrowed_to_pick_the_size_are_learned_too():
    x, y = all_inputs(7), np.random.default_rng(0).integers(2, size=128)
    assert LogicGateClassifier(random_state=0).fit(x, y).score(x, y) > 0.97


def test_class_weights_move_the_boundary():
    generator = np.random.default_rng(0)
    y = generator.random(12000) < 0.05
    x = generator.normal(y, size=(1, len(y))).T
    plain, balanced = (
        LogicGateClassifier(class_weight=weight, random_state=0).fit(x[:8000], y[:8000])
        for weight in (None, "balanced")
    )
    assert plain.predict(x[8000:][y[8000:]]).mean() < 0.1 and balanced.predict(x[8000:][y[8000:]]).mean() > 0.5


def test_tiny_and_degenerate_tables():
    x = np.arange(10.0)[:, None] / 3
    assert LogicGateClassifier().fit(x, x[:, 0] > 1.5).predict([[0], [3]]).tolist() == [False, True]
    assert LogicGateClassifier(nodes=1).fit(x, x[:, 0] > 1.5).model_.network[-2].out_features == 4
    with pytest.raises(ValueError, match="class"):
        LogicGateClassifier().fit(x, np.zeros(10))
    with pytest.raises(ValueError, match="constant"):
        LogicGateClassifier().fit(0 * x, np.arange(10) % 2)


def test_what_cannot_be_refitted_is_refused():
    with pytest.raises(ValueError, match="leave out `depth`"):
        LogicClassifier(depth=2, method="refit")
    with pytest.raises(ValueError, match="are for method='refit'"):
        LogicClassifier(nodes=100, encoder=3, classes=2)
    with pytest.raises(ValueError, match="fan_in"):
        LogicClassifier(method="refit", fan_in=7)
    loader = DataLoader(TensorDataset(torch.zeros(4, 3), torch.zeros(4).long()))
    with pytest.raises(ValueError, match="one of our DataModules"):
        quiet_trainer(max_steps=1).fit(LogicClassifier(method="refit", encoder=3, classes=2), loader)


@pytest.fixture
def table(tmp_path):
    people(1500).to_csv(tmp_path / "people.csv", index=False)
    return ["fit", "--config", "table", "--data.path", tmp_path / "people.csv", "--data.target", "label"]


@pytest.mark.parametrize(
    ("flags", "refits"),
    [
        ([], True),
        (["--model.tau", 5], True),
        (["--model.tnorm", "product"], False),
        (["--model.depth=2"], False),
        (["--config", "method/stochastic"], False),
        (["--model.method", "gradient"], False),
    ],
)
def test_the_command_refits_unless_gradient_training_is_asked_for(flags, refits, table, lgn, tmp_path):
    lgn(*table, *flags, "--trainer.max_steps", 3, "--out", tmp_path / "first")
    lgn(*table, "--pretrained", tmp_path / "first/model", "--trainer.max_steps", 3, "--out", tmp_path / "second")
    for run in ("first", "second"):
        assert LogicClassifier.from_pretrained(tmp_path / run / "model").refits == refits


def test_a_run_logs_and_resumes_to_the_same_circuit(table, lgn, tmp_path):
    lgn(*table, "--out", tmp_path / "whole")
    logged = pd.read_csv(next(tmp_path.glob("whole/logs/*/metrics.csv")))
    assert logged["train/nodes"].dropna().tolist()[:2] == [240, 480] and logged["val/accuracy"].max() > 0.95
    Interrupt.plan = 1, signal.SIGINT
    lgn(*table, *INTERRUPTED, "--out", tmp_path / "cut", fails=True)
    lgn(*table, "--ckpt_path", tmp_path / "cut/last.ckpt", "--out", tmp_path / "cut")
    whole = load_circuit(tmp_path / "whole/model")
    assert load_circuit(tmp_path / "cut/model").fingerprint == whole.fingerprint
    assert LogicClassifier.load_from_checkpoint(tmp_path / "whole/last.ckpt").refits
    assert "joined" in lgn("explain", tmp_path / "whole/model", "--out", tmp_path / "explained")


@pytest.mark.parametrize(("rows", "trained"), [(1500, 1200), (5000, 3600)])
def test_only_a_large_table_gives_up_rows_for_validation(rows, trained, table, lgn, tmp_path):
    people(rows).to_csv(tmp_path / "people.csv", index=False)
    lgn(*table, "--out", tmp_path)
    report = json.loads((tmp_path / "model/metrics.json").read_text())
    assert abs(report["data"]["training_rows"] - trained) <= 2 and ("validation" in report) == (rows > 4000)


def test_resuming_a_finished_run_keeps_its_best_sweep(table, lgn, tmp_path):
    people(1500).assign(label=np.arange(1500) % 2).to_csv(tmp_path / "people.csv", index=False)
    lgn(*table, "--trainer.max_steps", 2, "--out", tmp_path)
    lgn(*table, "--trainer.max_steps", 2, "--out", tmp_path / "again", "--ckpt_path", tmp_path / "last.ckpt")
    assert load_circuit(tmp_path / "again/model").fingerprint == load_circuit(tmp_path / "model").fingerprint
    assert json.loads((tmp_path / "again/model/metrics.json").read_text())["training"]["best_step"] == 1


def test_a_loaded_model_refits_further_on_new_data(tmp_path):
    fitted(LogicClassifier(method="refit"), TableDataModule(people(150), "label")).save_pretrained(tmp_path)
    later, unseen = LogicClassifier.from_pretrained(tmp_path), people(2000, seed=2)
    before = (later.predict(unseen) == unseen.label).mean()
    later = fitted(later, TableDataModule(people(3000, seed=1), "label"))
    assert (later.predict(unseen) == unseen.label).mean() > before + 0.01


@pytest.mark.parametrize(("kind", "score"), [("classes", "accuracy"), ("numbers", "r2")])
def test_two_processes_share_the_rows_and_agree(kind, score, tmp_path):
    shell(sys.executable, Path(__file__).with_name("two_processes.py"), tmp_path, kind, cwd=tmp_path)
    assert np.load(tmp_path / "0.npy").tolist() == np.load(tmp_path / "1.npy").tolist()
    assert json.loads((tmp_path / "model/metrics.json").read_text())["test"][score] > 0.93


CONVOLUTION = [{"type": "LogicConv2d", "out_channels": 24}, {"type": "OrPool2d"}]


@pytest.mark.parametrize("below", [[{"type": "LogicLayer", "out_features": 300}], CONVOLUTION])
def test_the_callback_replaces_the_top_where_that_validates_better(below, tmp_path):
    layers = [*below, {"type": "LogicLayer", "out_features": 100}]
    model = fitted(LogicClassifier(layers=layers), DigitsDataModule(), Refit(nodes=1200, tau=8), steps=50)
    assert model.report["refit"]["before"] < model.report["refit"]["after"] == model.report["validation"]["accuracy"]
    assert model.report["test"]["accuracy"] > 0.88
    loaded = LogicClassifier.from_pretrained(model.save_pretrained(tmp_path))
    assert [one["type"] for one in loaded.describe()["layers"][1:-1]] == [
        *(one["type"] for one in below),
        "LookupLayer",
    ]
    assert fitted(loaded, DigitsDataModule(), steps=2).report["test"]["accuracy"] > 0.88


def test_the_callback_keeps_a_better_network():
    model = fitted(LogicClassifier(2, 1000), DigitsDataModule(), Refit(nodes=20, fan_in=2), steps=300)
    assert not model.refits and model.report["refit"]["after"] < model.report["validation"]["accuracy"]
    with pytest.raises(ValueError, match="validation rows"):
        fitted(LogicClassifier(2, 100), DigitsDataModule(val_fraction=0), Refit())
