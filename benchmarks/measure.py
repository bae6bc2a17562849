"""What the benchmarks share: timing in turns, and Markdown tables."""

import re
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from lgn_lightning.callbacks.machine import describe_machine


def times_per_call(calls: Mapping[Any, Callable[[], Any]], rounds: int, burst: float) -> dict[Any, list[float]]:
    """The seconds of each round. In a round, the contenders take turns, so that a noisy spell hits them all.

    A turn is one untimed call, then about `burst` seconds of timed ones.
    """

    def timed(call: Callable[[], Any], count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            call()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / count

    times: dict[str, list[float]] = {name: [] for name in calls}
    for call in calls.values():
        timed(call, 2)
    for _ in range(rounds):
        for name, call in calls.items():
            times[name].append(timed(call, max(1, int(burst / timed(call, 1)))))
    return times


def seconds_per_call(calls: Mapping[str, Callable[[], Any]], rounds: int = 7, burst: float = 0.15) -> dict[str, float]:
    return {name: statistics.median(values) for name, values in times_per_call(calls, rounds, burst).items()}


def _status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def seconds_and_peak(call: Callable[[], Any]) -> tuple[float, int]:
    """Of one call. The peak is in bytes, above what the process held before. Linux only."""
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, start = _status_bytes("VmRSS"), time.perf_counter()
    call()
    return time.perf_counter() - start, _status_bytes("VmHWM") - before


def markdown(header: Sequence[str], rows: Iterable[Sequence[Any]], text_columns: int = 1) -> str:
    rule = ["---" if index < text_columns else "--:" for index in range(len(header))]
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in [header, rule, *rows])


def announce(device: torch.device | None = None) -> None:
    print(f"{describe_machine(device)}, torch {torch.__version__}\n", flush=True)
