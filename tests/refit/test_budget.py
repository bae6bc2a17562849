"""Fits to a budget, through the estimator and the command."""

import json
import pickle
import re

import numpy as np
import pytest
from support import needs, people

from lgn_lightning import LogicClassifier, LogicGateClassifier, load_circuit
from lgn_lightning.export import CompiledC, cross_tools

ROWS, FRESH = people(1500), people(600, seed=1)


def fitted(**budget):
    return LogicGateClassifier(random_state=0, **budget).fit(ROWS.drop(columns="label"), ROWS.label)


@pytest.mark.parametrize(
    "limits", [{"flash": 700}, {"instructions": 200}, {"luts": 120}, {"flash": 1500, "instructions": 300, "luts": 200}]
)
def test_the_model_fits_and_has_learned(limits, tmp_path):
    estimator = fitted(**{f"max_{name}": most for name, most in limits.items()})
    assert estimator.score(FRESH.drop(columns="label"), FRESH.label) > 0.85
    circuit = estimator.model_.to_circuit()
    assert all(getattr(circuit.costs(), name) <= most for name, most in limits.items())
    estimator.model_.save_pretrained(tmp_path)
    unpickled = pickle.loads(pickle.dumps(estimator)).model_
    for again in (
        load_circuit(tmp_path),
        LogicClassifier.from_pretrained(tmp_path).to_circuit(),
        unpickled.to_circuit(),
    ):
        assert (again.fingerprint, again.deployment) == (circuit.fingerprint, circuit.deployment)
        assert np.array_equal(again.predict_proba(FRESH), circuit.predict_proba(FRESH))
    assert "typedef float model_input" in (tmp_path / "model.h").read_text()
    CompiledC(circuit).verify(circuit.encoding.prepare(FRESH))


@pytest.mark.parametrize("name", ["flash", "instructions", "luts"])
def test_too_small_a_budget_names_the_least_that_would_do(name):
    with pytest.raises(ValueError, match=f"least that would do is --max-{name}") as refusal:
        fitted(**{f"max_{name}": 3})
    least = int(str(refusal.value).split()[-1])
    assert getattr(fitted(**{f"max_{name}": least}).model_.to_circuit().costs(), name) <= least
    with pytest.raises(ValueError, match=str(least)):
        fitted(**{f"max_{name}": least - 1})


@pytest.mark.parametrize(
    ("setting", "message"), [({"max_flash": 0}, "max_flash"), ({"input_type": "int8"}, "'income'")]
)
def test_bad_settings(setting, message):
    with pytest.raises(ValueError, match=message):
        fitted(**setting)


def test_an_input_type_alone_changes_only_the_export():
    plain, typed = (fitted(**options).model_.to_circuit() for options in ({}, {"input_type": "float32"}))
    assert typed.fingerprint == plain.fingerprint and typed.deployment.input_type == "float32"


@needs("arm-none-eabi-gcc")
def test_the_command_keeps_to_its_budget_and_says_so(lgn, tmp_path):
    said = lgn(
        "fit",
        "--config",
        "digits",
        "--trainer.max_steps",
        50,
        "--max-flash",
        2500,
        "--max-instructions=900",
        "--out",
        tmp_path,
    )
    assert "bytes of flash on a Cortex-M0+ (estimated)" in said and "A larger chip" in said
    assert (tmp_path / "budget.png").read_bytes().startswith(b"\x89PNG")
    report = json.loads((tmp_path / "model" / "metrics.json").read_text())
    measured = cross_tools.measure_on_cortex(load_circuit(tmp_path / "model"))
    assert measured["flash"] <= 2500 and measured["instructions"] <= 900 and report["test"]["accuracy"] > 0.75
    assert "--max-flash 2500 --max-instructions 900" in (tmp_path / "model" / "README.md").read_text()
    assert f"{report['estimated_costs']['flash']:,} bytes of flash" in lgn("cost", tmp_path / "model")
    scored = lgn("test", "--config", tmp_path / "config.yaml")
    assert float(re.search(r"test/accuracy +(\S+)", scored)[1]) == pytest.approx(report["test"]["accuracy"], abs=1e-4)
