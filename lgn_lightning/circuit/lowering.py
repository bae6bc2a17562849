"""From torch modules to the parts of a circuit.

A module says how it lowers by having one of `to_encoding`, `to_stages`, `to_head` or, as a container, `to_parts`.
"""

from collections.abc import Iterator
from typing import Any

from torch import nn

from .encodings import Encoding
from .stage import Stage


def leaves(module: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """The named modules that do something, in the order in which they run."""
    if hasattr(module, "to_parts") or type(module).forward is nn.Sequential.forward:
        for index, part in enumerate(module.to_parts() if hasattr(module, "to_parts") else module):
            yield from leaves(part, f"{name}.{index}".lstrip("."))
    elif type(module) not in (nn.Flatten, nn.Identity):
        yield f"layer {name} ({type(module).__name__})" if name else type(module).__name__, module


def lower(module: nn.Module) -> tuple[Encoding | None, list[Stage], int, float]:
    """The encoding, the stages, the number of classes, and tau."""
    parts = list(leaves(module))
    encoding = parts.pop(0)[1].to_encoding() if parts and hasattr(parts[0][1], "to_encoding") else None
    head = parts.pop()[1] if parts and hasattr(parts[-1][1], "to_head") else None
    stages: list[Stage] = []
    for name, layer in parts:
        if not hasattr(layer, "to_stages"):
            raise ValueError(
                f"{name} cannot be lowered into a circuit, which is a Sequential of an optional encoder, "
                "logic layers, and one GroupSum"
            )
        if not all(parameter.isfinite().all() for parameter in layer.parameters()):
            raise ValueError(f"{name} has NaN or infinite weights, so its gates are undefined")
        stages += layer.to_stages()
    if head is None:
        raise ValueError("a circuit ends in a GroupSum, and this network has none")
    classes, tau = head.to_head()
    return encoding, stages, classes, tau
