"""Copies a saved model's card into model_cards/, and writes the index of that folder again."""

import argparse
import re
from dataclasses import replace
from pathlib import Path

from huggingface_hub import ModelCard

from lgn_lightning.hub.format import CARD, CIRCUIT, FIGURE
from lgn_lightning.hub.save import model_files
from lgn_lightning.hub.scores import written
from lgn_lightning.models import LogicNetwork

from .measure import markdown


def write_card(model: LogicNetwork, folder: Path, with_circuit: bool = False) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    model.report["license"] = "mit"  # the project's
    saved = model.to_saved()
    for name, content in model_files(replace(saved, weights=None) if with_circuit else saved).items():
        if with_circuit or name in (CARD, FIGURE):
            (folder / name).write_bytes(content)


def write_index(root: Path) -> None:
    rows = []
    for path in root.glob(f"*/**/{CARD}"):
        card, name = ModelCard.load(path), path.parent.relative_to(root).as_posix()
        score = card.data.eval_results[0]
        gates = re.findall(r"Gates trained \| ([\d,]+)", card.text)[0]
        loads = "yes" * (path.parent / CIRCUIT).exists()
        shown = {"r2": "R² ", "micro_f1": "micro F1 "}.get(score.metric_type, "") + written(
            score.metric_type, score.metric_value
        )
        rows.append((-round(score.metric_value, 4), score.dataset_name, f"[`{name}`]({name})", shown, gates, loads))
    rows.sort(key=lambda row: (row[1].lower(), row[0], row[2]))
    (root / CARD).write_text(
        "# Model cards\n\nBy data set, the best first. A `paper/` card is that of the first seed; "
        "[the results](../docs/results.md) have the means.\nA folder with its circuit opens with `from_pretrained`.\n\n"
        + markdown(
            ["Data", "Recipe", "Test accuracy", "Gates", "With its circuit"], [row[1:] for row in rows], text_columns=2
        )
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.cards", description=__doc__)
    parser.add_argument("model", help="a saved model's folder")
    parser.add_argument("name", help="its recipe")
    parser.add_argument("--with-circuit", action="store_true", help="keep an inference-only model beside the card")
    parser.add_argument("--baseline", nargs=2, metavar=("NAME", "SCORE"), help="as measured on the same test rows")
    options, root = parser.parse_args(), Path("model_cards")
    model = LogicNetwork.from_pretrained(options.model)
    if options.baseline:
        model.report["baselines"][options.baseline[0]] = float(options.baseline[1])
    write_card(model, root / options.name, options.with_circuit)
    write_index(root)


if __name__ == "__main__":
    main()
