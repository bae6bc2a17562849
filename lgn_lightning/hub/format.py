"""The names and the version of the saved format, and the circuit's file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from ..circuit import Circuit, Deployment, Head, Stage, Target, Window
from ..circuit.encodings import encoding_from_json
from ..common.checks import whole_number
from . import migrations

FORMAT_VERSION = 3
CONFIG, WEIGHTS, CIRCUIT, METRICS = "config.json", "model.safetensors", "circuit.safetensors", "metrics.json"
CARD, FIGURE, SOURCE, HEADER = "README.md", "gates.png", "model.c", "model.h"
SEEN_ROWS = "seen-rows.safetensors"
"""It could tell whether a given row was in the data, so it is never published."""
PUBLISHED = (CONFIG, WEIGHTS, CIRCUIT, METRICS, CARD, FIGURE, SOURCE, HEADER)
MOST_JSON_BYTES = 2**26
_EFFECTS = "effects"


class ModelFileError(ValueError):
    """A saved model is damaged, inconsistent, or from a newer version."""


@dataclass
class SavedModel:
    """All that a model's folder holds.

    Attributes:
        circuit: The discrete network.
        config: JSON that rebuilds the trainable model, if anything does.
        report: Its scores and recipe. They are kept only if their `fingerprint` is the circuit's.
        weights: Its state dict, or None for a model that is for inference only.
        seen_rows: The record of the rows that it trained on, if it has one.
    """

    circuit: Circuit
    config: dict[str, Any] = field(default_factory=dict)
    report: dict[str, Any] = field(default_factory=dict)
    weights: dict[str, Any] | None = None
    seen_rows: dict[str, np.ndarray] | None = None


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Turns whatever a bad file causes into one kind of error that names the file."""
    try:
        yield
    except ModelFileError:
        raise
    except SafetensorError as error:
        raise ModelFileError(f"{path} is truncated or damaged: {error}") from error
    except KeyError as error:
        raise ModelFileError(f"{path} lacks the entry {error}") from error
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError, IndexError) as error:
        raise ModelFileError(f"{path} is not valid: {error}") from error


def read_json(path: Path) -> dict[str, Any]:
    with reading(path):
        whole_number("its size in bytes", path.stat().st_size, most=MOST_JSON_BYTES)
        return {**json.loads(path.read_bytes())}


def as_json(value: Any) -> bytes:
    return (json.dumps(value, indent=2, ensure_ascii=False) + "\n").encode()


def check_version(description: Any, source: object) -> dict[str, Any]:
    version = description.get("format_version") if isinstance(description, dict) else None
    if type(version) is not int or version < 1:
        raise ModelFileError(f"{source} has no format version, so it is not from lgn-lightning")
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"{source} has format version {version}, newer than this library's {FORMAT_VERSION}. Upgrade lgn-lightning."
        )
    return description


def check_names(found: set[str], expected: set[str]) -> None:
    for problem, names in [("missing", expected - found), ("unexpected", found - expected)]:
        if names:
            raise ValueError(f"{problem} tensors: {', '.join(sorted(names)[:5])}")


def upgraded_checkpoint(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """Brings a Lightning checkpoint up to date in place, and returns our part of it."""
    check_version(checkpoint.get("lgn"), "the checkpoint")
    with reading("the checkpoint"):
        migrations.checkpoint(checkpoint)
    return checkpoint["lgn"]


def circuit_bytes(circuit: Circuit) -> bytes:
    arrays = circuit.arrays() | ({} if circuit.effects is None else {_EFFECTS: circuit.effects})
    description = {"format_version": FORMAT_VERSION, **circuit.describe(), "deployment": asdict(circuit.deployment)}
    return safetensors.numpy.save(arrays, {"circuit": json.dumps(description)})


def read_circuit_parts(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    with reading(path), safe_open(path, "numpy") as file:
        return check_version(json.loads((file.metadata() or {}).get("circuit", "null")), path), file.get_tensors()


def circuit_from_parts(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> Circuit:
    description, arrays = migrations.circuit(description, arrays)
    names = [(f"stages.{index}.tables", f"stages.{index}.wires") for index in range(len(description["stages"]))]
    head_names = [f"head.{name}" for name in ("groups", "weights", "bias")]
    check_names(set(arrays) - {_EFFECTS}, {*head_names, *(name for pair in names for name in pair)})
    stages = [
        Stage(stage["inputs"], arrays[tables], arrays[wires], stage["window"] and Window(**stage["window"]))
        for stage, (tables, wires) in zip(description["stages"], names, strict=True)
    ]
    meaning = description["head"]
    groups, weights, bias = (arrays[name] for name in head_names)
    head = Head(Target(meaning["names"], meaning["kind"]), groups, weights, bias, meaning["tau"], meaning["offset"])
    findings: dict[str, Any] = {
        "effects": arrays.get(_EFFECTS),
        "deployment": Deployment(**description.get("deployment", {})),
    }
    return Circuit(stages, head, encoding_from_json(description["encoding"]), **findings)


def read_circuit(path: Path) -> Circuit:
    with reading(path):
        return circuit_from_parts(*read_circuit_parts(path))
