"""Reads a model from a folder or the Hub. Everything is checked; nothing is unpickled, compiled or run."""

import re
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from safetensors import safe_open

from ..circuit import Circuit
from ..circuit.lowering import raise_into
from ..nn import gate_layers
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
    """Loads a model for inference from its small circuit.safetensors alone, without importing Lightning.

    Takes the Hub options of `LogicClassifier.from_pretrained`, and also the path of that one file.
    """
    path = Path(folder_or_repo_id)
    return read_circuit(path if path.is_file() else locate(folder_or_repo_id, [CIRCUIT], **hub_options)[0])


def load_model(kind: type[Model], source: Source, **hub_options: Any) -> Model:
    config_path, circuit_path, metrics_path, weights_path = locate(
        source, [CONFIG, CIRCUIT, METRICS], [WEIGHTS], **hub_options
    )
    config = check_version(read_json(config_path), config_path)
    # First without memory: an absurd size then meets the real files before anything is allocated for it.
    with reading(config_path), torch.device("meta"):
        outline = kind.from_description(config)
    if config.get("inference_only"):
        saved = read_circuit(circuit_path)
        with reading(circuit_path):
            model = _from_circuit(outline, config, saved)
            circuit = model.to_circuit()
    else:
        _require(source, [weights_path])
        with reading(weights_path):
            model = _from_weights(outline, config, weights_path)
            circuit = model.to_circuit()
        saved = read_circuit(circuit_path)
    if circuit.fingerprint != saved.fingerprint:
        raise ModelFileError(f"{circuit_path} is not the circuit of {CONFIG} and {WEIGHTS}: one is damaged or foreign")
    model.report = read_json(metrics_path)
    return model.eval()


def _from_weights(outline: Model, config: dict[str, Any], path: Path) -> Model:
    expected = outline.state_dict()
    with safe_open(path, "pt") as file:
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
    model = type(outline).from_description(config)
    if any(tensor.dtype == torch.float64 for tensor in weights.values()):
        model.double()
    model.load_state_dict(weights)
    return model


def _from_circuit(outline: Model, config: dict[str, Any], circuit: Circuit) -> Model:
    if sum(len(layer.weight) for layer in gate_layers(outline)) > sum(len(stage.gates) for stage in circuit.stages):
        raise ValueError(f"it has fewer gates than {CONFIG} implies")
    model = type(outline).from_description(config)
    raise_into(model.network, circuit.stages)
    return model
