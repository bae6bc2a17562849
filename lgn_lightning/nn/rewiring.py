"""The course of learned wiring over a run: search among new candidates, settle a few wires at a time, then fix them."""

import torch
from torch import nn

from .freezing import Freezer, frozen_share
from .learned_wires import LearnedWires

_STEPS_PER_SEARCH, _REPLACED_SHARE = 200, 0.25
_SEARCH_ENDS = 0.6  # of the span; over the rest, the wires are frozen


class Rewirer:
    """Steers the learned wiring of a module. Call `step` after each optimiser step, and `finish` after the last.

    What it does depends only on the step and on the weights, so a resumed run and every process do the same.

    Args:
        module: Any that holds layers with `wiring="learned"`.
        steps: After so many, the wires are fixed. The attribute may be changed on the way.
        start: The steps done so far, when resuming.
        may_fix: Whether the wires' logits may then go without a gradient, which DDP does not allow.
    """

    def __init__(self, module: nn.Module, steps: float, start: int = 0, may_fix: bool = True) -> None:
        self._wirings = [
            part for part in module.modules() if isinstance(part, LearnedWires) and part.logits.requires_grad
        ]
        self.steps, self._may_fix, self._done = steps, may_fix, False
        self._freezer = Freezer(self._wirings)
        self._freezer.thaw(keep=self._frozen_share(start))
        self._fix_if_due(start)

    @property
    def has_work(self) -> bool:
        return bool(self._wirings) and not self._done

    def step(self, step: int) -> bool:
        """Returns whether the wires that a pass reads have changed."""
        if not self.has_work:
            return False
        self._freezer.freeze(self._frozen_share(step))
        searches = step % _STEPS_PER_SEARCH == 0 and step < _SEARCH_ENDS * self.steps
        for wiring in self._wirings if searches else ():
            generator = torch.Generator().manual_seed(step + int(wiring.candidates.sum()))
            wiring.replace_weakest(_REPLACED_SHARE, generator)
        return self._fix_if_due(step) or searches

    def finish(self) -> None:
        """Lets the wires learn again. None of them changes."""
        self._freezer.thaw()

    def _frozen_share(self, step: int) -> float:
        return 1 if step >= self.steps else frozen_share(step, _SEARCH_ENDS * self.steps, self.steps)

    def _fix_if_due(self, step: int) -> bool:
        self._done = step >= self.steps
        if self._done:
            self._freezer.freeze(1)
        for wiring in self._wirings:
            wiring.fix(self._done and self._may_fix)
        return self._done
