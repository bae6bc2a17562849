"""Tables as people save them give the model and the predictions of clean ones."""

import io
import unicodedata

import numpy as np
import pandas as pd
import pytest
import torch
from hub_stand_in import Repo
from support import people

from lgn_lightning import load_circuit
from lgn_lightning.data import TableDataModule, tables
from lgn_lightning.data.binning import choose_thresholds
from lgn_lightning.data.splitting import stratified
from lgn_lightning.readers import tables as table_sources

FRAME = people()
CLEAN = FRAME.to_csv(index=False)


def dates(spelling):
    return FRAME.assign(joined=pd.to_datetime(FRAME.joined).dt.strftime(spelling)).to_csv(index=False)


def money(spell, **options):
    return FRAME.assign(income=FRAME.income.map(spell, na_action="ignore")).to_csv(index=False, **options)


SAVED = {
    "semicolons and decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "spaces around cells": CLEAN.replace(",", " , "),
    "a title": "Customers of 2026\n\n" + CLEAN,
    "a padded title": "Customers,,,,\nExported,2026,,,\n,,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("no\n", "no\n\n,,,,\n", 9) + "\n\n",
    "a separator at each line's end": CLEAN.replace("\n", ",\n"),
    "a line of spaces": CLEAN.replace("no\n", "no\n   \n", 1),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "header in capitals": FRAME.rename(columns=str.upper).to_csv(index=False),
    "question marks": FRAME.to_csv(index=False, na_rep="?"),
    "N/A": FRAME.to_csv(index=False, na_rep="N/A"),
    "everything quoted": FRAME.to_csv(index=False, quoting=1),
    "a row index": FRAME.to_csv(),
    "whole numbers with decimals": FRAME.astype({"age": float}).to_csv(index=False),
    "thousands": money("${:,.2f}".format),
    "continental thousands": money(lambda value: f"{value:,.2f} €".translate({44: 46, 46: 44}), sep=";"),
    "day first": dates("%d/%m/%Y"),
    "month first": dates("%m/%d/%y"),
    "dotted dates": dates("%d.%m.%Y"),
    "named months": dates("%d %b %Y"),
    "dates with a time": dates("%Y-%m-%d 00:00:00"),
    "labels in mixed case": CLEAN.replace("yes\n", "YES\n", 20),
}


def loaded(source, target="label", **options):
    data = TableDataModule(source, target, **options)
    data.setup()
    return data


def written(folder, text, name="table.csv"):
    (folder / name).write_bytes(text.encode())
    return folder / name


def assert_same(data, expected):
    assert data.classes == expected.classes
    assert [one.thresholds for one in data.encoder.encoding.columns] == [
        one.thresholds for one in expected.encoder.encoding.columns
    ]
    for name, split in expected.splits.items():
        torch.testing.assert_close(data.splits[name].take(slice(None)), split.take(slice(None)))


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_file_trains_and_predicts_like_a_clean_one(form, table_run, lgn, tmp_path):
    path = written(tmp_path, SAVED[form], "a [b]*.csv")
    assert_same(loaded(path), loaded(FRAME))
    assert lgn("predict", table_run / "model", path, "--votes") == lgn(
        "predict", table_run / "model", table_run / "people.csv", "--votes"
    )


def test_other_sources_agree(tmp_path, monkeypatch):
    expected = loaded(FRAME)
    typed = FRAME.astype({"income": "float32", "city": "category", "joined": "datetime64[ns]", "age": "Int16"})
    typed.to_parquet(tmp_path / "table.parquet")
    FRAME.to_csv(tmp_path / "table.csv.gz", index=False)
    (tmp_path / "wide.csv").write_text(CLEAN, "utf-16")
    bare = written(tmp_path, FRAME.to_csv(index=False, header=False))
    monkeypatch.setattr(table_sources, "CHUNK_ROWS", 70)
    for source, options in [
        (typed, {}),
        (tmp_path / "table.parquet", {}),
        (tmp_path / "table.csv.gz", {}),
        (tmp_path / "wide.csv", {"encoding": "utf-16"}),
        (bare, {"header": False, "columns": list(FRAME)}),
        (bare, {"header": False, "target": "column4"}),
    ]:
        assert_same(loaded(source, **options), expected)


def test_a_hub_data_set(hub):
    file = io.BytesIO()
    FRAME.to_parquet(file)
    hub.repos["owner/people"] = Repo(private=False)
    hub.repos["owner/people"].commit({"train.parquet": file.getvalue()})
    assert_same(loaded("owner/people"), loaded(FRAME))


def test_the_sample_that_shapes_the_encoder_does_not_depend_on_chunks(monkeypatch):
    monkeypatch.setattr(tables, "FITTED_ROWS", 90)
    expected = loaded(FRAME)
    monkeypatch.setattr(table_sources, "CHUNK_ROWS", 25)
    assert_same(loaded(FRAME), expected)


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}])
def test_a_first_decimal_far_down_the_file(options, tmp_path):
    values = [*(np.arange(70_000) % 7).tolist(), 3.75]
    frame = pd.DataFrame({"x": pd.Series(values, dtype=object), "label": np.arange(70_001) % 2})
    text = frame.to_csv(index=False, sep=options.get("sep", ",")).replace(".", options.get("decimal", "."))
    data = loaded(written(tmp_path, text), thresholds={"x": [3.5, 3.9]})
    assert data.splits["train"].rows[-1].tolist() == [1]


def test_held_out_rows_do_not_shape_the_encoder():
    data = loaded(FRAME)
    changed = FRAME.copy()
    held_out = np.concatenate([data.splits[name].indices for name in ("validation", "test")])
    changed.loc[held_out, ["age", "city"]] = 500, "Atlantis"
    assert loaded(changed).encoder.encoding == data.encoder.encoding


def test_what_becomes_of_each_kind_of_column():
    generator = np.random.default_rng(0)
    extra = {
        "id": np.arange(400) + 7,
        "note": [f"text {i}" for i in range(400)],
        "same": 1,
        "void": np.nan,
        "flag": generator.random(400) < 0.5,
    }
    data = loaded(
        FRAME.assign(**extra, zip=generator.permutation(400) % 20),
        categorical=["ZIP"],
        ignore=["age"],
        max_categories=15,
    )
    kinds = {column.name: (column.kind, len(column.ranges)) for column in data.encoder.encoding.columns}
    assert kinds == {
        "income": ("number", 17),
        "city": ("category", 4),
        "joined": ("date", 16),
        "flag": ("category", 2),
        "zip": ("category", 15),
    }
    notes = "\n".join(data.notes)
    assert all(words in notes for words in ("a row number", "id or free text", "constant", "empty"))


def test_gaps_and_unseen_values_have_a_defined_meaning():
    encoding = loaded(FRAME, thresholds={"age": [30, 70], "income": [500], "joined": ["2021-06-01"]}).encoder.encoding
    rows = {
        "age": [None, 30, 30.01],
        "income": [None, 500, np.inf],
        "city": ["Atlantis", " oslo", None],
        "joined": ["2021-06-01", "2 June 2021", "2020-01-01"],
    }
    bits = encoding.expand(encoding.prepare(rows))
    assert [[encoding.bit_name(bit) for bit in np.flatnonzero(row)] for row in bits] == [
        ["age > 30", "income is missing"],
        ["city = Oslo", "joined > 2021-06-01"],
        ["age > 30", "income > 500"],
    ]


def test_codes_that_look_numeric_in_one_file_only():
    codes = pd.DataFrame({"code": ["01", "02", "A7", "10"] * 20, "label": [0, 1] * 40})
    encoding = loaded(codes).encoder.encoding
    for same in (["01", "10"], [1, 10], [1.0, 10.0]):
        assert encoding.prepare({"code": same}).tolist() == [[0], [2]]
    numeric = loaded(codes[codes.code != "A7"]).encoder.encoding
    with pytest.warns(UserWarning, match="'A7' count as missing"):
        assert np.array_equal(numeric.prepare({"code": ["01", "A7", "10"]}), numeric.prepare({"code": [1, None, 10]}))


def test_a_label_map_joins_spellings(tmp_path):
    test = written(tmp_path, CLEAN.replace("yes\n", "yes.\n"))
    with pytest.raises(ValueError, match=r"never saw: 'yes\.'.*label_map"):
        loaded(FRAME, test_path=test)
    assert (
        loaded(FRAME, test_path=test, label_map={"yes.": "yes"}).files["test"].labels.tolist()
        == (FRAME.label == "yes").tolist()
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no rows"),
        ("x,label\n", "has no rows"),
        ("x,y\n1,2\n3,4\n", "no column 'label'; the columns are 'x', 'y'"),
        ("x,label\n1,a\n2,a\n", "only one class"),
        ("x,x,label\n1,2,a\n3,4,b\n", "several columns called 'x'"),
        ('x,label\n"1,234",a\n"5,678",b\n', "decimal"),
        ("x,label\n01/02/2024,a\n03/04/2024,b\n", "day_first"),
        ("x,label\n13/02/2024,a\n02/13/2024,b\n", "same order"),
        ("x,label\n" + "".join(f"{i},c{i}\n" for i in range(1100)), "too many for classes"),
        (CLEAN.replace(str(FRAME.income[5]), "12o4"), "'income' holds numbers, but also '12o4'"),
        (CLEAN.replace("no\n", "no,extra\n", 1), r"line \d+ has 6 cells, not 5: .*extra"),
        (CLEAN.replace(",no\n", "\n", 1), "differ in length"),
    ],
    ids=lambda value: value[:30],
)
def test_what_is_ambiguous_or_wrong_is_named(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        loaded(written(tmp_path, text))


def test_prediction_goes_by_name_and_keeps_rows(table_run, lgn, tmp_path):
    circuit = load_circuit(table_run / "model")
    expected = circuit.predict(FRAME).tolist()
    assert (np.array(expected) == FRAME.label).mean() > 0.85
    shuffled = FRAME.assign(extra="x")[["extra", "joined", "city", "income", "age"]]
    output = pd.read_csv(
        io.StringIO(
            lgn("predict", table_run / "model", written(tmp_path, shuffled.to_csv(index=False)), "--probabilities")
        )
    )
    assert output.prediction.tolist() == expected
    assert output.probability_yes.to_numpy() == pytest.approx(circuit.predict_proba(FRAME)[:, 1], abs=1e-6)
    for frame in (FRAME, FRAME.drop(columns="label")):
        bare = written(tmp_path, frame.to_csv(index=False, header=False))
        assert (
            lgn("predict", table_run / "model", bare, "--no-header").split()[1:]
            == expected
            == circuit.predict(frame.to_numpy()).tolist()
        )
    assert "no column 'city'" in lgn(
        "predict", table_run / "model", written(tmp_path, CLEAN.replace("city", "town")), fails=True
    )
    assert circuit.predict(FRAME[:0]).tolist() == []


@pytest.mark.parametrize("binning", ["labels", "quantile", "uniform"])
def test_thresholds(binning):
    values = np.arange(1000.0) ** 2
    thresholds = choose_thresholds(values, (np.arange(1000) >= 937).astype(int), 3, binning)
    rows_below = np.searchsorted(values, thresholds, "right").tolist()
    if binning == "labels":
        assert any(abs(count - 937) <= 2 for count in rows_below)
    else:
        assert rows_below == {"quantile": [250, 500, 750], "uniform": [500, 707, 866]}[binning]


def test_splits_are_stratified_and_leave_every_class_a_row():
    labels = np.repeat([0, 1, 2, 3], [900, 95, 4, 1])
    kept, held = stratified(labels, 0.2, np.random.default_rng(0))
    assert np.bincount(labels[held], minlength=4).tolist() == [180, 19, 1, 0]
    assert sorted([*kept, *held]) == list(range(1000))
