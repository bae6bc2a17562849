"""Writes a model's folder."""

import io
import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import safetensors.torch

from .. import __version__
from ..circuit.export import c_files
from . import atomic
from .card import render_card
from .format import (
    CARD,
    CIRCUIT,
    CONFIG,
    FIGURE,
    FORMAT_VERSION,
    METRICS,
    WEIGHTS,
    ModelFileError,
    check_version,
    circuit_bytes,
    read_json,
)

if TYPE_CHECKING:
    from ..classifier import LogicClassifier


def as_json(value: Any) -> bytes:
    return (json.dumps(value, indent=2, ensure_ascii=False) + "\n").encode()


def model_files(model: "LogicClassifier", inference_only: bool = False) -> dict[str, bytes]:
    """With `inference_only`, they leave out the two large parts: the weights and the C."""
    circuit = model.to_circuit()
    # Scores belong to the gates that earned them; further training makes them someone else's.
    report = model.report if model.report.get("fingerprint") == circuit.fingerprint else {}
    report = {**report, "fingerprint": circuit.fingerprint, "circuit": asdict(circuit.statistics())}
    config = {"format_version": FORMAT_VERSION, "library": f"lgn-lightning {__version__}", **model.describe()}
    config |= {"inference_only": True} if inference_only else {}
    figure = io.BytesIO()
    circuit.explain().plot_gates().savefig(figure, format="png")
    files = {
        CONFIG: as_json(config),
        CIRCUIT: circuit_bytes(circuit),
        METRICS: as_json(report),
        CARD: render_card(circuit, config, report).encode(),
        FIGURE: figure.getvalue(),
    }
    if inference_only:
        return files
    # Copies, because safetensors refuses tensors that share memory, as those of a layer used twice do.
    weights = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in model.state_dict().items()}
    sources = {name: text.encode() for name, text in c_files(circuit).items()}
    return {**files, WEIGHTS: safetensors.torch.save(weights), **sources}


def holds_model(folder: Path) -> bool:
    config = atomic.current(folder, CONFIG)
    try:
        return config.exists() and "layers" in check_version(read_json(config), config)
    except ModelFileError:
        return False


def check_destination(folder: Path) -> None:
    """A README or config.json that belongs to something else must not be replaced."""
    taken = [name for name in (CONFIG, WEIGHTS, METRICS, CARD) if (folder / name).exists()]
    if taken and not holds_model(folder):
        raise FileExistsError(
            f"{folder} holds a {taken[0]} that is not from a model of this version; choose another folder"
        )


def save_model(model: "LogicClassifier", folder: Path) -> Path:
    check_destination(folder)
    atomic.replace_files(folder, model_files(model))
    return folder
