"""Turns a relaxed network into its circuit, a little at a time: the gates, and the learned wires."""

from lightning.pytorch import LightningModule, Trainer

from ..common.checks import share_of_run
from ..nn.freezing import STEPS_PER_FREEZE, Freezer, frozen_share, mixing_layers
from ..nn.rewiring import Rewirer
from .paced import Paced

_FROZEN_BY = 0.97  # of the freezing span, so that the last gates do not wait for the very last step


class Freeze(Paced):
    """Freezes a growing share of each softmax layer's gates, while the rest make up for it. This closes the gap.

    Gates are thawed when the fit ends, and none changes by that. It works best at a constant learning rate.

    Args:
        span: The last share of the run, over which they freeze.
    """

    def __init__(self, span: float = 0.7) -> None:
        super().__init__()
        self.span = share_of_run("span", span)

    def _share(self, step: int, total: float) -> float:
        if not self.span or total == float("inf"):
            return 0
        start, end = (1 - self.span) * total, (1 - self.span + _FROZEN_BY * self.span) * total
        # A short run would be over before the next turn to freeze.
        is_last_turn = step - step % STEPS_PER_FREEZE + STEPS_PER_FREEZE >= total
        return 1 if is_last_turn and step >= min(end, total - 1) else frozen_share(step, start, end)

    def begin(self, trainer: Trainer, pl_module: LightningModule, step: int, total: float) -> bool:
        self._freezer = Freezer(pl_module)
        self._freezer.thaw(keep=self._share(step, total))
        return self.span > 0 and bool(mixing_layers(pl_module))

    def advance(self, step: int, total: float) -> None:
        self._freezer.freeze(self._share(step, total))

    def end(self) -> None:
        self._freezer.thaw()


class Rewire(Paced):
    """Steers learned wiring: it searches among new candidates, then settles a few wires at a time, then fixes them.

    Args:
        span: The first share of the run, over which it does so.
    """

    def __init__(self, span: float = 0.8) -> None:
        super().__init__()
        self.span = share_of_run("span", span)

    def begin(self, trainer: Trainer, pl_module: LightningModule, step: int, total: float) -> bool:
        # DDP waits for a gradient of every parameter.
        self._rewirer = Rewirer(pl_module, self.span and self.span * total, max(step, 0), trainer.world_size == 1)
        return self._rewirer.has_work

    def advance(self, step: int, total: float) -> None:
        self._rewirer.steps = self.span and self.span * total
        self._rewirer.step(step)

    def end(self) -> None:
        self._rewirer.finish()
