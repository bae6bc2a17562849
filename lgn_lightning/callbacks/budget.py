"""Fits a model to a chip."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer

from ..circuit import Circuit, Deployment
from ..common.checks import whole_number
from ..data import LogicDataModule
from ..data.batches import Batch, Split
from ..export.c_input import input_type_for
from ..nn import LookupLayer, architecture
from ..refit.budget import BudgetSearch, Candidate
from ..refit.families import Deep, deep_families, families_for, smallest_family
from ..refit.hidden import Hidden
from .discretise import Improver
from .outcome import our_data
from .refit import layers_on_top
from .sweeps import MOST_JUDGING_ROWS, objective_of, rows_and_judges, sweep_size

_USES_OF_A_BATCH = 4


class _Drawer:
    """Serves each batch several times, since augmenting it takes longer than a small model's sweep."""

    def __init__(self, rows: Split, data: LogicDataModule) -> None:
        self._rows, self._data = rows, data
        self._streams: dict[int, Iterator[Batch]] = {}

    def __call__(self, most: int) -> Batch:
        size = sweep_size(self._rows, self._data, most)
        if size not in self._streams:
            batches = self._data.own_sweep_batches(self._rows, size)
            self._streams[size] = (one for _ in count() for batch in batches for one in [batch] * _USES_OF_A_BATCH)
        return next(self._streams[size])


class Budget(Improver):
    """Has `Discretise` keep the model that validates best among those that fit, which need not be the trained one.

    Args:
        max_flash: Bytes of a Cortex-M0+ program that calls `model_predict`.
        max_instructions: Of one such call, at worst.
        max_luts: Six-input LUTs on an FPGA.
        input_type: What the C of a table's model takes. By default int32, or with fractions, float32.
    """

    def __init__(
        self,
        max_flash: int | None = None,
        max_instructions: int | None = None,
        max_luts: int | None = None,
        input_type: str | None = None,
    ) -> None:
        given = {"flash": max_flash, "instructions": max_instructions, "luts": max_luts}
        self.limits = {
            name: whole_number(f"max_{name}", most, most=2**48) for name, most in given.items() if most is not None
        }
        self.input_type = Deployment(input_type).input_type

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not (hasattr(pl_module, "refits") and (data := our_data(trainer))):
            raise ValueError("a budget needs one of our models, and one of our DataModules")
        super().on_fit_start(trainer, pl_module)
        # Found out now, not after the training.
        self._start(pl_module, data) if self.limits else self._type_for(pl_module)

    def _type_for(self, model: Any) -> str:
        return input_type_for(model.encoder.encoding, self.input_type, for_chip=True).name

    def _start(self, model: Any, data: LogicDataModule) -> tuple[BudgetSearch, tuple[Any, ...]]:
        """A search that holds the smallest model of all, and what a family needs to know."""
        (rows, judges), seed = rows_and_judges(data), torch.initial_seed() % 2**31
        held_out, *truth = (judges or rows).spread(MOST_JUDGING_ROWS)
        judged, objective = (model.encoder.prepare(held_out), *truth), objective_of(model, data)
        draw, task = _Drawer(rows, data), (model.encoder, objective)
        search = BudgetSearch(self.limits, self._type_for(model), draw, judged, objective, model.task.score, seed)
        if not (smallest := search.sweep(smallest_family(*task), None, 1)[1]).fits:
            least = " ".join(
                f"--max-{name} {max(getattr(smallest.costs, name), most)}" for name, most in self.limits.items()
            )
            raise ValueError(f"no model fits this budget. The least that would do is {least}")
        return search, task

    def better_of(self, trained: Any, data: LogicDataModule) -> tuple[Any, dict[str, Any]]:
        """The model to keep, and for the report, the limits and what each larger chip would buy."""
        own = trained.to_circuit()
        if not self.limits:
            own.deployment = replace(own.deployment, input_type=self.input_type)
            return trained, {}
        search, task = self._start(trained, data)
        chips = bool(self.limits.keys() - {"luts"}), "luts" in self.limits
        families = families_for(*chips, *task)
        # Borrowed rows would flatter any layer that has trained on them.
        for front in _fronts(trained) if "validation" in data.splits else ():
            families += deep_families(*chips, front, task[1])
        search.run(families, rows_are_fresh=data.makes_new_rows)
        as_trained = search.consider(own)
        if "validation" in data.splits:
            best = search.best
            circuit = best.circuit
        else:
            # It has trained on the borrowed rows, so they say nothing of it. Any other model gets them now.
            search.candidates.pop()
            own.deployment, best = replace(own.deployment, tau=None), as_trained if as_trained.fits else search.best
            circuit = search.swept_on(_Drawer(data.splits["train"], data), best)
        name = trained.task.main_score
        frontier = [{**one.costs.figures(), name: one.score, "is_kept": one is best} for one in search.frontier()]
        report = {
            "limits": self.limits,
            "score": name,
            "candidates": len(search.candidates),
            "is_as_trained": best is as_trained,
        }
        return trained if best is as_trained else _holding(circuit, best, trained), {**report, "frontier": frontier}


def _fronts(trained: Any) -> Iterator[Hidden]:
    """The layers that gradients have trained, with and without those that `Refit` would replace."""
    parts = list(trained.network)
    _, *layers, _ = (one for one in architecture.flatten(parts) if not isinstance(one, torch.nn.Unflatten))
    depths = {len(layers) - 1} if trained.refits else {len(layers) - layers_on_top(layers), len(layers)}
    for last in (layers[depth - 1] for depth in sorted(depths - {0})):
        yield Hidden(parts[: parts.index(last) + 1], trained.device)


def _holding(circuit: Circuit, chosen: Candidate, trained: Any) -> Any:
    """A copy of the model with this circuit, of the family of `chosen`, as its network."""
    stage, head, model = circuit.stages[-1], circuit.head, trained.snapshot()
    family = chosen.origin and chosen.origin[0]
    below = list(model.network)[: len(family.front.layers) if isinstance(family, Deep) else 1]
    layer = LookupLayer(stage.inputs, stage.outputs, stage.fan_in)
    layer.from_stages([stage])
    top = model.network[-1].with_head(head)
    model.adopt(architecture.assemble([*architecture.flatten(below), layer, top]), model.classes)
    model.to(trained.device).eval().to_circuit().take_findings_of(circuit)
    return model
