"""Flash and RAM of saved models on a Cortex-M0+: `python -m benchmarks.firmware MODEL...`."""

import subprocess
import sys
import tempfile
from pathlib import Path

from lgn_lightning import load_circuit

from .measure import markdown

COMPILE = ["arm-none-eabi-gcc", "-std=c99", "-Os", "-mcpu=cortex-m0plus", "-mthumb", "-fstack-usage", "-c", "model.c"]


def sizes(model: str) -> list[str]:
    circuit = load_circuit(model)
    with tempfile.TemporaryDirectory() as folder:
        circuit.export_c(folder)
        subprocess.run(COMPILE, cwd=folder, check=True)
        flash = int(subprocess.check_output(["arm-none-eabi-size", "model.o"], cwd=folder).splitlines()[1].split()[0])
        frames = [line.split("\t") for line in Path(folder, "model.su").read_text().splitlines()]
    # Nothing recurses, so the sum of all frames bounds the stack.
    stack, statistics = sum(int(frame[1]) for frame in frames), circuit.statistics()
    workspace = statistics.workspace_bytes
    return [model, *(f"{value:,}" for value in (statistics.gates_kept, flash, workspace, 4 * (workspace + 1), stack))]


if __name__ == "__main__":
    header = ["Model", "Gates kept", "Flash, bytes", "RAM, one sample", "RAM, 32 at once", "Stack, at most"]
    print(markdown(header, map(sizes, sys.argv[1:])))
