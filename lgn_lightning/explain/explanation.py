"""The questions that a circuit can answer about itself."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..circuit import Circuit, Label
from ..common.arrays import to_numpy
from ..readers.labels import LabelReader
from . import effects, influence, rules

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BYTES_PER_TRIAL = 2**24


@dataclass(frozen=True)
class Flip:
    """What happens when one feature of a sample takes another value, and the rest stay."""

    feature: str
    before: str
    after: str
    vote_changes: list[int]
    lead_change: int
    """Of the predicted class over its best rival, or of the least certain label. For numbers, less the votes moved."""
    prediction: Any


@dataclass(frozen=True)
class Decision:
    """
    Attributes:
        prediction: The winning class, a list of the labels that apply, or the numbers by name.
        votes: By class.
        flips: The changes that cost the winner most of its lead, one per feature, the largest first.
        lead_changes: [features]: that cost for every feature.
        sample: [features], prepared.
    """

    prediction: Any
    votes: dict[Label, int]
    flips: list[Flip]
    lead_changes: np.ndarray
    sample: np.ndarray


class Explanation:
    """From `circuit.explain()`. The `plot_*` methods return Matplotlib figures."""

    def __init__(self, circuit: Circuit, raw: Any = None, labels: Any = None) -> None:
        self.circuit, self.effects = circuit, circuit.effects
        if raw is not None:
            rows, truth = to_numpy(circuit.encoding.prepare(raw)), None
            if labels is not None and circuit.head.target.kind == "classes":
                truth = LabelReader().encode(labels, circuit.classes, "the data")
            elif labels is not None:
                truth = np.asarray(labels, float).reshape(len(rows), len(circuit.classes))
            self.effects = effects.measure(circuit, rows, truth)

    @property
    def unit(self) -> str:
        """That of `dependence`."""
        if self.effects is None:
            return "votes swayed, estimated without data"
        return f"points of {'R²' if self.circuit.head.target.kind == 'numbers' else 'probability'} lost when shuffled"

    def gate_counts(self) -> np.ndarray:
        """[stages of two-input gates, 16]: how often each uses each gate, before simplifying."""
        counts = [np.bincount(stage.tables, minlength=16) for stage in self.circuit.stages if stage.fan_in == 2]
        return np.array(counts, int).reshape(-1, 16)

    @cached_property
    def influence(self) -> influence.Influence:
        """How strongly each class's votes depend on each input bit, and in which direction."""
        return influence.estimate(self.circuit.netlist, self.circuit.encoding)

    def dependence(self) -> np.ndarray:
        """[classes, features]: the features' measured effects, or where no data was at hand, an estimate."""
        if self.effects is not None:
            return self.effects
        encoding = self.circuit.encoding
        return np.stack([np.bincount(encoding.tests[:, 0], row, encoding.features) for row in self.influence.strength])

    def top_features(self, count: int = 10) -> dict[Label, list[tuple[str, float]]]:
        """For each class, the features that it depends on most."""
        name = self.circuit.encoding.feature_name
        return {
            label: [
                (name(index), float(row[index])) for index in np.argsort(-row, kind="stable")[:count] if row[index] > 0
            ]
            for label, row in zip(self.circuit.classes, self.dependence(), strict=True)
        }

    def decision(self, raw: Any, index: int = 0, count: int = 10) -> Decision:
        """Explains sample `index` of a batch, by running every change of a single feature."""
        return self.prepared_decision(to_numpy(self.circuit.encoding.prepare(raw)[index]), count)

    def prepared_decision(self, sample: np.ndarray, count: int = 10) -> Decision:
        circuit, encoding = self.circuit, self.circuit.encoding
        (votes,), (winner,) = circuit.run(sample[None])
        trials = np.array(
            [(feature, level) for feature in range(encoding.features) for level in encoding.levels(feature)]
        )
        tried_votes, tried_winners = self._try(sample, trials)
        changes = self._lead(tried_votes, votes) - self._lead(votes[None], votes)
        order = np.argsort(changes, kind="stable")
        worst = order[np.unique(trials[order, 0], return_index=True)[1]]
        flips = [
            Flip(
                encoding.feature_name(trials[trial, 0]),
                encoding.level_name(trials[trial, 0], int(sample[trials[trial, 0]])),
                encoding.level_name(*trials[trial]),
                (tried_votes[trial] - votes).tolist(),
                int(changes[trial]),
                self._prediction(tried_votes[trial], tried_winners[trial]),
            )
            for trial in worst[np.argsort(changes[worst], kind="stable")][:count]
            if changes[trial] < 0
        ]
        by_class = dict(zip(circuit.classes, votes.tolist(), strict=True))
        return Decision(self._prediction(votes, winner), by_class, flips, changes[worst], sample)

    def _prediction(self, votes: np.ndarray, winner: int) -> Any:
        head, names = self.circuit.head, self.circuit.classes
        if head.target.kind == "numbers":
            return dict(zip(names, head.scores(votes).tolist(), strict=True))
        return names[winner] if head.target.kind == "classes" else [names[index] for index in np.flatnonzero(votes > 0)]

    def _lead(self, tried: np.ndarray, votes: np.ndarray) -> np.ndarray:
        """How firmly each row of votes gives the prediction that these do."""
        kind, winner = self.circuit.head.target.kind, votes.argmax()
        if kind == "numbers":
            return -np.abs(tried - votes).sum(1)
        if kind == "labels":
            return np.where(votes > 0, tried, 1 - tried).min(1)
        return tried[:, winner] - (np.delete(tried, winner, 1).max(1) if len(votes) > 1 else 0)

    def _try(self, sample: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        results = []
        step = max(512, _BYTES_PER_TRIAL // len(sample))
        for part in np.split(trials, range(step, len(trials), step)):
            rows = np.tile(sample, (len(part), 1))
            rows[np.arange(len(part)), part[:, 0]] = part[:, 1]
            results.append(self.circuit.run(rows))
        votes, winners = map(np.concatenate, zip(*results, strict=True))
        return votes, winners

    def rules(self) -> str:
        """The whole circuit as Boolean rules, one per vote."""
        return rules.write(self.circuit)

    def plot_gates(self) -> "Figure":
        """The share of each gate in each layer, or without any two-input gates, a few of the lookup tables."""
        from . import figures

        counts = self.gate_counts()
        return figures.gate_distribution(counts) if len(counts) else figures.truth_tables(self.circuit)

    def plot_dependence(self) -> "Figure":
        from . import figures

        if self.circuit.encoding.kind == "image":
            return figures.pixel_maps(self.circuit, self.influence.direction)
        return figures.feature_bars(self.top_features(12), self.unit)

    def plot_decision(self, decision: Decision) -> "Figure":
        from . import figures

        return figures.decision(self.circuit, decision)

    def plot_circuit(self) -> "Figure":
        """A drawing of a circuit of at most `drawing.MOST_GATES` gates."""
        from . import drawing

        return drawing.draw(self.circuit)
