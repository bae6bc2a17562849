"""Turns what formats 1 and 2 saved into format 3. No other code knows of them.

Format 1 is format 2 with fewer kinds of layer. Both had gates only, counted equal groups of votes, kept the names of
unread columns, and froze a choice by giving it an enormous weight.
"""

import hashlib
import json
from typing import Any

import numpy as np

from ..circuit import Head, Stage, Window
from ..common.arrays import like, to_numpy

_FROZEN_LEAD, _FROZEN_ANGLE = 100.0, 50.0
_THAWED_LEAD, _THAWED_ANGLE = (8.0, 20.0), 1.5


def is_old(description: dict[str, Any]) -> bool:
    return description["format_version"] < 3


def _table(settings: dict[str, Any]) -> dict[str, Any]:
    if "layout" not in settings:
        return settings
    read = {settings["target"], *(column["name"] for column in settings["columns"])}
    return {**settings, "layout": [name if name in read else None for name in settings["layout"]]}


def circuit(description: dict[str, Any], arrays: dict[str, np.ndarray]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    if not is_old(description):
        return description, arrays
    *_, last = description["stages"]
    gates, wires = (arrays[f"stages.{len(description['stages']) - 1}.{name}"] for name in ("gates", "wires"))
    voters = Stage(last["inputs"], gates, wires, last["window"] and Window(**last["window"])).outputs
    head = Head.counting(voters, description["classes"], description["tau"])
    meaning = {"names": description["classes"], "kind": "classes", "tau": head.tau, "offset": head.offset}
    tables = {name.replace(".gates", ".tables"): array for name, array in arrays.items()}
    return (
        {"encoding": _table(description["encoding"]), "stages": description["stages"], "head": meaning},
        tables | {"head.groups": head.groups, "head.weights": head.weights, "head.bias": head.bias},
    )


def report(scores: dict[str, Any], description: dict[str, Any], arrays: dict[str, Any], now: str) -> dict[str, Any]:
    """Scores that belong to the circuit of this old `description` get its new fingerprint."""
    if not is_old(description):
        return scores
    described = {name: value for name, value in description.items() if name != "format_version"}
    digest = hashlib.sha256(json.dumps(described, sort_keys=True).encode())
    for index in range(len(description["stages"])):
        digest.update(arrays[f"stages.{index}.gates"].tobytes() + arrays[f"stages.{index}.wires"].tobytes())
    scores.get("recipe", {}).get("data", {}).pop("ignore", None)
    return {**scores, "fingerprint": now} if scores.get("fingerprint") == digest.hexdigest()[:16] else scores


def config(old: dict[str, Any]) -> dict[str, Any]:
    if not is_old(old):
        return old
    return {**old, "task": "classification", "layers": [_table(layer) for layer in old["layers"]]}


def weights(state: dict[str, Any], description: dict[str, Any]) -> dict[str, Any]:
    """Enormous weights become firm ones and a mask."""
    if not is_old(description):
        return state
    state = dict(state)
    for name, tensor in list(state.items()):
        owner, _, kind = name.rpartition(".")
        are_gates = kind == "weight" and f"{owner}.beta" not in state
        if not (name.startswith("network.") and (are_gates or kind == "logits") and tensor.ndim == 2):
            continue
        values = to_numpy(tensor.double()).copy()
        choices = (_thaw_angles if are_gates and values.shape[1] == 4 else _thaw_logits)(values)
        if (choices >= 0).any():
            state[name] = like(values, tensor).to(tensor.dtype)
            state[f"{owner}.frozen"] = like(choices.astype(np.int8 if are_gates else np.int64), tensor)
    return state


def _thaw_logits(logits: np.ndarray) -> np.ndarray:
    if logits.shape[1] < 2:
        return np.full(len(logits), -1)
    second, top = np.sort(logits, 1)[:, -2:].T
    choices, rows = logits.argmax(1), np.flatnonzero(top - second > _FROZEN_LEAD / 2)
    logits[rows, choices[rows]] = (second + (top - second - _FROZEN_LEAD).clip(*_THAWED_LEAD))[rows]
    return np.where(top - second > _FROZEN_LEAD / 2, choices, -1)


def _thaw_angles(angles: np.ndarray) -> np.ndarray:
    frozen = np.abs(angles) > _FROZEN_ANGLE
    angles[frozen] = _THAWED_ANGLE * np.sign(angles[frozen])
    return np.where(frozen.all(1), (angles > 0) @ np.array([8, 4, 2, 1]), -1)


def checkpoint(saved: dict[str, Any]) -> None:
    """In place, since Lightning goes on reading it."""
    if not is_old(old := saved["lgn"]):
        return
    saved["state_dict"] = weights(saved["state_dict"], old)
    for state in saved.get("callbacks", {}).values():
        if "seconds" in state and state.get("best"):
            state["best"]["weights"] = weights(state["best"]["weights"], old)
    splits = [
        state["training_rows"] for state in saved.values() if isinstance(state, dict) and "training_rows" in state
    ]
    # They kept no record of their rows, only this check of the split.
    saved["lgn"] = {**config(old), "format_version": 3, "seen_rows": None if splits else {}, "splits": splits}


def wrote_folder(description: dict[str, Any]) -> bool:
    """Whether a folder's card, figure and C count as ours without a seal, which these formats did not put on them."""
    return is_old(description)
