"""Regression, several labels, weights and groups, from the command to the saved model."""

import io
import json
import signal

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics
from support import INTERRUPTED, Interrupt, quiet_trainer

from lgn_lightning import LogicClassifier, LogicGateClassifier, LogicGateRegressor, LogicRegressor, load_circuit
from lgn_lightning.callbacks import Discretise, Refit
from lgn_lightning.callbacks.sweeps import rows_and_judges
from lgn_lightning.circuit import Circuit, Head, Target
from lgn_lightning.circuit.confidence import with_best_thresholds
from lgn_lightning.circuit.terms import Terms
from lgn_lightning.data import TableDataModule

METHODS = {"refit": [], "gradient": ["--model.depth", 3, "--model.width", 600, "--trainer.max_steps", 400]}


def houses(count=900, seed=0):
    generator = np.random.default_rng(seed)
    size, age = generator.uniform(20, 200, count).round(1), generator.integers(0, 90, count)
    town = generator.choice(["Oslo", "Rome", "Lima"], count)
    price = 3000 * size - 900 * age + 1e5 * (town == "Oslo") + generator.normal(0, 5000, count)
    frame = pd.DataFrame({"size": size, "age": age, "town": town, "price": price.round(2), "rate": size / 7000})
    return frame.assign(large=np.where(size > 150, "yes", "No"), old=(age > 30) * 1)


def fit(lgn, folder, target, *flags, fails=False):
    houses().to_csv(folder / "train.csv", index=False)
    houses(300, 1).to_csv(folder / "test.csv", index=False)
    others = [name for name in ("price", "rate", "large", "old") if name not in target]
    data = ["--data.path", folder / "train.csv", "--data.test_path", folder / "test.csv", "--data.target", target]
    return lgn("fit", "--config", "table", *data, "--data.ignore", str(others), "--out", folder, *flags, fails=fails)


def predicted(lgn, folder):
    return pd.read_csv(io.StringIO(lgn("predict", folder / "model", folder / "test.csv")))


def report(folder):
    return json.loads((folder / "model" / "metrics.json").read_text())


@pytest.mark.parametrize("method", METHODS)
def test_a_fractional_target_is_a_number(method, lgn, tmp_path):
    said = fit(lgn, tmp_path, "price", *METHODS[method])
    truth, numbers, scores = houses(300, 1).price, predicted(lgn, tmp_path).prediction, report(tmp_path)["test"]
    assert scores["r2"] == pytest.approx(metrics.r2_score(truth, numbers)) and scores["r2"] > 0.95
    assert scores["mae"] == pytest.approx(metrics.mean_absolute_error(truth, numbers))
    assert "Test R²" in said and "gave the same votes" in said and (tmp_path / "predictions.png").exists()
    assert "tabular-regression" in (tmp_path / "model" / "README.md").read_text()

    model = LogicRegressor.from_pretrained(tmp_path / "model")
    head = model.to_circuit().head
    assert model.predict(houses(300, 1)) == pytest.approx(numbers)
    assert np.log2(head.tau[0]) % 1 == head.offset[0] == 0
    assert f"{scores['r2']:.4f}" in lgn("test", "--config", tmp_path / "config.yaml")
    explained = lgn("explain", tmp_path / "model", tmp_path / "test.csv", "--out", tmp_path / "why")
    assert "price: size" in explained and f"Prediction: price {numbers[0]:.6g}" in explained
    with pytest.raises(ValueError, match="use LogicRegressor"):
        LogicClassifier.from_pretrained(tmp_path / "model")


def test_numbers_of_any_size_are_learned_alike(lgn, tmp_path):
    fit(lgn, tmp_path, "[price,rate]")
    expected = metrics.r2_score(houses(300, 1)[["price", "rate"]], predicted(lgn, tmp_path), multioutput="raw_values")
    assert report(tmp_path)["test"]["by_target"]["r2"] == pytest.approx(expected) and min(expected) > 0.97


@pytest.mark.parametrize(("factor", "start"), [(1e-30, 0), (1e30, 0), (1e-3, 1.7e9), (0, 5.5)])
def test_the_scale_of_a_target_does_not_matter(factor, start):
    frame = houses()
    rows, truth = frame[["size", "age", "town"]], frame.price * factor + start
    numbers = LogicGateRegressor(random_state=0).fit(rows, truth).predict(rows)
    assert np.abs(numbers - truth).mean() <= 0.06 * truth.std() + 0.002 * start * (factor == 0)


@pytest.mark.parametrize("method", METHODS)
def test_several_labels(method, lgn, tmp_path):
    said = fit(lgn, tmp_path, "[large,old]", *METHODS[method])
    truth, labels = houses(300, 1).assign(large=lambda rows: (rows.large == "yes") * 1), predicted(lgn, tmp_path)
    scores, truth = report(tmp_path)["test"], truth[list(labels)]
    assert scores["micro_f1"] == pytest.approx(metrics.f1_score(truth, labels, average="micro"))
    assert scores["by_target"]["f1"] == pytest.approx(metrics.f1_score(truth, labels, average=None))
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(truth, labels)) and scores["micro_f1"] > 0.95
    assert "  large " in said and "Prediction: " in lgn("explain", tmp_path / "model", tmp_path / "test.csv")
    assert (
        LogicClassifier.from_pretrained(tmp_path / "model").predict(houses(300, 1)).tolist() == labels.values.tolist()
    )


def test_a_rare_labels_threshold_moves_to_its_best_f1_and_its_scores_stay():
    generator, head = np.random.default_rng(0), Head(Target(1, "labels"), [1], [1], 7, 16)
    votes = generator.normal(-50, 20, (20_000, 1)).round()
    truth = generator.random(votes.shape) < head.probabilities(votes)
    moved = with_best_thresholds(head, head.scores(votes), truth, np.ones(len(votes)))
    new_votes = votes + moved.bias - head.bias
    best = max(metrics.f1_score(truth, votes > bar) for bar in range(-60, 10, 2))
    assert metrics.f1_score(truth, new_votes > 0) > best - 0.01 > metrics.f1_score(truth, votes > 0) + 0.1
    assert moved.scores(new_votes) == pytest.approx(head.scores(votes))


def test_terms_of_any_size_become_tables():
    generator = np.random.default_rng(0)
    values = generator.integers(-(2**18), 2**18, (9, 8)) >> np.arange(0, 27, 3)[:, None]
    terms = Terms(generator.integers(5, size=(9, 3)), generator.integers(2, size=(9, 8)), values, np.array([3, -4]))
    stage, head = terms.to_tables(5, Target(2, "numbers"), 1)
    bits = generator.integers(2, size=(50, 5))
    expected = np.tile(terms.bias, (50, 1))
    for wires, sums, own in zip(terms.wires, terms.sums, values, strict=True):
        cells = bits[:, wires] @ [4, 2, 1]
        expected[np.arange(50), sums[cells]] += own[cells]
    assert Circuit([stage], head).votes(bits.astype(bool)).tolist() == expected.tolist()


@pytest.mark.parametrize("target", ["price", "[large,old]"])
def test_a_fit_resumes_exactly_and_its_model_trains_further(target, lgn, tmp_path):
    for name in ("whole", "cut"):
        (tmp_path / name).mkdir()
    fit(lgn, tmp_path / "whole", target)
    Interrupt.plan = 1, signal.SIGINT
    fit(lgn, tmp_path / "cut", target, *INTERRUPTED, fails=True)
    lgn("fit", "--config", tmp_path / "cut" / "config.yaml", "--ckpt_path", tmp_path / "cut" / "last.ckpt")
    assert report(tmp_path / "cut")["fingerprint"] == report(tmp_path / "whole")["fingerprint"]
    fit(lgn, tmp_path, target, "--pretrained", tmp_path / "whole" / "model")
    before, after = (next(iter(report(folder)["test"].values())) for folder in (tmp_path / "whole", tmp_path))
    assert after > before - 0.01


@pytest.mark.parametrize(("target", "budget"), [("price", "flash"), ("price", "luts"), ("[large,old]", "flash")])
def test_a_budget_holds(target, budget, lgn, tmp_path):
    fit(lgn, tmp_path, target, f"--max-{budget}", most := 900 if budget == "flash" else 250)
    assert getattr(load_circuit(tmp_path / "model").costs(), budget) <= most
    assert next(iter(report(tmp_path)["test"].values())) > 0.9 and (tmp_path / "budget.png").exists()


def test_refit_replaces_the_top_of_a_regressor():
    data, export = TableDataModule(houses()[["size", "age", "town", "price"]], "price"), Discretise()
    quiet_trainer(max_steps=20, callbacks=[Refit(), export]).fit(LogicRegressor(2, 300), data)
    assert export.report["refit"]["before"] < export.report["refit"]["after"] == export.report["validation"]["r2"]


def test_a_regressor_trains_on_a_loader_of_your_own():
    bits = torch.rand(512, 8) < 0.5
    truth, model = bits[:, :3].sum(1) - 1.5, LogicRegressor(2, 400, encoder=8, classes=1)
    quiet_trainer(max_epochs=40).fit(model, torch.utils.data.DataLoader([*zip(bits, truth, strict=True)], 128))
    assert metrics.r2_score(truth, model.predict(bits)) > 0.9


@pytest.mark.parametrize(
    ("target", "flags", "cause"),
    [
        ("age", [], "--task regression"),
        ("town", ["--task", "regression"], "finite numbers"),
        ("[old,age]", ["--task", "multilabel"], "0 or 1"),
        ("[old,large]", ["--task", "classification"], "one target"),
        ("old", ["--data.weight", "price", "--data.group", "price"], "different columns"),
        ("old", ["--data.weight", "town"], "'town' holds numbers"),
        ("price", ["--model.class_weights", "balanced"], "for classification"),
    ],
)
def test_what_cannot_be_learned_is_named(target, flags, cause, lgn, tmp_path):
    assert cause in fit(lgn, tmp_path, target, *flags, fails=True)


def test_targets_as_people_write_them(tmp_path):
    frame = houses(300)[["size", "town", "price"]]
    frame.loc[[3, 9], "price"] = np.nan
    frame.to_csv(tmp_path / "plain.csv", index=False)
    frame.rename(columns=str.upper).to_csv(tmp_path / "other.csv", sep=";", decimal=",", na_rep="n/a", index=False)
    for name in ("plain", "other"):
        data = TableDataModule(tmp_path / f"{name}.csv", "price")
        assert data.files["train"].labels[:, 0].tolist() == frame.price.dropna().tolist()
        assert data.kind == "numbers" and "2 rows" in data.omissions[0]


@pytest.mark.parametrize("settings", [{}, {"depth": 2, "width": 200, "max_steps": 300}], ids=["refit", "gradient"])
def test_weights_decide_between_rows_that_disagree(settings):
    x, is_heavy = np.repeat(np.arange(8.0), 150)[:, None], np.arange(1200) % 5 == 0
    truth, weights = (x[:, 0] > 3) ^ is_heavy, np.where(is_heavy, 20.5, 1)
    classifier, regressor = (kind(random_state=0, **settings) for kind in (LogicGateClassifier, LogicGateRegressor))
    assert classifier.fit(x, truth).predict([[0], [7]]).tolist() == [False, True]
    assert classifier.fit(x, truth, weights).predict([[0], [7]]).tolist() == [True, False]
    assert regressor.fit(x, truth, weights).predict([[0], [7]]) == pytest.approx([20.5 / 24.5, 4 / 24.5], abs=0.1)


def test_a_weight_is_no_feature_and_rows_of_none_are_left_out(lgn, tmp_path):
    frame = houses()[["size", "age", "large"]].assign(weight=lambda rows: (rows.age > 9) * rows["size"])
    frame.to_csv(tmp_path / "t.csv", index=False)
    data = ["--data.path", tmp_path / "t.csv", "--data.target", "large", "--data.weight", "weight"]
    said = lgn("fit", "--config", "table", *data, "--data.val_fraction", 0.2, "--out", tmp_path)
    assert f"{(frame.age <= 9).sum()} rows" in said and report(tmp_path)["test"]["weighted_accuracy"] > 0.95
    assert [column.name for column in load_circuit(tmp_path / "model").encoding.columns] == ["size", "age"]


@pytest.mark.parametrize("target", ["large", "price"])
@pytest.mark.parametrize("people", [3, 8, 200])
def test_a_group_stays_on_one_side_of_every_split(target, people):
    person = np.random.default_rng(0).integers(people, size=900)
    frame = houses()[["size", target]].assign(person=[f"{'Pp'[row % 2]}erson {one}" for row, one in enumerate(person)])
    data = TableDataModule(frame, target, group="person")
    borrowed = rows_and_judges(TableDataModule(frame, target, group="person", val_fraction=0))
    for splits in (data.splits.values(), borrowed):
        sides = [set(person[split.indices]) for split in splits]
        assert sum(map(len, sides)) == len(set.union(*sides)) and all(sides)
    assert len(data.splits) == 3 and data.encoder.encoding.features == 1
    assert people < 200 or len(data.splits["test"]) == pytest.approx(180, abs=8)


def test_validation_rows_come_apart_without_the_groups_that_trained():
    train, apart = (
        houses(300, seed)[["size", "large"]].assign(person=np.arange(300) // 30 + 8 * seed) for seed in (0, 1)
    )
    data = TableDataModule(train, "large", val_path=apart, group="person", test_fraction=0)
    assert (len(data.splits["train"]), data.splits["validation"].indices.tolist()) == (300, list(range(60, 300)))
    assert "60 validation rows of groups" in data.split_notes[0]


@pytest.mark.parametrize("group", [None, "person"])
def test_what_validates_is_never_held_out_to_test(group):
    train = houses()[["size", "price"]].assign(person=np.arange(900) // 30)
    apart = train[:300] if group is None else houses(300, 1)[["size", "price"]].assign(person=np.arange(300) // 30)
    data = TableDataModule(train, "price", val_path=apart, group=group)
    tested = data.splits["test"].indices
    assert tested.min() >= 300 and len(tested) >= 60
    # Nor do the test rows shape the thresholds.
    changed = train.copy()
    changed.loc[tested, "size"] *= 7
    assert TableDataModule(changed, "price", val_path=apart, group=group).encoder.encoding == data.encoder.encoding
