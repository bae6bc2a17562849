"""Trains the chosen experiments over seeds, times their circuits, and writes the tables, figures and cards.

Finished runs are kept and an interrupted one resumes, so the same command can always be given again.
Further flags go to `lgn fit`, for example: --config paper/full-length
"""

import argparse
from pathlib import Path

from .experiments import EXPERIMENTS, METHODS, runs_of


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.papers", description=__doc__, allow_abbrev=False)
    parser.add_argument("--experiments", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument(
        "--seeds",
        type=int,
        help="default: 100 for MONK and Breast Cancer, 10 for Adult, 3 for small image networks, else 1",
    )
    parser.add_argument("--data", type=Path, help="a local data folder; by default the recipes download")
    parser.add_argument("--out", type=Path, default=Path("runs/papers"))
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    parser.add_argument(
        "--only", choices=["train", "report"], help="the report times inference, so it needs an idle machine"
    )
    parser.add_argument("--publish", action="store_true", help="replace these rows in docs/ and model_cards/")
    options, extra = parser.parse_known_args()
    runs = [run for name in options.experiments for run in runs_of(name, options.methods, options.seeds)]
    if options.only != "report":
        from .train import train_all

        train_all(runs, options.out, options.data, options.jobs, extra)
    if options.only != "train":
        from .report import write_report

        print(f"Wrote {write_report(options.out, options.publish)}")


if __name__ == "__main__":
    main()
