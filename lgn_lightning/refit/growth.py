"""How large a voting layer grows, and when its sweeps stop."""

from dataclasses import dataclass

import numpy as np

from .job import Nodes

DEFAULT_TAU, DEFAULT_SWEEPS = 20.0, 12
# In units of tau, which is the votes that one unit of a logit takes.
_FIRST_ROUNDS, _MOST_ROUNDS = 6, 48
_WORTH_GOING_ON, _PATIENCE_ON_FRESH_ROWS = 0.98, 3


@dataclass
class Growth:
    """The layer doubles in each sweep, and the one with the least loss on held-out rows is kept.

    Attributes:
        first, most: Its rounds after the first sweep, and at most.
        rows_are_fresh: Each sweep sees other rows, so further sweeps do not overfit.
        stalls: The latest sweeps that gained too little.
    """

    first: int
    most: int
    rows_are_fresh: bool
    best: Nodes | None = None
    best_step: int = 0
    least_loss: float = np.inf
    stalls: int = 0

    @classmethod
    def planned(cls, rounds: int | None, tau: float, rows_are_fresh: bool) -> "Growth":
        """`rounds` are those that the user asked for."""
        most = max(rounds or round(tau * _MOST_ROUNDS), 2)
        doublings = max(round(np.log2(most / max(tau * _FIRST_ROUNDS, 2))), 0)
        return cls(max(-(-most >> doublings), 2), most, rows_are_fresh)

    def next_rounds(self, nodes: Nodes) -> int:
        return max(int(np.clip(2 * len(nodes), self.first, self.most)), len(nodes))

    def record(self, nodes: Nodes, loss: float, step: int) -> None:
        bar = self.least_loss * (1 if self.rows_are_fresh else _WORTH_GOING_ON)
        self.stalls = 0 if loss < bar else self.stalls + 1
        if loss <= self.least_loss:
            self.best, self.least_loss, self.best_step = nodes, loss, step

    @property
    def is_over(self) -> bool:
        return self.stalls >= (_PATIENCE_ON_FRESH_ROWS if self.rows_are_fresh else 1)
