"""Each kind of layer, through training, saving, reloading, each export and an explanation."""

import json

import pytest
import torch
from support import needs, shell

from benchmarks.cards import write_card
from lgn_lightning import LogicClassifier, load_circuit
from lgn_lightning.data import DigitsDataModule
from lgn_lightning.export import CompiledC

DENSE = {"type": "LogicLayer", "out_features": 400}
CONV = {"type": "LogicConv2d", "out_channels": 12, "depth": 2, "padding": 1}
TABLES = {"type": "LutLayer", "out_features": 200}
POOL = {"type": "OrPool2d"}
MODELS = {
    "fixed": {"layers": [DENSE, DENSE]},
    "truth table": {"layers": [DENSE, DENSE], "parametrisation": "truth_table", "tnorm": "zadeh"},
    "learned": {"layers": [DENSE, DENSE], "wiring": "learned", "candidates": 6},
    "learned, stochastic": {"layers": [DENSE], "wiring": "learned", "sampler": "gumbel", "tnorm": "lukasiewicz"},
    "conv": {"layers": [CONV, POOL, DENSE], "weight_decay": 0.01},
    "conv, stochastic": {
        "layers": [{**CONV, "out_channels": 40, "stride": 2, "groups": 2}, DENSE],
        "sampler": "gumbel",
    },
    "conv, truth table": {"layers": [{**CONV, "out_channels": 80}, POOL], "parametrisation": "truth_table"},
    "tables": {"layers": [{**TABLES, "fan_in": 4}, TABLES], "init": "gaussian"},
    "learned tables among gates": {"layers": [{**TABLES, "fan_in": 3}, DENSE], "wiring": "learned", "candidates": 6},
    "pool first": {"layers": [{**POOL, "stride": 1}, DENSE]},
}


@pytest.fixture(scope="module")
def digits():
    data = DigitsDataModule()
    data.setup()
    return data.splits["test"].take(slice(None))


@needs("cc", "iverilog")
@pytest.mark.parametrize("name", MODELS)
def test_from_training_to_every_export(name, digits, lgn, tmp_path):
    images, labels = digits
    settings = {"data_type": "digits", "model": {**MODELS[name], "lr": 0.1}, "trainer": {"max_steps": 400}}
    (tmp_path / "run.yaml").write_text(json.dumps(settings))
    lgn("fit", "--config", tmp_path / "run.yaml", "--out", tmp_path)
    model = LogicClassifier.from_pretrained(tmp_path / "model")
    assert (model.predict(images) == labels.numpy()).mean() == pytest.approx(model.report["test"]["accuracy"])
    assert model.report["test"]["accuracy"] > 0.5
    for layer in model.describe()["layers"]:
        assert all(layer[key] == value for key, value in MODELS[name].items() if key in layer)

    votes, circuit = model.predict_votes(images), load_circuit(tmp_path / "model")
    assert torch.equal((model(images) * circuit.tau).round().int(), votes)
    assert CompiledC(circuit).run(images.numpy(), one_by_one=True)[0].tolist() == votes.tolist()
    circuit.export_verilog(tmp_path, test_vectors=8)
    shell("iverilog", "-g2001", "-o", "simulation", "model_tb.v", "model.v", cwd=tmp_path)
    assert "PASS" in shell("vvp", "simulation", cwd=tmp_path).stdout

    write_card(model, tmp_path / "small", with_circuit=True)
    assert torch.equal(LogicClassifier.from_pretrained(tmp_path / "small")(images), model(images))

    explanation = circuit.explain()
    assert list(explanation.decision(images).votes.values()) == votes[0].tolist()
    assert explanation.dependence().any(1).all()
    from_card = LogicClassifier(**model.report["recipe"]["model"], encoder=model.encoder, classes=model.classes)
    assert from_card.describe()["layers"] == model.describe()["layers"]
    again = LogicClassifier.load_from_checkpoint(tmp_path / "last.ckpt", weights_only=True)
    assert again.describe() == model.describe()
    assert "of 5" in lgn(
        "fit",
        "--config",
        tmp_path / "run.yaml",
        "--pretrained",
        tmp_path / "model",
        "--trainer.max_steps",
        5,
        "--out",
        tmp_path / "more",
    )
