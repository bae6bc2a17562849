"""The estimator's defaults beside LightGBM's, on real tables: accuracy, and the time to fit and to predict."""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.base import clone

from lgn_lightning import LogicGateClassifier

from .measure import announce, markdown, seconds_per_call

SEEDS, PREDICTED_ROWS = range(5), 10**6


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


def compare(train: pd.DataFrame, test: pd.DataFrame) -> list[float]:
    """Accuracy, seconds to fit, and seconds to predict: ours and then the peer's, for each."""
    (x, y), (test_x, test_y) = ((rows.drop(columns="target"), rows.target) for rows in (train, test))
    kinds: dict[str, Any] = {"ours": LogicGateClassifier(), "peer": LGBMClassifier(verbose=-1)}
    fitted = {
        name: [clone(kind).set_params(random_state=seed).fit(x, y) for seed in SEEDS] for name, kind in kinds.items()
    }
    accuracies = [100 * float(np.mean([one.score(test_x, test_y) for one in models])) for models in fitted.values()]
    fits = seconds_per_call({name: partial(clone(models[0]).fit, x, y) for name, models in fitted.items()}, 3, 0)
    many = test_x.sample(PREDICTED_ROWS, replace=True, random_state=0)
    predictions = seconds_per_call({name: partial(models[0].predict, many) for name, models in fitted.items()}, 1, 0)
    return [*accuracies, *fits.values(), *predictions.values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of benchmark data")
    folder = parser.parse_args().data
    announce()
    figures = {name: compare(train, test) for name, train, test in tables(folder)}
    totals = np.sum(list(figures.values()), 0)
    figures["mean accuracy, total time"] = [*totals[:2] / len(figures), *totals[2:]]
    header = ["Table", "Accuracy, %", "LightGBM", "Fit, s", "LightGBM", "Predict a million rows, s", "LightGBM"]
    print(markdown(header, [[name, *(f"{value:.2f}" for value in row)] for name, row in figures.items()]))


if __name__ == "__main__":
    main()
