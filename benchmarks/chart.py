"""Draws the README's chart from the tables in docs/benchmarks.md, so that the two cannot disagree."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path("docs")
# The label, the text that starts the table, and the text that starts the row.
BARS = {
    "A training step": [
        ("48,000 gates", "6 × 8,000, batch", "product, softmax, `LogicSequential`"),
        ("384,000 gates", "6 × 64,000, batch", "product, softmax, `LogicSequential`"),
        ("Convolutions, MNIST S", "Batch 128", "MNIST S"),
        ("Learned wiring, 32 candidates", "Batch 128", "Learned, 1 × 8,000, 32"),
    ],
    "Inference, one thread": [
        ("48,000 gates", "48,000 gates", "`Circuit.votes` |"),
        ("384,000 gates", "384,000 gates", "`Circuit.votes` |"),
        ("Convolutions, MNIST S", "236,848 gates", "`Circuit.votes` |"),
    ],
}


def speed_up(page: str, table: str, row: str) -> float:
    return float(re.findall(r"([\d.]+)× \|", page.split(f"\n| {table}")[1].split(f"\n| {row}")[1])[0])


def main() -> None:
    page = (DOCS / "benchmarks.md").read_text(encoding="utf-8")
    figure = Figure((9, 2.3), dpi=110, layout="constrained")
    figure.supxlabel("Times as fast as torchlogix 0.2.2, on a CPU with two cores", fontsize=10)
    for axes, (title, bars) in zip(figure.subplots(1, 2), BARS.items(), strict=True):
        drawn = axes.barh([label for label, *_ in bars], [speed_up(page, *where) for _, *where in bars], 0.6)
        axes.bar_label(drawn, fmt="{:.0f}×", padding=3)
        axes.set(title=title, xticks=[], xmargin=0.15)
        axes.invert_yaxis()
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(DOCS / "figures" / "speed.png")


if __name__ == "__main__":
    main()
