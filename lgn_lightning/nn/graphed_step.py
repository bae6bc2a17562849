"""A whole training step, optimiser included, replayed as one CUDA graph."""

import gc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..common.native import CAUSE_LENGTH, warn_once
from ..kernels import adam
from ..kernels.paths import path_on
from ..kernels.routes import recorded_plans
from .dense import LogicLayer
from .encoders import Encoder
from .group_sum import GroupSum
from .sequential import LogicSequential, has_hooks

_EAGER_STEPS = 2  # under unchanged conditions, before a capture. They also plan the routes and make Adam's state
_TORCH_PARTS = (nn.Sequential, nn.Flatten, nn.Unflatten, nn.Identity)

Replay = Callable[[], None]


def capture(step: Callable[[], Tensor]) -> tuple[Replay, Tensor]:
    """Records a step without taking it. Returns what replays it, and where each replay leaves its result."""
    graph, collects = torch.cuda.CUDAGraph(), gc.isenabled()
    generator = torch.cuda.default_generators[torch.cuda.current_device()]
    spare = generator.clone_state()
    # Freeing any other graph would break the capture.
    gc.disable()
    try:
        # A capture that fails restores neither the stream nor the generator.
        with (
            torch.cuda.stream(torch.cuda.current_stream()),
            torch.cuda.graph(graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"),
        ):
            result = step()
    except RuntimeError:
        generator.graphsafe_set_state(spare)
        raise
    finally:
        if collects:
            gc.enable()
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
            step._take(x, x[:, 0].round().long(), replays)
    return nn.utils.parameters_to_vector(network.parameters()).cpu(), step.captures


def _warn(cause: str) -> None:
    warn_once("graphs", f"CUDA graphs are off, so each step launches its kernels one by one. Cause: {cause}")


class _Graph(NamedTuple):
    conditions: tuple[Any, ...]
    held: list[Any]
    plans: list[Callable[[], bool]]
    x: Tensor
    labels: Tensor
    replay: Replay
    loss: Tensor


class GraphedStep:
    """`step(x, labels)` runs the forward pass, the loss, the backward pass and the optimiser, and returns the loss.

    On a GPU it replays them as one graph, which follows the learning rate and any edit of weights, masks or wires.
    Whatever else changes leads to a new capture, once it has settled. Such a step leaves no `.grad` behind. With hooks,
    with modules that are not ours, or on another device, it is an ordinary step.

    Args:
        network: Of our layers.
        optimizer: For a graph, torch's Adam or AdamW with `fused=True`.
        loss: Of the scores and the labels. It must depend on nothing else that changes.

    Attributes:
        captures: How many graphs it has recorded.
    """

    def __init__(
        self,
        network: nn.Module,
        optimizer: torch.optim.Optimizer,
        loss: Callable[[Tensor, Tensor], Tensor] = nn.functional.cross_entropy,
    ) -> None:
        self.network, self.optimizer, self.loss, self.captures = network, optimizer, loss, 0
        self._graph: _Graph | None = None
        self._parts: list[nn.Module] = []
        self._held: list[Any] = []
        self._setup: tuple[Any, ...] = ()
        self._last: tuple[Any, ...] = ()
        self._repeats, self._is_ours, self._may_capture = 0, False, True
        self._rates: dict[int, tuple[float, Tensor]] = {}

    def __call__(self, x: Tensor, labels: Tensor) -> Tensor:
        if (loss := self.whole(x, labels)) is not None:
            return loss
        self.optimizer.zero_grad()
        loss = self.loss(self.network(x), labels)
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def whole(self, x: Tensor, labels: Tensor) -> Tensor | None:
        """Takes the step if a graph could, and else does nothing."""
        if torch.compiler.is_compiling() or torch.is_anomaly_enabled() or not graphs_work(x.device):
            return None
        return self._take(x, labels, self._may_capture)

    def _take(self, x: Tensor, labels: Tensor, replays: bool) -> Tensor | None:
        if self._observe() != self._setup:
            self._survey()
        if not self._is_ours:
            return None
        # An encoder checks values, which a graph cannot.
        x, kind = self._encoder(x), x.device.type
        autocast = torch.is_autocast_enabled(kind), torch.get_autocast_dtype(kind)
        conditions = self._setup, x.shape, x.dtype, x.requires_grad, labels.shape, labels.dtype, autocast
        self._repeats, self._last = self._repeats + 1 if conditions == self._last else 0, conditions
        self._set_rates(x.device)
        graph = self._graph
        if not (graph and graph.conditions == conditions and all(is_current() for is_current in graph.plans)):
            del graph
            is_due = replays and self._repeats >= _EAGER_STEPS and not x.requires_grad
            if not (is_due and self._capture(x, labels)):
                return self._step(x, labels)
        graph = self._graph
        assert graph is not None
        graph.x.copy_(x), graph.labels.copy_(labels)
        graph.replay()
        return graph.loss.clone()

    def _observe(self) -> tuple[Any, ...]:
        """Differs whenever anything does that a graph has built in. `_held` keeps the ids from being reused."""
        optimizer: Any = self.optimizer
        values: list[Any] = []
        tensors: list[Any] = []
        for part in self._parts:
            values += *vars(part).values(), *part._modules.values(), has_hooks(part)
            tensors += *part._parameters.values(), *part._buffers.values()
        trained = [value for group in optimizer.param_groups for value in group["params"]]
        for state in optimizer.state.values():
            tensors += state.values()
        tensors = [tensor for tensor in (*tensors, *trained) if isinstance(tensor, Tensor)]
        self._seen = values + tensors
        hooks = [value._backward_hooks or value._post_accumulate_grad_hooks for value in trained]
        return (
            any(hooks) or bool(optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks),
            [*map(id, self._seen), *map(Tensor.data_ptr, tensors), *(value.requires_grad for value in trained)],
            [{**group, "lr": None, "params": None} for group in optimizer.param_groups],
        )

    def _survey(self) -> None:
        owner = getattr(self.loss, "__self__", self.loss)
        layers = list(self.network.modules())
        self._parts = [*layers, owner] if isinstance(owner, nn.Module) else layers
        self._setup, self._held = self._observe(), self._seen
        self._is_ours = (
            all(type(part) in _TORCH_PARTS or type(part).__module__.startswith(str(__package__)) for part in layers)
            and not any(has_hooks(part) or "forward" in vars(part) for part in self._parts)
            and not self._setup[0]
            and adam.can_step(self.optimizer)
        )
        network: Any = self.network
        encodes = isinstance(network, nn.Sequential) and isinstance(network[0], Encoder)
        self._encoder: nn.Module = network[0] if encodes else nn.Identity()
        self._layers: nn.Module = network[1:] if encodes else network

    def _set_rates(self, device: torch.device) -> None:
        for index, group in enumerate(self.optimizer.param_groups):
            last, rate = self._rates.get(index) or (None, torch.zeros((), dtype=torch.float32, device=device))
            if group["lr"] != last:
                self._rates[index] = float(group["lr"]), rate.fill_(group["lr"])

    def _step(self, x: Tensor, labels: Tensor) -> Tensor:
        groups = self.optimizer.param_groups
        learning = [value for group in groups for value in group["params"] if value.requires_grad]
        loss = self.loss(self._layers(x), labels)
        with torch.autocast(x.device.type, enabled=False):
            gradients = dict(zip(learning, torch.autograd.grad(loss, learning, allow_unused=True), strict=True))
            for index, group in enumerate(groups):
                adam.step(self.optimizer, group, gradients, self._rates[index][1])
        return loss.detach()

    def _capture(self, x: Tensor, labels: Tensor) -> bool:
        self._graph, x, labels = None, x.clone(), labels.clone()
        try:
            with recorded_plans() as plans, torch.cuda.device_of(x):
                replay, loss = capture(lambda: self._step(x, labels))
        except RuntimeError as error:
            _warn(str(error)[-CAUSE_LENGTH:])
            self._may_capture = False
            return False
        self._graph = _Graph(self._last, self._held, plans, x, labels, replay, loss)
        self.captures += 1
        return True
