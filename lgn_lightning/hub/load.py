"""Reads a model from a folder or the Hub. Everything is checked; nothing is unpickled, compiled or run."""

import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from safetensors import safe_open

from ..circuit import Circuit
from . import atomic
from .format import (
    CIRCUIT,
    CONFIG,
    METRICS,
    WEIGHTS,
    ModelFileError,
    check_names,
    check_version,
    read_circuit,
    read_json,
    reading,
)

if TYPE_CHECKING:
    from ..classifier import LogicClassifier

Model = TypeVar("Model", bound="LogicClassifier")
Source = str | PathLike[str]


def locate(source: Source, names: Sequence[str], **hub_options: Any) -> list[Path]:
    """Local paths of these files. From the Hub, only they are downloaded, and all from one commit."""
    folder = Path(source).expanduser()
    if not folder.is_dir():
        # A mistyped folder must not be looked up on the Hub: `runs/model`, where `runs` exists, is a path.
        if not (
            isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source) and not folder.parent.exists()
        ):
            raise FileNotFoundError(f"there is no model folder {source}; a Hub model is named as owner/name")
        from huggingface_hub import snapshot_download

        folder = Path(snapshot_download(source, allow_patterns=list(names), **hub_options))
    paths = [atomic.current(folder, name) for name in names]
    if absent := [path.name for path in paths if not path.is_file()]:
        hint = f" Did you mean {folder / 'model'}?" if (folder / "model" / absent[0]).exists() else ""
        raise FileNotFoundError(f"{source} lacks {', '.join(absent)}, so it is not a saved model.{hint}")
    return paths


def load_circuit(folder_or_repo_id: Source, **hub_options: Any) -> Circuit:
    """Loads a model for inference from its small circuit.safetensors alone, without importing Lightning.

    Takes the Hub options of `LogicClassifier.from_pretrained`, and also the path of that one file.
    """
    path = Path(folder_or_repo_id)
    return read_circuit(path if path.is_file() else locate(folder_or_repo_id, [CIRCUIT], **hub_options)[0])


def load_model(kind: type[Model], source: Source, **hub_options: Any) -> Model:
    config_path, weights_path, circuit_path, metrics_path = locate(
        source, [CONFIG, WEIGHTS, CIRCUIT, METRICS], **hub_options
    )
    config = check_version(read_json(config_path), config_path)
    # First without memory: an absurd size then meets the real file before anything is allocated for it.
    with reading(config_path), torch.device("meta"):
        expected = kind.from_description(config).state_dict()
    with reading(weights_path), safe_open(weights_path, "pt") as file:
        check_names(set(file.keys()), set(expected))
        weights = {name: file.get_tensor(name) for name in expected}
        for name, tensor in weights.items():
            wanted = expected[name]
            if tensor.shape != wanted.shape or not (
                tensor.dtype == wanted.dtype or (tensor.is_floating_point() and wanted.is_floating_point())
            ):
                raise ValueError(
                    f"{name} is {tensor.dtype} {list(tensor.shape)}, "
                    f"but {CONFIG} implies {wanted.dtype} {list(wanted.shape)}"
                )
        model = kind.from_description(config)
        if any(tensor.dtype == torch.float64 for tensor in weights.values()):
            model.double()
        model.load_state_dict(weights)
        circuit = model.to_circuit()
    if circuit.fingerprint != read_circuit(circuit_path).fingerprint:
        raise ModelFileError(f"{circuit_path} is not the circuit of {CONFIG} and {WEIGHTS}: one is damaged or foreign")
    model.report = read_json(metrics_path)
    return model.eval()
