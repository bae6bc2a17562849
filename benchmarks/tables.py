"""The defaults for tables beside scikit-learn's gradient boosting, and the time to load large files."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score

from lgn_lightning import LogicGateClassifier
from lgn_lightning.data import TableDataModule

from .measure import announce, markdown

PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def tables(data: Path | None, seed: int) -> Iterator[tuple[Any, ...]]:
    for name in ("iris", "wine", "breast_cancer", "digits"):
        yield f"scikit-learn's {name}", *getattr(datasets, f"load_{name}")(return_X_y=True)
    rows, progression = datasets.load_diabetes(return_X_y=True)
    yield "scikit-learn's diabetes, above the median", rows, progression > np.median(progression)
    if data:
        frame = pd.read_csv(data / "breast-cancer" / "breast-cancer.data", header=None, dtype="category").add_prefix(
            "x"
        )
        yield "Breast Cancer (Ljubljana)", frame.drop(columns="x0"), frame.x0
    yield "make_hastie_10_2", *datasets.make_hastie_10_2(10_000, random_state=seed)
    rows, value = datasets.make_friedman1(10_000, noise=1, random_state=seed)
    yield "make_friedman1, in thirds", rows, np.digitize(value, np.quantile(value, [1 / 3, 2 / 3]))
    yield (
        "make_classification, 2 classes",
        *datasets.make_classification(20_000, 30, n_informative=10, random_state=seed),
    )
    yield (
        "make_classification, 8 classes",
        *datasets.make_classification(20_000, 20, n_informative=8, n_classes=8, random_state=seed),
    )
    yield "make_blobs, 100 classes", *datasets.make_blobs(10_000, 12, centers=100, cluster_std=3, random_state=seed)


def accuracy(data: Path | None, seed: int) -> None:
    results = []
    for name, rows, labels in tables(data, seed):
        splits = StratifiedShuffleSplit(5 if len(rows) < 1000 else 1, test_size=0.25, random_state=seed)
        ours, theirs = (
            100 * cross_val_score(estimator(random_state=seed), rows, labels, cv=splits).mean()
            for estimator in (LogicGateClassifier, HistGradientBoostingClassifier)
        )
        results.append(
            (name, f"{len(rows):,} × {rows.shape[1]}", f"{ours:.1f}", f"{theirs:.1f}", f"{ours - theirs:+.1f}")
        )
    print(markdown(["Table", "Size", "Ours, %", "Gradient boosting, %", "Difference"], results), flush=True)


def write_table(path: Path, rows: int) -> None:
    generator, kinds = np.random.default_rng(0), pa.array([f"kind {index}" for index in range(12)])
    with path.open("wb") as file:
        for start in range(0, rows, 2**18):
            count = min(2**18, rows - start)
            columns = {f"x{index}": generator.uniform(0, 1000, count).round(2) for index in range(24)}
            columns |= {f"c{index}": kinds.take(generator.integers(12, size=count)) for index in range(6)}
            options = pyarrow.csv.WriteOptions(include_header=start == 0, quoting_style="none")
            pyarrow.csv.write_csv(pa.table({**columns, "label": columns["x0"] > columns["x1"]}), file, options)


def loading(sizes: list[int]) -> None:
    lgn, results = [sys.executable, "-m", "lgn_lightning"], []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        write_table(path, 2000)
        fit = ["fit", "--config", "table", "--data.path", str(path), "--data.target", "label", "--out", folder]
        subprocess.run([*lgn, *fit], check=True, capture_output=True)
        for rows in sizes:
            write_table(path, rows)
            start = time.perf_counter()
            TableDataModule(path, "label").setup()
            loaded = time.perf_counter()
            # Through a small process of its own: a child's peak starts from its parent's size.
            peak = int(
                subprocess.check_output(
                    [sys.executable, "-c", PEAK, *lgn, "predict", f"{folder}{os.sep}model", str(path)]
                )
            )
            results.append(
                (
                    f"{rows:,}",
                    f"{path.stat().st_size / 1e6:,.0f}",
                    f"{loaded - start:.1f}",
                    f"{time.perf_counter() - loaded:.1f}",
                    f"{peak / 1e3:,.0f}",
                )
            )
    print(
        markdown(
            ["Rows of 30 columns", "CSV, MB", "Load and encode, s", "`lgn predict`, s", "Its peak memory, MB"], results
        )
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.tables", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=["accuracy", "loading"], default=["accuracy", "loading"])
    parser.add_argument("--data", type=Path, help="a local data folder, for one more table")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rows", nargs="+", type=int, default=[1_000_000, 10_000_000])
    options = parser.parse_args()
    announce()
    if "accuracy" in options.parts:
        accuracy(options.data, options.seed)
    if "loading" in options.parts:
        loading(options.rows)


if __name__ == "__main__":
    main()
