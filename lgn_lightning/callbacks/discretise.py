"""Turns the best weights of a run into a circuit."""

import os
import re
import time
import warnings
from abc import ABC, abstractmethod
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from ..circuit import Circuit
from ..common.arrays import to_numpy
from ..common.text import listing
from ..data import LogicDataModule
from ..hub import SavedModel, save_model
from ..hub.save import check_destination
from ..nn.choices import thaw
from ..nn.lowering import lower
from . import outcome
from .best import BestWeights, Mode, copy_of_weights
from .machine import describe_machine
from .outcome import SelfScoring
from .sweeps import choose_thresholds


class Improver(Callback, ABC):
    """A last step, which `Discretise` takes on its copy of one of our models."""

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not any(isinstance(one, Discretise) for one in trainer.callbacks):  # type: ignore[attr-defined]
            raise ValueError(f"{type(self).__name__} works on the model that Discretise makes: add that callback too")

    @abstractmethod
    def better_of(self, trained: Any, data: LogicDataModule) -> tuple[Any, dict[str, Any]]:
        """The model to keep, and what its report says of the step."""

    @staticmethod
    def validated(trained: Any, changed: Any, data: LogicDataModule) -> dict[str, Any]:
        """The name of the score, and its value "before" and "after"."""
        name = trained.choosing_score
        before, after = (one.eval().score_batches(data.batches("validation"))[name] for one in (trained, changed))
        return {"score": name, "before": before, "after": after}


class Discretise(Callback):
    """At the end of a fit, makes a circuit of the weights that validated best. The trained module is left as it is.

    It serves any LightningModule that holds our layers. Ours are also scored on the DataModule's test data. A model
    that is in the folder already is kept beside it, as `<folder>-1`. Without validation, the last weights are taken.

    Args:
        folder: Where the model goes. With None, it is only kept in memory.
        monitor: The logged score that picks the weights. A tie goes to the later step. By default the task's main
            one, such as val/accuracy, or with class weights val/balanced_accuracy. For your own module, val_accuracy,
            val_acc or val_loss also do.
        verify: Compile the exported C, if there is a compiler, and compare it with the circuit on the test data.
        mode: Whether the "max" or the "min" is best, where the score's name does not say.
        network: For your own module, the attribute to trace. By default its `forward`, or without one, its only child
            with logic layers. The input is `example_input_array`, or else the first tensor of a batch.
        license: The model's, for its card: one of the Hub's identifiers, such as "mit".

    Attributes:
        circuit: After the fit, in the first process, the discrete network.
        report: Its scores and its recipe.
        model: For our own modules, a copy with those weights and that `report`.
        earlier: Where the folder's earlier model went, if it had one.
    """

    def __init__(
        self,
        folder: str | PathLike[str] | None = None,
        monitor: str | None = None,
        verify: bool = True,
        mode: Mode | None = None,
        network: str | None = None,
        license: str | None = None,
    ) -> None:
        if license is not None and not re.fullmatch(r"[a-z0-9][a-z0-9._-]*", license):
            raise ValueError(f"a licence is one of the Hub's identifiers, such as mit or cc-by-4.0; got {license!r}")
        self.license = license
        self.folder = None if folder is None else Path(folder).expanduser()
        self.monitor, self.verify, self.mode, self.network = monitor, verify, mode, network
        self.circuit: Circuit | None = None
        self.report: dict[str, Any] = {}
        self.model: Any = None
        self.earlier: Path | None = None
        self._best = BestWeights(monitor, mode)
        self._seconds_before = self._started = 0.0
        self._example, self._has_begun = None, False

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage != "fit":
            return
        self._best, self._seconds_before, self._has_begun = BestWeights(self.monitor, self.mode), 0.0, False
        if self.folder and trainer.is_global_zero:
            # Found out now, not after the training.
            check_destination(self.folder, keeps_earlier=True)
            self.folder.parent.mkdir(parents=True, exist_ok=True)
            if self.folder.is_file() or not os.access(
                self.folder if self.folder.exists() else self.folder.parent, os.W_OK
            ):
                raise PermissionError(f"cannot write the model folder {self.folder}")

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._started = time.perf_counter()
        if isinstance(pl_module, SelfScoring) and pl_module.monitor and not self.monitor:
            self._best.monitor = f"val/{pl_module.monitor}"

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        if not (self._has_begun or isinstance(pl_module, SelfScoring)):
            network = outcome.network_of(pl_module, self.network)
            self._example = outcome.example_for(network, pl_module, batch)
            # So that a module which cannot be lowered fails before its training, not after.
            lower(network, None, self._example)
        self._has_begun = True

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        picks_its_own = isinstance(pl_module, SelfScoring) and not self._best.monitor
        if trainer.state.fn == "fit" and not (trainer.sanity_checking or picks_its_own):
            self._consider_logged(trainer, pl_module)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.monitor and not trainer.enable_validation and not isinstance(pl_module, SelfScoring):
            self._consider_logged(trainer, pl_module)

    def _consider_logged(self, trainer: Trainer, pl_module: LightningModule) -> None:
        score, logged = self._best.logged_score(trainer), listing(list(trainer.callback_metrics), 20) or "nothing"
        if score is None and self._best.monitor:
            raise ValueError(f"Discretise monitors {self._best.monitor!r}, but the module logs {logged}")
        if score is None:
            warnings.warn(f"Discretise has no `monitor`, so it takes the last weights. Logged: {logged}", stacklevel=1)
        elif trainer.is_global_zero:
            self._best.consider(score, trainer.global_step, pl_module)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.is_global_zero:
            return
        data, batches = outcome.our_data(trainer), outcome.held_out_batches(trainer)
        if isinstance(pl_module, SelfScoring):
            saved = self._score_copy(pl_module, trainer, batches)
        else:
            saved, batches = self._trace(pl_module, data), {}
        kept = self._best.kept.get("step", getattr(pl_module, "kept_step", None))
        steps = {"steps": trainer.global_step, "best_step": trainer.global_step if kept is None else kept}
        machine = describe_machine(trainer.strategy.root_device)
        self.report["training"] = {**steps, "seconds": round(self.state_dict()["seconds"], 1), "machine": machine}
        self.report |= outcome.provenance(trainer, pl_module) | ({"license": self.license} if self.license else {})
        if saved is None:
            return
        self.circuit, saved.report = saved.circuit, self.report
        self.report["fingerprint"] = saved.circuit.fingerprint
        if self.model:
            saved.circuit.effects = outcome.measured_effects(saved.circuit, batches, data)
            outcome.calibrate(saved.circuit, batches, data)
            if data and batches:
                scored = data.splits["test" if "test" in batches else "validation"]
                self.report["baselines"] = outcome.constant_baseline(self.model.task, data, scored)
        if self.folder:
            try:
                if self.verify:
                    self.report |= outcome.c_check(
                        saved.circuit, batches.get("test") or batches.get("validation", ()), data
                    )
            finally:
                # Not even a fault of ours may cost the trained model.
                self.earlier = save_model(saved, self.folder, keep_earlier=True)

    def _score_copy(self, module: Any, trainer: Any, batches: dict[str, Any]) -> SavedModel | None:
        model = module.snapshot().eval()
        # The steps since the last validation get their chance too.
        name = str(self._best.monitor).removeprefix("val/")
        if (
            self._best.monitor
            and "validation" in batches
            and name in (scores := model.score_batches(batches["validation"]))
        ):
            self._best.consider(scores[name], trainer.global_step, module)
        if self._best.kept:
            model.load_state_dict(self._best.kept["weights"])
        thaw(model)
        if "validation" in batches and model.task.kind == "labels" and not model.refits:
            parts = [torch.cat(part) for part in zip(*batches["validation"], strict=True)]
            circuit = model.to_circuit()
            votes = to_numpy(circuit.run(model.encoder.prepare(parts[0]))[0])
            choose_thresholds(model.network, circuit.head.scores(votes), parts)
        improved = {}
        for step in trainer.callbacks:
            if isinstance(step, Improver):
                model, improved[type(step).__name__.lower()] = step.better_of(model, trainer.datamodule)
        self.model = model
        self.report = model.report = {split: model.score_batches(one) for split, one in batches.items()} | improved
        return model.to_saved() if any(hasattr(part, "to_stages") for part in model.modules()) else None

    def _trace(self, module: LightningModule, data: Any) -> SavedModel:
        kept = self._best.kept
        self.model, self.report = (
            None,
            {"monitor": {"name": self._best.monitor, "value": kept["score"]}} if kept else {},
        )
        with outcome.with_weights(module, kept.get("weights") or copy_of_weights(module)):
            return outcome.traced_model(module, outcome.network_of(module, self.network), self._example, data)

    def state_dict(self) -> dict[str, Any]:
        return {"best": self._best.kept, "seconds": self._seconds_before + time.perf_counter() - self._started}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._best.kept, self._seconds_before = state_dict["best"], state_dict["seconds"]
