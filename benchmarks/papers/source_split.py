"""Breast Cancer has no split of its own. Both papers build on difflogic, which always draws the same one."""

from pathlib import Path

import pandas as pd
from sklearn.model_selection import train_test_split


def write_split(source: str | Path, folder: Path) -> list[Path]:
    """The training and the test file, from the path or URL of UCI's. The split depends on the order of its rows."""
    complete = pd.read_csv(source, header=None, dtype=str, na_values="?").dropna()
    paths = [folder / "train.data", folder / "test.data"]
    for rows, path in zip(train_test_split(complete, test_size=0.25, random_state=0), paths, strict=True):
        rows.to_csv(path, header=False, index=False)
    return paths
