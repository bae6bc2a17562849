"""Publishes a model on the Hugging Face Hub, in one commit."""

import tempfile
import warnings
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from ..common.ownership import is_ours
from . import migrations
from .format import CARD, CIRCUIT, CONFIG, HEADER, PUBLISHED, SOURCE, WEIGHTS, SavedModel, read_circuit, read_json
from .load import locate
from .save import SEALED, model_files, our_config

SECOND_CARD = "MODEL_CARD.md"
"""Where our card goes in a repo that has one of its own."""


def _open_repo(repo_id: str, private: bool, token: str | None) -> tuple[Any, Any, set[str]]:
    """The client, the repo as it is now, and which of our names are taken there by files that must stay."""
    from huggingface_hub import HfApi, get_token

    if not (token or get_token()):
        raise PermissionError(
            "pushing to the Hub needs a token with write access: run `hf auth login`, or set HF_TOKEN"
        )
    api = HfApi(token=token)
    repo = api.model_info(api.create_repo(repo_id, private=private, exist_ok=True).repo_id)
    if private and not repo.private:
        raise PermissionError(f"{repo.id} is public. To publish there, say so: private=False, or --public.")
    api.auth_check(repo.id, write=True)
    present = {file.rfilename for file in repo.siblings or ()} & {*PUBLISHED, SECOND_CARD}
    with tempfile.TemporaryDirectory() as folder:
        paths = {
            name: Path(api.hf_hub_download(repo.id, name, revision=repo.sha, cache_dir=folder))
            for name in present & {CONFIG, *SEALED, SECOND_CARD}
        }
        config = our_config(paths.pop(CONFIG)) if CONFIG in paths else None
        foreign = {name for name, path in paths.items() if not is_ours(path.read_bytes())}
    if config is None:
        foreign |= present - set(paths)
    elif migrations.wrote_folder(config):
        foreign &= {CARD, SECOND_CARD}  # a card that may have been edited stays
    if kept := sorted(foreign - {CARD}):
        raise FileExistsError(
            f"{repo.id} holds {', '.join(kept)}, which lgn-lightning did not write or which has been edited since. "
            "Push to another repo, or remove it there."
        )
    return api, repo, foreign


def check_access(repo_id: str, *, private: bool = True, token: str | None = None) -> str:
    """Makes sure that a push would be allowed, creating the repo if need be. Returns its full id."""
    return _open_repo(repo_id, private, token)[1].id


def _commit(files: Mapping[str, bytes | Path], repo_id: str, private: bool, token: str | None) -> str:
    from huggingface_hub import CommitOperationAdd, CommitOperationDelete

    api, repo, foreign = _open_repo(repo_id, private, token)
    if foreign:
        warnings.warn(f"{repo.id} keeps its own {CARD}; this model's card is {SECOND_CARD}", stacklevel=2)
    changes: list[Any] = [CommitOperationAdd(SECOND_CARD if name in foreign else name, files[name]) for name in files]
    stale = {file.rfilename for file in repo.siblings or ()} & set(PUBLISHED) - set(files)
    changes += map(CommitOperationDelete, sorted(stale))
    message = "Upload a logic gate network"
    return api.create_commit(repo.id, changes, commit_message=message, parent_commit=repo.sha).commit_url


def push_model(model: SavedModel, repo_id: str, *, private: bool = True, token: str | None = None) -> str:
    return _commit(model_files(model), repo_id, private, token)


def published_files(folder: str | PathLike[str]) -> dict[str, Path]:
    """Those of a saved model, an edited card included. The folder's other files stay at home."""
    config, circuit = locate(Path(folder), [CONFIG, CIRCUIT])
    read_circuit(circuit)
    absent = (WEIGHTS, SOURCE, HEADER) if read_json(config).get("inference_only") else ()
    names = [name for name in PUBLISHED if name not in absent]
    return dict(zip(names, locate(Path(folder), names), strict=True))


def push_folder(folder: str | PathLike[str], repo_id: str, *, private: bool = True, token: str | None = None) -> str:
    return _commit(published_files(folder), repo_id, private, token)
