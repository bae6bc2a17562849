"""What `lgn fit` says before and after training."""

import math
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, Trainer

from ..callbacks import Discretise, PushToHub
from ..common.text import printable
from ..hub.scores import BY_TARGET, NAMES, written
from .run_folder import FRONTIER, PREDICTIONS

_MOST_CLASSES_SHOWN, _MOST_TARGETS_SHOWN, _MOST_LARGER_CHIPS = 12, 40, 3


class Narrator(Callback):
    """Once every check has passed, says what is about to be trained."""

    def on_fit_start(self, trainer: Any, pl_module: Any) -> None:
        if not trainer.is_global_zero:
            return
        data = trainer.datamodule
        rows = ", ".join(
            f"{len(data.splits[name]):,} {name}" for name in ("train", "validation", "test") if name in data.splits
        )
        widths = [layer.out_features for layer in pl_module.network[1:] if hasattr(layer, "out_features")]
        shape = (
            f"{len(widths)} × {widths[0]:,}" if len(set(widths)) == 1 else ", ".join(f"{width:,}" for width in widths)
        )
        if getattr(pl_module, "refits", False):
            shape = "one of lookup tables, refitted" + " on top of the others" * (len(pl_module.network) > 3)
        sums = f"{len(data.classes)} {data.kind.removesuffix('s' * (len(data.classes) == 1))}"
        print(
            *data.notes,
            *data.omissions,
            *data.split_notes,
            f"Rows: {rows}; {sums}. Layers: {shape}.",
            sep="\n",
            file=sys.stderr,
        )


def closing(trainer: Trainer) -> str:
    callbacks = trainer.callbacks  # type: ignore[attr-defined]
    exporter = next(callback for callback in callbacks if isinstance(callback, Discretise))
    data = trainer.datamodule  # type: ignore[attr-defined]
    lines = ["", *(f"Column {printable(name)} was left out: {printable(why)}." for name, why in data.left_out.items())]
    lines += [*data.omissions, *data.split_notes, *_scores(exporter.model)]
    if exporter.folder and exporter.circuit:
        lines += _files(exporter, exporter.folder)
    lines += [f"Published: {callback.url}" for callback in callbacks if isinstance(callback, PushToHub)]
    return "\n".join(lines)


def _scores(model: Any) -> Iterator[str]:
    report = model.report
    for split in ("validation", "test"):
        if (scores := report.get(split)) and model.task.kind != "classes":
            (name, main), *others = ((text, written(key, scores[key])) for key, text in NAMES[model.task.kind].items())
            title, rest = f"{split.capitalize()} {name.replace('Micro', 'micro')}", ", ".join(map(" ".join, others))
            yield f"{title:20}{main:>7}  ({rest}, {scores['samples']:,} samples)"
        elif scores:
            yield (
                f"{split.capitalize() + ' accuracy':20}{scores['accuracy']:7.2%}  "
                f"(balanced {scores['balanced_accuracy']:.2%}, F1 {scores['f1']:.2%}, {scores['samples']:,} samples)"
            )
    by_target = (report.get("test") or report.get("validation") or {}).get("by_target", {})
    for index, label in enumerate(model.classes[:_MOST_TARGETS_SHOWN] if by_target and len(model.classes) > 1 else ()):
        own = (f"{BY_TARGET[name]} {written(name, values[index])}" for name, values in by_target.items())
        yield f"  {printable(label)[:30]:30} {', '.join(own)}"
    if "confusion" in report.get("test", {}) and len(model.classes) <= _MOST_CLASSES_SHOWN:
        names = [printable(label)[:12] for label in model.classes]
        width = max(*map(len, names), len(str(report["test"]["samples"]))) + 1
        yield "Test confusion matrix (rows: true class)"
        for name, row in [("", names), *zip(names, report["test"]["confusion"], strict=True)]:
            yield " " + "".join(f"{cell:>{width}}" for cell in (name, *row))
    if (budget := report.get("budget")) and not budget["is_as_trained"]:
        yield f"Of {budget['candidates']} models, the best that fits; found in {report['training']['seconds']:.0f} s."
    else:
        yield "Weights from step {best_step:,} of {steps:,}, trained in {seconds:.0f} s.".format(**report["training"])


def _larger_chips(budget: dict[str, Any], figure: Path) -> Iterator[str]:
    limits, score = budget["limits"], budget["score"]
    beyond, best = [], -math.inf
    for point in budget["frontier"]:
        if point[score] > best and any(point[name] > most for name, most in limits.items()):
            beyond.append(point)
        best = max(best, point[score])
    for point in beyond[:: -(len(beyond) // _MOST_LARGER_CHIPS + 1)][::-1]:
        flags = " ".join(f"--max-{name} {point[name]}" for name in limits)
        yield f"A larger chip, {flags}, would validate at about {written(score, point[score])}."
    if not beyond:
        yield "A larger chip would not help: no larger model validated better."
    yield f"Accuracy against cost: {figure}"


def _files(exporter: Discretise, folder: Path) -> Iterator[str]:
    sizes, verified = exporter.model.to_circuit().statistics(), exporter.model.report.get("c_verified_rows")
    yield f"Circuit: {sizes.gates_kept:,} of {sizes.gates_trained:,} gates left. With its encoder and code, it takes"
    yield str(exporter.model.to_circuit().costs())
    if exporter.model.task.kind == "numbers":
        yield f"Predicted against true: {folder.with_name(PREDICTIONS)}"
    if budget := exporter.report.get("budget"):
        yield from _larger_chips(budget, folder.with_name(FRONTIER))
    yield (
        f"model.c was compiled, and gave the same votes on {verified:,} samples."
        if verified
        else "model.c was not compiled and checked: that takes a working C compiler."
    )
    if exporter.earlier:
        yield f"The earlier model is now in {exporter.earlier}."
    yield f"Model: {folder}\nNext: lgn predict {shlex.quote(str(folder))} FILE"
