"""A stack of layers as JSON, and back. Only registered classes are ever built from a file."""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from torch import nn

from ..circuit.head import check_groups
from ..common.checks import whole_number
from .contrast import Contrast2d
from .conv import LogicConv2d, OrPool2d
from .dense import LogicLayer
from .encoders import BitEncoder, Encoder, ImageEncoder, SensorEncoder, TableEncoder
from .group_sum import GroupSum, WeightedSum
from .lookup import LookupLayer
from .lut import LutLayer
from .sequential import LogicSequential
from .thresholds import LearnedThresholds, thermometers

MOST_LAYERS = 1024
_ENCODERS = (BitEncoder, ImageEncoder, TableEncoder, SensorEncoder)
_LAYERS = (LearnedThresholds, Contrast2d, LogicLayer, LogicConv2d, OrPool2d, LookupLayer, LutLayer)
_OURS = (*_ENCODERS, *_LAYERS, GroupSum, WeightedSum)
_registered: dict[str, Any] = {kind.__name__: kind for kind in _OURS}


def register_layer[Layer: type[nn.Module]](kind: Layer) -> Layer:
    """A class decorator that lets models hold, describe and load a layer of your own, under its class's name.

    The layer needs `in_features` and `out_features`; `settings()`, the JSON arguments that build one like it; and
    `to_stages()`, its discrete form as a list of `Stage`s.
    """
    if absent := [name for name in ("settings", "to_stages") if not hasattr(kind, name)]:
        raise TypeError(f"{kind.__name__} needs the method {' and '.join(absent)} to be a layer")
    known = _registered.get(kind.__name__, kind)
    if (known.__module__, known.__qualname__) != (kind.__module__, kind.__qualname__):
        raise ValueError(f"a layer called {kind.__name__} is registered already, from {known.__module__}")
    _registered[kind.__name__] = kind
    return kind


def kind_of(part: Any) -> Any:
    """The class of a module or a description."""
    if not isinstance(part, Mapping):
        return type(part)
    if not isinstance(name := part.get("type"), str) or name not in _registered:
        raise ValueError(
            f"a layer's type must be one of {', '.join(_registered)}; got {name!r}. "
            "For a layer of your own, first import the module that calls register_layer on it."
        )
    return _registered[name]


def flatten(parts: Iterable[Any], within: str = "") -> Iterator[Any]:
    """The layers inside any nesting of Sequentials, without the Flattens that `assemble` puts in again."""
    for index, part in enumerate(parts):
        if type(part) in (nn.Sequential, LogicSequential):
            yield from flatten(part, f"{within}{index}.")
        elif isinstance(part, Mapping) or type(part) in (nn.Unflatten, *_registered.values()):
            yield part
        elif type(part) not in (nn.Flatten, nn.Identity):
            raise ValueError(
                f"layer {within}{index} ({type(part).__name__}) cannot be saved in a model, which holds "
                f"{', '.join(_registered)} and what register_layer adds"
            )


def as_module(part: Any, defaults: Mapping[str, Any] | None = None) -> Any:
    """Builds a description, with those of the `defaults` that it leaves out and its class takes."""
    if not isinstance(part, Mapping):
        return part
    kind = kind_of(part)
    # A subclass may pass its other arguments on.
    taken = {name for base in kind.__mro__[: -len(nn.Module.__mro__)] for name in inspect.signature(base).parameters}
    own = inspect.signature(kind).parameters.values()
    taken = taken if any(one.kind is one.VAR_KEYWORD for one in own) else {one.name for one in own}
    settings = {**{name: value for name, value in (defaults or {}).items() if name in taken}, **part}
    del settings["type"]
    try:
        return kind(**settings)
    except TypeError as error:
        raise ValueError(f"bad settings for a {kind.__name__}: {error}") from error


def stated_inputs(part: Any) -> int | None:
    """The inputs of a module, or of a description that does not leave them out."""
    if not isinstance(part, Mapping):
        return getattr(part, "in_features", None)
    return math.prod(part["in_shape"]) if "in_shape" in part else part.get("in_features")


def _shape_after(layer: Any, shape: tuple[int, ...], name: str) -> tuple[int, ...]:
    """A layer over an image has `in_shape` and `out_shape`. One that takes any size has `shape_after` instead."""
    if hasattr(layer, "shape_after"):
        return layer.shape_after(shape)
    if math.prod(shape) != layer.in_features:
        raise ValueError(f"{name} takes {layer.in_features} inputs, but gets {math.prod(shape)}")
    if len(shape) > 1 and getattr(layer, "in_shape", shape) != shape:
        raise ValueError(f"{name} takes the shape {list(layer.in_shape)}, but gets {list(shape)}")
    return getattr(layer, "out_shape", (layer.out_features,))


def assemble(
    parts: Sequence[Any], defaults: Mapping[str, Any] | None = None, head_for: Callable[[int], GroupSum] | None = None
) -> LogicSequential:
    """Joins an encoder, logic layers and a GroupSum, each a module or a description.

    A description may leave out the size of its input, and any of the `defaults`. If the GroupSum is left out,
    `head_for` makes one for so many votes.
    """
    kinds = [kind_of(part) for part in parts]
    has_head = bool(kinds) and issubclass(kinds[-1], GroupSum)
    layers = parts[1 : len(parts) - has_head]
    whole_number("the number of logic layers", len(layers), most=MOST_LAYERS)
    lowers = all(hasattr(kind, "to_stages") or kind is nn.Unflatten for kind in map(kind_of, layers))
    if not (issubclass(kinds[0], Encoder) and lowers and (has_head or head_for)):
        names = ", ".join(kind.__name__ for kind in kinds)
        raise ValueError(f"a model is an encoder, logic layers and a GroupSum, in that order; got {names}")
    chain = [as_module(parts[0])]
    shape, is_flat = chain[0].encoding.bit_shape, True
    for index, part in enumerate(layers):
        if isinstance(part, nn.Unflatten):
            if len(shape) > 1 and tuple(part.unflattened_size) != shape:
                raise ValueError(f"layer {index} (Unflatten) cannot be saved in a model: it changes the shape {shape}")
            continue
        given: dict[str, Any] = {"in_features": math.prod(shape), "in_shape": shape}
        if kind_of(part) in (LearnedThresholds, Contrast2d):
            if len(chain) > 1:
                raise ValueError(f"layer {index} ({kind_of(part).__name__}) must come right after the encoder")
            given["levels"] = thermometers(chain[0].encoding)
        if len(chain) == 1 and isinstance(chain[0], ImageEncoder):
            given["image"] = (len(chain[0].encoding.thresholds), *chain[0].encoding.shape)
        layer = as_module(part, {**(defaults or {}), **given})
        if is_flat and hasattr(layer, "shape_after"):
            chain.append(nn.Unflatten(1, shape))
        elif not (is_flat or hasattr(layer, "shape_after") or hasattr(layer, "in_shape")):
            chain.append(nn.Flatten())
        chain.append(layer)
        shape = _shape_after(layer, shape, f"layer {index} ({type(layer).__name__})")
        is_flat = len(shape) == 1
    head = head_for(math.prod(shape)) if head_for and not has_head else as_module(parts[-1])
    check_groups(math.prod(shape), head.classes)
    return LogicSequential(*chain, *[nn.Flatten()] * (not is_flat), head)


def describe(network: Iterable[Any]) -> list[dict[str, Any]]:
    """What `assemble` builds this network from."""
    layers = (layer for layer in flatten(network) if not isinstance(layer, nn.Unflatten))
    return [{"type": type(layer).__name__, **layer.settings()} for layer in layers]
