import json
import os
import subprocess
import sys

import pandas as pd
import pytest
import yaml
from support import shell

from lgn_lightning.cli.recipe_book import RECIPES

FIT = ["fit", "--config", "digits", "--model.width", 100, "--model.sampler", "gumbel", "--trainer.max_steps", 60]
SCALARS = {
    "train/loss",
    "val/accuracy",
    "val/relaxed_accuracy",
    "val/gap",
    "beta/layer_0",
    "entropy/layer_2",
    "gates_1/XOR",
}


def test_csv_by_default(lgn, tmp_path):
    lgn(*FIT, "--out", tmp_path)
    log = pd.read_csv(tmp_path / "logs" / "version_0" / "metrics.csv")
    assert set(log) >= SCALARS
    assert log.filter(like="gates_0/").dropna().sum(axis=1).to_numpy() == pytest.approx(1)
    assert log["entropy/layer_0"].dropna().between(0, 4).all()


def test_tensorboard(lgn, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    lgn(
        *FIT,
        "--trainer.val_check_interval",
        30,
        "--out",
        tmp_path,
        "--trainer.logger",
        "TensorBoardLogger",
        "--trainer.logger.save_dir",
        tmp_path,
    )
    tags = EventAccumulator(str(tmp_path / "lightning_logs" / "version_0")).Reload().Tags()
    assert set(tags["scalars"]) >= SCALARS
    assert tags["images"] == ["gate_distribution"]


def wandb_records(path):
    """The run's transaction log: LevelDB's format, in blocks of 32 KiB, holding protocol buffers."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, message = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        if (left := -at % 32768) and left < 7:
            at += left
            continue
        length, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        message, at = message + data[at + 7 : at + 7 + length], at + 7 + length
        if kind in (1, 4):
            yield Record.FromString(message)
            message = b""


def values(items):
    return {item.key or item.nested_key[0]: item.value_json for item in items}


def test_wandb_offline_holds_metrics_charts_config_and_model(hub, tmp_path):
    command = [
        sys.executable,
        "-m",
        "lgn_lightning",
        *FIT,
        "--trainer.val_check_interval",
        30,
        "--out",
        tmp_path,
        "--wandb",
    ]
    shell(*command, env={**os.environ, "WANDB_MODE": "offline"}, stdin=subprocess.DEVNULL)
    (path,) = tmp_path.glob("wandb/offline-run-*/*.wandb")
    records = list(wandb_records(path))
    assert {key for record in records for key in values(record.history.item)} >= {*SCALARS, "gate_distribution"}
    config = {
        key: value
        for record in records
        for key, value in values([*record.run.config.update, *record.config.update]).items()
    }
    assert json.loads(config["model"])["sampler"] == "gumbel"
    assert "test/accuracy" in {key for record in records for key in values(record.summary.update)}
    (artifact,) = [record.artifact for record in records if record.HasField("artifact")]
    assert {"model.c", "circuit.safetensors"} <= {entry.path for entry in artifact.manifest.contents}
    assert hub.requests == []


def test_a_resumed_fit_goes_on_in_its_wandb_run(tmp_path):
    command = [sys.executable, "-W", "error::DeprecationWarning:lgn_lightning", "-m", "lgn_lightning", *FIT, "--wandb"]
    for more in ([], ["--ckpt_path", tmp_path / "last.ckpt", "--trainer.max_steps", 70]):
        shell(*command, "--out", tmp_path, *more, env={**os.environ, "WANDB_MODE": "offline"}, stdin=subprocess.DEVNULL)
    first, second = tmp_path.glob("wandb/offline-run-*/*.wandb")
    assert first.name == second.name


def test_wandb_without_a_key_stops_and_does_not_prompt(tmp_path):
    command = [sys.executable, "-m", "lgn_lightning", *map(str, FIT), "--config", "wandb", "--out", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, stdin=subprocess.DEVNULL)
    assert (result.returncode, "wandb login" in result.stderr) == (1, True)


def test_the_sweep_passes_flags_that_fit_takes(lgn, tmp_path):
    sweep = yaml.safe_load((RECIPES / "sweep.yml").read_text())
    flags = [
        f"--{name}={space['values'][0] if 'values' in space else space['min']}"
        for name, space in sweep["parameters"].items()
    ]
    fixed = [word for word in sweep["command"][1:] if word not in ("${args}", "--wandb")]
    lgn(*fixed, *flags, "--out", tmp_path, "--trainer.max_steps", 5)
    assert sweep["metric"]["name"] in pd.read_csv(tmp_path / "logs" / "version_0" / "metrics.csv")
