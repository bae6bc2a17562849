"""The hardware behind a measured time, without any name of a host or a user."""

import platform
import re
from pathlib import Path

import torch


def describe_machine(device: torch.device | None = None) -> str:
    if device is not None and device.type == "cuda":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    facts = dict(re.findall(r"^(model name|cpu family)\s*: (.*)", info.read_text(), re.M)) if info.exists() else {}
    name, threads = facts.get("model name", platform.machine()), torch.get_num_threads()
    # A virtual machine may give processors of several generations one name.
    if "cpu family" in facts and not re.search(r"\d", name):
        name += f", family {facts['cpu family']}"
    return f"{name} ({torch.backends.cpu.get_cpu_capability()}), {threads} thread{'s' * (threads > 1)}"
