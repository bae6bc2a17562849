"""`lgn explain`"""

import warnings
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import Tensor

from .. import gates
from ..circuit import Circuit
from ..circuit.explain import Decision, Explanation, rules
from ..circuit.explain.rules import printable
from ..hub import load_circuit
from .inputs import read_inputs

_RULES_ON_SCREEN = 150


def run(model: str, file: str | None, row: int, out: Path | None, **table_format: Any) -> None:
    circuit = load_circuit(model)
    explanation = circuit.explain()
    decision = None if file is None else explanation.prepared_decision(_sample(circuit, file, row, table_format))
    print("\n".join(_overview(explanation) if decision is None else _decision(decision)))
    if out is None:
        print("\nAdd --out DIR for the figures and the rules.")
    else:
        print(f"\nWrote {', '.join(_write(explanation, decision, out))} to {out}.")


def _sample(circuit: Circuit, file: str, row: int, table_format: dict[str, Any]) -> Tensor:
    seen = 0
    for prepared, _ in read_inputs(circuit.encoding, [file], **table_format):
        if seen < row <= seen + len(prepared):
            return prepared[row - seen - 1]
        seen += len(prepared)
    raise ValueError(f"--row must be from 1 to {seen}, the samples in {file}; got {row}")


def _overview(explanation: Explanation) -> Iterator[str]:
    sizes = explanation.circuit.statistics()
    yield ", ".join(f"{name.replace('_', ' ')}: {value:,}" for name, value in asdict(sizes).items())
    counts = explanation.gate_counts()
    yield "\nGates per layer, in percent\n" + " " * 14 + "".join(f"{index:>5}" for index in range(len(counts)))
    for name, shares in zip(gates.NAMES, (100 * counts / counts.sum(1, keepdims=True)).T, strict=True):
        yield f"  {name:12}" + "".join(f"{share:5.0f}" for share in shares)
    yield "\nWhat each class depends on most, with the votes that it sways"
    for label, features in explanation.top_features(6).items():
        yield f"  {printable(label)}: " + (
            ", ".join(f"{printable(name)} ({value:.1f})" for name, value in features) or "nothing"
        )
    if sizes.gates_kept <= _RULES_ON_SCREEN:
        yield "\n" + explanation.rules().rstrip()


def _decision(decision: Decision) -> Iterator[str]:
    yield f"Prediction: {printable(decision.prediction)}"
    yield "Votes: " + ", ".join(f"{printable(label)}: {count}" for label, count in decision.votes.items())
    yield (
        "\nThe single changes that cost it most of its lead"
        if decision.flips
        else "\nNo single change shortens its lead."
    )
    for flip in decision.flips:
        outcome = "" if flip.prediction == decision.prediction else f", and the prediction becomes {flip.prediction}"
        yield printable(f"  {flip.feature}: {flip.before} → {flip.after} costs {-flip.lead_change}{outcome}")


def _write(explanation: Explanation, decision: Decision | None, out: Path) -> Iterator[str]:
    from ..circuit.explain import drawing

    out.mkdir(parents=True, exist_ok=True)
    figures = {"gates.png": explanation.plot_gates(), "dependence.png": explanation.plot_dependence()}
    if decision:
        figures["decision.png"] = explanation.plot_decision(decision)
    if drawing.fits(explanation.circuit):
        figures["circuit.png"] = explanation.plot_circuit()
    for name, figure in figures.items():
        with warnings.catch_warnings():
            warnings.filterwarnings("once", "Glyph .* missing from")
            figure.savefig(out / name)
        yield name
    if len(explanation.circuit.netlist.is_xor) <= rules.MOST_GATES:
        (out / "rules.txt").write_text(explanation.rules(), encoding="utf-8")
        yield "rules.txt"
