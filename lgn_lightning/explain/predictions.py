"""Predicted numbers against true ones."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from ..circuit import Label
from .figures import BLUE, GREY, caption, panels_for


def plot_predictions(names: Sequence[Label], truth: np.ndarray, predicted: np.ndarray, split: str) -> Figure:
    """Both are [rows, targets]."""
    figure, panels = panels_for(len(names), 3, 4.2, 4)
    for axes, name, x, y in zip(panels, names, truth.T, predicted.T, strict=False):
        axes.scatter(x, y, s=10, color=BLUE, alpha=float(np.clip(300 / len(x), 0.15, 0.8)), linewidths=0)
        axes.axline((x.mean(), x.mean()), slope=1, color=GREY, linestyle="--")
        axes.set(title=caption(name), xlabel="true", ylabel="predicted")
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(f"{len(truth):,} {split} rows")
    return figure
