"""Refuses what cannot fit, before the operating system would end the process for it."""

import gc
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def memory_limit() -> float:
    """The bytes of this machine, or of this container if that has fewer."""
    stated = (Path(path).read_text().strip() for path in _CONTAINER_LIMITS if os.access(path, os.R_OK))
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else math.inf
    return min([installed, *map(int, filter(str.isdigit, stated))])


def check_memory(what: str, needed: float, advice: str = "Choose a smaller width.") -> None:
    if needed > memory_limit():
        raise MemoryError(
            f"{what} would take about {needed / 1e9:,.0f} GB of memory, and there are {memory_limit() / 1e9:,.0f} GB. "
            f"{advice}"
        )


@contextmanager
def without_collection() -> Iterator[None]:
    """Pauses the collector of cycles."""
    collects = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collects:
            gc.enable()
