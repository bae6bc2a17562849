"""Turns finished runs into tables and figures. Inference is timed here, on the first seed's circuit."""

import json
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lgn_lightning import LogicClassifier

from ..cards import write_card, write_index
from ..measure import markdown
from . import figures, timing
from .experiments import EXPERIMENTS, METHODS, RESULT


@dataclass
class Row:
    """One method on one experiment."""

    method: str
    published: float | None
    reports: list[dict[str, Any]]
    model: LogicClassifier | None
    nanoseconds: dict[str, list[float]]

    def mean(self, *keys: str) -> float:
        return statistics.mean(_dig(report, keys) for report in self.reports)

    def accuracy_cells(self) -> list[str]:
        published = "" if self.published is None else f"{self.published:.2f}"
        if not self.reports:
            return [self.method, "not trained", published, *[""] * 6]
        scores = [100 * report["test"]["accuracy"] for report in self.reports]
        mean, spread = statistics.mean(scores), statistics.stdev(scores) if len(scores) > 1 else 0
        short = (self.published or 0) - mean
        verdict = "" if self.published is None else "yes" if short <= max(spread, 0.3) else f"no, −{short:.2f}"
        cells = [
            self.method,
            f"{mean:.2f}" + f" ± {spread:.2f}" * (len(scores) > 1),
            published,
            verdict,
            str(len(scores)),
        ]
        cells += [f"{self.mean('training', 'steps'):,.0f}", f"{self.mean('cpu_seconds'):,.0f}"]
        return cells + (
            [f"{self.mean('circuit', name):,.0f}" for name in ("gates_kept", "program_bytes")]
            if self.model
            else ["", ""]
        )

    def time_cells(self) -> list[str]:
        return [timing.show(self.nanoseconds[name]) if self.nanoseconds else "" for name in timing.VARIANTS]


def _dig(value: Any, keys: tuple[str, ...]) -> Any:
    return _dig(value[keys[0]], keys[1:]) if keys else value


def _rows(root: Path, name: str) -> list[Row]:
    rows = []
    for method, published in zip(METHODS, EXPERIMENTS[name].published, strict=True):
        results = sorted((root / name / method).glob(f"seed-*/{RESULT}"))
        reports, model = [json.loads(path.read_text()) for path in results], None
        if results and method != "mlp":
            for report, path in zip(reports, results, strict=True):
                report["circuit"] = json.loads((path.parent / "model" / "metrics.json").read_text())["circuit"]
            model = LogicClassifier.from_pretrained(results[0].parent / "model")
        if reports or published is not None:
            rows.append(Row(method, published, reports, model, {}))
    circuits = {row.method: row.model.to_circuit() for row in rows if row.model}
    for method, times in timing.time_circuits(circuits).items():
        next(row for row in rows if row.method == method).nanoseconds = times
    return rows


def _section(name: str, rows: list[Row]) -> Iterator[str]:
    yield f"## {EXPERIMENTS[name].title}\n"
    trained = [row for row in rows if row.model]
    if not any(row.reports for row in rows):
        published = ", ".join(f"{row.method} {row.published:.2f}" for row in rows)
        yield f"`paper/{name}` was not trained. The papers report: {published}.\n"
        return
    if trained:
        sizes = trained[0].reports[0]["circuit"]
        yield "`paper/{}`: {gates_trained:,} gates, or {paper_bytes:,} bytes at 4 bits a gate.\n".format(name, **sizes)
    header = [
        "Method",
        "Accuracy, %",
        "Papers",
        "Reached",
        "Seeds",
        "Steps",
        "CPU s",
        "Gates kept",
        "C bytes",
        *timing.VARIANTS,
    ]
    yield markdown(header, [row.accuracy_cells() + row.time_cells() for row in rows])
    if len(trained) > 1:
        stars = timing.significance({row.method: row.nanoseconds[timing.VARIANTS[0]] for row in trained})
        yield markdown(["Times differ", *stars], [[method, *cells] for method, cells in stars.items()])


def write_report(root: Path, publish: bool) -> Path:
    folder = Path("docs") if publish else root
    (folder / "figures").mkdir(parents=True, exist_ok=True)
    table = {name: _rows(root, name) for name in EXPERIMENTS}
    machines = sorted(
        {report["training"]["machine"] for rows in table.values() for row in rows for report in row.reports}
    )
    lines = [
        "# Results of the papers' experiments\n",
        f"Written by `python -m benchmarks.papers`, from runs on {'; '.join(machines)}. "
        "[The papers](papers.md) explains the columns and what follows from them.\n",
        *(line for name, rows in table.items() for line in _section(name, rows)),
        "## Figures\n",
    ]
    times = {
        EXPERIMENTS[name].title: {row.method: row.nanoseconds[timing.VARIANTS[0]] for row in rows if row.model}
        for name, rows in table.items()
    }
    figures.box_plots({title: values for title, values in times.items() if values}).savefig(
        folder / "figures" / "inference-times.png"
    )
    lines.append("![Inference times at 8-bit words](figures/inference-times.png)\n")
    models = {
        row.method: row.model for row in table["mnist-small"] if row.model and row.method.startswith("lukasiewicz")
    }
    if models:
        figures.gate_shares({method: model.to_circuit() for method, model in models.items()}).savefig(
            folder / "figures" / "gate-shares.png"
        )
        lines.append("![Gate distributions on MNIST small](figures/gate-shares.png)\n")
    for name, rows in table.items():
        for row in rows:
            if row.model:
                # The wall-clock time of a run that shared the machine would mislead.
                row.model.report["training"]["seconds"] = row.reports[0]["cpu_seconds"]
                write_card(row.model, (Path() if publish else root) / "model_cards" / "paper" / name / row.method)
    if publish:
        write_index(Path("model_cards"))
    (folder / "results.md").write_text("\n".join(lines))
    return folder / "results.md"
