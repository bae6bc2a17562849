"""The real Hub client against the stand-in."""

import shlex
from pathlib import Path

import pandas as pd
import pytest
from hub_stand_in import READ_TOKEN, WRITE_TOKEN, Repo
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError, RepositoryNotFoundError

from lgn_lightning import LogicClassifier, load_circuit

FILES = {
    "README.md",
    "circuit.safetensors",
    "config.json",
    "gates.png",
    "metrics.json",
    "model.c",
    "model.h",
    "model.safetensors",
}
QUICK_FIT = ["fit", "--config", "digits", "--model.width", 100, "--trainer.max_steps", 10]


def small_model():
    return LogicClassifier(2, 10, encoder=6, classes=2)


@pytest.fixture
def logged_in(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", WRITE_TOKEN)


def test_a_push_is_one_private_commit_that_loads_again(hub, table_run, tmp_path):
    model, rows = LogicClassifier.from_pretrained(table_run / "model"), pd.read_csv(table_run / "people.csv")
    url = model.push_to_hub("owner/people", token=WRITE_TOKEN)
    repo = hub.repos["owner/people"]
    assert (repo.private, len(repo.commits), set(repo.commits[repo.head])) == (True, 2, FILES)
    assert url.endswith(repo.head)
    assert not any(
        secret.encode() in data
        for data in repo.commits[repo.head].values()
        for secret in (WRITE_TOKEN, "private-place")
    )
    with pytest.raises(RepositoryNotFoundError):
        LogicClassifier.from_pretrained("owner/people", cache_dir=tmp_path)
    loaded = LogicClassifier.from_pretrained("owner/people", token=READ_TOKEN, cache_dir=tmp_path)
    assert loaded.predict(rows).tolist() == model.predict(rows).tolist()
    assert {request.split("/")[4] for request in hub.requests if "/resolve/" in request} == {repo.head}


def test_revisions_the_cache_and_offline_mode(hub, logged_in, tmp_path):
    first, second = small_model(), small_model()
    revision = first.push_to_hub("owner/net").rsplit("/")[-1]
    second.push_to_hub("owner/net")

    def fingerprint(**options):
        return LogicClassifier.from_pretrained("owner/net", cache_dir=tmp_path, **options).to_circuit().fingerprint

    with pytest.raises(LocalEntryNotFoundError):
        fingerprint(local_files_only=True)
    assert fingerprint(revision=revision) == first.to_circuit().fingerprint != fingerprint()
    hub.requests.clear()
    assert fingerprint(local_files_only=True) == second.to_circuit().fingerprint
    assert hub.requests == []
    hub.failures["/"] = 503
    assert fingerprint() == second.to_circuit().fingerprint


def test_inference_downloads_only_the_circuit(hub, logged_in, tmp_path):
    model = small_model()
    model.push_to_hub("owner/net")
    hub.requests.clear()
    assert load_circuit("owner/net", cache_dir=tmp_path).fingerprint == model.to_circuit().fingerprint
    assert {request.rsplit("/")[-1] for request in hub.requests if "/resolve/" in request} == {"circuit.safetensors"}


def test_a_repos_own_card_and_licence_stay(hub, logged_in):
    own = {"README.md": b"---\nlicense: mit\n---\n", "LICENSE": b"MIT"}
    hub.repos["owner/net"] = repo = Repo(private=True)
    repo.commit(own)
    for _ in range(2):
        with pytest.warns(UserWarning, match="keeps its own README.md"):
            small_model().push_to_hub("owner/net")
    assert set(repo.commits[repo.head]) == FILES | {"LICENSE", "MODEL_CARD.md"}
    assert repo.commits[repo.head].items() >= own.items()


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "model.c"])
def test_another_model_in_the_repo_stops_the_push_before_training(name, hub, logged_in, lgn, tmp_path):
    hub.repos["owner/net"] = repo = Repo(private=True)
    repo.commit({name: b"{}"})
    error = lgn(*QUICK_FIT, "--out", tmp_path, "--push", "owner/net", fails=True)
    assert name in error and "Training" not in error
    assert repo.commits[repo.head] == {name: b"{}"}


def test_a_shipped_model_is_pushed_and_leaves_no_stale_weights(hub, logged_in, lgn, tmp_path):
    shipped = Path(__file__).parents[2] / "model_cards" / "digits"
    small_model().push_to_hub("owner/net")
    lgn("push", shipped, "owner/net")
    repo = hub.repos["owner/net"]
    assert set(repo.commits[repo.head]) == FILES - {"model.safetensors", "model.c", "model.h"}
    loaded = LogicClassifier.from_pretrained("owner/net", cache_dir=tmp_path)
    assert loaded.to_circuit().fingerprint == load_circuit(shipped).fingerprint


def test_a_public_repo_must_be_asked_for(hub, logged_in):
    small_model().push_to_hub("owner/open", private=False)
    assert not hub.repos["owner/open"].private
    with pytest.raises(PermissionError, match="is public"):
        small_model().push_to_hub("owner/open")
    assert len(hub.repos["owner/open"].commits) == 2


def test_a_mistyped_folder_is_not_looked_up_on_the_hub(hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    for name in ("runs/modle", "modle", "./a/b", tmp_path / "a"):
        with pytest.raises(FileNotFoundError, match="no model folder"):
            LogicClassifier.from_pretrained(name)
    assert hub.requests == []


def test_a_missing_repo(hub, logged_in, lgn, tmp_path):
    with pytest.raises(HfHubHTTPError, match="404"):
        LogicClassifier.from_pretrained("owner/none")
    assert "404" in lgn("export", "owner/none", "--out", tmp_path, fails=True)


@pytest.mark.parametrize(("token", "message"), [(None, "hf auth login"), ("hf_expired", "401"), (READ_TOKEN, "403")])
def test_access_is_checked_before_training(token, message, hub, lgn, tmp_path, monkeypatch):
    hub.repos["owner/net"] = Repo(private=True)
    if token:
        monkeypatch.setenv("HF_TOKEN", token)
    error = lgn(*QUICK_FIT, "--out", tmp_path, "--push", "owner/net", fails=True)
    assert message in error
    assert "Training" not in error


@pytest.mark.parametrize("failure", [500, 503, "drop"])
def test_a_failed_push_keeps_the_model_and_prints_a_command_that_works(failure, hub, logged_in, lgn, tmp_path):
    out = tmp_path / "my run; $x"
    hub.failures["/commit/"] = failure
    command = shlex.split(lgn(*QUICK_FIT, "--out", out, "--push", "owner/net", fails=True).splitlines()[-1])
    assert LogicClassifier.from_pretrained(out / "model").report["test"]["samples"] == 359
    assert "error:" in lgn(*command[1:], fails=True)
    hub.failures.clear()
    (out / "model" / "notes.txt").write_text("mine")
    lgn(*command[1:])
    repo = hub.repos["owner/net"]
    assert (len(repo.commits), set(repo.commits[repo.head])) == (2, FILES)


def test_fit_publishes_and_otherwise_calls_nobody(hub, logged_in, lgn, tmp_path):
    lgn(*QUICK_FIT, "--out", tmp_path)
    assert hub.requests == []
    assert "/commit/" in lgn(*QUICK_FIT, "--out", tmp_path, "--push", "owner/net", "--public")
    assert not hub.repos["owner/net"].private
