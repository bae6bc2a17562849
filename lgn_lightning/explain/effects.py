"""What each feature is worth, measured on data: how much the true class's probability falls when it is shuffled."""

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
    """Float32 [classes, features], in percentage points, over the rows of each class.

    `truth` holds class indices, by default the predicted ones. With true ones, a feature that the circuit only
    learned noise from comes out near 0.
    """
    if circuit.head.target.kind != "classes":
        raise ValueError(f"effects are measured for classes, and this model predicts {circuit.head.target.kind}")
    if len(rows) < 2:
        raise ValueError("measuring the features' effects takes at least two samples")
    generator, count = np.random.default_rng(0), int(np.clip(_affordable_rows(circuit), _FEWEST_ROWS, MOST_ROWS))
    truth = circuit.run(rows)[1] if truth is None else truth
    # A small set is used several times over, each time with other partners.
    chosen = np.resize(generator.permutation(len(rows)), count)
    samples, partners, truth = rows[chosen], rows[generator.integers(len(rows), size=count)], truth[chosen]

    def belief(trials: np.ndarray, classes: np.ndarray) -> np.ndarray:
        return circuit.probabilities(circuit.run(trials)[0])[np.arange(len(trials)), classes]

    before, lost = belief(samples, truth), np.zeros((len(circuit.classes), rows.shape[1]))
    sample, feature = np.nonzero(samples != partners)
    step = max(512, _BYTES_AT_ONCE // rows.shape[1])
    for start in range(0, len(sample), step):
        which, changed = sample[start : start + step], feature[start : start + step]
        trials = samples[which]
        trials[np.arange(len(which)), changed] = partners[which, changed]
        np.add.at(lost, (truth[which], changed), before[which] - belief(trials, truth[which]))
    return (100 * lost / np.bincount(truth, minlength=len(lost)).clip(1)[:, None]).astype(np.float32)
