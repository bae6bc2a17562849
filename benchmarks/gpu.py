"""Everything that needs a GPU, the most telling first, in ten minutes on an H100.

Each part runs in a process of its own, so that one that fails or hangs costs no other. torchlogix and difflogic are
timed if they import.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from itertools import pairwise, product
from pathlib import Path
from typing import TextIO

import torch

from lgn_lightning import Circuit, LogicClassifier
from lgn_lightning.data import ImageDataModule
from lgn_lightning.kernels.paths import path_on
from lgn_lightning.nn.graphed_step import graphs_work

from . import inference, layers, training
from .measure import announce, markdown, seconds_per_call

BATCH, SHAPES = 128, [(6, 8000), (6, 64_000), (5, 256_000)]
PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--disable-warnings", "-k", "cuda and not emulation"]
PYTEST += ["-n", "8"] if find_spec("xdist") else []
KERNEL_TESTS = ["tests/kernels/test_parity.py", "tests/circuit/test_engine.py"]


def build(_: str) -> None:
    gpu = torch.device("cuda", 0)
    announce(gpu)
    print(f"Path: {path_on(gpu)}. Graphs work: {graphs_work(gpu)}.")


def parity(_: str) -> None:
    subprocess.run(PYTEST, check=True)


def steps(_: str) -> None:
    for depth, width in SHAPES:
        torch.compiler.reset()
        training.compare(depth, width, BATCH, "cuda", with_peer=find_spec("torchlogix") is not None)
    training.report_overhead([(6, 64_000)], BATCH, "cuda")


def _kernel_microseconds(step: Callable[[], None], steps: int = 20) -> Counter[str]:
    """A kernel starts while the one before it runs, so each is charged from that one's end."""
    seconds_per_call({"": step}, 1)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        for _ in range(steps):
            step()
        torch.cuda.synchronize()
    events = [event for event in profiler.events() if event.device_type.name == "CUDA"]
    spent: Counter[str] = Counter()
    for before, event in pairwise(sorted(events, key=lambda event: event.time_range.end)):
        ours = re.search(r"lgn::.*?(\w+)_kernel", event.name)
        start = max(before.time_range.end, event.time_range.start)
        spent[ours[1] if ours else "torch's"] += (event.time_range.end - start) / steps
    return spent


def profile(_: str) -> None:
    columns = {}
    for (depth, width), bfloat16 in product(SHAPES, (False, True)):
        step = training.stepper(training.ours(depth, width), BATCH, "cuda", False, True, bfloat16)
        columns[f"{depth} × {width:,}{', bfloat16' * bfloat16}"] = _kernel_microseconds(step)
    names = [name for name, _ in sum(columns.values(), Counter()).most_common()]
    rows = [(name, *(f"{spent[name]:.0f}" for spent in columns.values())) for name in names]
    print(markdown(["µs a step", *columns], rows))


def _fit(recipe: str, mnist: str, folder: str) -> Circuit:
    flags = ["--config", recipe, "--data.path", mnist, "--trainer.enable_progress_bar", "false", "--out", folder]
    subprocess.run([sys.executable, "-m", "lgn_lightning", "fit", *flags], check=True)
    return LogicClassifier.from_pretrained(Path(folder, "model")).to_circuit()


def fits(mnist: str) -> None:
    """Trains, then times inference of what it has trained."""
    data = ImageDataModule(mnist, thresholds=1)
    data.setup()
    with tempfile.TemporaryDirectory() as folder:
        circuits = {recipe: _fit(recipe, mnist, f"{folder}/{recipe}") for recipe in ("mnist/fast", "mnist/refit")}
    circuits["6 × 64,000"] = inference.trained(64_000, data, "cuda").to_circuit()
    images, rows = data.splits["test"].take(slice(None))[0], []
    many = images.cuda().repeat(100, 1, 1, 1)
    for name, circuit in circuits.items():
        if not torch.equal(circuit.predict_votes(many).cpu(), circuit.predict_votes(images).repeat(100, 1)):
            raise AssertionError(f"the GPU's votes for {name} differ from the CPU's")
        calls = {str(count): partial(circuit.predict_votes, many[:count]) for count in (len(many), len(images), 1)}
        times = (f"{1e9 * seconds / int(count):,.1f}" for count, seconds in seconds_per_call(calls).items())
        rows.append((name, f"{circuit.statistics().gates_kept:,}", *times))
    print(markdown(["ns a sample", "Nodes kept", "Of 1,000,000", "Of 10,000", "Alone"], rows))


def sanitizer(_: str) -> None:
    # Without torch's pool, each tensor is an allocation of its own, and an overrun cannot hide inside a block.
    environment = {**os.environ, "PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    for tool in ("memcheck", "racecheck"):
        command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", "--kernel-name", "kns=lgn"]
        subprocess.run([*command, *PYTEST, *KERNEL_TESTS], env=environment, check=True)


# Each takes MNIST's folder or Hub id, and has a limit in seconds.
PARTS: dict[str, tuple[Callable[[str], None], int]] = {
    "build": (build, 600),
    "parity": (parity, 180),
    "steps": (steps, 240),
    "fits": (fits, 180),
    "sanitizer": (sanitizer, 240),
    "memory": (lambda _: training.footprints(BATCH, "cuda", large=True), 120),
    "profile": (profile, 120),
    "layers": (lambda _: layers.steps(BATCH, "cuda"), 120),
}


def _say(text: str, log: TextIO) -> None:
    for file in (sys.stdout, log):
        print(text, end="", file=file, flush=True)


def _run_apart(part: str, log: Path) -> bool:
    start = time.perf_counter()
    command = ["timeout", str(PARTS[part][1]), sys.executable, "-um", __spec__.name, *sys.argv[1:], "--here", part]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    with process, log.open("a") as file:
        for line in process.stdout or ():
            _say(line, file)
        _say(f"== {part} {'FAILED' if process.wait() else 'passed'} in {time.perf_counter() - start:.0f} s\n\n", file)
    return process.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--data", type=Path, help="a local data folder; by default MNIST is downloaded")
    parser.add_argument("--log", type=Path, default=Path("runs/bench/gpu.md"), help="gets each result as it comes")
    parser.add_argument("--here", choices=PARTS, help="run this one part in this process")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        raise SystemExit("torch sees no GPU")
    if options.here:
        return PARTS[options.here][0](str(options.data / "mnist") if options.data else "ylecun/mnist")
    options.log.parent.mkdir(parents=True, exist_ok=True)
    failed = [part for part in options.parts if not _run_apart(part, options.log)]
    raise SystemExit(f"Failed: {', '.join(failed)}" if failed else None)


if __name__ == "__main__":
    main()
