"""The network that a model's settings ask for, once the data is known."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from ..circuit import Label, Target
from ..circuit.head import Kind
from ..common.checks import positive_number, whole_number
from ..common.memory import check_memory
from ..nn import BitEncoder, Encoder, GroupSum, LogicLayer, LogicSequential, LookupLayer, architecture
from ..nn.scaling import scaled_head
from ..refit.growth import DEFAULT_TAU
from . import sizing

_BYTES_PER_GATE = 400  # its logits, their gradient, Adam's two moments, a copy of the best, and its wires


@dataclass(frozen=True)
class GateSettings:
    """Those of `LogicLayer`, for every layer that does not state its own."""

    tnorm: Any
    sampler: Any
    init: Any
    wiring: Any
    grad_factor: float
    parametrisation: Any
    candidates: int


class Facts(NamedTuple):
    """What is known of the data. `targets` are those of the training rows, unless they are classes."""

    kind: Kind = "classes"
    targets: np.ndarray | None = None
    rows: int = 0
    batch_size: int = 0


class NetworkPlan:
    """The arguments are those of `LogicClassifier`.

    Attributes:
        layers: Those that were given, without their encoder.
        encoder, classes: Unless they are left to the data.
    """

    def __init__(
        self, depth: Any, width: Any, tau: float | None, gates: GateSettings, layers: Any, encoder: Any, classes: Any
    ) -> None:
        self._depth, self._width, self._defaults = depth, width, asdict(gates)
        self._tau = None if tau is None else positive_number("tau", tau)
        if layers and (depth, width) != (None, None):
            raise ValueError("give `depth` and `width`, or `layers`, not both")
        if depth is not None:
            whole_number("depth", depth, most=architecture.MOST_LAYERS)
        if width is not None:
            widths = width if isinstance(width, list) else [width] * (depth or 1)
            whole_number("the number of gates", sum(whole_number("width", one) for one in widths))
            if depth not in (None, len(widths)):
                raise ValueError(f"depth is {depth}, but width lists {len(widths)} layers")
        with torch.random.fork_rng([]):
            LogicLayer(2, 1, **self._defaults)

        self.layers = parts = list(architecture.flatten(layers or []))
        if parts and issubclass(architecture.kind_of(parts[0]), Encoder):
            if encoder is not None:
                raise ValueError("`layers` begins with an encoder, so leave `encoder` out")
            encoder = architecture.as_module(parts.pop(0))
        if classes is None and parts and issubclass(architecture.kind_of(parts[-1]), GroupSum):
            classes = architecture.as_module(parts[-1]).classes
        if encoder is None and classes is not None and parts:
            encoder = architecture.stated_inputs(parts[0])
        self.encoder = encoder if encoder is None or isinstance(encoder, Encoder) else BitEncoder(encoder)
        self.classes = None if classes is None else list(Target(classes).names)

    def _head(self, count: int, voters: int, kind: Kind, targets: np.ndarray | None) -> GroupSum:
        """With so many voters in each sum, or for refitting, with none."""
        if kind == "classes":
            return GroupSum(count, self._tau or (sizing.default_tau(voters) if voters else DEFAULT_TAU))
        tau = self._tau or (sizing.default_tau(voters) if voters and kind == "labels" else None)
        return scaled_head(kind, count, targets, tau, voters)

    def build_for_refitting(
        self, encoder: Encoder, classes: Sequence[Label], fan_in: int, data: Facts
    ) -> LogicSequential:
        if any(issubclass(architecture.kind_of(part), GroupSum | LookupLayer) for part in self.layers):
            raise ValueError("refitting adds its own LookupLayer and GroupSum: leave them out of `layers`")
        top = {"type": LookupLayer.__name__, "out_features": len(classes), "fan_in": fan_in}
        head = self._head(len(classes), 0, data.kind, data.targets)
        network = architecture.assemble([encoder, *self.layers, top, head])
        if untrained := [type(layer).__name__ for layer in network if list(layer.parameters())]:
            raise ValueError(
                f"refitting would leave the {untrained[0]} in `layers` untrained: "
                "train by gradients, and add the Refit callback"
            )
        return network

    def build(self, encoder: Encoder, classes: Sequence[Label], data: Facts) -> LogicSequential:
        parts, count = self.layers, len(classes)
        if not parts:
            depth, width = sizing.default_shape(encoder.encoding, count, data.rows, data.kind)
            depth, width = self._depth or depth, self._width or width
            *hidden, last = width if isinstance(width, list) else [width] * depth
            parts = [{"type": "LogicLayer", "out_features": gates} for gates in [*hidden, last + -last % count]]
        widths = [part.get("out_features") for part in parts if isinstance(part, Mapping)]
        gates = sum(width for width in widths if isinstance(width, int))
        check_memory(f"training {gates:,} gates", gates * (_BYTES_PER_GATE + 4 * data.batch_size))
        return architecture.assemble(
            [encoder, *parts],
            self._defaults,
            lambda votes: self._head(count, max(votes // count, 1), data.kind, data.targets),
        )
