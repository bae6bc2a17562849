"""The names and the version of the saved format, and the circuit's file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.numpy
from safetensors import SafetensorError, safe_open

from ..checks import whole_number
from ..circuit import Circuit, Stage, Window
from ..circuit.encodings import encoding_from_json

FORMAT_VERSION = 2
CONFIG, WEIGHTS, CIRCUIT, METRICS = "config.json", "model.safetensors", "circuit.safetensors", "metrics.json"
CARD, FIGURE = "README.md", "gates.png"
FILES = (CONFIG, WEIGHTS, CIRCUIT, METRICS, CARD, FIGURE, "model.c", "model.h")
MOST_JSON_BYTES = 2**26


class ModelFileError(ValueError):
    """A saved model is damaged, inconsistent, or from a newer version."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns whatever a bad file causes into one kind of error that names the file."""
    try:
        yield
    except ModelFileError:
        raise
    except SafetensorError as error:
        raise ModelFileError(f"{path} is truncated or damaged: {error}") from error
    except KeyError as error:
        raise ModelFileError(f"{path} lacks the entry {error}") from error
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise ModelFileError(f"{path} is not valid: {error}") from error


def read_json(path: Path) -> dict[str, Any]:
    with reading(path):
        whole_number("its size in bytes", path.stat().st_size, most=MOST_JSON_BYTES)
        return {**json.loads(path.read_bytes())}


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


def circuit_bytes(circuit: Circuit) -> bytes:
    tensors: dict[str, Any] = {}
    for index, stage in enumerate(circuit.stages):
        tensors |= {f"stages.{index}.gates": stage.gates, f"stages.{index}.wires": stage.wires}
    description = {"format_version": FORMAT_VERSION, **circuit.describe()}
    return safetensors.numpy.save(tensors, {"circuit": json.dumps(description)})


def read_circuit(path: Path) -> Circuit:
    with reading(path), safe_open(path, "numpy") as file:
        description = check_version(json.loads((file.metadata() or {}).get("circuit", "null")), path)
        names = [(f"stages.{index}.gates", f"stages.{index}.wires") for index in range(len(description["stages"]))]
        check_names(set(file.keys()), {name for pair in names for name in pair})
        stages = [
            Stage(
                stage["inputs"],
                file.get_tensor(gates),
                file.get_tensor(wires),
                stage["window"] and Window(**stage["window"]),
            )
            for stage, (gates, wires) in zip(description["stages"], names, strict=True)
        ]
        return Circuit(stages, description["classes"], encoding_from_json(description["encoding"]), description["tau"])
