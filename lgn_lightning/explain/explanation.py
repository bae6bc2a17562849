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
    """Of the predicted class over its best rival."""
    prediction: Label


@dataclass(frozen=True)
class Decision:
    """
    Attributes:
        prediction: The winning class.
        votes: By class.
        flips: The changes that cost the winner most of its lead, one per feature, the largest first.
        lead_changes: [features]: that cost for every feature.
        sample: [features], prepared.
    """

    prediction: Label
    votes: dict[Label, int]
    flips: list[Flip]
    lead_changes: np.ndarray
    sample: np.ndarray


class Explanation:
    """From `circuit.explain()`. The `plot_*` methods return Matplotlib figures."""

    def __init__(self, circuit: Circuit, raw: Any = None, labels: Any = None) -> None:
        self.circuit, self.effects = circuit, circuit.effects
        if raw is not None:
            truth = None if labels is None else LabelReader().encode(labels, circuit.classes, "the data")
            self.effects = effects.measure(circuit, to_numpy(circuit.encoding.prepare(raw)), truth)

    @property
    def unit(self) -> str:
        """That of `dependence`."""
        if self.effects is None:
            return "votes swayed, estimated without data"
        return "points of probability lost when shuffled"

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
        if circuit.head.target.kind != "classes":
            raise ValueError(f"a decision is one among classes, and this model predicts {circuit.head.target.kind}")
        (votes,), (winner,) = circuit.run(sample[None])
        trials = np.array(
            [(feature, level) for feature in range(encoding.features) for level in encoding.levels(feature)]
        )
        tried_votes, tried_winners = self._try(sample, trials)
        changes = _lead(tried_votes, winner) - _lead(votes[None], winner)
        order = np.argsort(changes, kind="stable")
        worst = order[np.unique(trials[order, 0], return_index=True)[1]]
        flips = [
            Flip(
                encoding.feature_name(trials[trial, 0]),
                encoding.level_name(trials[trial, 0], int(sample[trials[trial, 0]])),
                encoding.level_name(*trials[trial]),
                (tried_votes[trial] - votes).tolist(),
                int(changes[trial]),
                circuit.classes[tried_winners[trial]],
            )
            for trial in worst[np.argsort(changes[worst], kind="stable")][:count]
            if changes[trial] < 0
        ]
        by_class = dict(zip(circuit.classes, votes.tolist(), strict=True))
        return Decision(circuit.classes[winner], by_class, flips, changes[worst], sample)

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


def _lead(votes: np.ndarray, winner: int) -> np.ndarray:
    return votes[:, winner] - (np.delete(votes, winner, 1).max(1) if votes.shape[1] > 1 else 0)
