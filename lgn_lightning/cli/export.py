"""`lgn export`"""

from pathlib import Path
from typing import Any

from ..export.arduino import arduino_input_type
from ..hub import load_circuit

_OPTIONS = {
    "c": ("word_bits", "test_vectors", "input_type", "form"),
    "arduino": ("input_type", "form"),
    "verilog": ("pipeline", "test_vectors"),
}


def run(model: str, language: str, out: Path, prefix: str, **given: Any) -> None:
    options = {name: value for name, value in given.items() if value is not None}
    if foreign := sorted(options.keys() - _OPTIONS[language]):
        raise ValueError(f"--{foreign[0].replace('_', '-')} does not apply to --format {language}")
    circuit = load_circuit(model)
    path = getattr(circuit, f"export_{language}")(out, prefix, **options)
    sizes = circuit.statistics()
    others = {"c": f"{prefix}.h", "arduino": "its library", "verilog": f"{prefix}_stream.v, with their test benches"}
    print(f"Wrote {path} and {others[language]}: {sizes.gates_kept:,} gates, {sizes.depth} deep.")
    written = arduino_input_type(circuit, given["input_type"]).name if language == "arduino" else given["input_type"]
    print(circuit.costs(written, given["form"]))
