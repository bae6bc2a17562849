"""Chooses, once for each device, the fastest way to compute there that gives right results."""

import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import torch

from ..common import native
from .build import library

Path = Literal["kernels", "twins", "cpu"]

_UNCHECKED = ("cpu", "meta")
_chosen: dict[torch.device, Path] = {}
_choosing = threading.Lock()
_trial = threading.local()


@torch.compiler.assume_constant_result
def path_on(device: torch.device) -> Path:
    """The device's own kernels, their twins on it, or a detour through the CPU."""
    if trial := getattr(_trial, "path", None):
        return trial
    if device not in _chosen:
        with _choosing:
            placed = torch.empty(0, device=device).device
            _chosen[device] = _chosen[placed] = _chosen.get(placed) or _choose(placed)
    return _chosen[device]


def _choose(device: torch.device) -> Path:
    path: Path = "kernels" if library(device.type) else "twins"
    if device.type in _UNCHECKED or not (cause := fault_of(device, path)):
        return path
    name = device.type.upper()
    if path == "kernels" and not fault_of(device, "twins"):
        native.warn_once(device.type, f"The {name} kernels failed their check, so {native.TWINS_RUN}. Cause: {cause}")
        return "twins"
    native.warn_once(str(device), f"{name} failed its check, so the logic layers compute on the CPU. Cause: {cause}")
    return "cpu"


def fault_of(device: torch.device, path: Path) -> str | None:
    """What is wrong with this path's results on small inputs, if anything is."""
    from .self_check import results  # it calls the functions that ask for a path

    def run(device: torch.device, path: Path) -> dict[str, list[torch.Tensor]]:
        _trial.path = path
        return results(device, path == "kernels")

    # A new thread has none of the caller's modes: autocast, no_grad, tracing.
    with ThreadPoolExecutor(1) as pool:
        expected = pool.submit(run, torch.device("cpu"), "twins").result()
        try:
            got = pool.submit(run, device, path).result()
        except (RuntimeError, TypeError) as error:
            return str(error)[-native.CAUSE_LENGTH :]
    for name, parts in got.items():
        if not all(
            torch.allclose(part, right, atol=0.02 * float(right.abs().max()))
            for part, right in zip(parts, expected[name], strict=True)
        ):
            return f"its results for {name} differ from the CPU's"
    return None
