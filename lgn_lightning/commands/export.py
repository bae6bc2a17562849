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
    print(
        f"Wrote {path} and {prefix}{'.h' if language == 'c' else '_tb.v'}: {sizes.gates_kept:,} gates, {sizes.depth} deep."
    )
    if language == "c":
        print(
            f"Its tables take {sizes.program_bytes:,} bytes, and one sample needs {sizes.workspace_bytes:,} bytes of RAM."
        )
