"""A diagram of a small circuit: inputs on the left, gates by depth, classes on the right."""

from collections import Counter

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from ..circuit import Circuit
from .figures import BLUE, ORANGE, caption

MOST_GATES = 150

Node = tuple[int, int]
"""A column and a signal."""


def _inputs_read(circuit: Circuit) -> list[int]:
    return (circuit.netlist.inputs_read() + 1).tolist()


def fits(circuit: Circuit) -> bool:
    return max(circuit.netlist.nodes, len(_inputs_read(circuit)), len(circuit.classes)) <= MOST_GATES


def _layout(circuit: Circuit) -> tuple[list[list[int]], dict[Node, list[int]]]:
    """The signals in each column, and the literals that each node reads from the column before.

    Classes are numbered after the signals. A wire that passes a column gets a place in it, to stay clear of its gates.
    """
    netlist = circuit.netlist
    gates = [list(range(netlist.first_node, netlist.signals)[level]) for level in netlist.level_slices]
    columns = [_inputs_read(circuit), *gates, [netlist.signals + index for index in range(len(circuit.classes))]]
    operands = [column[column > 0] for column in netlist.operands.T]
    # A heavy vote is drawn as several, up to the thickest line.
    operands += [voters.repeat(weights.clip(max=4)) for voters, weights in map(netlist.votes, range(len(netlist.bias)))]
    reads = {
        (x, signal): operands[signal - netlist.first_node].tolist()
        for x in range(1, len(columns))
        for signal in columns[x]
    }
    for x in range(len(columns) - 1, 1, -1):
        passing = {literal >> 1 for signal in columns[x] for literal in reads[x, signal]} - set(columns[x - 1])
        reads |= {(x - 1, signal): [2 * signal] for signal in passing}
        columns[x - 1] += sorted(passing)
    return columns, reads


def _places(columns: list[list[int]], reads: dict[Node, list[int]]) -> dict[Node, float]:
    """Heights from 0 to 1. Each node goes next to what it reads, which uncrosses most wires."""
    heights: dict[Node, float] = {}
    for x, column in enumerate(columns):
        pull = {
            signal: np.mean([heights[x - 1, literal >> 1] for literal in reads.get((x, signal), [])] or [0])
            for signal in column
        }
        heights |= {
            (x, signal): (row + 0.5) / len(column) for row, signal in enumerate(sorted(column, key=pull.__getitem__))
        }
    return heights


def draw(circuit: Circuit) -> Figure:
    netlist = circuit.netlist
    if not fits(circuit):
        raise ValueError(f"a drawing shows up to {MOST_GATES} gates, inputs or classes, and this circuit has more")
    columns, reads = _layout(circuit)
    heights = _places(columns, reads)
    figure = Figure((1.8 * len(columns) + 4, 0.27 * max(6, *map(len, columns)) + 1), dpi=100, layout="constrained")
    axes = figure.subplots()
    for (x, signal), literals in reads.items():
        for literal, count in Counter(literals).items():
            start, end = heights[x - 1, literal >> 1], heights[x, signal]
            curve = Path(
                [(x - 1, start), (x - 0.4, start), (x - 0.6, end), (x, end)], [Path.MOVETO, *[Path.CURVE4] * 3]
            )
            colour, style = (ORANGE, "--") if literal & 1 else (BLUE, "-")
            axes.add_patch(
                PathPatch(curve, fill=False, color=colour, linestyle=style, linewidth=min(count, 4), alpha=0.75)
            )
    for (x, signal), height in heights.items():
        if x == 0:
            text, side, fill = caption(circuit.encoding.bit_name(signal - 1)), "right", "#eef1f4"
        elif signal >= netlist.signals:
            index = signal - netlist.signals
            text, side, fill = (
                f"votes for {caption(circuit.classes[index], 24)}\n(starts at {netlist.bias[index]})",
                "left",
                "#fdf0df",
            )
        elif reads[x, signal] != [2 * signal]:
            node = signal - netlist.first_node
            text = f"TABLE {node + 1}" if netlist.tables[node] else "XOR" if netlist.is_xor[node] else "AND"
            side, fill = "center", "white"
        else:
            continue
        axes.text(
            x,
            height,
            text,
            ha=side,
            va="center",
            fontsize=8,
            bbox={"boxstyle": "round", "facecolor": fill, "linewidth": 0.6},
        )
    axes.set(xlim=(-0.05, len(columns) - 0.95), ylim=(1, 0))
    axes.axis("off")
    legend = [
        Line2D([], [], color=BLUE, label="wire (thicker: several votes)"),
        Line2D([], [], color=ORANGE, linestyle="--", label="inverted"),
    ]
    figure.legend(handles=legend, loc="outside lower center", ncols=2, frameon=False)
    return figure
