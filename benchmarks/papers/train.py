"""Trains runs, each in a process of its own, and goes on where an earlier call stopped."""

import contextlib
import json
import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from lgn_lightning.callbacks import Discretise
from lgn_lightning.cli.train import Command
from lgn_lightning.models.trainer import quiet_lightning

from .experiments import RESULT, Run
from .side_by_side import accuracies


def _train(run: Run, root: Path, data: Path | None, threads: int, extra: Sequence[str]) -> None:
    torch.set_num_threads(threads)
    folder = run.folder(root)
    folder.mkdir(parents=True, exist_ok=True)
    checkpoint = folder / "last.ckpt"
    arguments = [*run.arguments(data, folder), "--out", str(folder), *extra]
    arguments += ["--ckpt_path", str(checkpoint)] if checkpoint.exists() else []
    with (
        (folder / "log.txt").open("a") as log,
        contextlib.redirect_stdout(log),
        contextlib.redirect_stderr(log),
        quiet_lightning(),
    ):
        command = Command("fit", arguments)
        wall, cpu = time.perf_counter(), time.process_time()
        command.fit()
        busy = (time.process_time() - cpu) / (time.perf_counter() - wall)
    report = next(one for one in command.trainer.callbacks if isinstance(one, Discretise)).model.report  # type: ignore[attr-defined]
    # Processor time, so that runs which shared the machine compare with those that did not.
    report["cpu_seconds"] = report["training"]["seconds"] * busy
    report["peak_bytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    if run.seeds_beside > 1:
        steps = report["training"]["steps"]
        command.datamodule.trainer = None
        report["accuracies"] = accuracies(command.model, command.datamodule, steps, run.seeds_beside)
    (folder / f"{RESULT}.partial").write_text(json.dumps(report))
    (folder / f"{RESULT}.partial").replace(folder / RESULT)
    checkpoint.unlink(missing_ok=True)
    print(f"{run.experiment} {run.method} seed {run.seed}: done in {report['training']['seconds']:.0f} s", flush=True)


def train_all(runs: Sequence[Run], root: Path, data: Path | None, jobs: int, extra: Sequence[str]) -> None:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "torch._dynamo", "datasets", "matplotlib.figure"])
    threads = max((os.cpu_count() or 1) // jobs, 1) if "OMP_NUM_THREADS" not in os.environ else torch.get_num_threads()

    def start(run: Run) -> None:
        if (run.folder(root) / RESULT).exists():
            return
        process = context.Process(target=_train, args=(run, root, data, threads, extra))
        process.start()
        process.join()
        if process.exitcode:
            pool.shutdown(wait=False, cancel_futures=True)
            raise SystemExit(f"{run} stopped; see {run.folder(root) / 'log.txt'}. The same command goes on from here.")

    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(start, runs))
