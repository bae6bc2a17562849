"""Saving, strict loading, and the card."""

import errno
import json
import os
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from huggingface_hub import ModelCard
from safetensors import safe_open
from sklearn.dummy import DummyClassifier, DummyRegressor
from support import AWKWARD_NAMES, all_inputs, naive_votes, needs, people, random_table_circuit, shell

from benchmarks.cards import write_card
from lgn_lightning import Circuit, GroupSum, ImageEncoder, LogicClassifier, LogicLayer, load_circuit
from lgn_lightning.circuit import Stage, Window
from lgn_lightning.common import atomic
from lgn_lightning.data import DigitsDataModule
from lgn_lightning.hub import SavedModel, save_model
from lgn_lightning.hub.format import ModelFileError, circuit_bytes

FIXTURES = Path(__file__).parent
CARDS = FIXTURES.parents[1] / "model_cards"


def image_model(classes=("cat", "dog", "eel")):
    layers = [LogicLayer(32, 40, "zadeh", "gumbel", wiring="unique", grad_factor=2), LogicLayer(40, 90, "lukasiewicz")]
    return LogicClassifier(
        layers=[ImageEncoder((4, 4), [0.2, 0.7]), *layers, GroupSum(len(classes), 2)], classes=classes
    )


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return image_model().save_pretrained(tmp_path_factory.mktemp("model"))


@pytest.fixture
def saved(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model")


def test_a_model_reloads_whole_under_another_seed(tmp_path):
    model, images = image_model(), np.random.default_rng(0).integers(256, size=(99, 4, 4), dtype=np.uint8)
    model.save_pretrained(tmp_path)
    torch.manual_seed(5)
    generator = torch.get_rng_state()
    loaded = LogicClassifier.from_pretrained(tmp_path)
    assert torch.equal(torch.get_rng_state(), generator)
    assert loaded.describe() == model.describe()
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)
    assert (
        loaded.predict(images).tolist()
        == model.predict(images).tolist()
        == load_circuit(tmp_path).predict(images).tolist()
    )
    assert len({path.stat().st_mode for path in tmp_path.glob("[!.]*")}) == 1


def test_a_window_survives_the_circuit_file(tmp_path):
    circuit = Circuit([Stage(18, [6, 1], [[0, 3], [7, 4]], Window((2, 3, 3), (2, 2), padding=(1, 0)))], 2)
    (tmp_path / "circuit.safetensors").write_bytes(circuit_bytes(circuit))
    assert load_circuit(tmp_path).stages[0].window == circuit.stages[0].window


@pytest.mark.parametrize("name", ["format-1/images", "format-1/table", "format-2/layers"])
def test_models_of_each_format_open_whole(name):
    expected = json.loads((FIXTURES / name / "expected.json").read_text())
    model = LogicClassifier.from_pretrained(FIXTURES / name)
    for version in (model, load_circuit(FIXTURES / name)):
        assert version.predict_votes(expected["inputs"]).tolist() == expected["votes"]
        assert version.predict(expected["inputs"]).tolist() == expected["labels"]
    torch.testing.assert_close(model.state_dict(), safetensors.torch.load_file(FIXTURES / name / "model.safetensors"))


def test_a_checkpoint_of_format_1_opens_and_resumes(lgn, tmp_path):
    model = LogicClassifier.load_from_checkpoint(FIXTURES / "format-1/last.ckpt", weights_only=True)
    assert model.classes == ["no", "yes"]
    torch.testing.assert_close(model.state_dict(), torch.load(FIXTURES / "format-1/last.ckpt")["state_dict"])
    people().to_csv(tmp_path / "people.csv", index=False)
    flags = [
        "--data.path",
        tmp_path / "people.csv",
        "--ckpt_path",
        FIXTURES / "format-1/last.ckpt",
        "--trainer.max_steps",
        60,
    ]
    assert "of 60" in lgn("fit", "--config", FIXTURES / "format-1/table.yaml", *flags, "--out", tmp_path)


def test_a_checkpoint_of_format_2_opens_and_resumes(lgn, tmp_path):
    checkpoint = FIXTURES / "format-2/last.ckpt"
    model = LogicClassifier.load_from_checkpoint(checkpoint, weights_only=True)
    for name, tensor in torch.load(checkpoint)["state_dict"].items():
        # The rows that it froze through enormous weights have a mask now.
        same = model.state_dict()[name] == tensor
        assert (same | (tensor.abs() > 50)).all()
    flags = ["--ckpt_path", checkpoint, "--trainer.max_steps", 60, "--out", tmp_path]
    assert "of 60" in lgn("fit", "--config", FIXTURES / "format-2/digits.yaml", *flags)


def test_a_checkpoint_that_froze_through_its_weights_goes_on_as_it_would_have(lgn, tmp_path):
    folder = FIXTURES / "format-2/freezing"
    expected = json.loads((folder / "expected.json").read_text())
    model, images = LogicClassifier.load_from_checkpoint(folder / "last.ckpt"), torch.tensor(expected["inputs"])
    assert all(tensor.abs().max() < 50 for tensor in model.parameters())
    assert model.predict_votes(images).tolist() == expected["votes"]
    torch.testing.assert_close(model.train()(images), torch.tensor(expected["relaxed"]))
    assert "test/samples                  359" in lgn(
        "test", "--config", folder / "run.yaml", "--ckpt_path", folder / "last.ckpt"
    )
    lgn("fit", "--config", folder / "run.yaml", "--ckpt_path", folder / "last.ckpt", "--out", tmp_path)
    assert load_circuit(tmp_path / "model").predict_votes(images).tolist() == expected["final_votes"]


@pytest.mark.parametrize("name", ["format-1/table", "format-2/layers"])
def test_an_old_model_keeps_its_scores_when_it_is_saved_again(name, tmp_path):
    folder = shutil.copytree(FIXTURES / name, tmp_path / "model")
    (folder / "model.c").write_text("/* as that version wrote it */")
    LogicClassifier.from_pretrained(folder).save_pretrained(folder)
    before, after = (json.loads((one / "metrics.json").read_text()) for one in (FIXTURES / name, folder))
    assert after["test"] == before["test"]
    assert json.loads((folder / "config.json").read_text())["format_version"] == 3


@pytest.mark.parametrize("kind", ["classes", "labels", "numbers"])
def test_tables_skips_and_weights_survive_the_circuit_file(kind, tmp_path):
    circuit, bits = random_table_circuit(0, [8, 20, 20, 30], 3, kind=kind), all_inputs(8)
    save_model(SavedModel(circuit), tmp_path)
    loaded = load_circuit(tmp_path)
    assert loaded.fingerprint == circuit.fingerprint
    assert loaded.votes(bits).tolist() == naive_votes(circuit, bits).tolist()
    assert loaded.predict(bits).tolist() == circuit.predict(bits).tolist()


def test_the_models_beside_the_cards_are_small_and_earned_their_scores():
    folders = [path.parent for path in CARDS.rglob("circuit.safetensors")]
    assert len(folders) == 3
    assert sum(path.stat().st_size for folder in folders for path in folder.iterdir()) < 1e6
    for folder in folders:
        model = LogicClassifier.from_pretrained(folder)
        assert model.report["fingerprint"] == model.to_circuit().fingerprint
        if folder.name == "digits":
            data = DigitsDataModule()
            images, labels = data.splits["test"].take(slice(None))
            assert (model.predict(images) == labels.numpy()).mean() == pytest.approx(model.report["test"]["accuracy"])
        assert f"| {model.report['test']['accuracy']:.2%} |" in (CARDS / "README.md").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda layers: layers[1].update(out_features=10**8) or layers[2].update(in_features=10**8), "fewer gates"),
        (lambda layers: layers[1].update(out_features=30) or layers[2].update(in_features=30), "do not fit"),
        (lambda layers: layers[3].update(tau=9), "not the circuit"),
    ],
)
def test_an_inference_only_model_must_match_its_config(change, message, tmp_path):
    write_card(image_model(), tmp_path, with_circuit=True)
    edit_config(lambda config: config["layers"][1].update(wiring="random") or change(config["layers"]))(tmp_path)
    with pytest.raises(ModelFileError, match=message):
        LogicClassifier.from_pretrained(tmp_path)


def edit_config(change):
    def edit(folder):
        config = json.loads((folder / "config.json").read_text())
        change(config)
        (folder / "config.json").write_text(json.dumps(config))

    return edit


def edit_tensors(name, change):
    def edit(folder):
        with safe_open(folder / name, "pt") as file:
            metadata = file.metadata()
        tensors = safetensors.torch.load((folder / name).read_bytes())
        change(tensors)
        safetensors.torch.save_file(tensors, folder / name, metadata)

    return edit


def truncate(name):
    return lambda folder: os.truncate(folder / name, (folder / name).stat().st_size - 9)


def widen(config):
    config["layers"][2]["out_features"] = 3 * 2**26


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (truncate("model.safetensors"), "model.safetensors is truncated"),
        (truncate("circuit.safetensors"), "circuit.safetensors is truncated"),
        (truncate("config.json"), "config.json is not valid"),
        (edit_tensors("model.safetensors", lambda t: t.pop("network.1.beta")), "missing tensors: network.1.beta"),
        (edit_tensors("model.safetensors", lambda t: t.update(extra=torch.ones(1))), "unexpected tensors: extra"),
        (edit_tensors("model.safetensors", lambda t: t["network.2.wires"].fill_(40)), "wires are out of range"),
        (edit_tensors("model.safetensors", lambda t: t["network.2.weight"].fill_(torch.nan)), "NaN"),
        (edit_tensors("model.safetensors", lambda t: t["network.2.weight"].neg_()), "is not the circuit of"),
        (edit_tensors("circuit.safetensors", lambda t: t["stages.1.wires"].fill_(-1)), "wires are out of range"),
        (edit_tensors("circuit.safetensors", lambda t: t["stages.0.tables"].fill_(16)), "tables are out of range"),
        (edit_tensors("circuit.safetensors", lambda t: t.pop("stages.0.tables")), "missing tensors"),
        (edit_config(widen), r"config.json implies torch.float32 \[201326592, 16\]"),
        (edit_config(lambda c: c["layers"][2].update(out_features=10**15)), "out_features"),
        (edit_config(lambda c: c["layers"][0].update(shape=[9999, 9999, 1])), "input bits"),
        (edit_config(lambda c: c["layers"][1].update(type="os.system")), "type must be one of"),
        (edit_config(lambda c: c["classes"].pop()), "2 classes"),
        (edit_config(lambda c: c.pop("layers")), "lacks the entry 'layers'"),
        (edit_config(lambda c: c.update(format_version=4)), "version 4, newer"),
        (edit_config(lambda c: c.pop("format_version")), "no format version"),
    ],
)
def test_damage_is_named(damage, message, saved):
    damage(saved)
    with pytest.raises(ModelFileError, match=message):
        LogicClassifier.from_pretrained(saved)


def test_there_is_no_fallback_to_pickle(saved):
    (saved / "model.safetensors").rename(saved / "pytorch_model.bin")
    with pytest.raises(FileNotFoundError, match="lacks model.safetensors"):
        LogicClassifier.from_pretrained(saved)


def test_a_save_that_is_killed_at_any_step_leaves_one_whole_set(tmp_path):
    old, new = (dict.fromkeys("abc", content) for content in (b"old", b"new"))
    script = (
        "import os, runpy, sys; from pathlib import Path; steps = iter(range(int(sys.argv[3])));"
        "replace = runpy.run_path(sys.argv[1])['replace_files'];"
        "sys.addaudithook(lambda event, _: next(steps, None) is None and os._exit(0));"
        f"replace(Path(sys.argv[2]), {new}); os.write(1, b'done'); os._exit(0)"
    )
    (tmp_path / "mine").write_text("keep")
    outcomes = set()
    for steps in range(99):
        atomic.replace_files(tmp_path, old)
        assert {path.name for path in tmp_path.iterdir()} == {"a", "b", "c", "mine"}
        finished = shell(sys.executable, "-S", "-c", script, atomic.__file__, tmp_path, steps).stdout
        (content,) = {atomic.current(tmp_path, name).read_bytes() for name in old}
        outcomes.add((content, finished))
        if finished:
            break
    assert outcomes == {(b"old", ""), (b"new", ""), (b"new", "done")}


def test_a_full_disk_leaves_the_old_model(saved, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = {path.name: path.read_bytes() for path in saved.iterdir()}
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        image_model().save_pretrained(saved)
    assert {path.name: path.read_bytes() for path in saved.iterdir()} == before


@pytest.mark.parametrize("name", ["README.md", "config.json", "circuit.safetensors", "gates.png", "model.c", "model.h"])
def test_somebody_elses_file_is_not_replaced(name, tmp_path):
    (tmp_path / name).write_text('{"mine": "made with lgn-lightning", "format_version": 1}')
    with pytest.raises(FileExistsError, match=name):
        image_model().save_pretrained(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert "mine" in (tmp_path / name).read_text()


@pytest.mark.parametrize("name", ["README.md", "model.c"])
def test_a_file_of_ours_is_replaced_until_somebody_edits_it(name, saved):
    image_model().save_pretrained(saved)
    (saved / name).write_bytes((saved / name).read_bytes().replace(b"\n", b"\r\n"))
    image_model().save_pretrained(saved)
    edited = (saved / name).read_text().replace("model", "my model", 1)
    (saved / name).write_text(edited)
    with pytest.raises(FileExistsError, match="edited"):
        image_model().save_pretrained(saved)
    assert (saved / name).read_text() == edited


def test_saves_at_once_lose_no_model(tmp_path):
    models = [image_model().to_saved() for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda model: save_model(model, tmp_path / "model", keep_earlier=True), models))
    found = {LogicClassifier.from_pretrained(folder).to_circuit().fingerprint for folder in tmp_path.glob("model*")}
    assert found == {model.circuit.fingerprint for model in models}


def test_the_card_holds_the_scores_until_the_gates_change(table_run, tmp_path):
    model = LogicClassifier.from_pretrained(table_run / "model")
    card = ModelCard.load(model.save_pretrained(tmp_path) / "README.md")
    results = {(result.dataset_split, result.metric_type): result.metric_value for result in card.data.eval_results}
    assert results["test", "accuracy"] == pytest.approx(model.report["test"]["accuracy"])
    assert "target: label" in card.text
    model.network[1].weight.data.neg_()
    assert not ModelCard.load(model.save_pretrained(tmp_path) / "README.md").data.eval_results


@pytest.mark.parametrize(
    ("target", "predicts", "guess"),
    [("kind", "one of 2 classes of kind", "The commonest class"), ("price", "price", "The mean")],
)
def test_a_card_names_the_target_the_licence_and_a_baseline(target, predicts, guess, lgn, tmp_path):
    size = np.random.default_rng(0).random(300)
    frame = pd.DataFrame({"size": size, target: np.where(size > 0.7, "big", "small") if target == "kind" else size**2})
    frame[:200].to_csv(tmp_path / "train.csv", index=False)
    frame[200:].to_csv(tmp_path / "test.csv", index=False)
    flags = ["--data.path", tmp_path / "train.csv", "--data.test_path", tmp_path / "test.csv", "--data.target", target]
    lgn("fit", "--config", "table", *flags, "--license", "apache-2.0", "--out", tmp_path / "run")
    dummy = (DummyClassifier() if target == "kind" else DummyRegressor()).fit(size[:200], frame[target][:200])
    score, card = dummy.score(size[200:], frame[target][200:]), ModelCard.load(tmp_path / "run/model/README.md")
    assert card.data.license == "apache-2.0"
    assert f"It predicts {predicts} from a row" in card.text
    assert f"| {guess} | {score:{'.2%' if target == 'kind' else '.4f'}} |" in card.text


def test_names_stay_text_in_the_card(tmp_path):
    text = (image_model(AWKWARD_NAMES).save_pretrained(tmp_path) / "README.md").read_text()
    (line,) = [line for line in text.splitlines() if line.startswith("- Classes")]
    assert "two lines" in line
    assert not set(line) & set("<>|`[]*$\\")


@needs("cc")
@pytest.mark.parametrize("kind", ["images", "table"])
def test_the_cards_snippets_run_and_agree(kind, saved, table_run, tmp_path, monkeypatch, capsys):
    folder = saved if kind == "images" else table_run / "model"
    snippets = dict(re.findall(r"```(\w+)\n(.*?)```", (folder / "README.md").read_text(), re.S))
    (tmp_path / "main.c").write_text(snippets["c"])
    shell("cc", "-O2", "-Wall", "-Werror", "-I", folder, "main.c", folder / "model.c", cwd=tmp_path)
    monkeypatch.chdir(folder)
    exec(snippets["python"], {})
    assert capsys.readouterr().out == shell(tmp_path / "a.out").stdout != ""
