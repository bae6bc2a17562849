"""The LightningModules of a logic gate network."""

from collections.abc import Collection, Sequence
from dataclasses import fields, replace
from typing import Any, Literal

from ..callbacks.sweeps import check_sizes
from ..circuit import Circuit, Label
from ..circuit.head import Kind
from ..circuit.stage import MOST_FAN_IN
from ..common.checks import one_of, positive_number, share_of_run
from ..data import LogicDataModule
from ..kernels.relaxations import TNorm
from ..nn import Encoder
from ..nn.gate_layer import Init, Parametrisation, Sampler
from ..nn.lowering import Lowered
from ..nn.wiring import Wiring
from .plan import Facts, GateSettings, NetworkPlan
from .pretrained import Pretrained
from .supervised import Schedule
from .tasks import ClassWeights

_GATE_SETTINGS = tuple(field.name for field in fields(GateSettings))
_UNSAVED = ("layers", "encoder", "classes", "cuda_graph")

GRADIENT_SETTINGS = (
    *("depth", "width", "layers", *_GATE_SETTINGS),
    *("lr", "beta_lr", "schedule", "freeze", "weight_decay", "rewire", "wire_lr"),
)
"""The arguments that mean nothing to refitting."""
REFIT_SETTINGS = ("nodes", "fan_in", "searches")


def default_method(given: Collection[str]) -> str:
    """For a user who has named these arguments, and no method."""
    return "gradient" if set(given) & set(GRADIENT_SETTINGS) else "refit"


class LogicNetwork(Pretrained):
    """A logic gate network with its encoder and the names of what it predicts.

    Give it a depth and width, or `layers`. The encoder, the classes and any size left out come from the DataModule.
    Its scores are always those of the discrete circuit; `gap` is what the relaxed network scores above that.

    Args:
        depth: The number of layers.
        width: The gates in each, or a list of them. The last layer is rounded up to a multiple of the classes.
        tau: The votes of one unit of a logit, or of about a standard deviation of a number.
        tnorm: The relaxation of the gates.
        sampler: "softmax" mixes the 16 gates; "gumbel" draws one (the stochastic method).
        init: How the logits start.
        wiring: How gates get their inputs: "random", "unique" or "learned".
        grad_factor: Multiplies the gradient at each layer.
        lr: Adam's learning rate.
        beta_lr: That of the gumbel sampler's noise scale.
        schedule: How both fall to zero. By default they stay constant where gates freeze, and else follow a cosine.
        freeze: The last share of the run over which softmax gates are frozen, a few at a time, while the rest make
            up for it. This closes the gap. 0 turns it off, as in the papers.
        weight_decay: Decoupled, as in AdamW.
        class_weights: One per class in the loss, or "balanced".
        layers: In place of depth and width: our modules, or their descriptions as in config.json. The stack may
            begin with its encoder and end with its GroupSum. A description may leave out the size of its input, and
            the settings that this model has.
        encoder: An encoder module, or the number of input bits.
        classes: The names of the classes, labels or numbers, or how many there are.
        cuda_graph: On one device, take each step whole, as `GraphedStep` does. A GPU replays it as a CUDA graph.
        parametrisation: A gate has 16 "logits", or 4 parameters for the entries of its "truth_table".
        candidates: Under learned wiring, the wires that each input of a gate chooses among.
        rewire: The first share of the run, over which wiring is learned. After it, the wires are fixed.
        wire_lr: The learning rate of learned wires.
        method: "gradient" trains layers of gates, as in the papers. "refit" searches for one voting layer of lookup
            tables, and takes only `tau`, `class_weights`, the three below, and `layers` that have nothing to learn.
        nodes: The most tables, or for numbers and labels, terms. Validation data picks the size, up to this.
        fan_in: The inputs of each, from 2 to 6.
        searches: The wires that each chooses again in a sweep.
    """

    kinds: tuple[Kind, ...] = ("classes", "labels", "numbers")
    network_settings = ("depth", "width", "tau", "method", "fan_in", *_GATE_SETTINGS)

    def __init__(
        self,
        depth: int | None = None,
        width: int | list[int] | None = None,
        tau: float | None = None,
        tnorm: TNorm = "product",
        sampler: Sampler = "softmax",
        init: Init = "residual_ab",
        wiring: Wiring = "random",
        grad_factor: float = 1.0,
        lr: float = 0.05,
        beta_lr: float = 0.001,
        schedule: Schedule | None = None,
        freeze: float = 0.7,
        weight_decay: float = 0.0,
        class_weights: ClassWeights = None,
        layers: Any = None,
        encoder: Any = None,
        classes: Any = None,
        cuda_graph: bool = True,
        parametrisation: Parametrisation = "logits",
        candidates: int = 16,
        rewire: float = 0.8,
        wire_lr: float = 0.03,
        method: Literal["gradient", "refit"] = "gradient",
        nodes: int | None = None,
        fan_in: int = 6,
        searches: int = 1,
    ) -> None:
        settings = {name: value for name, value in locals().items() if name not in ("self", "__class__", *_UNSAVED)}
        super().__init__(settings, _UNSAVED, cuda_graph=cuda_graph)
        settings = self.settings
        for name in ("freeze", "rewire"):
            share_of_run(name, settings[name])
        for name in ("beta_lr", "wire_lr"):
            positive_number(name, settings[name], or_zero=True)
        if one_of("method", method, ("gradient", "refit")) == "refit" and (depth or width):
            raise ValueError("refitting makes one layer of `nodes` tables: leave out `depth` and `width`")
        check_sizes(nodes, fan_in, searches)
        gates = GateSettings(*(settings[name] for name in _GATE_SETTINGS))
        self.plan = NetworkPlan(settings["depth"], settings["width"], settings["tau"], gates, layers, encoder, classes)
        if self.plan.encoder and self.plan.classes:
            self._build(self.plan.encoder, self.plan.classes, Facts(self.kinds[0]))

    def _build(self, encoder: Encoder, classes: Sequence[Label], data: Facts) -> None:
        if self.hparams["method"] == "refit":
            self.adopt(self.plan.build_for_refitting(encoder, classes, self.hparams["fan_in"], data), classes)
        elif (self.hparams["nodes"], self.hparams["fan_in"], self.hparams["searches"]) != (None, MOST_FAN_IN, 1):
            raise ValueError("`nodes`, `fan_in` and `searches` are for method='refit', not for gradient training")
        else:
            self.adopt(self.plan.build(encoder, classes, data), classes)

    def build(self, data: LogicDataModule) -> None:
        data.read_as(
            self.plan.encoder, self.plan.classes, self.seen, kind=self.kinds[0] if len(self.kinds) == 1 else None
        )
        self.check_kind(data.kind)
        targets = None if data.kind == "classes" else data.training_labels().numpy()
        facts = Facts(data.kind, targets, len(data.splits["train"]), data.batch_size)
        self._build(self.plan.encoder or data.encoder, data.classes, facts)

    def recipe(self) -> dict[str, Any]:
        unused = GRADIENT_SETTINGS if self.hparams["method"] == "refit" else ("method", *REFIT_SETTINGS)
        recipe = {name: value for name, value in super().recipe().items() if name not in unused}
        if not self.plan.layers:
            return recipe
        _, *layers, head = self.describe()["layers"]
        return recipe | {"layers": layers[:-1] if self.hparams["method"] == "refit" else layers, "tau": head["tau"]}

    def rename_classes(self, labels: Sequence[Label]) -> None:
        """Gives the classes other labels, in the same order. The model's scores still hold."""
        before, layers = self.lowered()
        self.adopt(self.network, labels)
        renamed = Circuit(before.stages, replace(before.head, target=self.task.target), before.encoding)
        renamed.take_findings_of(before)
        self._lowered = self._state(), Lowered(renamed, layers)
        if self.report.get("fingerprint") == before.fingerprint:
            self.report["fingerprint"] = self.to_circuit().fingerprint


class LogicClassifier(LogicNetwork):
    """Predicts one class, or any of several labels. It takes the arguments of `LogicNetwork`."""

    kinds = ("classes", "labels")


class LogicRegressor(LogicNetwork):
    """Predicts one number or several. It takes the arguments of `LogicNetwork`.

    The DataModule sets the numbers' scale. Without one, standardise the targets, or end `layers` with a `WeightedSum`.
    """

    kinds = ("numbers",)
