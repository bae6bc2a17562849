"""Tensors that remember which signal of a circuit each of their elements is.

A traced tensor holds real values, so hooks and a module's own code see what they always do. An operation that only
moves elements about is repeated on their codes. Any other gives a tensor that no longer knows its signals, which is
harmless unless it reaches a logic layer or the output.
"""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import torch
from torch import Tensor

from ..circuit import Head, Stage, Window, gates
from ..circuit.stage import pool_stages
from .nested import leaves, mapped

SAMPLE_SHIFT = 40
"""A code is a literal, as in `circuit.netlist`. Unless that is constant, its sample's number lies above this bit."""

_MOVES = {
    *("cat", "concat", "concatenate", "stack", "hstack", "split", "chunk", "unbind", "tensor_split", "pad"),
    *("getitem", "narrow", "select", "index_select", "gather", "flip", "fliplr", "roll", "rot90"),
    *("reshape", "reshape_as", "view", "view_as", "flatten", "unflatten", "squeeze", "unsqueeze"),
    *("permute", "transpose", "t", "T", "mT", "movedim", "moveaxis", "swapaxes", "pixel_shuffle", "pixel_unshuffle"),
    *("expand", "expand_as", "repeat", "repeat_interleave", "tile"),
}
_KEEPS = {
    "contiguous",
    "clone",
    "detach",
    "data",
    "to",
    "type",
    "type_as",
    "float",
    "double",
    "half",
    "bfloat16",
    "cpu",
}
_KEEPS_BITS = {"bool", "round"}
_DROPOUTS = {"dropout", "dropout1d", "dropout2d"}
_CONSTANTS = {"zeros_like", "ones_like", "new_zeros", "new_ones"}
_GATES = {
    **dict.fromkeys(["mul", "and", "logical_and", "bitwise_and", "minimum", "min"], gates.AND),
    **dict.fromkeys(["or", "logical_or", "bitwise_or", "maximum", "max"], gates.OR),
    **dict.fromkeys(["xor", "logical_xor", "bitwise_xor"], gates.XOR),
}


class Recorder(Protocol):
    def record(self, codes: Tensor, stages: list[Stage]) -> Tensor:
        """The codes of what these stages make of each row of `codes`."""

    def running(self) -> str:
        """The name of the module that is running."""


@dataclass(frozen=True)
class Scores:
    """A head's scores, and what has been done to them since."""

    head: Head
    finish: str | None = None


@dataclass(frozen=True)
class Lost:
    cause: str


class Traced(Tensor):
    """`meaning` is the int64 codes of its elements, or `Scores`, or how it was `Lost`."""

    plain: Tensor
    meaning: Tensor | Scores | Lost
    recorder: Recorder

    @staticmethod
    def of(plain: Tensor, meaning: Tensor | Scores | Lost, recorder: Recorder) -> "Traced":
        traced = plain.as_subclass(Traced)
        traced.plain, traced.meaning, traced.recorder = plain, meaning, recorder
        return traced

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        traced = [leaf for leaf in leaves([args, kwargs]) if isinstance(leaf, Traced)]
        result = func(*untraced(args), **untraced(kwargs))
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        changes = name == "__setitem__" or (result is traced[0].plain and (name[-1] == "_" or "inplace" in kwargs))
        if name in _CONSTANTS or not (changes or any(isinstance(leaf, Tensor) for leaf in leaves(result))):
            return result
        recorder = traced[0].recorder
        meaning: Any = next((one.meaning for one in traced if isinstance(one.meaning, Lost)), None)
        if meaning is None:
            follow = _follow_scores if any(isinstance(one.meaning, Scores) for one in traced) else _follow_bits
            meaning = follow(name.strip("_") if name[0] == "_" else name, func, args, kwargs, recorder)
        if meaning is None:
            meaning = Lost(f"{recorder.running()} uses `{name}`")
            if changes:
                traced[0].meaning = meaning
        meanings = leaves(meaning)
        return mapped(result, Tensor, lambda one: Traced.of(one, next(meanings, meaning), recorder))


def untraced(value: Any) -> Any:
    return mapped(value, Traced, lambda one: one.plain)


def _is_number(value: Any, wanted: float | None = None) -> bool:
    return isinstance(value, int | float) and wanted in (None, value)


def _keeps(name: str, args: Any, kwargs: Any) -> bool:
    return isinstance(args[0], Traced) and (name in _KEEPS or (name in _DROPOUTS and not kwargs.get("training", True)))


def _codes(tensor: Tensor) -> Any:
    """For a tensor that is not traced, its values: indices, or the codes of constant bits."""
    if isinstance(tensor, Traced):
        return tensor.meaning
    return tensor.cpu().long() if tensor.is_floating_point() else tensor.cpu()


def _follow_bits(name: str, func: Any, args: Any, kwargs: Any, recorder: Recorder) -> Any:
    """The codes of the result, or None."""
    if not args:
        return None
    first, second = args[0], args[1] if len(args) > 1 else None
    if name in _MOVES:
        constants = [one for one in leaves(first) if not isinstance(one, Traced)]
        fill = kwargs.get("value", args[3] if name == "pad" and len(args) > 3 else None)
        if any(((one != 0) & (one != 1)).any() for one in constants) or fill not in (None, 0, 1):
            return None
        if isinstance(second, torch.dtype) or (name != "cat" and isinstance(second, Traced) and "_as" not in name):
            return None
        # The codes may lie otherwise in memory.
        func = {"view": Tensor.reshape, "view_as": Tensor.reshape_as}.get(name, func)
        return func(*mapped(args, Tensor, _codes), **mapped(kwargs, Tensor, _codes))
    if _keeps(name, args, kwargs) or name in _KEEPS_BITS or (name in ("gt", "ge") and _is_number(second, 0.5)):
        return first.meaning
    if name in ("invert", "logical_not", "bitwise_not") or (name == "rsub" and _is_number(second, 1)):
        return first.meaning ^ 1
    if name in _GATES and isinstance(first, Traced) and isinstance(second, Traced):
        pairs = torch.stack(torch.broadcast_tensors(first.meaning, second.meaning), 1)
        count = pairs[0, 0].numel()
        stage = Stage(
            2 * count, torch.full((count,), _GATES[name]).numpy(), torch.arange(2 * count).view(2, -1).numpy()
        )
        return recorder.record(pairs.flatten(1), [stage]).view(pairs[:, 0].shape)
    if name == "max_pool2d":
        return _max_pool(recorder, *args, **kwargs)
    return None


def _max_pool(
    recorder: Recorder,
    x: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | None:
    size, stride, padding, dilation = (
        tuple(torch.tensor(value).expand(2).tolist())
        for value in (kernel_size, stride or kernel_size, padding, dilation)
    )
    if x.ndim != 4 or dilation != (1, 1):
        return None
    codes = x.meaning
    if ceil_mode:
        # The last windows may hang over the edge, where zeros change no OR.
        rows, columns = torch.nn.functional.max_pool2d(x.plain[:1].float(), size, stride, padding, 1, True).shape[2:]
        codes = torch.nn.functional.pad(codes, (0, stride[1] - 1, 0, stride[0] - 1))
    window = Window(tuple(codes.shape[1:]), size, stride, padding)
    pooled = recorder.record(codes.flatten(1), pool_stages(window)).view(*codes.shape[:2], *window.grid)
    return pooled[..., :rows, :columns] if ceil_mode else pooled


def _follow_scores(name: str, func: Any, args: Any, kwargs: Any, recorder: Recorder) -> Scores | None:
    scores = getattr(args[0], "meaning", None) if args else None
    second = args[1] if len(args) > 1 else kwargs.get("dim")
    if not isinstance(scores, Scores):
        return None
    if _keeps(name, args, kwargs):
        return scores
    if scores.finish or not _is_number(second):
        return None
    if name in ("softmax", "log_softmax") and second in (1, -1):
        return replace(scores, finish=name)
    if name in ("mul", "rmul", "div", "truediv") and second > 0:
        factor, head = second if "mul" in name else 1 / second, scores.head
        return Scores(replace(head, tau=head.tau / factor, offset=head.offset * factor))
    return None
