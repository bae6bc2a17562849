"""The estimator's defaults beside LightGBM's, on real tables: accuracy, and the time to fit and to predict."""

import argparse
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.base import clone

from lgn_lightning import LogicGateClassifier

from .measure import announce, markdown, seconds_and_peak, seconds_per_call

SEEDS, PREDICTED_ROWS = range(5), 10**6
SHAPES = [(10**5, 10), (10**6, 10), (10**7, 10), (20_000, 50), (20_000, 500), (20_000, 5000)]
_SCALING_TEST_ROWS = 5000


def tables(folder: Path) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    """Training and test rows, with their labels in `target`."""
    for name in ("magic", "phoneme", "letter", "covertype"):
        train, test = (pd.read_parquet(folder / "tables" / name / f"{split}.parquet") for split in ("train", "test"))
        yield name, train, test
    names = [*(f"column{index}" for index in range(14)), "target"]
    files = (folder / "adult" / f"adult.{end}" for end in ("data", "test"))
    parts = [pd.read_csv(file, names=names, skipinitialspace=True, comment="|", na_values="?") for file in files]
    both = pd.concat(parts, ignore_index=True).assign(target=lambda rows: rows.target.str.rstrip("."))
    both = both.astype({name: "category" for name in names[:-1] if not pd.api.types.is_numeric_dtype(both[name])})
    yield "adult", both[: len(parts[0])], both[len(parts[0]) :]


def _tree_bytes(model: Any) -> int:
    """Packed tightly: a byte for a split's column, a float for its threshold, two for children; a float a leaf."""
    leaves = [tree["num_leaves"] for tree in model.booster_.dump_model()["tree_info"]]
    return sum(7 * (count - 1) + 4 * count for count in leaves)


def compare(train: pd.DataFrame, test: pd.DataFrame) -> list[float]:
    """Accuracy, seconds to fit and to predict, and kilobytes: ours and then the peer's, for each."""
    (x, y), (test_x, test_y) = ((rows.drop(columns="target"), rows.target) for rows in (train, test))
    kinds: dict[str, Any] = {"ours": LogicGateClassifier(), "peer": LGBMClassifier(verbose=-1)}
    fitted = {
        name: [clone(kind).set_params(random_state=seed).fit(x, y) for seed in SEEDS] for name, kind in kinds.items()
    }
    accuracies = [100 * float(np.mean([one.score(test_x, test_y) for one in models])) for models in fitted.values()]
    fits = seconds_per_call({name: partial(clone(models[0]).fit, x, y) for name, models in fitted.items()}, 3, 0)
    many = test_x.sample(PREDICTED_ROWS, replace=True, random_state=0)
    predictions = []
    for model, *_ in fitted.values():
        start = time.perf_counter()
        model.predict(many)
        predictions.append(time.perf_counter() - start)
    sizes = fitted["ours"][0].model_.to_circuit().statistics().program_bytes, _tree_bytes(fitted["peer"][0])
    return [*accuracies, *fits.values(), *predictions, *(size / 1000 for size in sizes)]


def scaling(rows: int, columns: int) -> list[str]:
    """A noisy function of five columns."""
    generator = np.random.default_rng(0)
    x = generator.standard_normal((rows + _SCALING_TEST_ROWS, columns))
    y = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + x[:, 3] - abs(x[:, 4]) + generator.standard_normal(len(x)) / 2 > -0.8
    figures = []
    for model in (LogicGateClassifier(random_state=0), LGBMClassifier(verbose=-1)):
        seconds, peak = seconds_and_peak(partial(model.fit, x[:rows], y[:rows]))
        figures += [f"{seconds:.1f}", f"{max(peak, 0) / 1e6:,.0f}", f"{100 * model.score(x[rows:], y[rows:]):.1f}"]
    return [f"{rows:,} × {columns:,}", *figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of benchmark data")
    folder = parser.parse_args().data
    announce()
    figures = {name: compare(train, test) for name, train, test in tables(folder)}
    totals = np.sum(list(figures.values()), 0)
    figures["Mean accuracy; sums of the rest"] = [*totals[:2] / len(figures), *totals[2:]]
    measures = ("Accuracy, %", "Fit, s", "Predict a million rows, s", "Size, KB")
    header = ["Table", *(title for measure in measures for title in (measure, "LightGBM"))]
    print(markdown(header, [[name, *(f"{value:.2f}" for value in row)] for name, row in figures.items()]))
    header = ["Rows × columns", "Fit, s", "Peak, MB", "Accuracy, %", "LightGBM, s", "Its peak, MB", "Its accuracy, %"]
    print(markdown(header, [scaling(*shape) for shape in SHAPES]))


if __name__ == "__main__":
    main()
