"""The LightningModule of a logic gate network."""

from collections.abc import Collection, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from . import sizing
from .checks import positive_number, whole_number
from .circuit import Circuit, Label
from .circuit.circuit import checked_classes
from .cuda_graph import GraphedLoss
from .gates import TNorm
from .kernels import release_memory
from .metrics import confusion_metric, scores
from .nn import BitEncoder, Encoder, GroupSum, LogicLayer, architecture, gate_layers
from .nn.freezing import STEPS_PER_FREEZE, Freezer
from .nn.gate_layer import Init, Parametrisation, Sampler
from .nn.rewiring import Rewirer
from .nn.wiring import Wiring
from .supervised import ClassWeights, Schedule, Supervised

_FROZEN_BY = 0.97  # of the freezing span, so that the last gates do not wait for the very last step
_LAYER_SETTINGS = ("tnorm", "sampler", "init", "wiring", "grad_factor", "parametrisation", "candidates")
_NETWORK_SETTINGS = ("depth", "width", "tau", *_LAYER_SETTINGS)


class LogicClassifier(Supervised):
    """A logic gate network with its encoder and class labels.

    Give it a depth and width, or `layers`. The encoder, the classes and any size left out come from the DataModule.
    Its accuracy is always that of the discrete circuit; `gap` is what the relaxed network scores above that.

    Args:
        depth: The number of layers.
        width: The gates in each, or a list of them. The last layer is rounded up to a multiple of the classes.
        tau: Votes are divided by this before the softmax.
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
        classes: The class labels, or their number.
        cuda_graph: On one GPU, replay the forward and backward pass as CUDA graphs.
        parametrisation: A gate has 16 "logits", or 4 parameters for the entries of its "truth_table".
        candidates: Under learned wiring, the wires that each input of a gate chooses among.
        rewire: The first share of the run, over which wiring is learned. After it, the wires are fixed.
        wire_lr: The learning rate of learned wires.
    """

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
    ) -> None:
        super().__init__()
        self.save_hyperparameters(ignore=["layers", "encoder", "classes", "cuda_graph"])
        for name, value in self.hparams.items():
            # A NumPy number from a parameter search would make checkpoints unloadable.
            self.hparams[name] = value.tolist() if isinstance(value, np.generic | np.ndarray | Tensor) else value
        self._check_settings(layers)
        self.cuda_graph = cuda_graph
        self.report: dict[str, Any] = {}
        """The scores and the recipe of the run that made these gates. They go into metrics.json and the card."""
        self._graphed: GraphedLoss | None = None
        self._circuit: tuple[Any, Circuit] | None = None
        self._validated: Circuit | None = None

        self._given = architecture.flatten(layers or [])
        if self._given and architecture.is_kind(self._given[0], Encoder):
            if encoder is not None:
                raise ValueError("`layers` begins with an encoder, so leave `encoder` out")
            encoder = architecture.as_module(self._given.pop(0))
        if classes is None and self._given and architecture.is_kind(self._given[-1], GroupSum):
            classes = architecture.as_module(self._given[-1]).classes
        if encoder is None and classes is not None and self._given:
            encoder = architecture.stated_inputs(self._given[0])
        self._encoder_given = [encoder if encoder is None or isinstance(encoder, Encoder) else BitEncoder(encoder)]
        self._classes_given = None if classes is None else checked_classes(classes)
        if self._encoder_given[0] and self._classes_given:
            self.build(self._encoder_given[0], self._classes_given)

    def _check_settings(self, layers: Any) -> None:
        settings = self.hparams
        self._check_optimiser_settings()
        for name in ("freeze", "rewire"):
            if positive_number(name, settings[name], or_zero=True) > 1:
                raise ValueError(f"{name} is a share of the run, from 0 to 1; got {settings[name]}")
        for name in ("beta_lr", "wire_lr"):
            positive_number(name, settings[name], or_zero=True)
        if settings["tau"] is not None:
            positive_number("tau", settings["tau"])
        depth, width = settings["depth"], settings["width"]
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
            LogicLayer(2, 1, **self._layer_settings)

    @property
    def was_given_layers(self) -> bool:
        return bool(self._given)

    @property
    def _layer_settings(self) -> dict[str, Any]:
        return {name: self.hparams[name] for name in _LAYER_SETTINGS}

    def build(self, encoder: Encoder, classes: Sequence[Label], rows: int = 0) -> None:
        encoder, labels = self._encoder_given[0] or encoder, self._classes_given or list(classes)
        parts = self._given
        if not parts:
            depth, width = sizing.default_shape(encoder.encoding, len(labels), rows)
            depth, width = self.hparams["depth"] or depth, self.hparams["width"] or width
            *hidden, last = width if isinstance(width, list) else [width] * depth
            parts = [{"type": "LogicLayer", "out_features": gates} for gates in [*hidden, last + -last % len(labels)]]
        modules, outputs = architecture.complete(parts, encoder.encoding.bit_shape, self._layer_settings)
        if not isinstance(modules[-1], GroupSum):
            tau = self.hparams["tau"] or sizing.default_tau(outputs // len(labels))
            modules.append(GroupSum(len(labels), tau))
        self._adopt(architecture.assemble([encoder, *modules]), labels)

    @property
    def expects(self) -> tuple[Encoder | None, list[Label] | None]:
        return super().expects if self.is_built else (self._encoder_given[0], self._classes_given)

    def start_from(self, trained: "LogicClassifier", changed: Collection[str] = ()) -> None:
        """Takes over another model's network, to train it with this one's optimiser settings.

        `changed` names the settings that the user chose for this model. None may contradict that network.
        """
        for name in _NETWORK_SETTINGS:
            if name in changed and self.hparams[name] != trained.hparams[name]:
                raise ValueError(
                    f"the pretrained model has {name}={trained.hparams[name]!r}, not {self.hparams[name]!r}"
                )
            self.hparams[name] = trained.hparams[name]
        self._adopt(trained.network, trained.classes)

    def _adopt(self, network: nn.Sequential, classes: Sequence[Label]) -> None:
        if network[-1].classes != len(classes):
            raise ValueError(f"there are {len(classes)} classes, and the GroupSum has {network[-1].classes}")
        super()._adopt(network, classes)
        self.relaxed_confusion = confusion_metric(len(classes))

    def describe(self) -> dict[str, Any]:
        """What rebuilds this model around its tensors, as JSON."""
        self._require_network()
        return {
            "layers": architecture.describe(self.network),
            "classes": self.classes,
            "hyperparameters": dict(self.hparams),
        }

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> Self:
        """An untrained model. Torch's generator is left as it was."""
        with torch.random.fork_rng([]):
            model = cls(**description["hyperparameters"])
            model._adopt(architecture.build(description["layers"]), checked_classes(description["classes"]))
        return model

    def to_circuit(self) -> Circuit:
        """The discrete network of the weights as they are now."""
        self._require_network()
        # Fused optimisers and edits through `.data` leave version counters alone, hence the checksums.
        tensors = self.network.state_dict(keep_vars=True).values()
        state = [(0 if one.is_inference() else one._version, _checksum(one)) for one in tensors if one.ndim]
        key = (state, self.classes.copy(), self.encoder.encoding, self.network[-1].tau)
        if self._circuit is None or self._circuit[0] != key:
            self._circuit = key, Circuit.from_module(self.network, self.classes)
        return self._circuit[1]

    def rename_classes(self, labels: Sequence[Label]) -> None:
        """Gives the classes other labels, in the same order. The model's scores still hold."""
        is_scored = self.report.get("fingerprint") == self.to_circuit().fingerprint
        self._adopt(self.network, checked_classes(labels))
        if is_scored:
            self.report["fingerprint"] = self.to_circuit().fingerprint

    def to_parts(self) -> list[nn.Module]:
        return [self.network]

    def predict(self, raw: Any) -> np.ndarray:
        """The class labels of uint8 images, image files, a data frame or bits, through the fast engine."""
        return self.to_circuit().predict(raw)

    def predict_votes(self, raw: Any) -> Tensor:
        """Int32 [N, classes]."""
        return self.to_circuit().predict_votes(raw)

    def predict_proba(self, raw: Any) -> Tensor:
        """Float64 [N, classes]: the softmax of votes / tau."""
        return self.to_circuit().predict_proba(raw)

    def classify(self, x: Tensor) -> Tensor:
        return (self._validated or self.to_circuit()).run(self.encoder.prepare(x))[1]

    def predict_step(self, batch: Any, batch_idx: int) -> np.ndarray:
        return self.to_circuit().labels(self.classify(batch[0] if isinstance(batch, list | tuple) else batch))

    def training_loss(self, x: Tensor, labels: Tensor) -> Tensor:
        if self._graphed is None:
            return super().training_loss(x, labels)
        return self._graphed(self.encoder(x), labels)

    def learning_rate_curve(self) -> Schedule:
        freezes = self.hparams["freeze"] and any(layer.sampler == "softmax" for layer in gate_layers(self.network))
        return self.hparams["schedule"] or ("constant" if freezes else "cosine")

    def on_train_start(self) -> None:
        super().on_train_start()
        self._freezer = Freezer(self.network, self.hparams["weight_decay"] > 0)
        self._freezer.thaw(keep=self._frozen_share(self.global_step))
        # DDP waits for a gradient of every parameter.
        span = self.hparams["rewire"] and self.hparams["rewire"] * self._total_steps
        self._rewirer = Rewirer(self.network, span, self.global_step, may_fix=self.trainer.world_size == 1)
        self._start_graph()

    def _start_graph(self) -> None:
        # A graph's gradients live in fixed buffers, which accumulation would overwrite and DDP would not see.
        alone = self.trainer.world_size == 1 and self.trainer.accumulate_grad_batches == 1
        if self.cuda_graph and alone and GraphedLoss.supports(self.device):
            self._graphed = GraphedLoss(self.network[1:], self.loss)

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        if self.global_step % STEPS_PER_FREEZE == 0 and (share := self._frozen_share(self.global_step)):
            self._freezer.freeze(share)
        if self._rewirer.step(self.global_step):
            self._start_graph()

    def _frozen_share(self, step: int) -> float:
        span, progress = self.hparams["freeze"], (step - step % STEPS_PER_FREEZE) / self._total_steps
        return min(max((progress - 1 + span) / (span * _FROZEN_BY), 0), 1) if span else 0

    def on_train_end(self) -> None:
        self._graphed = None
        self._freezer.thaw()
        self._rewirer.finish()

    def _score(self, x: Tensor, labels: Tensor) -> None:
        self._validated = self._validated or self.to_circuit()
        super()._score(x, labels)
        # The relaxed pass runs in train(), and its noise must not move the generator that training draws from.
        with torch.random.fork_rng([self.device] if x.is_cuda else []):
            self.network.train()
            relaxed = torch.cat([self(part).argmax(1) for part in x.split(128)])
            self.network.eval()
        self.relaxed_confusion.update(relaxed, labels)

    def _collect_scores(self) -> dict[str, float]:
        discrete, relaxed = super()._collect_scores(), scores(self.relaxed_confusion.compute())["accuracy"]
        self.relaxed_confusion.reset()
        self._validated = None
        return {**discrete, "relaxed_accuracy": relaxed, "gap": relaxed - discrete["accuracy"]}

    def teardown(self, stage: str) -> None:
        self._validated = self._graphed = None
        release_memory()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        from .hub.format import FORMAT_VERSION

        super().on_save_checkpoint(checkpoint)
        checkpoint["lgn"] = {"format_version": FORMAT_VERSION, **self.describe()}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        from .hub.format import check_version

        saved = check_version(checkpoint.get("lgn"), "the checkpoint")
        super().on_load_checkpoint(checkpoint)
        if not self.is_built:
            self._adopt(self.from_description(saved).network, saved["classes"])
        # Building fills in the settings that an earlier format lacks.
        with torch.device("meta"):
            described = self.from_description(saved).describe()
        for name, part in [("layers or encoder", "layers"), ("classes", "classes")]:
            if described[part] != self.describe()[part]:
                raise ValueError(
                    f"the checkpoint has other {name} than this model; use the data and settings of its run"
                )

    def save_pretrained(self, folder: str | PathLike[str]) -> Path:
        """Writes the weights, the circuit, its C and a card. The folder holds the old model or the new, never a mix."""
        from .hub import save_model

        return save_model(self, Path(folder))

    @classmethod
    def from_pretrained(
        cls,
        folder_or_repo_id: str | PathLike[str],
        *,
        revision: str | None = None,
        token: str | bool | None = None,
        cache_dir: str | PathLike[str] | None = None,
        local_files_only: bool = False,
    ) -> Self:
        """Loads a saved model in eval(), ready to predict or to train further. It reads no pickle and runs no code."""
        from .hub import load_model

        options = {"revision": revision, "token": token, "cache_dir": cache_dir, "local_files_only": local_files_only}
        return load_model(cls, folder_or_repo_id, **options)

    def push_to_hub(self, repo_id: str, *, private: bool = True, token: str | None = None) -> str:
        """Sends the saved files in one commit, and returns its URL. A public repo needs `private=False`."""
        from .hub import push_model

        return push_model(self, repo_id, private=private, token=token)


def _checksum(tensor: Tensor) -> int:
    return int(tensor.detach().reshape(-1).view(torch.int64).sum())
