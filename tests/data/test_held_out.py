"""A row that trained is never scored as held out, and a file of new rows is scored whole."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from support import quiet_trainer

from lgn_lightning import LogicClassifier
from lgn_lightning.data import ArrayDataModule, TableDataModule
from lgn_lightning.data.seen import SeenRows


def noise(rows, columns=10, seed=0, digits=4):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(generator.normal(size=(rows, columns)).round(digits)).add_prefix("x")
    return frame.assign(y=generator.choice(["a", "b"], rows))


def trained_on(frame, **options):
    data = TableDataModule(frame, "y", **options)
    data.setup()
    return data


def scored(first, frame, scores_only=True, **options):
    """The splits that a model trained on `first` gets from `frame`, as its index."""
    data = TableDataModule(frame, "y", **options)
    data.read_as(first.encoder, first.classes, SeenRows.from_arrays(first.seen.to_arrays()), scores_only)
    return {name: set(frame.index[split.indices]) for name, split in data.splits.items()}


FRAME, MORE = noise(600), noise(200, seed=1).set_index(np.arange(600, 800))
EDITS = {
    "unchanged": FRAME,
    "one more row": pd.concat([FRAME, MORE[:1]]),
    "new rows on top": pd.concat([MORE, FRAME]),
    "shuffled": FRAME.sample(frac=1, random_state=0),
    "sorted and cut": FRAME.sort_values("x0")[:250],
    "twice over": pd.concat([FRAME, FRAME]),
    "other columns": FRAME.assign(extra=1)[["extra", *FRAME.columns[::-1]]],
    "a few old rows among new ones": pd.concat([MORE, FRAME[:4]]),
    "written with more digits": FRAME.assign(x0=FRAME.x0 * (1 + 1e-6)),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("options", [{}, {"test_fraction": 0.6, "split_seed": 3}], ids=["same", "other"])
def test_whatever_happens_to_the_file(edit, options):
    first, frame = trained_on(FRAME), EDITS[edit]
    trained, validated = (set(first.splits[name].indices) for name in ("train", "validation"))
    assert scored(first, frame, **options)["test"] == set(frame.index) - trained - validated
    further = scored(first, frame, scores_only=False, **options)
    assert further["test"] and not further["test"] & (trained | validated)
    assert not further.get("validation", set()) & trained


@pytest.mark.parametrize(("columns", "digits"), [(10, 4), (1, 3), (2, 1), (1, 0)])
@pytest.mark.parametrize("rows", [40, 600, 5000])
def test_new_rows_are_all_scored_though_some_equal_old_ones(columns, digits, rows):
    first = trained_on(frame := noise(600, columns, 0, digits))
    assert len(scored(first, noise(rows, columns, 1, digits))["test"]) == rows
    grown = pd.concat([frame, frame[:1].set_index(np.array([600]))])
    assert scored(first, grown)["test"] - {600} == set(first.splits["test"].indices)


def test_a_test_file_that_repeats_training_rows_loses_them_unless_that_is_the_benchmark():
    overlapping = pd.concat([FRAME[:50], MORE])
    data = trained_on(FRAME, test_path=overlapping)
    assert data.splits["test"].indices.tolist() == list(range(50, 250))
    assert "50 test rows" in data.split_notes[0]
    assert len(trained_on(FRAME, test_path=overlapping, score_trained_rows=True).splits["test"]) == 250


def test_copies_of_a_row_never_lie_on_both_sides():
    splits = trained_on(pd.concat([FRAME, FRAME])).splits
    assert not set(splits["train"].indices % 600) & set(splits["test"].indices % 600)


def test_a_trainer_scores_only_unseen_arrays():
    bits, labels = np.random.default_rng(0).random((300, 40)) < 0.5, np.arange(300) % 2
    model, trainer = LogicClassifier(1, 20), quiet_trainer(max_steps=1)
    trainer.fit(model, ArrayDataModule(bits[:200], labels[:200]))
    trainer.test(model, data := ArrayDataModule(bits[::-1], labels[::-1], test_fraction=0.9), verbose=False)
    assert len(data.splits["test"]) == 100 + 40


def samples(printed):
    return int(re.search(r"test/samples +(\d+)", printed)[1])


def test_the_commands_go_by_the_models_record_or_find_it_again(lgn, tmp_path):
    path, new, run = tmp_path / "t.csv", tmp_path / "new.csv", tmp_path / "run"
    FRAME.to_csv(path, index=False)
    MORE.to_csv(new, index=False)
    table = ["--config", "table", "--data.target", "y"]
    lgn("fit", *table, "--data.path", path, "--trainer.max_steps", 300, "--out", run)
    published = shutil.copytree(run / "model", tmp_path / "published")
    (published / "seen-rows.safetensors").unlink()
    accuracy = json.loads((published / "metrics.json").read_text())["test"]["accuracy"]
    for model in (["--pretrained", run / "model"], ["--ckpt_path", run / "last.ckpt"], ["--pretrained", published]):
        printed = lgn("test", *table, *model, "--data.path", path, "--data.test_fraction", 0.5)
        assert samples(printed) == 120 and ("ckpt" in model[0] or f"{accuracy:.4f}" in printed)
        assert samples(lgn("test", *table, *model, "--data.path", new)) == 200

    pd.concat([MORE, FRAME]).to_csv(path, index=False)
    assert samples(lgn("test", "--config", run / "config.yaml")) == 320
    assert "no record" in lgn("test", *table, "--pretrained", published, "--data.path", path, fails=True)
    lgn("fit", *table, "--data.path", path, "--pretrained", run / "model", "--trainer.max_steps", 1, "--out", run)
    assert samples(lgn("test", "--config", run / "config.yaml")) == 160
    assert "other rows" in lgn(
        "fit", *table, "--data.path", path, "--ckpt_path", run / "last-1.ckpt", "--out", run, fails=True
    )
