"""From a torch module to a `Circuit`, by running it in eval() on traced tensors, and checking the result.

A module that says what it is, through `to_encoding`, `to_stages` or `to_head`, is taken at its word and checked.
Everything between such modules is traced.
"""

import inspect
import math
import sys
import threading
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..circuit import Circuit, Label, Stage, Target
from ..circuit.encodings import BitEncoding, Encoding, ImageEncoding
from ..circuit.stage import COPY, INVERT
from .encoders import batch_rows
from .modes import evaluating
from .nested import leaves
from .tracing import SAMPLE_SHIFT, Lost, Scores, Traced, untraced

_ROLES = ("to_encoding", "to_stages", "to_head")
_TRACED_ROWS, _CHECKED_ROWS, _CHECKED_VALUES = 3, (16, 256), 2**21
_tracing = threading.RLock()


class Lowered(NamedTuple):
    circuit: Circuit
    layers: dict[nn.Module, slice]
    """Each module that the circuit comes from, and where its stages lie."""

    def weights(self, root: nn.Module, layers: Iterable[nn.Module] | None = None) -> dict[str, np.ndarray]:
        """The part of a module's state dict that belongs to these layers, by default the traced ones."""
        parts = {part for layer in (self.layers if layers is None else layers) for part in layer.modules()}
        owners = {name for name, part in root.named_modules(remove_duplicate=False) if part in parts}
        state = {name: value for name, value in root.state_dict().items() if name.rpartition(".")[0] in owners}
        # NumPy has no bfloat16.
        return {
            name: (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True).copy()
            for name, value in state.items()
        }


def lower(module: nn.Module, classes: Sequence[Label] | None = None, example: Any = None) -> Lowered:
    samples = _samples(module, example)
    with _tracing, _uncompiled(), evaluating(module):
        tracer = _Tracer(module)
        place, scores = tracer.trace(samples[:_TRACED_ROWS])
        head = scores.head
        if classes is not None:
            if len(classes) != len(head.target):
                raise ValueError(f"{len(classes)} class labels were given for a GroupSum of {len(head.target)}")
            head = replace(head, target=Target(classes, head.target.kind))
        circuit = Circuit(tracer.stages, head, tracer.encoding)
        for batch in [samples] if example is None else [samples, torch.as_tensor(example)[: len(samples)]]:
            expected = list(leaves(module(batch.to(samples.device))))[place]
            _check(circuit, scores.finish, batch, expected, tracer.names[module])
    return Lowered(circuit, tracer.layers)


def _role(module: nn.Module) -> str | None:
    return next((role for role in _ROLES if hasattr(module, role)), None)


def _uncompiled() -> Any:
    return torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext()


def _first_module(module: Any) -> Any:
    """That of a Sequential, after any that leave a flat row flat."""
    if not isinstance(module, nn.Sequential):
        return module
    return next((_first_module(part) for part in module if type(part) not in (nn.Flatten, nn.Identity)), None)


def _stated_inputs(module: nn.Module) -> int:
    first = _first_module(module)
    return math.prod(getattr(first, "unflattened_size", [getattr(first, "in_features", 0)]))


def _first_encoding(module: nn.Module) -> Encoding | None:
    return next((part.to_encoding() for part in module.modules() if hasattr(part, "to_encoding")), None)  # type: ignore[operator]


def needs_example(module: nn.Module) -> bool:
    return _first_encoding(module) is None and _stated_inputs(module) < 1


def _samples(module: nn.Module, example: Any) -> Tensor:
    """Random input in the example's form, with few ones, with many, and between."""
    encoding = _first_encoding(module)
    if example is not None:
        example = torch.as_tensor(example)
        if example.ndim < 2:
            raise ValueError(f"`example` is a batch of inputs, such as x[None]; got the shape {list(example.shape)}")
        shape, dtype = example.shape[1:], example.dtype
    elif encoding is not None:
        shape = getattr(encoding, "shape", (encoding.features,))
        dtype = torch.float32 if encoding.kind == "bits" else torch.uint8
    elif needs_example(module):
        raise ValueError(f"the input of this {type(module).__name__} is not known: pass a batch as `example`")
    else:
        shape, dtype = (_stated_inputs(module),), torch.float32
    widest = max([math.prod(shape), *(getattr(part, "out_features", 1) for part in module.modules())])
    count, generator = int(np.clip(_CHECKED_VALUES // widest, *_CHECKED_ROWS)), np.random.default_rng(0)
    values: Any
    if encoding is not None and encoding.has_columns:
        values = encoding.random_rows(count)
    else:
        values = generator.random((count, *shape), np.float32)
        values.reshape(count, -1)[_TRACED_ROWS:] **= 4 ** generator.uniform(-1, 1, (count - _TRACED_ROWS, 1))
        if isinstance(encoding, ImageEncoding):
            values = (values * encoding.max_value).round() / (encoding.max_value if dtype.is_floating_point else 1)
        else:
            values = values > 0.5
    device = next((tensor.device for tensor in module.parameters()), "cpu")
    return torch.from_numpy(values).to(device, dtype)


def _check(circuit: Circuit, finish: str | None, batch: Tensor, expected: Tensor, name: str) -> None:
    scores = torch.from_numpy(circuit.head.scores(circuit.run(batch_rows(circuit.encoding, batch.cpu()))[0].numpy()))
    rounding = 8 * torch.finfo(expected.dtype).eps * max(1, scores.abs().max().item())
    scores = getattr(scores, finish)(1) if finish else scores
    if scores.shape != expected.shape or not ((scores - expected.cpu()).abs() <= rounding).all():
        raise ValueError(
            f"{name} computes something else in eval() than the circuit that was traced from it. Look for code before "
            "its encoder, for steps that depend on the values, and for work outside torch."
        )


@cache
def _intercepted(kind: type[nn.Module], role: str) -> type[nn.Module]:
    """A subclass that reports to the tracer in place of the `forward` that its `role` method describes.

    A further subclass's own `forward` still runs, and is traced up to its call of `super().forward`.
    """
    described: Any = next(base for base in kind.__mro__ if role in vars(base))

    def forward(self: Any, x: Any, *others: Any, **named: Any) -> Any:
        if not isinstance(x, Traced):
            return described.forward(self, x, *others, **named)
        if others or named:
            raise ValueError(f"{x.recorder.running()} cannot be lowered when it is called with further arguments")
        return x.recorder.through(self, described.forward, x)  # type: ignore[attr-defined]

    interceptor = type(kind.__name__, (described,), {"forward": forward})
    return interceptor if kind is described else type(kind.__name__, (kind, interceptor), {})


class _Tracer:
    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self.names = {
            part: f"layer {name} ({type(part).__name__})" if name else type(part).__name__
            for name, part in module.named_modules()
        }
        self.encoding: Encoding | None = None
        self.stages: list[Stage] = []
        self.layers: dict[nn.Module, slice] = {}
        self._ends = [0]
        """The signals up to each stage's last, after those of none and those of the input."""

    def trace(self, samples: Tensor) -> tuple[int, Scores]:
        """Which of the module's outputs holds the scores, and what they are."""
        kinds: dict[nn.Module, Any] = {part: type(part) for part in self.names if _role(part)}
        self._ends = [0, samples[0].numel()]
        try:
            for part, kind in kinds.items():
                part.__class__ = _intercepted(kind, _role(part))
            outputs = list(leaves(self.module(Traced.of(samples, self._input_codes(samples), self))))
        finally:
            for part, kind in kinds.items():
                part.__class__ = kind
        meanings = [getattr(output, "meaning", None) for output in outputs]
        self.encoding = self.encoding or BitEncoding(self._ends[1])
        for place, meaning in enumerate(meanings):
            if isinstance(meaning, Scores):
                return place, meaning
        self._refuse_if_lost(meanings[0])
        raise ValueError(f"a circuit ends in a GroupSum, and {self.names[self.module]} does not")

    def running(self) -> str:
        frame = inspect.currentframe()
        while frame and not (isinstance(own := frame.f_locals.get("self"), nn.Module) and own in self.names):
            frame = frame.f_back
        return self.names[frame.f_locals["self"] if frame else self.module]

    def _refuse_if_lost(self, meaning: Any) -> None:
        if isinstance(meaning, Lost):
            raise ValueError(f"{meaning.cause}, which cannot be lowered into a circuit")

    def _input_codes(self, bits: Tensor) -> Tensor:
        literals = 2 * torch.arange(1, bits[0].numel() + 1)
        return (literals + (torch.arange(len(bits))[:, None] << SAMPLE_SHIFT)).view(bits.shape)

    def through(self, layer: Any, forward: Any, x: Traced) -> Traced:
        name, role = self.names[layer], _role(layer)
        if not all(parameter.isfinite().all() for parameter in layer.parameters()):
            raise ValueError(f"{name} has NaN or infinite weights, so its gates are undefined")
        if role != "to_encoding":
            self._refuse_if_lost(Lost(f"{name} reads class scores") if isinstance(x.meaning, Scores) else x.meaning)
        try:
            shape = [tuple(x.shape[1:])] * hasattr(layer, "shape_after")
            stages = layer.to_stages(*shape) if role == "to_stages" else []
            y = untraced(forward(layer, x.plain))
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from error
        self.layers.setdefault(layer, slice(0, 0))
        if role == "to_encoding":
            if self.encoding or self.stages:
                raise ValueError(f"{name} cannot be lowered: a circuit has one encoder, before all its layers")
            self.encoding, self._ends = layer.to_encoding(), [0, y[0].numel()]
            return Traced.of(y, self._input_codes(y), self)
        codes: Any = x.meaning
        if role == "to_head":
            return Traced.of(y, self._head(layer, codes), self)
        self._check_layer(name, stages, x.plain, y)
        outputs = self.record(codes.reshape(-1, stages[0].inputs), stages)
        self.layers[layer] = slice(len(self.stages) - len(stages), len(self.stages))
        return Traced.of(y, outputs.view(y.shape), self)

    def _check_layer(self, name: str, stages: list[Stage], x: Tensor, y: Tensor) -> None:
        signals = (x > 0.5).reshape(-1, stages[0].inputs).cpu().numpy()
        for stage in stages:
            signals = np.hstack([signals, stage.apply(signals[:, -stage.inputs :])])
        if not np.array_equal(signals[:, -stages[-1].outputs :].ravel(), y.float().cpu().numpy().ravel()):
            raise ValueError(f"{name} computes something else in eval() than its `to_stages` says")

    def _head(self, layer: Any, codes: Tensor) -> Scores | Lost:
        if not self.stages:
            raise ValueError("a circuit needs at least one layer of gates")
        literals, samples = self._split(codes.reshape(len(codes), -1))
        if codes.ndim != 2 or samples != list(range(len(samples))) or (literals != literals[0]).any():
            return Lost(f"{self.names[layer]} gets something else than one row for each sample")
        self._gather(literals[0])
        return Scores(layer.to_head(codes.shape[1]))

    def _split(self, codes: Tensor) -> tuple[np.ndarray, list[int]]:
        """Each row's literals, and its sample."""
        samples, literals = np.divmod(codes.numpy(), 1 << SAMPLE_SHIFT)
        own = samples.max(1)
        if ((samples != own[:, None]) & (literals > 1)).any():
            raise ValueError(f"{self.running()} gets samples mixed with each other, and a circuit sees one at a time")
        return literals, own.tolist()

    def record(self, codes: Tensor, stages: list[Stage]) -> Tensor:
        """Rows that hold the same signals share one copy of the stages."""
        copies: dict[bytes, np.ndarray] = {}
        rows = []
        for literals, sample in zip(*self._split(codes), strict=True):
            if (key := literals.tobytes()) not in copies:
                self._gather(literals)
                for stage in stages:
                    self._append(stage)
                copies[key] = self._last_literals()
            rows.append(copies[key] + (sample << SAMPLE_SHIFT))
        return torch.from_numpy(np.stack(rows))

    def _last_literals(self) -> np.ndarray:
        return 2 * np.arange(self._ends[-2] + 1, self._ends[-1] + 1)

    def _gather(self, literals: np.ndarray) -> None:
        """Makes these the latest signals, with a stage of plain wires unless they are already."""
        if np.array_equal(literals, self._last_literals()):
            return
        is_constant = literals < 2
        signals = np.where(is_constant, self._ends[-1], literals >> 1) - 1
        start = max(end for end in self._ends if end <= signals.min())
        tables = np.where(is_constant, (COPY + INVERT) * literals, np.where(literals & 1, INVERT, COPY))
        self._append(Stage(self._ends[-1] - start, tables, signals[None] - start))

    def _append(self, stage: Stage) -> None:
        self.stages.append(stage)
        self._ends.append(self._ends[-1] + stage.outputs)
