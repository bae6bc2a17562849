"""Turns finished runs into tables, figures and cards. Inference is timed here, on the first seed's circuit."""

import json
import statistics
from collections.abc import Iterator
from pathlib import Path

from lgn_lightning import LogicClassifier

from ..cards import write_card, write_index
from ..measure import markdown
from . import figures, timing
from .experiments import EXPERIMENTS, METHODS, RESULT
from .records import Record, Records, read_records, write_records

_HEADER = ("Method", "Accuracy, %", "Papers", "Reached", "Seeds", "Steps", "CPU s", "Gates kept", "C bytes")
_FIGURES = {"inference-times": "Inference times at 8-bit words", "gate-shares": "Gate distributions on MNIST small"}


def _finished(folder: Path) -> tuple[dict[str, Record], dict[str, LogicClassifier]]:
    """The records of an experiment's runs, and each method's first model."""
    records, models = {}, {}
    for method in METHODS:
        if not (paths := sorted((folder / method).glob(f"seed-*/{RESULT}"))):
            continue
        reports = [json.loads(path.read_text()) for path in paths]
        if method != "mlp":
            for report, path in zip(reports, paths, strict=True):
                report["circuit"] = json.loads((path.parent / "model" / "metrics.json").read_text())["circuit"]
            models[method] = LogicClassifier.from_pretrained(paths[0].parent / "model")
            # The wall-clock time of a run that shared the machine would mislead.
            models[method].report["training"]["seconds"] = reports[0]["cpu_seconds"]
        records[method] = Record.of(reports)
    return records, models


def _time(records: dict[str, Record], models: dict[str, LogicClassifier]) -> dict[str, list[float]]:
    """Fills in the records' times, and returns all those at 8 bits."""
    times = timing.time_circuits({method: model.to_circuit() for method, model in models.items()})
    narrow = {method: own[timing.VARIANTS[0]] for method, own in times.items()}
    for method, stars in timing.significance(narrow).items():
        records[method].nanoseconds = {name: round(statistics.median(one), 1) for name, one in times[method].items()}
        records[method].differs = stars
    return narrow


def _cells(method: str, published: float | None, record: Record | None, machines: list[str]) -> list[str]:
    theirs = "" if published is None else f"{published:.2f}"
    if record is None:
        return [method, "not trained", theirs, *[""] * (len(_HEADER) - 2 + len(timing.VARIANTS))]
    verdict = ""
    if published is not None:
        is_reached = record.accuracy >= published if method == "ours" else record.reaches(published)
        verdict = "yes" if is_reached else f"no, −{published - record.accuracy:.2f}"
    sizes = [f"{record.sizes[name]:,}" if record.sizes else "" for name in ("gates_kept", "program_bytes")]
    times = [timing.show(record.nanoseconds[name]) if record.nanoseconds else "" for name in timing.VARIANTS]
    accuracy = f"{record.accuracy:.2f}" + f" ± {record.deviation:.2f}" * (record.seeds > 1)
    effort = [f"{count:,}" for count in (record.seeds, record.steps, record.cpu_seconds)]
    return [method, accuracy, theirs, verdict, *effort, *sizes, *times, str(machines.index(record.machine) + 1)]


def _section(name: str, records: dict[str, Record], machines: list[str]) -> Iterator[str]:
    yield f"## {EXPERIMENTS[name].title}\n"
    published = EXPERIMENTS[name].methods
    if not records:
        listed = ", ".join(f"{method} {figure:.2f}" for method, figure in published.items() if figure)
        yield f"`paper/{name}` was not trained. The papers report: {listed}.\n"
        return
    if sizes := next((record.sizes for record in records.values() if record.sizes), None):
        yield "`paper/{}`: {gates_trained:,} gates, or {paper_bytes:,} bytes at 4 bits a gate.\n".format(name, **sizes)
    rows = [_cells(method, figure, records.get(method), machines) for method, figure in published.items()]
    yield markdown([*_HEADER, *timing.VARIANTS, "Machine"], rows)
    timed = {method: records[method].differs for method in published if method in records and records[method].sizes}

    def stars(first: str, second: str) -> str:
        return r"\*" * timed[first][second] if second in timed[first] and first in timed[second] else "–"

    if len(timed) > 1:
        yield markdown(["Times differ", *timed], [[one, *(stars(one, other) for other in timed)] for one in timed])


def results_page(records: Records) -> str:
    machines = sorted({record.machine for own in records.values() for record in own.values()})
    lines = [
        "# Results of the papers' experiments\n",
        "Written by `python -m benchmarks.papers`. [The papers](papers.md) explains the columns and what follows from "
        f"them.\nMachines: {'; '.join(f'({number}) {name}' for number, name in enumerate(machines, 1))}.\n",
        *(line for name in EXPERIMENTS for line in _section(name, records.get(name, {}), machines)),
        "## Figures\n",
        *(f"![{title}](figures/{name}.png)\n" for name, title in _FIGURES.items()),
    ]
    return "\n".join(lines)


def write_report(root: Path, publish: bool) -> Path:
    """To publish, the finished rows replace those of the kept records. A figure is drawn only if all of it ran."""
    folder, records = (Path("docs"), read_records()) if publish else (root, {})
    cards, times = (Path() if publish else root) / "model_cards", {}
    (folder / "figures").mkdir(parents=True, exist_ok=True)
    for name, experiment in EXPERIMENTS.items():
        fresh, models = _finished(root / name)
        if models:
            times[experiment.title] = _time(fresh, models)
        records[name] = records.get(name, {}) | fresh
        gates = {method: one.accuracy for method, one in records[name].items() if method not in ("mlp", "ours")}
        best = max(gates, key=gates.__getitem__, default="")
        if best in models:
            if mlp := records[name].get("mlp"):
                models[best].report["baselines"]["A multilayer perceptron"] = mlp.accuracy / 100
            write_card(models[best], cards / "paper" / name)
        shown = {method: model.to_circuit() for method, model in models.items() if method.startswith("lukasiewicz")}
        if name == "mnist-small" and len(shown) >= (3 if publish else 1):
            figures.gate_shares(shown).savefig(folder / "figures" / "gate-shares.png")
    if sum(map(len, times.values())) == sum(bool(one.sizes) for own in records.values() for one in own.values()):
        figures.box_plots(times).savefig(folder / "figures" / "inference-times.png")
    if publish:
        write_records(records)
        write_index(cards)
    (folder / "results.md").write_text(results_page(records))
    return folder / "results.md"
