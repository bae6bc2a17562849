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


def _inputs_read(circuit: Circuit) -> list[int]:
    signals = np.unique(np.append(circuit.netlist.operands, circuit.netlist.votes) >> 1)
    return signals[(signals > 0) & (signals < circuit.netlist.first_node)].tolist()


def fits(circuit: Circuit) -> bool:
    return max(len(circuit.netlist.is_xor), len(_inputs_read(circuit)), len(circuit.classes)) <= MOST_GATES


def draw(circuit: Circuit) -> Figure:
    netlist = circuit.netlist
    if not fits(circuit):
        raise ValueError(
            f"a drawing shows up to {MOST_GATES} gates, inputs or classes; this circuit has {len(netlist.is_xor):,} gates"
        )
    columns = [
        _inputs_read(circuit),
        *(
            list(range(netlist.first_node + level.start, netlist.first_node + level.stop))
            for level in netlist.level_slices
        ),
    ]
    # Classes are nodes too, numbered after the signals. Each node lists the literals that it reads.
    columns.append([netlist.signals + index for index in range(len(circuit.classes))])
    reads = dict(
        enumerate([*netlist.operands.T, *map(netlist.live_votes, range(len(circuit.classes)))], netlist.first_node)
    )
    rows = max(4, *map(len, columns))
    places: dict[int, tuple[float, float]] = {}
    for x, column in enumerate(columns):
        if x:
            # Each node goes next to what it reads, which uncrosses most wires.
            column.sort(key=lambda node: np.mean([places[literal >> 1][1] for literal in reads[node]] or [0]))
        places |= {node: (x, (row + 0.5) * rows / len(column)) for row, node in enumerate(column)}

    figure = Figure((1.5 * len(columns) + 4, 0.36 * rows + 1.2), dpi=100, layout="constrained")
    axes = figure.subplots()
    for node, literals in reads.items():
        for literal, count in Counter(literals).items():
            (x0, y0), (x1, y1) = places[literal >> 1], places[node]
            curve = Path([(x0, y0), (x0 + 0.6, y0), (x1 - 0.6, y1), (x1, y1)], [Path.MOVETO, *[Path.CURVE4] * 3])
            colour, style = (ORANGE, "--") if literal & 1 else (BLUE, "-")
            axes.add_patch(
                PathPatch(curve, fill=False, color=colour, linestyle=style, linewidth=min(count, 4), alpha=0.75)
            )
    for node, place in places.items():
        if node < netlist.first_node:
            text, side, fill = caption(circuit.encoding.bit_name(node - 1)), "right", "#eef1f4"
        elif node < netlist.signals:
            text, side, fill = "XOR" if netlist.is_xor[node - netlist.first_node] else "AND", "center", "white"
        else:
            index = node - netlist.signals
            text, side, fill = (
                f"votes for {caption(circuit.classes[index], 24)}\n(starts at {netlist.bias[index]})",
                "left",
                "#fdf0df",
            )
        axes.text(
            *place,
            text,
            ha=side,
            va="center",
            fontsize=8,
            bbox={"boxstyle": "round", "facecolor": fill, "linewidth": 0.6},
        )
    axes.set(xlim=(-0.05, len(columns) - 0.95), ylim=(rows, 0))
    axes.axis("off")
    legend = [
        Line2D([], [], color=BLUE, label="wire (thicker: several votes)"),
        Line2D([], [], color=ORANGE, linestyle="--", label="inverted"),
    ]
    figure.legend(handles=legend, loc="outside lower center", ncols=2, frameon=False)
    return figure
