"""Copies a saved model's card into model_cards/: `python -m benchmarks.cards MODEL FOLDER`."""

import sys
from pathlib import Path

from lgn_lightning import LogicClassifier
from lgn_lightning.hub.format import CARD, FIGURE
from lgn_lightning.hub.save import model_files


def write_card(model: LogicClassifier, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    files = model_files(model)
    for name in (CARD, FIGURE):
        (folder / name).write_bytes(files[name])


if __name__ == "__main__":
    write_card(LogicClassifier.from_pretrained(sys.argv[1]), Path(sys.argv[2]))
