"""A whole training step, optimiser included, in few native calls, which a GPU replays as one CUDA graph."""

import operator
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..common.memory import without_collection
from ..common.native import CAUSE_LENGTH, warn_once
from ..kernels import adam
from ..kernels.paths import path_on
from ..kernels.routes import recorded_plans
from .dense import LogicLayer
from .encoders import Encoder
from .group_sum import GroupSum
from .sequential import LogicSequential, has_hooks
from .whole_step import WholeStep

_EAGER_STEPS = 2  # under unchanged conditions, before a capture. They also plan the routes and make Adam's state
_TORCH_PARTS = (nn.Sequential, nn.Flatten, nn.Unflatten, nn.Identity)
_CONTENTS = (
    *("_modules", "_parameters", "_buffers"),
    *("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"),
)

Replay = Callable[[], None]


def capture(step: Callable[[], Tensor]) -> tuple[Replay, Tensor]:
    """Records a step without taking it. Returns what replays it, and where each replay leaves its result."""
    graph = torch.cuda.CUDAGraph()
    generator = torch.cuda.default_generators[torch.cuda.current_device()]
    spare = generator.clone_state()
    try:
        # A capture that fails restores neither the stream nor the generator.
        with (
            without_collection(),  # freeing any other graph would break the capture
            torch.cuda.stream(torch.cuda.current_stream()),
            torch.cuda.graph(graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"),
        ):
            result = step()
    except RuntimeError:
        generator.graphsafe_set_state(spare)
        raise
    return graph.replay, result


@cache
def graphs_work(device: torch.device) -> bool:
    """Whether replayed steps of a small network give exactly what eager ones do."""
    if device.type != "cuda" or path_on(device) != "kernels":
        return False
    try:
        # A new thread has none of the caller's modes.
        with ThreadPoolExecutor(1) as pool:
            (eager, _), (replayed, captures) = pool.map(partial(_trial, device), (False, True))
    except RuntimeError as error:
        _warn(str(error)[-CAUSE_LENGTH:])
        return False
    if not (agree := torch.equal(eager, replayed)):
        _warn("a replayed step differs from an eager one")
    return agree and captures == 1


def _trial(device: torch.device, replays: bool) -> tuple[Tensor, int]:
    with torch.random.fork_rng([device]), torch.cuda.device(device):
        torch.default_generator.manual_seed(0)
        torch.cuda.manual_seed(0)
        network = LogicSequential(LogicLayer(8, 32, sampler="gumbel"), LogicLayer(32, 32), GroupSum(2)).to(device)
        step = GraphedStep(network, torch.optim.Adam(network.parameters(), 0.1, fused=True))
        for x in torch.rand(_EAGER_STEPS + 4, 16, 8, device=device):
            step._take(x, (x[:, 0].round().long(),), replays)
    return nn.utils.parameters_to_vector(network.parameters()).cpu(), step.captures


def _warn(cause: str) -> None:
    warn_once("graphs", f"CUDA graphs are off, so each step launches its kernels one by one. Cause: {cause}")


class _Setup:
    """All that a step has built in.

    Attributes:
        step: None where the step must be an ordinary one.
    """

    def __init__(self, network: Any, optimizer: Any, loss: Callable[..., Tensor]) -> None:
        layers, owner = list(network.modules()), getattr(loss, "__self__", loss)
        parts = [*layers, owner] if isinstance(owner, nn.Module) else layers
        self._given, self._groups, self._state = (network, optimizer, loss), optimizer.param_groups, optimizer.state
        self._trained = [value for group in optimizer.param_groups for value in group["params"]]
        self._dicts = [vars(part) for part in parts] + [getattr(part, name) for part in parts for name in _CONTENTS]
        self._dicts += optimizer._optimizer_step_pre_hooks, optimizer._optimizer_step_post_hooks
        self._dicts += optimizer.state, *optimizer.state.values()
        self._held = self._objects()
        self._tensors = [value for value in self._held if isinstance(value, Tensor)]
        self._facts = self._numbers()
        is_ours = (
            all(type(part) in _TORCH_PARTS or type(part).__module__.startswith(str(__package__)) for part in layers)
            and not any(has_hooks(part) or "forward" in vars(part) for part in parts)
            and not (any(self._facts[0]) or optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks)
            and adam.can_step(optimizer)
        )
        encodes = is_ours and isinstance(network, nn.Sequential) and isinstance(network[0], Encoder)
        self.encode = (network[0] if encodes else nn.Identity()).forward
        self.step = WholeStep(network[1:] if encodes else network, optimizer, loss) if is_ours else None

    def is_current(self, *given: Any) -> bool:
        now = self._objects()
        return (
            given == self._given
            and given[1].param_groups is self._groups
            and given[1].state is self._state
            and len(now) == len(self._held)
            and all(map(operator.is_, now, self._held))
            and self._numbers() == self._facts
        )

    def _objects(self) -> list[Any]:
        return [*chain(*map(dict.values, self._dicts), *[group["params"] for group in self._groups])]

    def _numbers(self) -> tuple[Any, ...]:
        return (
            [bool(value._backward_hooks or value._post_accumulate_grad_hooks) for value in self._trained],
            [value.requires_grad for value in self._trained],
            [*map(Tensor.data_ptr, self._tensors)],
            [{**group, "lr": None, "params": None} for group in self._groups],
        )


class _Graph(NamedTuple):
    conditions: tuple[Any, ...]
    plans: list[Callable[[], bool]]
    batch: list[Tensor]
    replay: Replay
    loss: Tensor


class GraphedStep:
    """`step(x, labels)` runs the forward pass, the loss, the backward pass and the optimiser, and returns the loss.

    Adam updates the last dense layers inside their backward pass, and no `.grad` is left behind. A GPU replays it all
    as one graph, which follows the learning rate and any edit of weights, masks or wires. Whatever else changes leads
    to a new capture, once it has settled. With hooks, or with modules that are not ours, it is an ordinary step.

    Args:
        network: Of our layers.
        optimizer: For any gain, torch's Adam or AdamW with `fused=True`.
        loss: Of the scores, and the labels or whatever else a step is given. It must depend on nothing else that
            changes.

    Attributes:
        captures: How many graphs it has recorded.
    """

    def __init__(
        self,
        network: nn.Module,
        optimizer: torch.optim.Optimizer,
        loss: Callable[..., Tensor] = nn.functional.cross_entropy,
    ) -> None:
        self.network, self.optimizer, self.loss, self.captures = network, optimizer, loss, 0
        self._graph: _Graph | None = None
        self._setup: _Setup | None = None
        self._last: tuple[Any, ...] = ()
        self._repeats, self._may_capture = 0, True
        self._rates: dict[int, tuple[float, Tensor]] = {}

    def __call__(self, x: Tensor, labels: Tensor, *others: Tensor) -> Tensor:
        if (loss := self.whole(x, labels, *others)) is not None:
            return loss
        self.optimizer.zero_grad()
        loss = self.loss(self.network(x), labels, *others)
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def whole(self, x: Tensor, *truth: Tensor) -> Tensor | None:
        """Takes the step if it need not be an ordinary one, and else does nothing."""
        if torch.compiler.is_compiling() or torch.is_anomaly_enabled() or path_on(x.device) != "kernels":
            return None
        return self._take(x, truth, self._may_capture and graphs_work(x.device))

    def _take(self, x: Tensor, truth: tuple[Tensor, ...], replays: bool) -> Tensor | None:
        if not (self._setup and self._setup.is_current(self.network, self.optimizer, self.loss)):
            self._setup, self._rates = _Setup(self.network, self.optimizer, self.loss), {}
        if self._setup.step is None or x.dtype == torch.float64:
            return None
        # An encoder checks values, which a graph cannot.
        x, kind = self._setup.encode(x), x.device.type
        self._set_rates(x.device)
        if not replays:
            return self._step(x, *truth)
        autocast = torch.is_autocast_enabled(kind), torch.get_autocast_dtype(kind)
        conditions = self._setup, [(one.shape, one.dtype) for one in (x, *truth)], x.requires_grad, autocast
        self._repeats, self._last = self._repeats + 1 if conditions == self._last else 0, conditions
        graph = self._graph
        if not (graph and graph.conditions == conditions and all(is_current() for is_current in graph.plans)):
            del graph
            is_due = self._repeats >= _EAGER_STEPS and not x.requires_grad
            if not (is_due and self._capture(x, *truth)):
                return self._step(x, *truth)
        graph = self._graph
        assert graph is not None
        for place, value in zip(graph.batch, (x, *truth), strict=True):
            place.copy_(value)
        graph.replay()
        return graph.loss.clone()

    def _set_rates(self, device: torch.device) -> None:
        for index, group in enumerate(self.optimizer.param_groups):
            last, rate = self._rates.get(index) or (None, torch.zeros((), dtype=torch.float32, device=device))
            if group["lr"] != last:
                self._rates[index] = float(group["lr"]), rate.fill_(group["lr"])

    def _step(self, *batch: Tensor) -> Tensor:
        assert self._setup and self._setup.step
        return self._setup.step([rate for _, rate in self._rates.values()], *batch)

    def _capture(self, *batch: Tensor) -> bool:
        self._graph, places = None, [one.clone() for one in batch]
        try:
            with recorded_plans() as plans, torch.cuda.device_of(batch[0]):
                replay, loss = capture(lambda: self._step(*places))
        except RuntimeError as error:
            _warn(str(error)[-CAUSE_LENGTH:])
            self._may_capture = False
            return False
        self._graph = _Graph(self._last, plans, places, replay, loss)
        self.captures += 1
        return True
