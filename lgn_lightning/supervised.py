"""Training and scoring that do not depend on the kind of network."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from .checks import one_of, positive_number
from .circuit import Label
from .data.module import LogicDataModule
from .metrics import confusion_metric, scores
from .nn import Encoder, parameter_groups
from .schedules import interpolate

Schedule = Literal["constant", "linear", "cosine"]
ClassWeights = Literal["balanced"] | list[float] | None


class Supervised(LightningModule, ABC):
    """A classifier on batches of (input, class index), trained with cross-entropy and Adam.

    Subclasses save the hyperparameters `lr`, `schedule`, `weight_decay` and `class_weights`. Their network may wait
    for `setup`, where the DataModule tells the encoder and the classes.
    """

    network: nn.Sequential
    classes: list[Label]
    loss_weights: Tensor | None

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("loss_weights", None, persistent=False)
        self._total_steps = math.inf
        self._labels_are_checked = False
        self._resumed_generators: dict[str, Tensor] | None = None

    @abstractmethod
    def build(self, encoder: Encoder, classes: Sequence[Label], rows: int = 0) -> None:
        """Creates the network for so many training rows, and hands it to `_adopt`."""

    def classify(self, x: Tensor) -> Tensor:
        """The class indices that the finished model gives a batch."""
        return self(x).argmax(1)

    @property
    def is_built(self) -> bool:
        return "network" in self._modules

    @property
    def encoder(self) -> Encoder:
        self._require_network()
        return self.network[0]  # type: ignore[return-value]

    @property
    def expects(self) -> tuple[Encoder | None, list[Label] | None]:
        """The encoder and the classes that are settled already. A DataModule must follow them."""
        return (self.encoder, self.classes) if self.is_built else (None, None)

    def _require_network(self) -> None:
        if not self.is_built:
            raise RuntimeError(
                "the model has no network yet: give it an encoder and classes, or fit it on one of our DataModules"
            )

    def _adopt(self, network: nn.Sequential, classes: Sequence[Label]) -> None:
        self.network, self.classes = network, list(classes)
        self.confusion = confusion_metric(len(classes))

    def _check_optimiser_settings(self) -> None:
        positive_number("lr", self.hparams["lr"])
        positive_number("weight_decay", self.hparams["weight_decay"], or_zero=True)
        one_of("schedule", self.hparams["schedule"] or "cosine", ("constant", "linear", "cosine"))

    def forward(self, x: Tensor) -> Tensor:
        self._require_network()
        return self.network(x)

    def build_for(self, data: LogicDataModule) -> None:
        if not self.is_built:
            self.build(data.encoder, data.classes, len(data.splits["train"]))

    def setup(self, stage: str) -> None:
        data: Any = self.trainer.datamodule  # type: ignore[attr-defined]
        self._labels_are_checked = isinstance(data, LogicDataModule)
        if isinstance(data, LogicDataModule):
            self.build_for(data)
        self._require_network()
        if stage == "fit":
            self.train()
            self.loss_weights = self._loss_weights(self.hparams["class_weights"], data)

    def _loss_weights(self, setting: ClassWeights, data: Any) -> Tensor | None:
        if setting is None:
            return None
        if isinstance(setting, str):
            one_of("class_weights, unless it is a list,", setting, ["balanced"])
            if not isinstance(data, LogicDataModule):
                raise ValueError("class_weights='balanced' needs one of our DataModules; pass one weight per class")
            counts = data.class_counts()
            return counts.sum() / (len(counts) * counts.clamp(min=1))
        if len(setting) != len(self.classes):
            raise ValueError(f"class_weights has {len(setting)} weights for {len(self.classes)} classes")
        return torch.tensor([positive_number("a class weight", weight) for weight in setting])

    def learning_rate_curve(self) -> Schedule:
        return self.hparams["schedule"]

    def configure_optimizers(self) -> Any:
        groups = parameter_groups(
            self, **{name: self.hparams[name] for name in ("beta_lr", "wire_lr") if name in self.hparams}
        )
        # Under mixed precision, Lightning refuses to clip the gradients of a fused optimiser.
        fused = not (self._trainer and self.trainer.gradient_clip_val and "mixed" in self.trainer.precision)
        optimizer = torch.optim.AdamW(
            groups, self.hparams["lr"], weight_decay=self.hparams["weight_decay"], fused=fused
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

    def _checked(self, batch: Any) -> tuple[Tensor, Tensor]:
        x, labels = batch
        if self._labels_are_checked:
            return x, labels
        if labels.is_floating_point() or labels.shape != x.shape[:1]:
            raise ValueError(f"labels must be one class index per sample; got {labels.dtype} {list(labels.shape)}")
        if len(labels):
            low, high = int(labels.min()), int(labels.max())
            if low < 0 or high >= len(self.classes):
                raise ValueError(f"labels must be class indices from 0 to {len(self.classes) - 1}; got {low} to {high}")
        return x, labels.long()

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(logits, labels, self.loss_weights)

    def training_loss(self, x: Tensor, labels: Tensor) -> Tensor:
        return self.loss(self(x), labels)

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

    def _score(self, x: Tensor, labels: Tensor) -> None:
        self.confusion.update(self.classify(x).long(), labels)

    def _collect_scores(self) -> dict[str, float]:
        confusion = self.confusion.compute()
        self.confusion.reset()
        return scores(confusion)

    def _log_scores(self, split: str) -> None:
        # torchmetrics has summed over the processes already, so each logs the same numbers.
        for name, value in self._collect_scores().items():
            self.log(
                f"{split}/{name}",
                value,
                prog_bar=name == "accuracy",
                sync_dist=True,
                reduce_fx="max",
            )

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        generators = {"cpu": torch.get_rng_state()}
        if self.device.type == "cuda":
            generators["cuda"] = torch.cuda.get_rng_state(self.device)
        checkpoint["generators"], checkpoint["seed"] = generators, torch.initial_seed()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if self._trainer is None or self.trainer.state.fn != "fit":
            return
        self._resumed_generators = checkpoint["generators"]
        saved = checkpoint["hyper_parameters"]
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
