"""Picks the best weights of a run, scores their circuit, and exports it."""

import copy
import math
import os
import shutil
import time
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor

from ..checks import one_of
from ..circuit.export.compiled import CompiledC, c_compiler
from ..classifier import LogicClassifier
from ..data.module import LogicDataModule
from ..hub.atomic import earlier_name, replace_files
from ..hub.format import METRICS
from ..hub.save import as_json, check_destination, holds_model
from ..machine import describe_machine
from ..metrics import evaluate
from ..nn.freezing import Freezer
from ..nn.rewiring import Rewirer

_MOST_VERIFIED_ROWS = 20_000


class Discretise(Callback):
    """At the end of a fit, freezes a copy of the weights that validated best. The trained module is left as it is.

    The copy is scored on the DataModule's test data and saved. A model that is in the folder already is kept
    beside it, as `<folder>-1`. Without validation data, the last weights are taken.

    Args:
        folder: Where the model goes. With None, it is only kept in memory.
        monitor: The validation score that picks the weights. By default accuracy, or with class weights, balanced
            accuracy. A tie goes to the later step.
        verify: Compile the exported C, if there is a compiler, and compare it with the circuit on the test data.

    Attributes:
        model: After the fit, in the first process, the exported model. Its `report` holds the scores.
        earlier: Where the folder's earlier model went, if it had one.
    """

    def __init__(
        self, folder: str | PathLike[str] | None = None, monitor: str | None = None, verify: bool = True
    ) -> None:
        self.folder = None if folder is None else Path(folder)
        self.monitor = monitor and one_of("monitor", monitor, ("accuracy", "balanced_accuracy", "f1"))
        self.verify = verify
        self.model: Any = None
        self.earlier: Path | None = None
        self._best: dict[str, Any] = {}
        self._seconds_before = self._started = 0.0

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if stage != "fit":
            return
        self._best, self._seconds_before = {}, 0.0
        if self.folder and trainer.is_global_zero:
            # Found out now, not after the training.
            if isinstance(pl_module, LogicClassifier):
                check_destination(self.folder)
            self.folder.parent.mkdir(parents=True, exist_ok=True)
            if self.folder.is_file() or not os.access(
                self.folder if self.folder.exists() else self.folder.parent, os.W_OK
            ):
                raise PermissionError(f"cannot write the model folder {self.folder}")

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._started = time.perf_counter()

    def _score_name(self, pl_module: LightningModule) -> str:
        return self.monitor or ("balanced_accuracy" if pl_module.hparams["class_weights"] else "accuracy")

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking and trainer.is_global_zero:
            self._consider(trainer.callback_metrics[f"val/{self._score_name(pl_module)}"].item(), trainer, pl_module)

    def _consider(self, score: float, trainer: Trainer, pl_module: LightningModule) -> None:
        score = round(score, 6)  # a logged score has been through float32
        if score >= self._best.get("score", 0):
            weights = {name: tensor.to("cpu", copy=True) for name, tensor in pl_module.state_dict().items()}
            self._best = {"score": score, "step": trainer.global_step, "weights": weights}

    def on_fit_end(self, trainer: Trainer, pl_module: Any) -> None:
        if not trainer.is_global_zero:
            return
        seconds = self.state_dict()["seconds"]
        batches = {split: _batches(trainer, split) for split in ("validation", "test")}
        is_logic = isinstance(pl_module, LogicClassifier)
        model = type(pl_module).from_description(pl_module.describe()) if is_logic else _copy_of_baseline(pl_module)
        model.eval().load_state_dict(pl_module.state_dict())
        # The steps since the last validation get their chance too.
        last = evaluate(model.classify, batches["validation"], len(model.classes)) if batches["validation"] else None
        self._consider(last[self._score_name(pl_module)] if last else 1.0, trainer, pl_module)
        model.load_state_dict(self._best["weights"])
        Freezer(model).thaw()
        Rewirer(model, math.inf).finish()

        report = {split: evaluate(model.classify, data, len(model.classes)) for split, data in batches.items() if data}
        machine = describe_machine(trainer.strategy.root_device)
        report["training"] = {
            "steps": trainer.global_step,
            "best_step": self._best["step"],
            "seconds": round(seconds, 1),
            "machine": machine,
        }
        model.report, self.model = report | _provenance(trainer, pl_module), model
        if is_logic:
            model.report["fingerprint"] = model.to_circuit().fingerprint
        if self.folder and is_logic:
            self._export(self.folder, batches["test"] or batches["validation"])
        elif self.folder:
            replace_files(self.folder.parent, {METRICS: as_json(model.report)})

    def _export(self, folder: Path, batches: Any) -> None:
        if holds_model(folder):
            self.earlier = earlier_name(folder)
            shutil.copytree(folder, self.earlier)
        try:
            if self.verify and c_compiler():
                rows = self._rows_to_verify(batches)
                CompiledC(self.model.to_circuit()).verify(rows)
                self.model.report["c_verified_rows"] = len(rows)
        finally:
            # A broken compiler must not cost the trained model.
            self.model.save_pretrained(folder)

    def _rows_to_verify(self, batches: Any) -> Tensor:
        parts = []
        for x, _ in batches:
            parts.append(self.model.encoder.prepare(x).cpu())
            if sum(map(len, parts)) >= _MOST_VERIFIED_ROWS:
                break
        return torch.cat(parts) if parts else self.model.encoder.encoding.random_rows(1000)

    def state_dict(self) -> dict[str, Any]:
        return {"best": self._best, "seconds": self._seconds_before + time.perf_counter() - self._started}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._best, self._seconds_before = state_dict["best"], state_dict["seconds"]


def _copy_of_baseline(module: Any) -> Any:
    model = type(module)(**module.hparams)
    model.build(copy.deepcopy(module.encoder), module.classes)
    return model


def _batches(trainer: Trainer, split: str) -> Any:
    """All of a split in this one process, or none."""
    data = trainer.datamodule  # type: ignore[attr-defined]
    if isinstance(data, LogicDataModule):
        return data.batches(split)
    # Under DDP the Trainer's own loader covers only this process's share.
    loader = trainer.val_dataloaders if split == "validation" and trainer.world_size == 1 else None
    return loader if isinstance(loader, torch.utils.data.DataLoader) else []


def _provenance(trainer: Trainer, pl_module: Any) -> dict[str, Any]:
    """Chosen settings only, so that no path or token reaches a card."""
    settings = {"max_steps": trainer.global_step, "precision": trainer.precision, "devices": trainer.world_size}
    settings["accumulate_grad_batches"] = trainer.accumulate_grad_batches
    model = {name: value for name, value in pl_module.hparams.items() if value is not None}
    if getattr(pl_module, "was_given_layers", False):
        _, *layers, head = pl_module.describe()["layers"]
        model |= {"layers": layers, "tau": head["tau"]}
    recipe = {"seed_everything": torch.initial_seed(), "model": model, "trainer": settings}
    data = trainer.datamodule  # type: ignore[attr-defined]
    if not isinstance(data, LogicDataModule):
        return {"recipe": recipe}
    about = {
        "name": data.name or data.hub_id,
        "hub_id": data.hub_id,
        "credit": data.credit,
        "training_rows": len(data.splits["train"]),
    }
    return {"data": about, "recipe": {**recipe, "data": data.recipe()}}
