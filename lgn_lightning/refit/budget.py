"""Finds the circuit that validates best among those that fit a chip."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..circuit import Circuit, Deployment
from ..circuit.confidence import FEWEST_CALIBRATING_ROWS, calibrated_tau, with_best_thresholds
from ..export.costs import Costs, costs_by_form
from .families import Family
from .objective import Objective, sample_weights

_GROWTH, _MOST_LOAD = 1.5, 2.5
_WORTH_GROWING, _PATIENCE = 0.995, 3
_FINALISTS, _SWEEPS_TO_COMPARE, _SWEEPS_TO_FINISH, _SWEEPS_ON_FRESH_ROWS = 2, 3, 6, 60


@dataclass(frozen=True)
class Candidate:
    """
    Attributes:
        load: The largest share that it takes of any limit.
        loss, score: On the validation rows.
        origin: Its family, its state and its size, if a sweep made it.
    """

    circuit: Circuit
    costs: Costs
    load: float
    loss: float
    score: float
    origin: tuple[Family, Any, int] | None

    @property
    def fits(self) -> bool:
        return self.load <= 1


@dataclass
class _Climb:
    """Where a family stands: at its best size within the budget."""

    family: Family
    state: Any = None
    size: int = 0
    load: float = 0
    least_loss: float = math.inf
    is_held_back: bool = False


class BudgetSearch:
    """
    Args:
        limits: By the name of a cost.
        input_type: That of the C.
        draw: Gives a batch of training rows, of at most so many.
        judges: A batch of validation rows, which are prepared.
        score: Of a circuit's decisions on a batch.

    Attributes:
        candidates: Every circuit so far.
    """

    def __init__(
        self,
        limits: Mapping[str, int],
        input_type: str,
        draw: Callable[[int], Any],
        judges: Sequence[Any],
        objective: Objective,
        score: Callable[[np.ndarray, Any], float],
        seed: int,
    ) -> None:
        self.limits, self._input_type, self._draw, self._judges = limits, input_type, draw, judges
        self._objective, self._score, self._seed = objective, score, seed
        self.candidates: list[Candidate] = []

    def _load(self, costs: Costs) -> float:
        return max(getattr(costs, name) / limit for name, limit in self.limits.items())

    def consider(self, circuit: Circuit, origin: tuple[Family, Any, int] | None = None) -> Candidate:
        """Scores it, and gives it the form of C that suits the budget: of those that fit, the fastest."""
        rows, labels = (one.numpy() for one in self._judges[:2])
        (votes, decided), head, tau = circuit.run(rows), circuit.head, None
        scores = head.scores(votes)
        if head.target.kind == "classes":
            scores = votes / (tau := calibrated_tau(votes, labels))
        else:
            if head.target.kind == "labels" and origin:
                head = with_best_thresholds(head, scores, labels, sample_weights(self._judges))
            decided = head.decide(votes + (head.bias - circuit.head.bias), decided)
            circuit = circuit if head is circuit.head else Circuit(circuit.stages, head, circuit.encoding)
        forms = costs_by_form(circuit, self._input_type)
        form = min(forms, key=lambda name: (max(self._load(forms[name]), 1), forms[name].instructions))
        circuit.deployment = Deployment(self._input_type, form, tau if len(labels) >= FEWEST_CALIBRATING_ROWS else None)
        judged = self._objective.loss(scores, self._judges), self._score(decided, self._judges)
        self.candidates.append(Candidate(circuit, forms[form], self._load(forms[form]), *judged, origin))
        return self.candidates[-1]

    def sweep(self, family: Family, state: Any, size: int) -> tuple[Any, Candidate]:
        state, circuit = family.sweep(state, size, self._draw(family.most_rows), self._seed + len(self.candidates))
        return state, self.consider(circuit, (family, state, size))

    def run(self, families: Sequence[Family], rows_are_fresh: bool) -> None:
        """Grows each family past the budget, brings it as near as it can from below, and sweeps the best further."""
        climbs = [climb for climb in map(self._climb, families) if climb.size]
        for climb in climbs:
            self._approach(climb, _SWEEPS_TO_COMPARE)
        for place, climb in enumerate(sorted(climbs, key=lambda climb: climb.least_loss)[:_FINALISTS]):
            self._approach(climb, _SWEEPS_ON_FRESH_ROWS if rows_are_fresh and not place else _SWEEPS_TO_FINISH)

    def _climb(self, family: Family) -> _Climb:
        climb, state, size, least_loss, stalls = _Climb(family), None, family.least, math.inf, 0
        while size <= family.most and stalls < _PATIENCE:
            state, candidate = self.sweep(family, state, size)
            if candidate.fits and candidate.loss < climb.least_loss:
                climb = _Climb(family, state, size, candidate.load, candidate.loss)
            climb.is_held_back |= not candidate.fits
            if candidate.load > _MOST_LOAD:
                break
            stalls = 0 if candidate.loss < _WORTH_GROWING * least_loss else stalls + 1
            least_loss, size = min(least_loss, candidate.loss), math.ceil(size * _GROWTH)
        return climb

    def _approach(self, climb: _Climb, sweeps: int) -> None:
        for _ in range(sweeps):
            size = int(climb.size / (climb.load if climb.is_held_back or climb.load > 1 else 1))
            climb.size = int(np.clip(size, climb.family.least, min(2 * climb.size, climb.family.most)))
            climb.state, candidate = self.sweep(climb.family, climb.state, climb.size)
            climb.load = candidate.load
            climb.least_loss = min(climb.least_loss, candidate.loss if candidate.fits else math.inf)

    @property
    def best(self) -> Candidate:
        return min((one for one in self.candidates if one.fits), key=lambda one: one.loss)

    def swept_on(self, draw: Callable[[int], Any], chosen: Candidate) -> Circuit:
        """After more sweeps, on rows that may include the judges. So it keeps its calibration, and is no candidate."""
        kept, count = chosen.circuit, len(self.candidates)
        if chosen.origin:
            (family, state, size), self._draw = chosen.origin, draw
            for _ in range(_SWEEPS_TO_FINISH):
                state, candidate = self.sweep(family, state, size)
                kept = candidate.circuit if candidate.fits else kept
            kept.deployment = replace(kept.deployment, tau=chosen.circuit.deployment.tau)
        del self.candidates[count:]
        return kept

    def frontier(self) -> list[Candidate]:
        """Those that no cheaper one beats, and the best of each size past the budget. The cheapest comes first."""
        by_loss = sorted(self.candidates, key=lambda one: -one.loss)
        larger = {math.ceil(2 * math.log2(one.load)): one for one in by_loss if not one.fits}
        kept: list[Candidate] = []
        for candidate in sorted(self.candidates, key=lambda one: (one.load, one.loss)):
            if all(candidate.loss < one.loss for one in kept) or any(candidate is one for one in larger.values()):
                kept.append(candidate)
        return kept
