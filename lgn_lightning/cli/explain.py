"""`lgn explain`"""

import io
import warnings
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ..circuit import Circuit, gates
from ..common.ownership import PICTURE_METADATA, sealed, write_own_files
from ..common.text import in_words, printable
from ..explain import Decision, Explanation, effects, rules
from ..hub import load_circuit

_RULES_ON_SCREEN, _FEWEST_ROWS_TO_MEASURE = 150, 30


def run(model: str, file: str | None, row: int, out: Path | None, **table_format: Any) -> None:
    circuit = load_circuit(model)
    explanation, decision = circuit.explain(), None
    if file is not None:
        sample, rows, truth = _read(circuit, file, row, table_format)
        decision = explanation.prepared_decision(sample)
        if len(rows) >= _FEWEST_ROWS_TO_MEASURE:
            explanation.effects = effects.measure(circuit, rows, truth)
    if decision is None:
        print(*_dependence(explanation), *_overview(explanation), sep="\n")
    else:
        print(*_dependence(explanation), "", f"Sample {row}", *_decision(decision), sep="\n")
    if out is None:
        print("\nAdd --out DIR for the figures and the rules.")
    else:
        print(f"\nWrote {', '.join(_write(explanation, decision, out))} to {out}.")


def _read(circuit: Circuit, file: str, row: int, table_format: dict[str, Any]) -> tuple[Any, np.ndarray, Any]:
    """The sample, rows from all over the file, and their classes if it has them."""
    from ..readers.inputs import labels_of, read_inputs

    seen, sample, rows = 0, None, []
    truths: list[Any] = []
    for chunk in read_inputs(circuit.encoding, [file], **table_format):
        if seen < row <= seen + len(chunk.rows):
            sample = chunk.rows[row - seen - 1]
        seen += len(chunk.rows)
        spread, truth = slice(None, None, seen // effects.MOST_ROWS + 1), labels_of(chunk, circuit)
        rows.append(chunk.rows[spread])
        truths.append(None if truth is None else truth[spread])
    if sample is None:
        raise ValueError(f"--row must be from 1 to {seen}, the samples in {file}; got {row}")
    return sample, np.concatenate(rows), None if any(one is None for one in truths) else np.concatenate(truths)


def _dependence(explanation: Explanation) -> Iterator[str]:
    noun = {"classes": "class", "labels": "label", "numbers": "number"}[explanation.circuit.head.target.kind]
    yield f"What each {noun} depends on most, in {explanation.unit}"
    for label, features in explanation.top_features(6).items():
        yield f"  {printable(label)}: " + (
            ", ".join(f"{printable(name)} ({value:.1f})" for name, value in features) or "nothing"
        )


def _overview(explanation: Explanation) -> Iterator[str]:
    sizes = explanation.circuit.statistics()
    yield "\n" + ", ".join(f"{name.replace('_', ' ')}: {value:,}" for name, value in asdict(sizes).items())
    counts = explanation.gate_counts()
    if len(counts):
        yield "\nGates per layer, in percent\n" + " " * 14 + "".join(f"{index:>5}" for index in range(len(counts)))
        for name, shares in zip(gates.NAMES, (100 * counts / counts.sum(1, keepdims=True)).T, strict=True):
            yield f"  {name:12}" + "".join(f"{share:5.0f}" for share in shares)
    if sizes.gates_kept <= _RULES_ON_SCREEN:
        yield "\n" + explanation.rules().rstrip()


def _decision(decision: Decision) -> Iterator[str]:
    yield f"Prediction: {printable(in_words(decision.prediction))}"
    if isinstance(decision.prediction, dict):
        yield "\nThe single changes that move it most" if decision.flips else "\nNo single change moves it."
        for flip in decision.flips:
            yield printable(f"  {flip.feature}: {flip.before} → {flip.after} gives {in_words(flip.prediction)}")
        return
    yield "Votes: " + ", ".join(f"{printable(label)}: {count}" for label, count in decision.votes.items())
    yield (
        "\nThe single changes that cost it most of its lead"
        if decision.flips
        else "\nNo single change shortens its lead."
    )
    for flip in decision.flips:
        outcome = (
            ""
            if flip.prediction == decision.prediction
            else f", and the prediction becomes {in_words(flip.prediction)}"
        )
        yield printable(f"  {flip.feature}: {flip.before} → {flip.after} costs {-flip.lead_change}{outcome}")


def _write(explanation: Explanation, decision: Decision | None, out: Path) -> list[str]:
    from ..explain import drawing

    figures = {"gates.png": explanation.plot_gates(), "dependence.png": explanation.plot_dependence()}
    if decision:
        figures["decision.png"] = explanation.plot_decision(decision)
    if drawing.fits(explanation.circuit):
        figures["circuit.png"] = explanation.plot_circuit()
    files = {}
    for name, figure in figures.items():
        with warnings.catch_warnings():
            warnings.filterwarnings("once", "Glyph .* missing from")
            figure.savefig(picture := io.BytesIO(), format="png", metadata=PICTURE_METADATA)
        files[name] = picture.getvalue()
    if explanation.circuit.netlist.nodes <= rules.MOST_GATES:
        files["rules.txt"] = sealed(explanation.rules(), "# {}").encode()
    write_own_files(out, files)
    return list(files)
