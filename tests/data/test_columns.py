"""Columns and labels mean what they say."""

import numpy as np
import pandas as pd
import pytest

from lgn_lightning import LogicGateClassifier
from lgn_lightning.data import TableDataModule

GENERATOR = np.random.default_rng(0)
BASE = pd.DataFrame({"x": GENERATOR.integers(9, size=300), "y": np.arange(300) < 150})


def columns(**extra):
    data = TableDataModule(BASE.assign(**extra), "y")
    return {column.name: column for column in data.encoder.encoding.columns}


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["250.1", "250.10", "250"], ["250", "250.1", "250.10"]),
        (["01", "1", "2"], ["01", "1", "2"]),
        (["0", "1", "1.0", "1"], [0, 1]),
        (["a", "A", "Cat", "cat", "cat"], ["A", "a", "cat"]),
    ],
)
def test_which_labels_are_one_class(labels, classes):
    data = TableDataModule(BASE.assign(y=np.resize(labels, 300)), "y")
    assert data.classes == classes
    assert data.files["train"].labels.bincount().min() >= 60


@pytest.mark.parametrize(
    ("name", "values", "is_read"),
    [
        ("year", np.arange(1700, 2000), True),
        ("built", GENERATOR.permutation(np.arange(1700, 2000)), True),
        ("depth", np.arange(100, 400), True),
        ("day", np.arange(1, 301), True),
        ("salary", np.sort(GENERATOR.choice(90_000, 300, replace=False)), True),
        ("n", np.arange(1, 301), False),
        ("n", 5000 + GENERATOR.permutation(300), False),
        ("CustomerID", GENERATOR.choice(10**8, 300, replace=False), False),
        ("patient_no", np.arange(1001, 1301), False),
        ("Unnamed: 0", np.sort(GENERATOR.choice(9000, 300, replace=False)), False),
    ],
)
def test_a_measure_is_read_and_an_id_is_not(name, values, is_read):
    assert (name in columns(**{name: values})) == is_read
    kept = TableDataModule(BASE.assign(**{name: values}), "y", keep=[name])
    assert kept.encoder.encoding.columns[1].name == name


@pytest.mark.parametrize("words", [["trace"], ["<0.5", "trace", "lost", "n.d.", "see note", ">200"], ["<LOD"] * 90])
def test_words_among_numbers_are_named_and_never_remove_the_column(words):
    dose = [*words, *GENERATOR.normal(50, 9, 300 - len(words)).round(2).astype(str)]
    with pytest.raises(ValueError, match="'dose' holds numbers, but also"):
        columns(dose=dose)
    assert TableDataModule(BASE.assign(dose=dose), "y", missing=words).encoder.encoding.columns[1].kind == "number"


def test_a_category_in_another_letter_case_is_the_same_one():
    assert columns(city=np.resize(["Oslo", "OSLO", "Oslo", "Rome"], 300))["city"].categories == ("Oslo", "Rome")


@pytest.mark.parametrize("target", [np.arange(300) % 40, np.arange(300) % 12 / 4])
def test_a_quantity_is_not_taken_for_classes_without_asking(target, lgn, tmp_path):
    BASE.assign(y=target).to_csv(tmp_path / "t.csv", index=False)
    fit = ["fit", "--config", "table", "--data.path", tmp_path / "t.csv", "--data.target", "y", "--out", tmp_path]
    assert "regression" in lgn(*fit, fails=True)
    assert "Test accuracy" in lgn(*fit, "--task", "classification", "--trainer.max_steps", 1, "--model.width", 40)


@pytest.mark.parametrize("rows", [24, 300])
def test_what_is_left_out_is_named_at_the_end_and_saved_nowhere(rows, lgn, tmp_path):
    mails = [f"person{index // 2}@example.org" for index in range(rows)]
    towns = ["Nowhere-on-Sea", *np.resize(["Oslo", "Rome"], rows - 1)]
    frame = BASE.sample(rows, random_state=0).assign(
        mail=mails, town=towns, diagnosis=towns, order_id=np.arange(rows) + 7
    )
    frame.to_csv(tmp_path / "t.csv", index=False)
    flags = [
        "--data.path",
        tmp_path / "t.csv",
        "--data.target",
        "y",
        "--data.ignore",
        "[diagnosis]",
        "--data.categorical",
        "[mail]",
    ]
    summary = lgn("fit", "--config", "table", *flags, "--trainer.max_steps", 1, "--out", tmp_path)
    assert "Column order_id was left out" in summary and """--data.keep '["order_id"]'""" in summary
    saved = b"".join(path.read_bytes() for path in [*(tmp_path / "model").iterdir(), tmp_path / "last.ckpt"])
    assert b"Oslo" in saved
    assert not [word for word in (b"example.org", b"Nowhere", b"diagnosis", b"order_id", b"mail") if word in saved]


def test_the_estimator_says_what_it_leaves_out_and_keeps_an_arrays_columns():
    frame, estimator = BASE.assign(id=np.arange(300)).drop(columns="y"), LogicGateClassifier(max_steps=1)
    with pytest.warns(UserWarning, match="'id' is left out"):
        assert estimator.fit(frame, BASE.y).model_.encoder.encoding.features == 1
    assert estimator.fit(frame.to_numpy(), BASE.y).model_.encoder.encoding.features == 2
