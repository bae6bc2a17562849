"""The Łukasiewicz paper's figures, from our runs."""

import math

import numpy as np
from matplotlib.figure import Figure

from lgn_lightning import Circuit
from lgn_lightning.circuit import gates


def box_plots(times: dict[str, dict[str, list[float]]]) -> Figure:
    rows = max(math.ceil(len(times) / 3), 1)
    figure = Figure((12, 2.5 * rows), dpi=90, layout="constrained")
    for index, (title, by_method) in enumerate(times.items(), 1):
        axes = figure.add_subplot(rows, 3, index, title=title, xlabel="ns a sample")
        axes.boxplot(list(by_method.values()), tick_labels=list(by_method), orientation="horizontal", showfliers=False)
        axes.invert_yaxis()
    return figure


def gate_shares(circuits: dict[str, Circuit]) -> Figure:
    figure = Figure((12, 3.6), dpi=90, layout="constrained")
    panels = figure.subplots(1, len(circuits), sharey=True, squeeze=False)[0]
    for axes, (method, circuit) in zip(panels, circuits.items(), strict=True):
        counts = circuit.explain().gate_counts()
        for layer, row in enumerate(counts):
            width = 0.8 / len(counts)
            axes.bar(np.arange(16) - 0.4 + (layer + 0.5) * width, 100 * row / row.sum(), width, label=f"layer {layer}")
        axes.set_xticks(range(16), gates.NAMES, rotation=90, fontsize=8)
        axes.set_title(method)
    panels[0].set_ylabel("% of the layer's gates")
    panels[0].legend(fontsize=8)
    return figure
