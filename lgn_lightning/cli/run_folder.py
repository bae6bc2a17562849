"""Keeps the files of `--out` those of one run."""

import io
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from ..callbacks import Discretise
from ..common import atomic
from ..common.ownership import PICTURE_METADATA
from ..hub.format import METRICS, as_json
from ..hub.scores import NAMES

CHECKPOINT, CONFIG, MODEL, _UNFINISHED = "last.ckpt", "config.yaml", "model", "unfinished"
FRONTIER, PREDICTIONS = "budget.png", "predictions.png"
_MOST_PLOTTED_ROWS = 5000


def working_folder(out: Path, resumed: Path | None) -> Path:
    """Where a run keeps its checkpoint and its config. Beside an earlier run's files, that is apart until it ends."""
    folder = resumed.resolve().parent if resumed and resumed.name == CHECKPOINT else None
    if folder == out.resolve():
        return out
    if folder and folder.parent == out.resolve() and folder.name.startswith(_UNFINISHED):
        return out / folder.name
    if not any((out / name).exists() for name in (CHECKPOINT, MODEL)):
        return out
    return next(path for number in count(1) if not (path := out / f"{_UNFINISHED}-{number}").exists())


class RunFolder(Callback):
    """Lets one fit at a time into `out`, and records its configuration. It goes after `Discretise`."""

    def __init__(self, out: Path, working: Path, config: str, exporter: Discretise) -> None:
        self.out, self.working, self.config, self.exporter = out, working, config, exporter
        self._lock = ExitStack()

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero:
            message = f"another fit is writing to {self.out}; wait for it, or choose another --out"
            self._lock.enter_context(atomic.locked(self.out, if_taken=message))
            self.working.mkdir(exist_ok=True)
            _write(self.working / CONFIG, self.config.encode())

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.is_global_zero:
            return
        model = self.exporter.model
        if self.exporter.circuit is None:
            _write(self.out / METRICS, as_json(self.exporter.report))
        if budget := self.exporter.report.get("budget"):
            from ..explain.frontier import plot_frontier

            _draw(self.out / FRONTIER, plot_frontier(budget, NAMES[model.task.kind][budget["score"]]))
        if model.task.kind == "numbers":
            self._plot_predictions(model, trainer.datamodule)  # type: ignore[attr-defined]
        if self.working != self.out:
            # The earlier run's files all get the number that its model got.
            number = self.exporter.earlier.name.rpartition("-")[2] if self.exporter.earlier else 1
            for name in (CHECKPOINT, CONFIG):
                if (self.out / name).exists():
                    (self.out / name).rename(atomic.earlier_name(self.out / name, int(number)))
                if (self.working / name).exists():
                    (self.working / name).rename(self.out / name)
            if not any(self.working.iterdir()):
                self.working.rmdir()

    def _plot_predictions(self, model: Any, data: Any) -> None:
        """Beside the model's folder, which is published, since it shows the data."""
        from ..explain.predictions import plot_predictions

        split = next(name for name in ("test", "validation", "train") if name in data.splits)
        rows, truth, *_ = data.splits[split].spread(_MOST_PLOTTED_ROWS)
        _draw(self.out / PREDICTIONS, plot_predictions(model.classes, truth.numpy(), model.decide(rows).numpy(), split))

    def teardown(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self._lock.close()

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: Any) -> None:
        self._lock.close()


def _draw(path: Path, figure: Any) -> None:
    figure.savefig(picture := io.BytesIO(), format="png", metadata=PICTURE_METADATA)
    _write(path, picture.getvalue())


def _write(path: Path, content: bytes) -> None:
    if path.exists() and path.read_bytes() != content:
        path.rename(atomic.earlier_name(path))
    path.write_bytes(content)
