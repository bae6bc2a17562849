"""Streams of readings: how they are cut and split, and a fit from the command to the prediction."""

import io
import json
import signal

import numpy as np
import pandas as pd
import pytest
from hub_stand_in import WRITE_TOKEN
from support import INTERRUPTED, Interrupt

from lgn_lightning import LogicClassifier, load_circuit
from lgn_lightning.callbacks.sweeps import rows_and_judges
from lgn_lightning.data import SensorDataModule
from lgn_lightning.data.channels import scaled_channel

CUTTING = {"window": 32, "stride": 16}
FLAGS = ["--data.sequence", "run", "--data.window", 32, "--data.stride", 16]


def stream(runs=30, length=200, seed=0):
    """A motor that hums, rattles or idles."""
    generator, time, parts = np.random.default_rng(seed), np.arange(length), []
    for run in range(runs):
        power = generator.uniform(1, 3)
        x = power * np.sin(time * (0.2, 1.5, 0)[run % 3]) + generator.normal(0, 0.1, length)
        readings = {"x": x.round(3), "y": generator.integers(-50, 50, length)}
        parts.append(pd.DataFrame({"run": run, **readings, "state": ("hum", "rattle", "idle")[run % 3]}))
    return pd.concat(parts, ignore_index=True)


def rows_of(source, **options):
    data = SensorDataModule(source, "state", **CUTTING | options)
    return data.files["train"].rows.tolist(), [data.classes[label] for label in data.files["train"].labels]


def test_a_fit_predicts_each_window_as_its_scores_say(lgn, tmp_path):
    test = stream(6, seed=1)
    stream().to_csv(tmp_path / "train.csv", index=False)
    test.to_csv(tmp_path / "test.csv", index=False)
    data = ["--data.path", tmp_path / "train.csv", "--data.test_path", tmp_path / "test.csv", "--data.target", "state"]
    assert "gave the same votes" in lgn("fit", "--config", "sensor", *data, *FLAGS, "--out", tmp_path)
    said = pd.read_csv(io.StringIO(lgn("predict", tmp_path / "model", tmp_path / "test.csv", "--numbered")))
    starts = (200 * np.arange(6)[:, None] + 16 * np.arange(11)).ravel()
    assert said.line.tolist() == (starts + 33).tolist()
    scores = json.loads((tmp_path / "model" / "metrics.json").read_text())["test"]
    assert scores["accuracy"] == (said.prediction == test.state[starts].values).mean() > 0.95

    model, values = LogicClassifier.from_pretrained(tmp_path / "model"), test[["x", "y"]].to_numpy()
    windows = np.stack([values[start : start + 32] for start in starts])
    assert model.predict(test).tolist() == model.predict(windows).tolist() == said.prediction.tolist()
    assert model.predict(values[:200]).tolist() == said.prediction[:11].tolist()
    assert " of x" in lgn("explain", tmp_path / "model", tmp_path / "test.csv")
    assert f"{scores['accuracy']:.4f}" in lgn("test", "--config", tmp_path / "config.yaml")
    test[:20].to_csv(tmp_path / "short.csv", index=False)
    assert "32 readings" in lgn("predict", tmp_path / "model", tmp_path / "short.csv", fails=True)


@pytest.mark.parametrize("flags", [["--max-flash", 2000], ["--model.depth", 2, "--trainer.max_steps", 200]], ids=str)
def test_a_number_from_a_stream(flags, lgn, tmp_path):
    frame = stream(90)
    frame.assign(power=frame.groupby("run").x.transform("std")).to_parquet(tmp_path / "t.parquet")
    data = ["--data.path", tmp_path / "t.parquet", "--data.target", "power"]
    lgn("fit", "--config", "sensor", *data, *FLAGS, *flags, "--out", tmp_path)
    assert json.loads((tmp_path / "model" / "metrics.json").read_text())["test"]["r2"] > 0.9
    assert flags[0] != "--max-flash" or load_circuit(tmp_path / "model").costs().flash <= 2000


def test_a_stream_gives_the_same_windows_however_it_is_saved(tmp_path):
    frame = stream(9)
    expected = rows_of(frame, sequence="run")
    timed = frame.assign(time=np.tile(np.arange(200) / 50, 9), note="ok", row=np.arange(1800))
    side_by_side = timed.drop(columns="row").sort_values("time", kind="stable")
    timed.rename(columns=str.upper).to_csv(tmp_path / "other.csv", sep=";", decimal=",", index=False)
    for run, part in frame.groupby("run"):
        for folder, dropped in [("flat", ["run"]), (f"classes/{run} {part.state.iloc[0]}", ["run"])]:
            (tmp_path / folder).mkdir(parents=True, exist_ok=True)
            part.drop(columns=dropped).to_csv(tmp_path / folder / f"{run}.csv", index=False)
    (tmp_path / "flat" / "README.txt").write_text("Recorded in May")
    assert rows_of(side_by_side, sequence="run") == rows_of(tmp_path / "other.csv", sequence="run") == expected
    assert rows_of(timed) == rows_of(tmp_path / "flat") == rows_of(tmp_path / "classes") == expected


def test_a_folder_names_the_label_of_its_files(tmp_path):
    for run, part in stream(9).groupby("run"):
        (folder := tmp_path / ("test" if run > 5 else "train") / part.state.iloc[0]).mkdir(parents=True, exist_ok=True)
        part[["x", "y"]].to_csv(folder / f"{run}.csv", index=False)
    data = SensorDataModule(tmp_path, "state", **CUTTING)
    assert data.classes == ["hum", "idle", "rattle"] and data.files["test"].labels.bincount().tolist() == [11] * 3


def test_what_gives_no_window_is_counted():
    frame = stream(6, 96).assign(time=np.tile(np.arange(96.0), 6))
    frame.loc[40, "x"] = np.nan  # leaves stretches of 40 and 55 readings
    frame.loc[96 + 48 : 191, "time"] += 9  # and of 48 and 48
    frame.loc[192 + 90 : 287, "state"] = "hum"
    frame.loc[288, "state"] = None
    data = SensorDataModule(frame[:-70], "state", "run", **CUTTING)
    assert len(data.files["train"]) == (1 + 2) + (2 + 2) + 4 + 4 + 5
    (said,) = data.omissions
    for part in ("20 windows", "2 gaps", "1 recording shorter", "1 window without a label", "1 window with two labels"):
        assert part in said


@pytest.mark.parametrize("stride", [1, 8, 32, 40])
@pytest.mark.parametrize("sequence", ["run", None])
def test_no_reading_lies_on_both_sides_of_a_split(sequence, stride):
    frame = stream(3, 4000)
    # The last reading of this channel tells where a window ends.
    frame["place"] = np.arange(len(frame))
    options = {"window": 32, "stride": stride, "channels": ["x", "place"]}
    data, borrowing = (SensorDataModule(frame, "state", sequence, val_fraction=share, **options) for share in (0.2, 0))
    for own, splits in [(data, data.splits.values()), (borrowing, rows_and_judges(borrowing))]:
        ends = own.sample_windows[0][:, -1, 1]
        assert len(ends) == len(own.files["train"])
        sides = [set((ends[split.indices, None] - np.arange(32)).ravel()) for split in splits]
        assert sum(map(len, sides)) == len(set.union(*sides)) and min(map(len, sides)) > 500
    assert len(data.splits["test"].labels[data.splits["test"].indices].unique()) == 3


@pytest.mark.parametrize(
    ("low", "high", "formula"),
    [(-32768, 32767, "value"), (0, 65535, "(value - 32768)"), (-1.5, 2.0, "value * 4096"), (0, 2**23, "value / 1024")],
)
def test_a_channels_scale_is_stated(low, high, formula):
    channel = scaled_channel("x", values := np.array([low, high], float))
    assert channel.formula == formula
    assert channel.readings(values).tolist() == [eval(formula, {"value": value}) for value in values]
    assert channel.readings(np.array([-np.inf, 1e300])).tolist() == [-32768, 32767]


def test_small_changes_far_from_zero_are_kept():
    values = 101_325 + np.random.default_rng(0).normal(size=500)
    assert np.corrcoef(scaled_channel("pressure", values).readings(values), values)[0, 1] > 0.99999


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sequence": "run", "window": 500}, "shorter than a window of 500"),
        ({"sequence": "trial"}, "no column 'trial'"),
        ({"channels": ["x", "state"]}, "cannot be a channel"),
        ({"ignore": ["x", "y"], "sequence": "run"}, "no column of readings"),
        ({"window": 1}, "window must be"),
    ],
)
def test_what_cannot_be_cut_is_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        rows_of(stream(6), **options)


def test_a_fit_resumes_exactly_and_is_published(lgn, hub, tmp_path, monkeypatch):
    stream().to_csv(tmp_path / "t.csv", index=False)
    fit = ["fit", "--config", "sensor", "--data.path", tmp_path / "t.csv", "--data.target", "state", *FLAGS]
    lgn(*fit, "--out", tmp_path / "whole")
    Interrupt.plan = 1, signal.SIGINT
    lgn(*fit, "--out", tmp_path, *INTERRUPTED, fails=True)
    monkeypatch.setenv("HF_TOKEN", WRITE_TOKEN)
    lgn("fit", "--config", tmp_path / "config.yaml", "--ckpt_path", tmp_path / "last.ckpt", "--push", "owner/motor")
    assert load_circuit("owner/motor").fingerprint == load_circuit(tmp_path / "whole" / "model").fingerprint
