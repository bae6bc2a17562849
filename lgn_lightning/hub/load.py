"""Reads a model from a folder or the Hub. Everything is checked; nothing is unpickled, compiled or run."""

import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import safetensors.numpy
from safetensors import safe_open

from ..circuit import Circuit
from ..common import atomic
from . import migrations
from .format import (
    CIRCUIT,
    CONFIG,
    METRICS,
    SEEN_ROWS,
    WEIGHTS,
    SavedModel,
    check_version,
    circuit_from_parts,
    read_circuit,
    read_circuit_parts,
    read_json,
    reading,
)

Source = str | PathLike[str]


def locate(source: Source, names: Sequence[str], optional: Sequence[str] = (), **hub_options: Any) -> list[Path]:
    """Local paths of these files. From the Hub, only they are downloaded, and all from one commit."""
    folder = Path(source).expanduser()
    if not folder.is_dir():
        # A mistyped folder must not be looked up on the Hub: `runs/model`, where `runs` exists, is a path.
        if not (
            isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source) and not folder.parent.exists()
        ):
            raise FileNotFoundError(f"there is no model folder {source}; a Hub model is named as owner/name")
        from huggingface_hub import snapshot_download

        folder = Path(snapshot_download(source, allow_patterns=[*names, *optional], **hub_options))
    paths = [atomic.current(folder, name) for name in (*names, *optional)]
    _require(source, paths[: len(names)])
    return paths


def _require(source: Source, paths: Sequence[Path]) -> None:
    if absent := [path for path in paths if not path.is_file()]:
        below = absent[0].parent / "model"
        hint = f" Did you mean {below}?" if (below / absent[0].name).exists() else ""
        raise FileNotFoundError(
            f"{source} lacks {', '.join(path.name for path in absent)}, so it is not a saved model.{hint}"
        )


def load_circuit(folder_or_repo_id: Source, **hub_options: Any) -> Circuit:
    """Loads a model for inference from its small circuit.safetensors alone, without importing torch.

    Takes the Hub options of `LogicClassifier.from_pretrained`, and also the path of that one file.
    """
    path = Path(folder_or_repo_id).expanduser()
    return read_circuit(path if path.is_file() else locate(folder_or_repo_id, [CIRCUIT], **hub_options)[0])


def load_model(source: Source, framework: str, **hub_options: Any) -> SavedModel:
    """In today's format. The weights are those of a safetensors `framework`, such as "pt"."""
    config_path, circuit_path, metrics_path, weights_path, seen_path = locate(
        source, [CONFIG, CIRCUIT, METRICS], [WEIGHTS, SEEN_ROWS], **hub_options
    )
    written = check_version(read_json(config_path), config_path)
    with reading(circuit_path):
        parts = read_circuit_parts(circuit_path)
        model = SavedModel(circuit_from_parts(*parts))
    with reading(config_path):
        model.config = migrations.config(written)
    with reading(metrics_path):
        model.report = migrations.report(read_json(metrics_path), *parts, model.circuit.fingerprint)
    if not written.get("inference_only"):
        _require(source, [weights_path])
        with reading(weights_path), safe_open(weights_path, framework) as file:
            model.weights = migrations.weights(file.get_tensors(), written)
    if seen_path.exists():
        with reading(seen_path):
            model.seen_rows = safetensors.numpy.load_file(seen_path) or None
    return model
