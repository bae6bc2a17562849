"""Publishes a model on the Hugging Face Hub, in one commit."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from .format import CIRCUIT, FILES, read_circuit
from .load import locate
from .save import model_files

if TYPE_CHECKING:
    from ..classifier import LogicClassifier


def check_access(repo_id: str, *, private: bool = True, token: str | None = None) -> str:
    """Makes sure that a push would be allowed, creating the repo if need be. Returns its full id."""
    from huggingface_hub import HfApi, get_token

    if not (token or get_token()):
        raise PermissionError(
            "pushing to the Hub needs a token with write access: run `hf auth login`, or set HF_TOKEN"
        )
    api = HfApi(token=token)
    repo_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
    if private and not api.model_info(repo_id).private:
        raise PermissionError(f"{repo_id} is public. To publish there, say so: private=False, or --public.")
    api.auth_check(repo_id, write=True)
    return repo_id


def _commit(files: Mapping[str, bytes | Path], repo_id: str, private: bool, token: str | None) -> str:
    from huggingface_hub import CommitOperationAdd, HfApi

    repo_id = check_access(repo_id, private=private, token=token)
    additions = [CommitOperationAdd(name, content) for name, content in files.items()]
    return HfApi(token=token).create_commit(repo_id, additions, commit_message="Upload a logic gate network").commit_url


def push_model(model: "LogicClassifier", repo_id: str, *, private: bool = True, token: str | None = None) -> str:
    return _commit(model_files(model), repo_id, private, token)


def push_folder(folder: Path, repo_id: str, *, private: bool = True, token: str | None = None) -> str:
    """Sends a saved model as it is, an edited card included. The folder's other files stay at home."""
    files = dict(zip(FILES, locate(folder, FILES), strict=True))
    read_circuit(files[CIRCUIT])
    return _commit(files, repo_id, private, token)
