"""A step of `lgn fit` in bfloat16 on MNIST, with everything included, beside torchlogix's bare one."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from .measure import announce, markdown, times_per_call
from .training import peer, stepper

# depth, width, batch, tau, steps
FITS = [(6, 8000, 128, 10, 6000), (6, 64_000, 128, 30, 2000), (5, 19_990, 200, 15, 3000)]


def compare(mnist: str, depth: int, width: int, batch: int, tau: float, steps: int) -> tuple[str, ...]:
    settings = {"data.path": mnist, "data.batch_size": batch, "model.depth": depth, "model.width": width}
    settings |= {"model.tau": tau, "trainer.max_steps": steps, "trainer.precision": "bf16-mixed"}
    theirs = {"": stepper(peer(depth, width), batch, "cpu")}
    before = times_per_call(theirs, 3, 0.5)[""]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "lgn_lightning", "fit", "--config", "mnist/base", "--out", folder]
        subprocess.run(
            [*command, *(f"--{name}={value}" for name, value in settings.items())], check=True, capture_output=True
        )
        report = json.loads(Path(folder, "model", "metrics.json").read_text())
    slow, fast = statistics.median(before + times_per_call(theirs, 3, 0.5)[""]), report["training"]["seconds"] / steps
    figures = f"{1e3 * slow:,.0f}", f"{1e3 * fast:.3g}", f"{slow / fast:.0f}×", f"{report['test']['accuracy']:.2%}"
    return f"{depth} × {width:,}, batch {batch}", f"{steps:,}", *figures


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.fit_steps", description=__doc__)
    parser.add_argument("--data", type=Path, help="a local data folder; by default MNIST is downloaded")
    data = parser.parse_args().data
    announce()
    rows = [compare(str(data / "mnist") if data else "ylecun/mnist", *fit) for fit in FITS]
    print(markdown(["Network", "Steps", "torchlogix, ms a step", "`lgn fit`", "Speed-up", "Test accuracy"], rows))


if __name__ == "__main__":
    main()
