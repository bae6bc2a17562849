"""What a fit leaves: a circuit with its scores, its recipe, and the effects of its features."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from lightning.pytorch import LightningModule, Trainer
from torch import nn
from torch.utils.data import DataLoader

from ..circuit import Circuit
from ..circuit.confidence import FEWEST_CALIBRATING_ROWS, calibrated_tau
from ..circuit.encodings import SensorEncoding
from ..common.arrays import to_numpy
from ..data import LogicDataModule
from ..data.batches import Split
from ..explain import effects
from ..export import CompiledC, CompilerError
from ..hub import SavedModel
from ..nn import gate_layers
from ..nn.choices import thaw
from ..nn.encoders import batch_rows
from ..nn.freezing import mixing_layers
from ..nn.lowering import lower, needs_example
from ..nn.nested import leaves
from .best import copy_of_weights

_MOST_VERIFIED_ROWS, _MOST_CALIBRATING_ROWS, _RANDOM_WINDOWS = 20_000, 10_000, 64


class SelfScoring(ABC):
    """A module that tells `Discretise` more than any LightningModule can: its scores, and how to rebuild it."""

    report: dict[str, Any]
    kept_step: int | None = None
    """Where it has gone back to earlier weights by itself, their step."""

    @property
    @abstractmethod
    def monitor(self) -> str | None:
        """The name of the score that picks the best weights, or None if its fit ends with the best."""

    @abstractmethod
    def snapshot(self) -> Self:
        """A copy with weights of its own."""

    @abstractmethod
    def score_batches(self, batches: Iterable[Any]) -> dict[str, Any]:
        """Its scores on all of these, in this one process."""

    @abstractmethod
    def recipe(self) -> dict[str, Any]:
        """The arguments that it was made with."""


def our_data(trainer: Trainer) -> LogicDataModule | None:
    data = trainer.datamodule  # type: ignore[attr-defined]
    return data if isinstance(data, LogicDataModule) else None


def held_out_batches(trainer: Trainer) -> dict[str, Any]:
    """All of each split that has rows, in this one process."""
    if data := our_data(trainer):
        return {split: data.batches(split) for split in ("validation", "test") if split in data.splits}
    loader = trainer.val_dataloaders
    if not isinstance(loader, DataLoader):
        return {}
    if trainer.world_size > 1:
        # The Trainer's own loader covers only this process's share.
        loader = DataLoader(loader.dataset, loader.batch_size or 128, collate_fn=loader.collate_fn)
    return {"validation": loader}


def provenance(trainer: Trainer, module: LightningModule) -> dict[str, Any]:
    """Chosen settings only, so that no path or token reaches a card."""
    settings = {"max_steps": trainer.global_step, "precision": trainer.precision, "devices": trainer.world_size}
    settings["accumulate_grad_batches"] = trainer.accumulate_grad_batches
    model = {"model": module.recipe()} if isinstance(module, SelfScoring) else {}
    recipe = {"seed_everything": torch.initial_seed(), **model, "trainer": settings}
    if not (data := our_data(trainer)):
        return {"recipe": recipe}
    about = {"name": data.name or data.hub_id, "hub_id": data.hub_id, "credit": data.credit}
    return {"data": {**about, "training_rows": len(data.splits["train"])}, "recipe": {**recipe, "data": data.recipe()}}


def constant_baseline(task: Any, data: LogicDataModule, split: Split) -> dict[str, float]:
    """The main score of a guess that ignores the input, by its name."""
    trained, labels = data.training_labels(), split.labels[split.indices]
    if task.kind == "classes":
        name, guess = "The commonest class", trained.bincount().argmax()
    elif task.kind == "labels":
        name, guess = "Every label", torch.tensor(True)
    else:
        name, guess = "The mean", trained.mean(0)
    return {name: task.score(guess.expand(labels.shape), (labels, labels))}


def network_of(module: LightningModule, name: str | None) -> nn.Module:
    """The part that leads from a batch's input to its scores."""
    if name is not None:
        return module.get_submodule(name)
    if type(module).forward is not LightningModule.forward:
        return module
    holders = [child for child in module.children() if gate_layers(child, learning=True) or mixing_layers(child)]
    if len(holders) != 1:
        raise ValueError(f"give {type(module).__name__} a `forward`, or name its network: Discretise(network=...)")
    return holders[0]


def example_for(network: nn.Module, module: LightningModule, batch: Any) -> Any:
    if not needs_example(network):
        return None
    given = batch if module.example_input_array is None else module.example_input_array
    return next((leaf.detach() for leaf in leaves(given) if isinstance(leaf, torch.Tensor)), None)


@contextmanager
def with_weights(module: LightningModule, weights: dict[str, Any]) -> Iterator[None]:
    """Lends a module other weights, thawed. Copying it instead would fail on much that a module may hold."""
    own = copy_of_weights(module)
    try:
        module.load_state_dict(weights)
        thaw(module)
        yield
    finally:
        module.load_state_dict(own)


def traced_model(module: LightningModule, network: nn.Module, example: Any, data: LogicDataModule | None) -> SavedModel:
    """Of a user's own module: the circuit, and the weights of the layers that it comes from."""
    lowered = lower(network, None, example)
    if data and len(data.classes) == len(lowered.circuit.classes):
        lowered = lower(network, data.classes, example)
    seen_rows = data.seen.to_arrays() if data else None
    return SavedModel(lowered.circuit, {}, {}, lowered.weights(module), seen_rows)


def labelled_rows(circuit: Circuit, batches: Iterable[Any], most: int) -> tuple[np.ndarray, np.ndarray]:
    """Prepared rows with their labels, from the first batches."""
    target = circuit.head.target
    shape = (-1,) if target.kind == "classes" else (-1, len(target))
    parts = [(circuit.encoding.random_rows(0), np.zeros((0, *shape[1:]), np.int64))]
    for x, labels, *_ in batches:
        parts.append((to_numpy(batch_rows(circuit.encoding, x)), to_numpy(labels).reshape(shape)))
        if sum(len(rows) for rows, _ in parts) >= most:
            break
    rows, labels = map(np.concatenate, zip(*parts, strict=True))
    return rows, labels


def measured_effects(circuit: Circuit, batches: dict[str, Any], data: LogicDataModule | None) -> np.ndarray | None:
    """On held-out rows, or where there are none, on training rows."""
    if data:
        batches = {"": [data.splits[name].spread(effects.MOST_ROWS) for name in batches or ["train"]]}
    if not (batches and effects.is_quick(circuit)):
        return None
    rows, labels = labelled_rows(circuit, next(iter(batches.values())), 4 * effects.MOST_ROWS)
    return effects.measure(circuit, rows, labels) if len(rows) > 1 else None


def calibrate(circuit: Circuit, batches: dict[str, Any], data: LogicDataModule | None) -> None:
    """Fits its probabilities to the validation rows, if there are enough."""
    if "validation" not in batches or circuit.deployment.tau or circuit.head.target.kind != "classes":
        return
    own = [data.splits["validation"].spread(_MOST_CALIBRATING_ROWS)] if data else batches["validation"]
    rows, labels = labelled_rows(circuit, own, _MOST_CALIBRATING_ROWS)
    if len(rows) >= FEWEST_CALIBRATING_ROWS:
        circuit.deployment = replace(circuit.deployment, tau=calibrated_tau(circuit.run(rows)[0], labels))


def c_check(circuit: Circuit, batches: Iterable[Any], data: LogicDataModule | None) -> dict[str, Any]:
    """For the report: on how many rows the compiled C gave the circuit's votes, or why it was not compiled."""
    if isinstance(encoding := circuit.encoding, SensorEncoding):
        rows = np.concatenate([encoding.random_windows(_RANDOM_WINDOWS), *getattr(data, "sample_windows", [])])
    elif not len(rows := labelled_rows(circuit, batches, _MOST_VERIFIED_ROWS)[0]):
        rows = encoding.random_rows(1000)
    try:
        CompiledC(circuit).verify(rows)
    except CompilerError as error:
        warnings.warn(f"model.c was not checked: {error}", stacklevel=2)
        return {}
    return {"c_verified_rows": len(rows)}
