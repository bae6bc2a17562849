"""The hardware behind a measured time, without any name of a host or a user."""

import platform
import re
from pathlib import Path

import torch


def describe_machine(device: torch.device | None = None) -> str:
    if device is not None and device.type == "cuda":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    threads = torch.get_num_threads()
    name = model[1] if model else platform.machine()
    return f"{name} ({torch.backends.cpu.get_cpu_capability()}), {threads} thread{'s' * (threads > 1)}"
