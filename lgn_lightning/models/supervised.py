"""Training and scoring that depend neither on the kind of network nor on the task."""

import copy
import inspect
import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, Literal, Self

import numpy as np
import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.utilities.parsing import collect_init_args
from torch import Tensor, nn

from ..callbacks.outcome import SelfScoring, our_data
from ..callbacks.schedules import interpolate
from ..circuit import Label
from ..circuit.head import Kind
from ..common.checks import one_of, positive_number
from ..data import LogicDataModule
from ..data.seen import SeenRows
from ..nn import Encoder, GroupSum, parameter_groups
from ..nn.nested import leaves
from .tasks import TASK_OF_KIND, Task
from .totals import Totals

Schedule = Literal["constant", "linear", "cosine"]


def plain(value: Any) -> Any:
    """A NumPy number from a parameter search would make checkpoints unloadable."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray | Tensor) else value


def _is_json(value: Any) -> bool:
    return all(leaf is None or type(leaf) in (str, int, float, bool) for leaf in leaves(value))


class Supervised(LightningModule, SelfScoring):
    """A network and a task, on batches of (input, target) or (input, target, weight), trained with Adam.

    The network may wait for the DataModule to describe its data.

    Args:
        settings: The hyperparameters, with `lr`, `schedule`, `weight_decay` and `class_weights` among them.
        unsaved: The arguments that are no hyperparameters.

    Attributes:
        report: The scores and the recipe of the run that made these weights. They go into metrics.json and the card.
        seen: The rows that it has trained or validated on.
        arguments: Those of its class's constructor that are plain JSON.
    """

    network: nn.Sequential
    task: Task
    kinds: tuple[Kind, ...] = ("classes",)
    """What it can predict."""

    def __init__(self, settings: dict[str, Any], unsaved: Sequence[str] = ()) -> None:
        super().__init__()
        # The innermost constructor that takes the user's arguments, and those of any subclasses around it.
        frame: Any = inspect.currentframe()
        while "lr" not in frame.f_code.co_varnames:
            frame = frame.f_back
        given = collect_init_args(frame, [], classes=(Supervised,))
        # A subclass's teacher network, say, belongs in no checkpoint or log.
        others = {name for arguments in given for name, value in arguments.items() if not _is_json(value)}
        self.save_hyperparameters(ignore=[*unsaved, *others], frame=frame)
        self.hparams.update({name: plain(value) for name, value in settings.items()})
        self.arguments = {name: value for name, value in given[-1].items() if _is_json(value)}
        self._setting_names = list(settings)
        positive_number("lr", settings["lr"])
        positive_number("weight_decay", settings["weight_decay"], or_zero=True)
        one_of("schedule", settings["schedule"] or "cosine", ("constant", "linear", "cosine"))
        self.report: dict[str, Any] = {}
        self.seen = SeenRows()
        self._total_steps = math.inf
        self._labels_are_checked = self._has_weights = False
        self._resumed_generators: dict[str, Tensor] | None = None

    @abstractmethod
    def build(self, data: LogicDataModule) -> None:
        """Creates the network for this data, and hands it to `adopt`."""

    def adopt(self, network: nn.Sequential, classes: Sequence[Label]) -> None:
        top: Any = network[-1] if isinstance(network[-1], GroupSum) else GroupSum
        self.check_kind(top.kind)
        self.network, self.task = network, TASK_OF_KIND[top.kind](classes, top.scale, top.offset)
        self.metric = Totals(self.task)

    @classmethod
    def check_kind(cls, kind: Kind) -> None:
        if kind not in cls.kinds:
            other = "LogicRegressor" if kind == "numbers" else "LogicClassifier"
            raise ValueError(f"{cls.__name__} predicts {' or '.join(cls.kinds)}; for {kind}, use {other}")

    @property
    def settings(self) -> dict[str, Any]:
        """The hyperparameters, without those of a subclass."""
        return {name: self.hparams[name] for name in self._setting_names}

    @property
    def is_built(self) -> bool:
        return hasattr(self, "network")

    @property
    def encoder(self) -> Encoder:
        return self._built()[0]  # type: ignore[return-value]

    @property
    def classes(self) -> list[Label]:
        self._built()
        return list(self.task.target.names)

    def _built(self) -> nn.Sequential:
        if not self.is_built:
            raise RuntimeError(
                "the model has no network yet: give it an encoder and classes, or fit it on one of our DataModules"
            )
        return self.network

    @property
    def running_trainer(self) -> Trainer | None:
        try:
            return self.trainer if self.trainer.state.status == "running" else None
        except RuntimeError:
            return None

    def forward(self, x: Tensor) -> Tensor:
        return self._built()(x)

    def decide(self, x: Tensor) -> Tensor:
        """What the finished model makes of a batch."""
        return self.task.decide(self(x))

    def prepare_for(self, data: LogicDataModule, scores_only: bool = False) -> None:
        """Builds the network from the data's description, or if there is one, has the data read in its terms."""
        if self.is_built:
            data.read_as(self.encoder, self.classes, self.seen, scores_only, self.task.kind)
        else:
            self.build(data)

    def setup(self, stage: str) -> None:
        data = our_data(self.trainer)
        self._labels_are_checked = data is not None
        if data:
            self.prepare_for(data, scores_only=stage != "fit")
        self._built()

    def on_fit_start(self) -> None:
        data = our_data(self.trainer)
        self.seen = data.seen if data else self.seen
        self._has_weights = bool(data and getattr(data.splits.get("validation"), "weights", None) is not None)
        self.task.weigh(self.hparams["class_weights"], data)
        self.task.to(self.device)
        self.train()

    def learning_rate_curve(self) -> Schedule:
        return self.hparams["schedule"]

    def configure_optimizers(self) -> Any:
        rates = {name: self.hparams[name] for name in ("beta_lr", "wire_lr") if name in self._setting_names}
        # Under mixed precision, Lightning refuses to clip the gradients of a fused optimiser.
        trainer = self.running_trainer
        fused = not (trainer and trainer.gradient_clip_val and "mixed" in trainer.precision)
        optimizer = torch.optim.AdamW(
            parameter_groups(self, **rates), self.hparams["lr"], weight_decay=self.hparams["weight_decay"], fused=fused
        )
        curve = self.learning_rate_curve()
        if curve == "constant":
            return optimizer
        scheduler = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: interpolate(curve, 1, 0, step / self._total_steps)
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def on_train_start(self) -> None:
        # Asking any earlier would set up the loader before Lightning has restored its position.
        steps = self.trainer.estimated_stepping_batches
        self._total_steps = steps if steps > 0 else math.inf

    def _checked(self, batch: Any) -> tuple[Tensor, ...]:
        x, labels, *weights = batch
        if self._labels_are_checked:
            return x, labels, *weights
        if len(weights) > 1 or any(one.shape != (len(x),) or not one.is_floating_point() for one in weights):
            raise ValueError("a batch is an input, a target and perhaps a float weight for each sample")
        return x, self.task.checked(labels, len(x)), *weights

    def loss(self, logits: Tensor, labels: Tensor, *weights: Tensor) -> Tensor:
        return self.task.loss(logits, labels, *weights)

    def training_loss(self, x: Tensor, labels: Tensor, *weights: Tensor) -> Tensor:
        return self.loss(self(x), labels, *weights)

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        if self._resumed_generators:
            self._restore_generators()
        loss = self.training_loss(*self._checked(batch))
        # `log` costs as much as a small network's whole step, so it runs only when a logger will write.
        every = self.trainer.log_every_n_steps  # type: ignore[attr-defined]
        if every and (self.global_step + 1) % every == 0:
            self.log("train/loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch: Any, batch_idx: int) -> None:
        if len(batch[1]):
            self._score(*self._checked(batch))

    def test_step(self, batch: Any, batch_idx: int) -> None:
        self.validation_step(batch, batch_idx)

    def on_validation_epoch_end(self) -> None:
        self._log_scores("val")

    def on_test_epoch_end(self) -> None:
        self._log_scores("test")

    def _score(self, x: Tensor, *truth: Tensor) -> None:
        self.metric.update(self.decide(x), *truth)

    def _collect_scores(self) -> dict[str, float]:
        scores, _ = self.metric.compute()
        self.metric.reset()
        return scores

    def _log_scores(self, split: str) -> None:
        # torchmetrics has summed over the processes already, so each logs the same numbers.
        for place, (name, value) in enumerate(self._collect_scores().items()):
            self.log(f"{split}/{name}", value, prog_bar=place == 0, sync_dist=True, reduce_fx="max")

    @property
    def monitor(self) -> str | None:
        return self.choosing_score

    @property
    def choosing_score(self) -> str:
        name = "balanced_accuracy" if self.hparams["class_weights"] else self.task.main_score
        return f"weighted_{name}" if self._has_weights else name

    @torch.no_grad()
    def score_batches(self, batches: Iterable[Any]) -> dict[str, Any]:
        metric = Totals(self.task, sync_on_compute=False)
        for x, labels, *weights in batches:
            metric.update(self.decide(x), self.task.checked(labels, len(x)), *weights)
        scores, details = metric.compute()
        return scores | details

    def snapshot(self) -> Self:
        # Whatever else a subclass holds is shared, since it may not bear copying.
        kinds = vars(LightningModule())
        shared = {
            id(value): value for name, value in vars(self).items() if name not in kinds and not inspect.ismethod(value)
        }
        copied = copy.deepcopy(self, shared)
        copied.zero_grad()
        return copied

    def recipe(self) -> dict[str, Any]:
        return {name: value for name, value in self.settings.items() if value is not None}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        generators = {"cpu": torch.get_rng_state()}
        if self.device.type == "cuda":
            generators["cuda"] = torch.cuda.get_rng_state(self.device)
        checkpoint["generators"], checkpoint["seed"] = generators, torch.initial_seed()

    @property
    def is_fitting(self) -> bool:
        return self.running_trainer is not None and self.trainer.state.fn == "fit"

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if self.is_fitting:
            self._resumed_generators = checkpoint["generators"]
            self.check_resumable(checkpoint)

    def check_resumable(self, checkpoint: dict[str, Any]) -> None:
        saved = checkpoint["hyper_parameters"] | checkpoint.get("lgn", {}).get("hyperparameters", {})
        if changed := [
            f"{name} was {saved[name]!r}, not {now!r}"
            for name, now in self.hparams.items()
            if saved.get(name, now) != now
        ]:
            raise ValueError(
                f"the checkpoint was trained with other model settings: {'; '.join(changed)}. "
                "Resume with its settings, or start a new run from its exported model."
            )

    def _restore_generators(self) -> None:
        states, self._resumed_generators = self._resumed_generators or {}, None
        torch.set_rng_state(states["cpu"].cpu())
        if self.device.type == "cuda" and "cuda" in states:
            torch.cuda.set_rng_state(states["cuda"].cpu(), self.device)
