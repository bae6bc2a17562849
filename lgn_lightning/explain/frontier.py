"""Accuracy against cost, from a fit to a budget."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, StrMethodFormatter

from ..export.costs import MEANINGS
from .figures import BLUE, GREY, ORANGE


def plot_frontier(budget: dict[str, Any], score_name: str) -> Figure:
    """`budget` is that part of a report."""
    limits, points = budget["limits"], budget["frontier"]
    score = budget["score"]
    figure = Figure((4.6 * len(limits) + 0.8, 3.8), dpi=100, layout="constrained")
    panels = figure.subplots(1, len(limits), sharey=True, squeeze=False)[0]
    for axes, (name, limit) in zip(panels, limits.items(), strict=True):
        for is_kept, style in [(False, {"color": BLUE, "s": 16}), (True, {"color": ORANGE, "s": 70, "label": "kept"})]:
            own = [point for point in points if point["is_kept"] == is_kept]
            axes.scatter([point[name] for point in own], [point[score] for point in own], **style)
        axes.axvline(limit, color=GREY, linestyle="--", label="budget")
        axes.set(xscale="log", xlabel=f"{MEANINGS[name]} (estimated)")
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), major_formatter=StrMethodFormatter("{x:,.0f}"))
        axes.tick_params(which="minor", labelbottom=False)
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel(f"{score_name} on validation data")
    panels[0].legend(loc="lower right")
    return figure
