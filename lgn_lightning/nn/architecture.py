"""A network as JSON, and back. Only the classes listed here are ever built from a file."""

from collections.abc import Iterable
from typing import Any

from torch import nn

from ..checks import one_of, whole_number
from ..circuit.lowering import leaves
from ..circuit.stage import check_groups
from .dense import LogicLayer
from .encoders import BitEncoder, Encoder, ImageEncoder, TableEncoder
from .group_sum import GroupSum
from .sequential import LogicSequential

MOST_LAYERS = 1024
MODULES: dict[str, Any] = {
    kind.__name__: kind for kind in (BitEncoder, ImageEncoder, TableEncoder, LogicLayer, GroupSum)
}


def flatten(modules: Iterable[nn.Module]) -> list[Any]:
    """The modules inside any nesting of Sequentials, all of them ours."""
    named = list(leaves(nn.Sequential(*modules)))
    for name, module in named:
        if type(module) not in MODULES.values():
            raise ValueError(f"{name} cannot be saved or lowered into a circuit; a model holds {', '.join(MODULES)}")
    return [module for _, module in named]


def assemble(modules: list[Any]) -> LogicSequential:
    """Checks that these are an encoder, logic layers and a GroupSum, and that their sizes meet."""
    whole_number("the number of logic layers", len(modules) - 2, most=MOST_LAYERS)
    encoder, *layers, head = modules
    if not (
        isinstance(encoder, Encoder) and isinstance(head, GroupSum) and all(hasattr(one, "to_stages") for one in layers)
    ):
        kinds = ", ".join(type(module).__name__ for module in modules)
        raise ValueError(f"a model is an encoder, logic layers and a GroupSum, in that order; got {kinds}")
    width = encoder.out_features
    for index, layer in enumerate(layers):
        if layer.in_features != width:
            raise ValueError(
                f"layer {index} ({type(layer).__name__}) takes {layer.in_features} inputs, but gets {width}"
            )
        width = layer.out_features
    check_groups(width, head.classes)
    return LogicSequential(*modules)


def describe(network: Iterable[Any]) -> list[dict[str, Any]]:
    return [{"type": type(module).__name__, **module.settings()} for module in network]


def build_module(description: dict[str, Any]) -> Any:
    settings = dict(description)
    kind = one_of("a layer's type", settings.pop("type", None), MODULES)
    try:
        return MODULES[kind](**settings)
    except TypeError as error:
        raise ValueError(f"bad settings for a {kind}: {error}") from error


def build(descriptions: list[dict[str, Any]]) -> LogicSequential:
    whole_number("the number of logic layers", len(descriptions) - 2, most=MOST_LAYERS)
    return assemble([build_module(description) for description in descriptions])
