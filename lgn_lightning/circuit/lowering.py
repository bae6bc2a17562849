"""From torch modules to the parts of a circuit.

A module says how it lowers by having one of `to_encoding`, `to_stages`, `to_head` or, as a container, `to_parts`.
A layer has `in_features` and `out_features`, and over an image also `in_shape` and `out_shape`. One that takes any
size has `shape_after(shape)` instead, and its `to_stages` is given that shape.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from torch import nn

from .encodings import Encoding
from .stage import Stage


def leaves(module: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """The named modules that do something, in the order in which they run."""
    if hasattr(module, "to_parts") or type(module).forward is nn.Sequential.forward:
        for index, part in enumerate(module.to_parts() if hasattr(module, "to_parts") else module):
            yield from leaves(part, f"{name}.{index}".lstrip("."))
    elif type(module) not in (nn.Flatten, nn.Unflatten, nn.Identity):
        yield f"layer {name} ({type(module).__name__})" if name else type(module).__name__, module


def shape_after(layer: Any, shape: tuple[int, ...], name: str) -> tuple[int, ...]:
    """The shape of a layer's output, if it takes this one. An empty shape is unknown."""
    if hasattr(layer, "shape_after"):
        return layer.shape_after(shape)
    if shape and math.prod(shape) != layer.in_features:
        raise ValueError(f"{name} takes {layer.in_features} inputs, but gets {math.prod(shape)}")
    if len(shape) > 1 and getattr(layer, "in_shape", shape) != shape:
        raise ValueError(f"{name} takes the shape {list(layer.in_shape)}, but gets {list(shape)}")
    return getattr(layer, "out_shape", (layer.out_features,))


def _stages(layer: Any, shape: tuple[int, ...]) -> list[Stage]:
    return layer.to_stages(shape) if hasattr(layer, "shape_after") else layer.to_stages()


def raise_into(network: nn.Module, stages: Sequence[Stage]) -> None:
    """Gives the layers between an encoder and a head the gates and wires of these stages, through `from_stages`."""
    (_, encoder), *layers, _ = leaves(network)
    shape, left = encoder.to_encoding().bit_shape, list(stages)
    for name, layer in layers:
        sizes = [len(stage.gates) for stage in _stages(layer, shape)]
        own, left = left[: len(sizes)], left[len(sizes) :]
        if [len(stage.gates) for stage in own] != sizes:
            raise ValueError(f"its gates do not fit {name}")
        if hasattr(layer, "from_stages"):
            layer.from_stages(own)
        shape = shape_after(layer, shape, name)


def lower(module: nn.Module) -> tuple[Encoding | None, list[Stage], int, float]:
    """The encoding, the stages, the number of classes, and tau."""
    parts = list(leaves(module))
    encoding = parts.pop(0)[1].to_encoding() if parts and hasattr(parts[0][1], "to_encoding") else None
    head = parts.pop()[1] if parts and hasattr(parts[-1][1], "to_head") else None
    stages: list[Stage] = []
    shape = encoding.bit_shape if encoding else ()
    for name, layer in parts:
        if not hasattr(layer, "to_stages"):
            raise ValueError(
                f"{name} cannot be lowered into a circuit, which is a Sequential of an optional encoder, "
                "logic layers, and one GroupSum"
            )
        if not all(parameter.isfinite().all() for parameter in layer.parameters()):
            raise ValueError(f"{name} has NaN or infinite weights, so its gates are undefined")
        stages += _stages(layer, shape)
        shape = shape_after(layer, shape, name)
    if head is None:
        raise ValueError("a circuit ends in a GroupSum, and this network has none")
    classes, tau = head.to_head()
    return encoding, stages, classes, tau
