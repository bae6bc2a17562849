"""Makes a function an op in `torch.ops.lgn`, which tracing can see through and eager calls need not pay for."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .build import library

_library = torch.library.Library("lgn", "DEF")


class Op:
    """A registered op with a short cut for eager calls on plain tensors.

    The dispatcher's Python wrappers would double the step of a small network, and only tracing needs them. An op has
    no gradient of its own: `functional` pairs it with its backward op.
    """

    def __init__(self, schema: str, fake: Callable[..., Any], implementation: Callable[..., Any]) -> None:
        name = implementation.__name__
        _library.define(name + schema, tags=(torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides))
        _library.impl(name, implementation, "CompositeExplicitAutograd")
        torch.library.register_fake(f"lgn::{name}", fake, lib=_library)
        self.registered = getattr(torch.ops.lgn, name).default
        self._implementation = implementation

    def __call__(self, *inputs: Any) -> Any:
        if torch.compiler.is_compiling() or type(inputs[0]) not in (Tensor, torch.nn.Parameter):
            return self.registered(*inputs)
        return self._implementation(*inputs)


def op(schema: str, fake: Callable[..., Any]) -> Callable[[Callable[..., Any]], Op]:
    return lambda implementation: Op(schema, fake, implementation)


def native(tensor: Tensor) -> Any:
    ops = library("cpu" if tensor.is_cpu else tensor.device.type)
    if ops is None:
        raise RuntimeError(f"there are no fused kernels for {tensor.device}; call lgn_lightning.kernels.functional")
    return ops
