import json
import re
import shlex
import shutil
import signal

import numpy as np
import pytest
from sklearn.datasets import load_digits
from support import INTERRUPTED, Interrupt, python

from lgn_lightning import LogicClassifier, LogicGateClassifier
from lgn_lightning.cli.predict import csv_cell
from lgn_lightning.common import atomic

QUICK_FIT = ["fit", "--config", "digits", "--model.width", 100, "--trainer.max_steps", 20]


def test_digits_from_one_command(lgn, tmp_path):
    summary = lgn("fit", "--config", "digits", "--out", tmp_path)
    folder = tmp_path / "model"
    assert {path.name for path in folder.iterdir()} >= {
        "config.json",
        "model.safetensors",
        "circuit.safetensors",
        "model.c",
        "model.h",
        "metrics.json",
        "README.md",
    }
    accuracy = json.loads((folder / "metrics.json").read_text())["test"]["accuracy"]
    assert accuracy >= 0.96
    assert f"{accuracy:.2%}" in summary
    assert str(folder) in summary
    assert re.search(rf"test/accuracy +{accuracy:.4f}", lgn("test", "--config", tmp_path / "config.yaml"))
    assert "val/gap" in lgn("validate", "--config", "digits", "--ckpt_path", tmp_path / "last.ckpt")
    images = load_digits().images.astype(np.uint8)
    np.save(tmp_path / "images.npy", images)
    predicted = LogicClassifier.from_pretrained(folder).predict(images)
    assert lgn("predict", folder, tmp_path / "images.npy").split() == ["prediction", *map(str, predicted)]


def test_a_second_fit_keeps_the_first(lgn, tmp_path):
    lgn(*QUICK_FIT, "--out", tmp_path)
    first = {name: (tmp_path / name).read_bytes() for name in ("model/model.safetensors", "last.ckpt", "config.yaml")}
    assert "model-1" in lgn(*QUICK_FIT, "--out", tmp_path, "--seed_everything", 1)
    for (name, content), kept in zip(
        first.items(), ("model-1/model.safetensors", "last-1.ckpt", "config-1.yaml"), strict=True
    ):
        assert (tmp_path / kept).read_bytes() == content != (tmp_path / name).read_bytes()


def test_a_second_fit_that_stops_leaves_the_first_whole_and_resumes(lgn, tmp_path):
    lgn(*QUICK_FIT, "--out", tmp_path)
    names = ("model/model.safetensors", "last.ckpt", "config.yaml")
    first = [(tmp_path / name).read_bytes() for name in names]
    Interrupt.plan = 5, signal.SIGTERM
    hint = lgn(*QUICK_FIT, "--out", tmp_path, "--seed_everything", 1, *INTERRUPTED, fails=True)
    assert [(tmp_path / name).read_bytes() for name in names] == first
    lgn(*shlex.split(re.search("lgn fit .*", hint)[0])[1:])
    assert [
        (tmp_path / name).read_bytes() for name in ("model-1/model.safetensors", "last-1.ckpt", "config-1.yaml")
    ] == first
    assert "seed_everything: 1" in (tmp_path / "config.yaml").read_text()
    assert not list(tmp_path.glob("unfinished*"))


def test_one_fit_at_a_time_writes_to_a_folder(lgn, tmp_path):
    with atomic.locked(tmp_path):
        assert "another fit is writing" in lgn(*QUICK_FIT, "--out", tmp_path, fails=True)
    assert not (tmp_path / "config.yaml").exists()
    lgn(*QUICK_FIT, "--out", tmp_path)


def test_a_tilde_is_the_home_folder_in_every_path(table_run, lgn, tmp_path, monkeypatch):
    home, elsewhere = tmp_path / "home", tmp_path / "elsewhere"
    shutil.copytree(table_run, home)
    elsewhere.mkdir()
    (home / "mine.yaml").write_text(
        "extends: table\ndata: {path: ~/people.csv, target: label}\ntrainer: {max_steps: 5}"
    )
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(elsewhere)
    lgn("fit", "--config", "~/mine.yaml", "--out", "~/run", "--pretrained", "~/model")
    lgn("test", "--config", "~/run/config.yaml", "--ckpt_path", "~/run/last.ckpt")
    lgn("export", "~/run/model", "--out", "~/c")
    lgn("explain", "~/run/model/circuit.safetensors", "~/people.csv", "--out", "~/why")
    LogicClassifier.from_pretrained("~/run/model").save_pretrained("~/copy")
    assert all((home / name).exists() for name in ("c/model.c", "why/rules.txt", "copy/model.c"))
    assert not any(elsewhere.iterdir())


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (["export"], "model.h"),
        (["export", "--format", "verilog"], "model_tb.v"),
        (["explain"], "rules.txt"),
        (["explain"], "gates.png"),
    ],
)
def test_an_export_replaces_its_own_files_and_no_others(command, name, table_run, lgn, tmp_path):
    for _ in range(2):
        lgn(*command, table_run / "model", "--out", tmp_path)
    for path in tmp_path.iterdir():
        path.unlink()
    (tmp_path / name).write_text("mine")
    assert name in lgn(*command, table_run / "model", "--out", tmp_path, fails=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("compiler", ["false", "true", "no-such-compiler"])
def test_a_broken_c_compiler_does_not_end_a_fit(compiler, lgn, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", compiler)
    assert "model.c was not compiled" in lgn(*QUICK_FIT, "--out", tmp_path)
    assert (tmp_path / "model" / "model.c").exists()


def test_empty_keys_say_nothing(lgn, tmp_path):
    (tmp_path / "mine.yaml").write_text("extends:\nmodel:\ndata:\ntrainer:\nbaseline:\n")
    assert "of 20," in lgn(*QUICK_FIT, "--config", tmp_path / "mine.yaml", "--out", tmp_path)
    (tmp_path / "mine.yaml").write_text("model: wide")
    assert "`model:` must hold settings" in lgn(*QUICK_FIT, "--config", tmp_path / "mine.yaml", fails=True)


def test_a_librarys_error_is_one_message(lgn, tmp_path):
    error = lgn(*QUICK_FIT, "--out", tmp_path, "--trainer.accelerator", "tpu", fails=True)
    assert error.startswith("error: ") and "Traceback" not in error


def test_a_console_of_ascii_gets_escapes(table_run):
    words = ["explain", str(table_run / "model"), str(table_run / "people.csv")]
    code = f"from lgn_lightning.cli import main; assert not main({words})"
    assert r"\u2192" in python(code, PYTHONIOENCODING="ascii").stdout


def test_under_slurm_a_stray_checkpoint_changes_nothing(lgn, tmp_path, monkeypatch):
    lgn(*QUICK_FIT, "--out", tmp_path / "other", "--trainer.max_steps", 1)
    lgn(*QUICK_FIT, "--out", tmp_path)
    scores = lgn("test", "--config", tmp_path / "config.yaml")
    shutil.copy(tmp_path / "other" / "last.ckpt", tmp_path / "hpc_ckpt_1.ckpt")
    monkeypatch.chdir(tmp_path)
    for name, value in {"NTASKS": 4, "JOB_NAME": "job", "JOB_ID": 7, "PROCID": 2, "LOCALID": 2, "NODEID": 0}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert lgn("test", "--config", tmp_path / "config.yaml") == scores
    lgn(*QUICK_FIT, "--out", tmp_path)
    assert lgn("test", "--config", tmp_path / "config.yaml") == scores
    rows = np.arange(40.0)[:, None]
    assert LogicGateClassifier(max_steps=200).fit(rows, rows[:, 0] > 19).score(rows, rows[:, 0] > 19) == 1


def test_training_goes_on_from_a_saved_model(table_run, lgn, tmp_path):
    again = [
        "fit",
        "--config",
        "table",
        "--data.path",
        table_run / "people.csv",
        "--data.target",
        "label",
        "--pretrained",
        table_run / "model",
    ]
    lgn(*again, "--trainer.max_steps", 5, "--data.bins", 2, "--out", tmp_path)
    before, after = (LogicClassifier.from_pretrained(folder / "model") for folder in (table_run, tmp_path))
    assert after.describe()["layers"] == before.describe()["layers"]
    assert after.report["test"]["accuracy"] > 0.85
    assert not after.network[1].weight.equal(before.network[1].weight)
    assert "width=120, not 50" in lgn(*again, "--model.width", 50, "--out", tmp_path, fails=True)


def test_own_config_files_extend_recipes(lgn, tmp_path):
    layers = [{"type": "LogicLayer", "in_features": 256, "out_features": 70, "tnorm": "zadeh"}]
    (tmp_path / "mine.yaml").write_text(
        json.dumps({"extends": "digits", "model": {"depth": None, "width": None, "layers": layers}})
    )
    lgn(
        "fit",
        f"--config={tmp_path / 'mine.yaml'}",
        "--trainer.max_epochs",
        1,
        "--out",
        tmp_path,
        "--optimizer",
        "SGD",
        "--optimizer.lr",
        1,
    )
    assert [layer.tnorm for layer in LogicClassifier.from_pretrained(tmp_path / "model").network[1:-1]] == ["zadeh"]


def test_export_and_explain(table_run, lgn, tmp_path):
    model = table_run / "model"
    lgn(
        "export", model, "--format", "c", "--out", tmp_path, "--prefix", "people", "--word-bits", 8, "--test-vectors", 2
    )
    lgn("export", model, "--format", "verilog", "--out", tmp_path, "--pipeline", 2)
    assert "age (" in lgn("explain", model)
    assert "Votes: no: " in lgn("explain", model, table_run / "people.csv", "--row", 400, "--out", tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {
        *("people.c", "people.h", "model.v", "model_tb.v", "model_stream.v", "model_stream_tb.v"),
        *("gates.png", "dependence.png", "decision.png", "circuit.png", "rules.txt"),
    }
    assert "from 1 to 400" in lgn("explain", model, table_run / "people.csv", "--row", 401, fails=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit --out x", "needs --config"),
        ("fit --config digits", "needs --out"),
        ("fit --config digit --out x", "Did you mean digits"),
        ("fit --config table --out x", "data.path"),
        ("fit --config table --data.path none.csv --data.target y --out x", "no file or folder none.csv"),
        ("fit --config digits --model.tnorm godel --out x", "tnorm"),
        ("fit --config digits --model.width 0 --out x", "width must be"),
        ("fit --config digits --model.width 80000000 --data.batch_size 4096 --out x", "GB of memory"),
        ("fit --config digits --ckpt_path none.ckpt --out x", "no checkpoint"),
        (f"fit --config digits --ckpt_path {__file__} --out x", "not a checkpoint"),
        ("test --config digits", "needs a trained model"),
        ("predict nowhere x.csv", "no model folder"),
        ("export . --out x", "not a saved model"),
        ("export . --out x --pipeline 2", "does not apply"),
    ],
)
def test_mistakes_get_one_message_and_leave_nothing(arguments, message, lgn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert message in lgn(*arguments.split(), fails=True)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("label", "cell"),
    [
        (-1, "-1"),
        ("+1.5e3", "+1.5e3"),
        ("-", "-"),
        ("<=50K", "<=50K"),
        ("=1+1", "'=1+1"),
        ("-2+3", "'-2+3"),
        (" @A", "' @A"),
        ('a;"b"', '"a;""b"""'),
    ],
)
def test_labels_stay_text_in_a_spreadsheet(label, cell):
    assert csv_cell(label) == cell


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("from lgn_lightning.cli import main; main(['recipes'])", ["torch", "numpy"]),
        ("import lgn_lightning.nn", ["lightning"]),
        ("from lgn_lightning import LogicClassifier; import lgn_lightning.cli.train", ["wandb", "datasets"]),
    ],
)
def test_heavy_libraries_load_only_when_needed(code, unwanted):
    assert python(f"import sys; {code}; print([name for name in {unwanted} if name in sys.modules])").stdout.endswith(
        "[]\n"
    )
