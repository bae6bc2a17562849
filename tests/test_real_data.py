"""The headline results, on the real data sets in LGN_DATA."""

import io
import json
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import needs, shell

from benchmarks.papers.experiments import Run
from lgn_lightning import load_circuit
from lgn_lightning.cli.recipe_book import RECIPES

CLASSIFY = """
#include <stdio.h>
#include "model.h"
int main(void) {
  static model_input pixels[MODEL_INPUTS];
  static uint8_t workspace[MODEL_WORKSPACE_BYTES];
  while (fread(pixels, sizeof pixels, 1, stdin)) puts(model_class_name(model_predict(pixels, NULL, workspace)));
}
"""


def report(folder):
    return json.loads((folder / "model" / "metrics.json").read_text())


@needs("cc")
def test_mnist_fast_and_its_c(real_data, lgn, tmp_path):
    lgn("fit", "--config", "mnist/fast", "--data.path", real_data / "mnist", "--out", tmp_path)
    assert report(tmp_path)["circuit"]["gates_trained"] <= 48_000
    # Below the documented figure by the spread between processors, whose rounding sends a run another way.
    assert report(tmp_path)["test"]["accuracy"] >= 0.975

    frame = pd.read_parquet(real_data / "mnist" / "test.parquet")
    images = np.stack([Image.open(io.BytesIO(cell["bytes"])) for cell in frame.image])
    images.tofile(tmp_path / "pixels")
    np.save(tmp_path / "pixels.npy", images)
    (tmp_path / "main.c").write_text(CLASSIFY)
    shell("cc", "-O2", "-I", "model", "main.c", "model/model.c", cwd=tmp_path)
    with (tmp_path / "pixels").open("rb") as pixels:
        from_c = shell(tmp_path / "a.out", stdin=pixels).stdout.split()
    assert from_c == lgn("predict", tmp_path / "model", tmp_path / "pixels.npy").split()[1:]
    assert (np.array(from_c, int) == frame.label).mean() == pytest.approx(report(tmp_path)["test"]["accuracy"])


def test_mnist_refit(real_data, lgn, tmp_path):
    lgn("fit", "--config", "mnist/refit", "--data.path", real_data / "mnist", "--out", tmp_path)
    assert report(tmp_path)["test"]["accuracy"] >= 0.98


@pytest.mark.filterwarnings("ignore:the first 1 line")
def test_adult_with_the_defaults(real_data, lgn, tmp_path):
    train, test = real_data / "adult" / "adult.data", real_data / "adult" / "adult.test"
    lgn("fit", "--config", "adult", "--data.path", train, "--data.test_path", test, "--out", tmp_path)
    assert report(tmp_path)["circuit"]["gates_trained"] <= 2000
    truth = pd.read_csv(test, header=None, skiprows=1)[14].str.strip(" .")
    predicted = lgn("predict", tmp_path / "model", test, "--no-header").split()[1:]
    assert len(predicted) == 16_281
    assert (truth == predicted).mean() == pytest.approx(report(tmp_path)["test"]["accuracy"])
    assert report(tmp_path)["test"]["accuracy"] >= 0.863


@pytest.mark.parametrize(
    ("experiment", "bits", "test_rows"),
    [("monk-2", 17, 432), ("monk-3", 17, 432), ("adult", 122, 15_060), ("breast-cancer", 40, 70)],
)
def test_the_papers_tables_have_their_sizes(experiment, bits, test_rows, real_data, lgn, tmp_path):
    arguments = Run(experiment, "product", 0).arguments(real_data, tmp_path)
    lgn("fit", *arguments, "--trainer.max_steps", 5, "--out", tmp_path)
    assert report(tmp_path)["test"]["samples"] == test_rows
    assert load_circuit(tmp_path / "model").encoding.bits == bits


@needs("cc")
def test_the_papers_command_reports_and_skips_finished_runs(real_data, tmp_path):
    command = [
        sys.executable,
        "-m",
        "benchmarks.papers",
        "--data",
        real_data,
        "--out",
        tmp_path,
        "--experiments",
        "monk-1",
    ]
    command += ["--seeds", 1, "--trainer.max_steps", 30]
    assert (
        "product seed 0: done" in shell(*command, "--methods", "product", "--only", "train", cwd=RECIPES.parent).stdout
    )
    again = shell(*command, "--methods", "product", "zadeh", "mlp", cwd=RECIPES.parent).stdout
    assert "product seed 0" not in again
    results = (tmp_path / "results.md").read_text()
    assert (
        f"| zadeh | {100 * report(tmp_path / 'monk-1' / 'zadeh' / 'seed-0')['test']['accuracy']:.2f} | 100.00 |"
        in results
    )
    assert "| lukasiewicz | not trained |" in results


@pytest.mark.parametrize(
    ("recipe", "score", "least"), [("california", "r2", 0.82), ("concrete", "r2", 0.9), ("emotions", "micro_f1", 0.652)]
)
def test_numbers_and_labels(recipe, score, least, real_data, lgn, tmp_path):
    train, test = (real_data / "tables" / recipe / f"{split}.parquet" for split in ("train", "test"))
    lgn("fit", "--config", recipe, "--data.path", train, "--data.test_path", test, "--out", tmp_path)
    assert report(tmp_path)["test"][score] >= least


def test_activities_of_unseen_people(real_data, lgn, tmp_path):
    lgn("fit", "--config", "activity", "--data.path", real_data / "activity", "--out", tmp_path)
    assert report(tmp_path)["test"]["accuracy"] >= 0.945
    assert len(lgn("predict", tmp_path / "model", real_data / "activity" / "test.parquet").split()) == 1 + 2996
