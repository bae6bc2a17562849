"""The weights that scored best so far."""

import math
import re
from typing import Any, Literal

from lightning.pytorch import LightningModule, Trainer

from ..common.checks import one_of

Mode = Literal["min", "max"]

_SCORES = ("accuracy", "balanced_accuracy", "f1", "micro_f1", "r2", "mae", "rmse")
_USUAL_NAMES = [f"val{mark}{name}" for name in ("accuracy", "acc", "loss") for mark in "/_"]
_WORDS = {"min": "loss|err(or)?|mae|r?mse|nll", "max": "acc(uracy)?|f1|auc|auroc|precision|recall|r2"}


class BestWeights:
    """The arguments are those of `Discretise`.

    Attributes:
        kept: The best `score`, its `step` and its `weights`, or nothing yet.
    """

    def __init__(self, monitor: str | None, mode: Mode | None) -> None:
        self.monitor, self._mode = monitor, mode and one_of("mode", mode, _WORDS)
        self.kept: dict[str, Any] = {}
        if monitor:
            self._sign()

    def _sign(self) -> int:
        words = re.findall("[a-z0-9]+", str(self.monitor).lower())
        modes = [mode for mode, pattern in _WORDS.items() if any(re.fullmatch(pattern, word) for word in words)]
        if not self._mode and len(modes) != 1:
            raise ValueError(f"say whether a larger {self.monitor!r} is better: mode='max' or mode='min'")
        return 1 if (self._mode or modes[0]) == "max" else -1

    def logged_score(self, trainer: Trainer) -> float | None:
        """The mean over the processes, which must all call this. Without a `monitor`, that of a usual name."""
        logged = trainer.callback_metrics
        names = [self.monitor, *[f"val/{self.monitor}"] * (self.monitor in _SCORES)] if self.monitor else _USUAL_NAMES
        if (name := next((name for name in names if name in logged), None)) is None:
            return None
        self.monitor = name
        return float(trainer.strategy.reduce(logged[name].to(trainer.strategy.root_device, copy=True).float()))

    def consider(self, score: float, step: int, module: LightningModule) -> None:
        """A tie goes to the later step."""
        best = self.kept.get("score", score)
        # A logged score has been through float32.
        if self._sign() * (score - best) > 0 or math.isclose(score, best, rel_tol=1e-6):
            self.kept = {"score": score, "step": step, "weights": copy_of_weights(module)}


def copy_of_weights(module: LightningModule) -> dict[str, Any]:
    state = module.state_dict()
    return {name: value.to("cpu", copy=True) if hasattr(value, "to") else value for name, value in state.items()}
