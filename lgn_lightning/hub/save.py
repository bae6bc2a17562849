"""Writes a model's folder."""

import io
import shutil
from dataclasses import asdict
from os import PathLike
from pathlib import Path

import safetensors.numpy

from .. import __version__
from ..common import atomic
from ..common.ownership import PICTURE_METADATA, check_replaceable, sealed
from ..export import c_files
from . import migrations
from .card import render_card
from .format import (
    CARD,
    CIRCUIT,
    CONFIG,
    FIGURE,
    FORMAT_VERSION,
    HEADER,
    METRICS,
    PUBLISHED,
    SEEN_ROWS,
    SOURCE,
    WEIGHTS,
    ModelFileError,
    SavedModel,
    as_json,
    check_version,
    circuit_bytes,
    read_json,
)

SEALED = (CARD, FIGURE, SOURCE, HEADER)
"""The files that people edit, or have others of. Each vouches for itself; the rest are ours if the config is."""


def model_files(model: SavedModel) -> dict[str, bytes]:
    """Those that are published. Without weights, they leave out the other large part too: the C."""
    circuit = model.circuit
    # Scores belong to the gates that earned them; further training makes them someone else's.
    report = model.report if model.report.get("fingerprint") == circuit.fingerprint else {}
    report = {**report, "fingerprint": circuit.fingerprint, "circuit": asdict(circuit.statistics())}
    report["estimated_costs"] = circuit.costs().figures()
    config = {**model.config, "format_version": FORMAT_VERSION, "library": f"lgn-lightning {__version__}"}
    config |= {"inference_only": True} if model.weights is None else {}
    figure = io.BytesIO()
    circuit.explain().plot_gates().savefig(figure, format="png", metadata=PICTURE_METADATA)
    files = {
        CONFIG: as_json(config),
        CIRCUIT: circuit_bytes(circuit),
        METRICS: as_json(report),
        CARD: sealed(render_card(circuit, config, report), "<!-- {} -->").encode(),
        FIGURE: figure.getvalue(),
    }
    if model.weights is None:
        return files
    sources = {name: text.encode() for name, text in c_files(circuit).items()}
    return {**files, WEIGHTS: safetensors.numpy.save(model.weights), **sources}


def our_config(path: Path) -> dict | None:
    try:
        config = check_version(read_json(path), path) if path.is_file() else {}
    except ModelFileError:
        return None
    return config if str(config.get("library")).startswith("lgn-lightning ") else None


def check_destination(folder: Path, keeps_earlier: bool = False) -> None:
    """Raises if a save would replace a file that we did not write, or that has been edited, without keeping it."""
    config = our_config(atomic.current(folder, CONFIG))
    taken = [name for name in (*PUBLISHED, SEEN_ROWS) if name not in SEALED and (folder / name).exists()]
    if taken and config is None:
        raise FileExistsError(
            f"{folder} holds a {taken[0]} that is not from a model of this version; choose another folder"
        )
    if config is None or not (keeps_earlier or migrations.wrote_folder(config)):
        check_replaceable(atomic.current(folder, name) for name in SEALED)


def save_model(model: SavedModel, folder: str | PathLike[str], keep_earlier: bool = False) -> Path | None:
    """With `keep_earlier`, a model that is in the folder is first copied beside it. Returns where."""
    folder = Path(folder).expanduser()
    check_destination(folder, keep_earlier)
    files = model_files(model) | ({SEEN_ROWS: safetensors.numpy.save(model.seen_rows)} if model.seen_rows else {})
    with atomic.locked(folder):
        keeps = keep_earlier and our_config(atomic.current(folder, CONFIG))
        earlier = atomic.earlier_name(folder.resolve()) if keeps else None
        if earlier:
            partial = earlier.with_name(f".{earlier.name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            shutil.copytree(folder, partial, symlinks=True, ignore=shutil.ignore_patterns(atomic.LOCK))
            partial.rename(earlier)
        # A record of another model's rows must not outlive it.
        stale = {SEEN_ROWS: safetensors.numpy.save({})} if (folder / SEEN_ROWS).exists() else {}
        atomic.replace_files(folder, stale | files)
    return earlier
