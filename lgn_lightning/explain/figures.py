"""Charts of gates, features and single decisions. They need no display and leave pyplot's state alone."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from ..circuit import Circuit, Label, gates
from ..common.text import in_words, printable

if TYPE_CHECKING:
    from .explanation import Decision

BLUE, ORANGE, GREY = "#2f6db3", "#d9822b", "#9aa3ad"
MOST_PANELS = 30


def caption(value: object, most: int = 42) -> str:
    """A user's text, kept short and out of Matplotlib's formula syntax."""
    text = printable(value)
    return (text if len(text) <= most else text[: most - 1] + "…").replace("$", r"\$")


def panels_for(count: int, columns: int, width: float, height: float, **sharing: Any) -> tuple[Figure, list[Any]]:
    count = min(count, MOST_PANELS)
    rows = math.ceil(count / columns)
    columns = math.ceil(count / rows)
    figure = Figure((width * columns + 0.6, height * rows + 0.6), dpi=100, layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def _of(count: int) -> str:
    return f" (the first {MOST_PANELS} of {count})" if count > MOST_PANELS else ""


def gate_distribution(counts: np.ndarray) -> Figure:
    """One row of bars per layer, in a single set of axes, which draws several times faster than a grid of them."""
    shares = 100 * counts[:MOST_PANELS] / counts[:MOST_PANELS].sum(1, keepdims=True)
    layers, pitch = len(shares), shares.max() * 1.3
    height = 0.75 * layers + 1.5
    figure = Figure((9, height), dpi=100)
    axes = figure.add_axes((0.09, 1.05 / height, 0.9, 1 - 1.5 / height))
    colours = [GREY if gate in (0, 15) else ORANGE if gate in (3, 5, 10, 12) else BLUE for gate in range(16)]
    floors = pitch * np.arange(layers)[::-1]
    for row, floor in zip(shares, floors, strict=True):
        bars = axes.bar(range(16), row, bottom=floor, color=colours)
        axes.bar_label(bars, [f"{share:.0f}" if share >= 0.5 else "" for share in row], fontsize=7, padding=1)
    axes.hlines(floors, -0.5, 15.5, color="black", linewidth=0.5)
    axes.set_xticks(range(16), gates.NAMES, rotation=45, ha="right", fontsize=8)
    axes.set_yticks(floors + pitch / 3, [f"layer {index}" for index in range(layers)])
    axes.set(xlim=(-0.5, 15.5), ylim=(0, pitch * layers))
    axes.tick_params(left=False)
    axes.spines[["left", "top", "right"]].set_visible(False)
    axes.set_title(
        f"Gates per layer{_of(len(counts))}, in percent. Orange passes one input on; grey is constant.", fontsize=10
    )
    return figure


def truth_tables(circuit: Circuit, most: int = 4) -> Figure:
    """Some tables of the last stage, each as a grid whose rows and columns spell out its inputs."""
    stage = circuit.stages[-1]
    shown = np.unique(np.linspace(0, len(stage.tables) - 1, most).astype(int))
    across = stage.fan_in // 2
    figure = Figure((9, 2.9 * math.ceil(len(shown) / 2) + 0.4), dpi=100)
    grid = figure.subplots(math.ceil(len(shown) / 2), 2, squeeze=False)
    figure.subplots_adjust(0.05, 0.08, 0.75, 0.86, wspace=1.35, hspace=0.5)
    for axes in grid.flat[len(shown) :]:
        axes.remove()
    for axes, node in zip(grid.flat, shown, strict=False):
        entries = np.array(list(f"{int(stage.tables[node]):0{2**stage.fan_in}b}"), int).reshape(-1, 2**across)
        axes.pcolormesh(entries[::-1], cmap="Blues", vmin=0, vmax=1.3, edgecolors=GREY, linewidth=0.3)
        for set_ticks, inputs, order in [(axes.set_xticks, across, 1), (axes.set_yticks, stage.fan_in - across, -1)]:
            set_ticks(np.arange(2**inputs) + 0.5, [f"{one:0{inputs}b}" for one in range(2**inputs)][::order], size=6)
        reads_input = len(circuit.stages) == 1 and stage.window is None
        names = [circuit.encoding.bit_name(wire) if reads_input else f"signal {wire}" for wire in stage.wires[:, node]]
        lines = ["Rows:", *names[: stage.fan_in - across], "", "Columns:", *names[stage.fan_in - across :]]
        axes.text(1.05, 1, "\n".join(caption(line, 36) for line in lines), transform=axes.transAxes, va="top", size=8)
        axes.set_title(f"table {node}", fontsize=9)
    figure.suptitle(f"{len(shown)} of {len(stage.tables):,} lookup tables. Blue is a yes.", fontsize=10)
    return figure


def pixel_maps(circuit: Circuit, direction: np.ndarray) -> Figure:
    height, width = circuit.encoding.shape[1:]  # type: ignore[attr-defined]
    maps = direction.reshape(len(direction), -1, height, width).sum(1)
    # What all classes gain alike decides nothing.
    maps = maps - maps.mean(0) * (len(maps) > 1)
    figure, panels = panels_for(len(maps), 5, 2, 2.2)
    limit = max(np.quantile(np.abs(maps), 0.995), 1e-9)
    for axes, label, values in zip(panels, circuit.classes, maps, strict=False):
        image = axes.imshow(values, cmap="RdBu_r", vmin=-limit, vmax=limit)
        axes.set(title=caption(label, 20), xticks=[], yticks=[])
    figure.colorbar(image, ax=panels, shrink=0.8, label="votes gained on the other classes as the pixel brightens")
    figure.suptitle(f"The pixels that each class depends on{_of(len(maps))}")
    return figure


def _bars(axes: Any, names: list[str], values: list[float], colour: Any = BLUE) -> None:
    axes.barh(range(len(values)), values, color=colour)
    axes.set_yticks(range(len(names)), names, fontsize=9)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)


def feature_bars(top: dict[Label, list[tuple[str, float]]], unit: str) -> Figure:
    figure, panels = panels_for(len(top), 3, 4.6, 3.2)
    for axes, (label, features) in zip(panels, top.items(), strict=False):
        _bars(axes, [caption(name, 28) for name, _ in features], [value for _, value in features])
        axes.set(title=caption(label), xlabel=unit)
    figure.suptitle(f"The features that each prediction depends on{_of(len(top))}")
    return figure


def decision(circuit: Circuit, decided: "Decision") -> Figure:
    is_image = circuit.encoding.kind == "image"
    figure = Figure((11, 3.8 if is_image else 4.6), dpi=100, layout="constrained")
    tally, *rest = figure.subplots(1, 3 if is_image else 2)
    leaders = sorted(decided.votes, key=lambda label: -decided.votes[label])[:12]
    colours = [ORANGE if label == decided.prediction else BLUE for label in leaders]
    are_classes = circuit.head.target.kind == "classes"
    _bars(tally, [caption(label, 24) for label in leaders], [decided.votes[label] for label in leaders], colours)
    tally.set(title=f"Predicted: {caption(in_words(decided.prediction), 24 if are_classes else 60)}", xlabel="votes")
    if is_image:
        shape, brightest = circuit.encoding.shape, circuit.encoding.max_value  # type: ignore[attr-defined]
        pixels = decided.sample.reshape(shape) / brightest
        rest[0].imshow(pixels.transpose(1, 2, 0) if shape[0] == 3 else pixels.mean(0), cmap="gray", vmin=0, vmax=1)
        rest[0].set(title="The sample", xticks=[], yticks=[])
        figure.colorbar(rest[1].imshow(-decided.lead_changes.reshape(shape).min(0), cmap="Reds"), label="votes")
        rest[1].set(title="Lead lost if the pixel changes", xticks=[], yticks=[])
    else:
        names = [
            f"{caption(flip.feature, 22)}: {caption(flip.before, 24)}\n→ {caption(flip.after, 24)}"
            for flip in decided.flips
        ]
        colours = [BLUE if flip.prediction == decided.prediction else ORANGE for flip in decided.flips]
        _bars(rest[0], names, [-flip.lead_change for flip in decided.flips], colours)
        meaning = "lead lost (orange: the prediction changes)"
        rest[0].set(
            title="Changing one feature", xlabel="votes moved" if circuit.head.target.kind == "numbers" else meaning
        )
    return figure
