"""What every model of logic layers does besides training: become a circuit, predict through it, and score its gap."""

from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback
from torch import Tensor, nn

from ..callbacks import Freeze, Rewire
from ..circuit import Circuit
from ..common.arrays import to_numpy
from ..kernels import release_memory
from ..kernels.checksum import checksum
from ..nn import GraphedStep
from ..nn.freezing import mixing_layers
from ..nn.lowering import Lowered, lower
from .cuda_graph import has_plain_steps, is_plain_now
from .supervised import Schedule, Supervised
from .tasks import Classification
from .totals import Totals

_SET_OFTEN = {"_current_fx_name", "_has_stepped", "_has_no_gradients"}


class _OwnFreeze(Freeze):
    """A type of its own, so that Lightning replaces one from an earlier fit, and never the user's."""


class _OwnRewire(Rewire):
    """As `_OwnFreeze`."""


class LogicModel(Supervised):
    """Its settings also hold `freeze` and `rewire`."""

    def __init__(self, *arguments: Any, cuda_graph: bool) -> None:
        super().__init__(*arguments)
        self.cuda_graph = cuda_graph
        self._graphed: GraphedStep | None = None
        self._has_stepped = self._has_no_gradients = False
        self._lowered: tuple[Any, Lowered] | None = None
        self._validated: Circuit | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        # These are set fifty times a step, and a module's checks of an assignment are slow.
        if name in _SET_OFTEN:
            vars(self)[name] = value
        else:
            super().__setattr__(name, value)

    def adopt(self, network: nn.Sequential, classes: Any) -> None:
        super().adopt(network, classes)
        if network[-1].classes != len(self.classes):
            raise ValueError(f"there are {len(classes)} classes, and the GroupSum has {network[-1].classes}")
        self.relaxed_metric = Totals(self.task)

    def _state(self) -> list[Any]:
        """Differs whenever the circuit might."""
        state: list[Any] = [self.task.target, type(self).forward]
        for part in [self, *self._built().modules()]:
            hooks = [*part._forward_pre_hooks, *part._forward_hooks]
            settings = (
                []
                if part is self
                else [value for value in vars(part).values() if type(value) in (int, float, str, tuple)]
            )
            state.append((id(part), hooks, settings, id(getattr(part, "encoding", None))))
        return [*state, *map(checksum, self.network.state_dict(keep_vars=True).values())]

    def lowered(self) -> Lowered:
        state = self._state()
        if self._lowered is None or self._lowered[0] != state:
            earlier, lowered = self._lowered and self._lowered[1].circuit, lower(self, self.classes)
            if earlier and earlier.fingerprint == lowered.circuit.fingerprint:
                lowered.circuit.take_findings_of(earlier)
            self._lowered = state, lowered
        return self._lowered[1]

    def to_circuit(self) -> Circuit:
        """The discrete network of the weights as they are now."""
        return self.lowered().circuit

    def predict(self, raw: Any) -> np.ndarray:
        """As `Circuit.predict`: of uint8 images, image files, a data frame or bits, through the fast engine."""
        return self.to_circuit().predict(raw)

    def predict_votes(self, raw: Any) -> Tensor:
        """Int32 [N, classes]."""
        return torch.as_tensor(self.to_circuit().predict_votes(raw))

    def predict_proba(self, raw: Any) -> Tensor:
        """Float64 [N, classes]: the softmax of votes / the circuit's `probability_tau`."""
        return torch.as_tensor(self.to_circuit().predict_proba(raw))

    def decide(self, x: Tensor) -> Tensor:
        circuit = self._validated or self.to_circuit()
        votes, winners = circuit.run(self.encoder.prepare(x))
        if self.task.kind == "classes":
            return winners
        return torch.from_numpy(circuit.head.decide(to_numpy(votes), to_numpy(winners)))

    def predict_step(self, batch: Any, batch_idx: int) -> np.ndarray:
        circuit, x = self.to_circuit(), batch[0] if isinstance(batch, list | tuple) else batch
        return circuit.answers(*circuit.run(self.encoder.prepare(x)))

    def configure_callbacks(self) -> list[Callback]:
        given = self.trainer.callbacks  # type: ignore[attr-defined]
        wanted = [(Freeze, _OwnFreeze(self.hparams["freeze"])), (Rewire, _OwnRewire(self.hparams["rewire"]))]
        return [
            own
            for kind, own in wanted
            if self.is_fitting and not any(isinstance(one, kind) and type(one) is not type(own) for one in given)
        ]

    def learning_rate_curve(self) -> Schedule:
        freezes = self.hparams["freeze"] and mixing_layers(self.network)
        return self.hparams["schedule"] or ("constant" if freezes else "cosine")

    def on_train_start(self) -> None:
        super().on_train_start()
        if self.cuda_graph and has_plain_steps(self):
            self._graphed = GraphedStep(self.network, self.trainer.optimizers[0])

    def training_loss(self, x: Tensor, labels: Tensor, *weights: Tensor) -> Tensor:
        loss = None
        if self._graphed and is_plain_now(self):
            # The kernels know torch's own function.
            is_plain = type(self.task) is Classification and self.task.weights is None and not weights
            self._graphed.loss = nn.functional.cross_entropy if is_plain else self.task.loss
            loss = self._graphed.whole(x, labels, *weights)
        self._has_stepped = loss is not None
        return super().training_loss(x, labels, *weights) if loss is None else loss

    def backward(self, loss: Tensor, *arguments: Any, **named: Any) -> None:
        if not self._has_stepped:
            super().backward(loss, *arguments, **named)

    def optimizer_zero_grad(self, *arguments: Any, **named: Any) -> None:
        if not self._has_no_gradients:
            super().optimizer_zero_grad(*arguments, **named)
        self._has_no_gradients = self._has_stepped

    def optimizer_step(self, epoch: int, batch_idx: int, optimizer: Any, optimizer_closure: Any = None) -> None:
        """After a whole step the optimiser finds no gradient, which takes it as long as a small network's step."""
        if self._has_stepped:
            loss = optimizer_closure()
            if self._has_stepped:
                return
            optimizer_closure = lambda: loss  # noqa: E731
        super().optimizer_step(epoch, batch_idx, optimizer, optimizer_closure)

    def on_train_end(self) -> None:
        self._graphed, self._has_stepped, self._has_no_gradients = None, False, False

    def _score(self, x: Tensor, *truth: Tensor) -> None:
        if x.is_cuda and self.is_fitting:
            # The layers in eval() compute the circuit, and a GPU runs them in less time than it takes to make one.
            self.metric.update(self._decide_by_layers(x), *truth)
        else:
            self._validated = self._validated or self.to_circuit()
            super()._score(x, *truth)
        # The relaxed pass runs in train(), and its noise must not move the generator that training draws from.
        with torch.random.fork_rng([self.device] if x.is_cuda else []):
            self.network.train()
            relaxed = self._decide_by_layers(x)
            self.network.eval()
        self.relaxed_metric.update(relaxed, *truth)

    def _decide_by_layers(self, x: Tensor) -> Tensor:
        return torch.cat([self.task.decide(self(part)) for part in x.split(128)])

    def _collect_scores(self) -> dict[str, float]:
        discrete = super()._collect_scores()
        name, relaxed = next(iter(self.relaxed_metric.compute()[0].items()))
        self.relaxed_metric.reset()
        self._validated = None
        return {**discrete, f"relaxed_{name}": relaxed, "gap": relaxed - discrete[name]}

    def teardown(self, stage: str) -> None:
        self._validated, self._graphed, self._has_stepped, self._has_no_gradients = None, None, False, False
        release_memory()
