"""Every recipe parses, and the small ones train."""

import json

import numpy as np
import pytest
from PIL import Image
from support import people

from benchmarks.papers.experiments import EXPERIMENTS, METHODS, Run, runs_of
from lgn_lightning.cli.recipe_book import read_recipe, recipe_paths, summary
from lgn_lightning.cli.train import Command
from lgn_lightning.models.trainer import quiet_lightning


class ParseOnly(Command):
    def instantiate_classes(self):
        self.config_init = self.parser.instantiate_classes(self.config)


def flattened(section):
    for key, value in section.items():
        if key == "augment" and value:
            yield from ((f"augment.{name}", one) for name, one in value.items())
        elif key != "callbacks":
            yield key, value


@pytest.mark.parametrize("name", recipe_paths())
def test_a_recipe_parses(name, lgn):
    settings = read_recipe(name)
    flags = ["--config", name] if "data_type" in settings else ["--config", "paper/mnist", "--config", name]
    for option in ("path", "target"):
        flags += [f"--data.{option}", "some"] * (f"--data.{option}" in summary(recipe_paths()[name]))
    flags += ["--data.target", "label"] * (name == "images")
    with quiet_lightning():
        command = ParseOnly("fit", flags)
    model = command.config_init["model"]
    # Whatever a recipe or an overlay states arrives where it belongs.
    own = {key: value for key, value in settings.get("model", {}).items() if key != "layers"}
    assert {key: model.hparams[key] for key in own} == own
    if "layers" in settings.get("model", {}):
        assert model.plan.layers == settings["model"]["layers"]
    for section in ("data", "trainer"):
        for key, value in flattened(settings.get(section, {})):
            assert json.loads(json.dumps(command.config[f"{section}.{key}"], default=str)) == value
    for index, stated in enumerate(settings.get("trainer", {}).get("callbacks", [])):
        parsed = command.config["trainer.callbacks"][index].as_dict()
        assert parsed["class_path"] == stated["class_path"]
        assert parsed["init_args"].items() >= stated.get("init_args", {}).items()
    assert command.config["wandb"] == settings.get("wandb", False)
    assert type(model).__name__ == ("MLPBaseline" if settings.get("model_type") == "mlp" else "LogicNetwork")
    assert f"{name}  " in lgn("recipes")
    assert summary(recipe_paths()[name])[0].isalpha()


@pytest.mark.parametrize(("experiment", "steps"), [("mnist-small", 12_000), ("cifar10-small", 2000)])
def test_a_baseline_may_have_a_length_of_its_own(experiment, steps, tmp_path):
    with quiet_lightning():
        assert (
            ParseOnly("fit", Run(experiment, "mlp", 0).arguments(None, tmp_path)).config["trainer.max_steps"] == steps
        )


def test_every_experiment_and_method_has_its_recipe():
    for run in (run for name in EXPERIMENTS for run in runs_of(name, METHODS, 1)):
        assert set(run.recipes) <= recipe_paths().keys()


@pytest.mark.parametrize("method", METHODS)
def test_a_method_trains_on_made_up_monks(method, lgn, tmp_path):
    rows = np.random.default_rng(0).integers(1, 3, (40, 6))
    (tmp_path / "monks").mkdir()
    for name in ("monks-1.train", "monks-1.test"):
        (tmp_path / "monks" / name).write_text(
            "".join(f" {row[0] - 1} {' '.join(map(str, row))} data_{i}\n" for i, row in enumerate(rows))
        )
    lgn("fit", *Run("monk-1", method, 0).arguments(tmp_path, tmp_path), "--trainer.max_steps", 5, "--out", tmp_path)
    report = json.loads((tmp_path / ("" if method == "mlp" else "model") / "metrics.json").read_text())
    assert report["test"]["samples"] == 40
    if method == "ours":
        assert "searchgates" in report
    else:
        assert report["recipe"]["model"].items() >= read_recipe(f"method/{method}").get("model", {}).items()


@pytest.mark.parametrize(
    "flags",
    [
        ["mnist/fast"],
        ["paper/mnist-small", "--config", "paper/grey"],
        ["paper/cifar10-small"],
        ["mnist/compact"],
        ["mnist/conv-s"],
        ["cifar10/conv-s"],
        ["cifar10/contrast", "--model.nodes", 40],
    ],
    ids=str,
)
def test_an_image_recipe_trains_on_made_up_pictures(flags, lgn, tmp_path):
    for index in range(24):
        (tmp_path / "pictures" / str(index % 2)).mkdir(parents=True, exist_ok=True)
        Image.new("L", (28, 28), 200 * (index % 2)).save(tmp_path / "pictures" / str(index % 2) / f"{index}.png")
    assert "of 3," in lgn(
        "fit", "--config", *flags, "--data.path", tmp_path / "pictures", "--trainer.max_steps", 3, "--out", tmp_path
    )


def test_the_table_recipe_needs_no_tuning(lgn, tmp_path):
    people(2000).to_csv(tmp_path / "people.csv", index=False)
    lgn("fit", "--config", "table", "--data.path", tmp_path / "people.csv", "--data.target", "label", "--out", tmp_path)
    assert json.loads((tmp_path / "model" / "metrics.json").read_text())["test"]["accuracy"] > 0.97
