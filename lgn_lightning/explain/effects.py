"""What each feature is worth, measured on data: how much worse the predictions get when it is shuffled."""

import numpy as np

from ..circuit import Circuit

MOST_ROWS = 4096
_FEWEST_ROWS = 64
_WORK, _WORK_PER_BIT, _WORK_PER_SUM = 2e10, 16, 2000  # in operands run for one sample; about a fifth of a second
_BYTES_AT_ONCE = 2**22


def _affordable_rows(circuit: Circuit) -> float:
    encoding = circuit.encoding
    per_row = len(circuit.program.operands) + _WORK_PER_BIT * encoding.bits + _WORK_PER_SUM * len(circuit.classes)
    return _WORK / per_row / encoding.features


def is_quick(circuit: Circuit) -> bool:
    return _affordable_rows(circuit) >= _FEWEST_ROWS / 4


def measure(circuit: Circuit, rows: np.ndarray, truth: np.ndarray | None = None) -> np.ndarray:
    """Float32 [sums, features], in percentage points: of the truth's probability, or for numbers, of R².

    `truth` holds class indices or rows of targets, by default the predicted ones. With true ones, a feature that the
    circuit only learned noise from comes out near 0. A class is measured on its own rows.
    """
    head, kind = circuit.head, circuit.head.target.kind
    if len(rows) < 2:
        raise ValueError("measuring the features' effects takes at least two samples")
    generator, count = np.random.default_rng(0), int(np.clip(_affordable_rows(circuit), _FEWEST_ROWS, MOST_ROWS))
    if truth is None:
        votes, winners = circuit.run(rows)
        truth = winners if kind == "classes" else head.decide(votes, winners)
    variance = np.maximum(truth.var(0), 1 / head.tau**2)
    # A small set is used several times over, each time with other partners.
    chosen = np.resize(generator.permutation(len(rows)), count)
    samples, partners, truth = rows[chosen], rows[generator.integers(len(rows), size=count)], truth[chosen]

    def belief(trials: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        votes = circuit.run(trials)[0]
        if kind == "numbers":
            return -np.square(head.scores(votes) - wanted) / variance
        chances = circuit.probabilities(votes)
        return chances[np.arange(len(trials)), wanted] if kind == "classes" else -np.abs(chances - wanted)

    before, lost = belief(samples, truth), np.zeros((len(circuit.classes), rows.shape[1]))
    sample, feature = np.nonzero(samples != partners)
    step = max(512, _BYTES_AT_ONCE // rows.shape[1])
    for start in range(0, len(sample), step):
        which, changed = sample[start : start + step], feature[start : start + step]
        trials = samples[which]
        trials[np.arange(len(which)), changed] = partners[which, changed]
        places = (changed, truth[which]) if kind == "classes" else changed
        np.add.at(lost.T, places, before[which] - belief(trials, truth[which]))
    counts = np.bincount(truth, minlength=len(lost)).clip(1)[:, None] if kind == "classes" else count
    return (100 * lost / counts).astype(np.float32)
