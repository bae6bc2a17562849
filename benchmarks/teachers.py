"""What a teacher adds to the default model for tables, over three seeds."""

import argparse
import statistics
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from lightning.pytorch import Trainer
from sklearn.ensemble import ExtraTreesClassifier

from lgn_lightning import LogicClassifier
from lgn_lightning.callbacks import Discretise
from lgn_lightning.data import TableDataModule, Teacher
from lgn_lightning.models.trainer import quiet_lightning, trainer_defaults, with_length

from .measure import markdown

TABLES, SEEDS = ("magic", "phoneme", "letter", "covertype"), 3


def accuracy(train: pd.DataFrame, test: pd.DataFrame, teacher: Teacher | None, seed: int) -> float:
    torch.manual_seed(seed)
    data = TableDataModule(train, "target", test, binning="mixed", val_fraction=None, teacher=teacher)
    unseen: dict[str, Any] = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    settings, export = with_length(trainer_defaults() | unseen | {"accelerator": "cpu"}, data, True), Discretise()
    Trainer(**settings, callbacks=[export]).fit(LogicClassifier(method="refit"), data)
    return float((export.model.predict(test) == test["target"]).mean())


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.teachers", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a local data folder")
    folder, rows = parser.parse_args().data / "tables", []
    for name in TABLES:
        train, test = (pd.read_parquet(folder / name / f"{split}.parquet") for split in ("train", "test"))
        forest = ExtraTreesClassifier(200, random_state=0).fit(train.drop(columns="target"), train["target"])
        scores = [forest.score(test.drop(columns="target"), test["target"])]
        with quiet_lightning():
            for teacher in (None, Teacher(forest, synthetic=0.7)):
                scores.append(statistics.mean(accuracy(train, test, teacher, seed) for seed in range(SEEDS)))
        rows.append((name, *(f"{100 * score:.1f}" for score in scores)))
    print(markdown(["Test accuracy, %", "The teacher", "Ours alone", "Ours, taught"], rows))


if __name__ == "__main__":
    main()
