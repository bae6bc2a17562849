"""A network as JSON, and back. Only the classes listed here are ever built from a file."""

import inspect
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from torch import nn

from ..checks import one_of, whole_number
from ..circuit.lowering import leaves, shape_after
from ..circuit.stage import check_groups
from .conv import LogicConv2d, OrPool2d
from .dense import LogicLayer
from .encoders import BitEncoder, Encoder, ImageEncoder, TableEncoder
from .group_sum import GroupSum
from .sequential import LogicSequential

MOST_LAYERS = 1024
MODULES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (BitEncoder, ImageEncoder, TableEncoder, LogicLayer, LogicConv2d, OrPool2d, GroupSum)
}


def flatten(modules: Iterable[Any]) -> list[Any]:
    """The modules inside any nesting of Sequentials, all of them ours. Descriptions stay as they are."""
    parts: list[Any] = []
    for index, given in enumerate(modules):
        if isinstance(given, Mapping):
            parts.append(given)
            continue
        for name, module in leaves(given, str(index)):
            if type(module) not in MODULES.values():
                raise ValueError(
                    f"{name} cannot be saved or lowered into a circuit; a model holds {', '.join(MODULES)}"
                )
            parts.append(module)
    return parts


def complete(parts: Sequence[Any], shape: tuple[int, ...], defaults: Mapping[str, Any]) -> tuple[list[Any], int]:
    """Builds the descriptions among these layers, which follow something of this shape. Also counts their outputs.

    A description may leave out the size of its input, and any of the `defaults`.
    """
    modules = []
    for index, part in enumerate(parts):
        if isinstance(part, Mapping):
            known = {**defaults, "in_features": math.prod(shape), "in_shape": shape}
            taken = inspect.signature(_kind(part)).parameters
            part = build_module({**{name: known[name] for name in taken if name in known}, **part})
        modules.append(part)
        shape = (
            shape_after(part, shape, f"layer {index} ({type(part).__name__})") if hasattr(part, "to_stages") else shape
        )
    return modules, math.prod(shape)


def assemble(modules: list[Any]) -> LogicSequential:
    """Checks that these are an encoder, logic layers and a GroupSum, and that their sizes meet."""
    whole_number("the number of logic layers", len(modules) - 2, most=MOST_LAYERS)
    encoder, *layers, head = modules
    if not (
        isinstance(encoder, Encoder) and isinstance(head, GroupSum) and all(hasattr(one, "to_stages") for one in layers)
    ):
        kinds = ", ".join(type(module).__name__ for module in modules)
        raise ValueError(f"a model is an encoder, logic layers and a GroupSum, in that order; got {kinds}")
    chain: list[nn.Module] = [encoder]
    shape, is_flat = encoder.encoding.bit_shape, True
    for index, layer in enumerate([*layers, head]):
        if not is_flat and isinstance(layer, LogicLayer | GroupSum):
            chain.append(nn.Flatten())
        if is_flat and isinstance(layer, OrPool2d):
            chain.append(nn.Unflatten(1, shape))
        chain.append(layer)
        shape = shape if layer is head else shape_after(layer, shape, f"layer {index} ({type(layer).__name__})")
        is_flat = len(shape) == 1
    check_groups(math.prod(shape), head.classes)
    return LogicSequential(*chain)


def describe(network: Iterable[Any]) -> list[dict[str, Any]]:
    """Without the changes of shape that `assemble` puts in."""
    return [{"type": type(one).__name__, **one.settings()} for one in network if hasattr(one, "settings")]


def _kind(description: Mapping[str, Any]) -> Any:
    return MODULES[one_of("a layer's type", description.get("type"), MODULES)]


def is_kind(part: Any, kind: type) -> bool:
    """For a module or a description."""
    return issubclass(_kind(part) if isinstance(part, Mapping) else type(part), kind)


def as_module(part: Any) -> Any:
    return build_module(part) if isinstance(part, Mapping) else part


def stated_inputs(part: Any) -> int | None:
    """The inputs of a module, or of a description that does not leave them out."""
    if not isinstance(part, Mapping):
        return getattr(part, "in_features", None)
    return math.prod(part["in_shape"]) if "in_shape" in part else part.get("in_features")


def build_module(description: Mapping[str, Any]) -> Any:
    kind = _kind(description)
    try:
        return kind(**{name: value for name, value in description.items() if name != "type"})
    except TypeError as error:
        raise ValueError(f"bad settings for a {kind.__name__}: {error}") from error


def build(descriptions: list[dict[str, Any]]) -> LogicSequential:
    whole_number("the number of logic layers", len(descriptions) - 2, most=MOST_LAYERS)
    return assemble([build_module(description) for description in descriptions])
