"""`lgn export`"""

from pathlib import Path

from ..hub import load_circuit


def run(model: str, language: str, out: Path, prefix: str, **given: int | None) -> None:
    options = {name: value for name, value in given.items() if value is not None}
    foreign = "pipeline" if language == "c" else "word_bits"
    if foreign in options:
        raise ValueError(f"--{foreign.replace('_', '-')} does not apply to --format {language}")
    circuit = load_circuit(model)
    path = (circuit.export_c if language == "c" else circuit.export_verilog)(out, prefix, **options)
    sizes = circuit.statistics()
    companion = prefix + (".h" if language == "c" else "_tb.v")
    print(f"Wrote {path} and {companion}: {sizes.gates_kept:,} gates, {sizes.depth} deep.")
    if language == "c":
        print(f"Tables: {sizes.program_bytes:,} bytes. RAM for one sample: {sizes.workspace_bytes:,} bytes.")
