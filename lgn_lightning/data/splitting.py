"""Which rows of a file train, validate and test."""

from collections.abc import Mapping

import numpy as np

from .seen import FRESH, VALIDATED

Positions = dict[str, np.ndarray]

_MOST_COPIES, _MOST_RANGES, _ROWS_PER_RANGE, _STRATIFYING_LABELS = 0.02, 8, 10, 4


def strata(labels: np.ndarray) -> np.ndarray:
    """Class indices as they are. For several labels, their patterns, and for numbers, ranges of the first."""
    if labels.ndim == 1:
        return labels
    if ((labels == 0) | (labels == 1)).all():
        keys = labels[:, :_STRATIFYING_LABELS] @ 2 ** np.arange(labels.shape[1])[:_STRATIFYING_LABELS]
    else:
        ranges = int(np.clip(len(labels) // _ROWS_PER_RANGE, 1, _MOST_RANGES))
        keys = np.searchsorted(np.quantile(labels[:, 0], np.arange(1, ranges) / ranges), labels[:, 0])
    return (np.bincount(keys := keys.astype(int)) > 0).cumsum()[keys] - 1


def most_by_group(values: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """For each row, the largest in its group."""
    if groups is None:
        return values
    which = np.unique(groups, return_inverse=True)[1]
    most = np.zeros(which.max() + 1, values.dtype)
    np.maximum.at(most, which, values)
    return most[which]


def stratified(labels: np.ndarray, fraction: float, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Positions to keep and to hold out, with each class in proportion. Every class keeps at least one row."""
    counts = np.bincount(labels)
    held = np.diff(np.round(np.cumsum(counts) * fraction), prepend=0).astype(int).clip(max=np.maximum(counts - 1, 0))
    shuffled = generator.permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled].astype(np.uint16 if len(counts) < 2**16 else int), kind="stable")]
    is_held = np.zeros(len(labels), bool)
    is_held[by_class] = np.arange(len(labels)) < np.repeat(np.cumsum(counts) - counts + held, counts)
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)


def _whole_groups(
    labels: np.ndarray, groups: np.ndarray, fraction: float, generator: np.random.Generator
) -> np.ndarray:
    """Positions to hold out. Where a group has one class, the classes are in proportion. Each keeps some rows."""
    which, sizes = np.unique(groups, return_inverse=True, return_counts=True)[1:]
    classes = labels if labels.ndim == 1 else np.zeros(len(labels), int)
    stratum = np.zeros(len(sizes), int)
    stratum[which] = classes
    order, is_held, owed = generator.permutation(len(sizes)), np.zeros(len(sizes), bool), 0.0
    for one in generator.permutation(np.unique(stratum)):
        own = order[stratum[order] == one]
        owed += fraction * sizes[own].sum()
        is_held[own] = sizes[own].cumsum() - sizes[own] / 2 < owed
        owed -= sizes[own] @ is_held[own]
    is_held[order[sizes[order].argmin()]] |= not is_held.any()
    while len(lost := np.setdiff1d(classes, classes[~is_held[which]])):
        is_held[which[classes == lost[0]][0]] = False
    return np.flatnonzero(is_held[which])


def for_training(
    labels: np.ndarray,
    fractions: Mapping[str, float],
    seed: int,
    standing: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> Positions:
    """Holds out "test" and "validation" in turn, each a fraction of what is left, from rows that may still be."""
    generator, parts = np.random.default_rng(seed), {}
    left = np.ones(len(labels), bool)
    for name, fraction in fractions.items():
        allowed = standing is None or standing <= (FRESH if name == "test" else VALIDATED)
        pool, wanted = np.flatnonzero(left & allowed), fraction * left.sum()
        if len(pool) == left.sum() or len(pool) > wanted + 1:
            share = fraction if len(pool) == left.sum() else wanted / len(pool)
            if groups is None:
                pool = pool[stratified(strata(labels[pool]), share, generator)[1]]
            else:
                pool = pool[_whole_groups(labels[pool], groups[pool], share, generator)]
        parts[name], left[pool] = pool, False
    return {"train": np.flatnonzero(left), **parts}


def for_scoring(standing: np.ndarray) -> Positions:
    """Every row that a trained model has not seen tests it."""
    fresh, validated = np.flatnonzero(standing == FRESH), np.flatnonzero(standing == VALIDATED)
    return {
        "train": np.flatnonzero(standing > VALIDATED),
        "validation": validated if len(validated) else fresh,
        "test": fresh,
    }


def without_copies(parts: Positions, hashes: np.ndarray, twin_chance: float, groups: np.ndarray | None) -> Positions:
    """Moves held-out rows that repeat a training row to the training rows, where chance cannot explain them."""
    held = {name: positions for name, positions in parts.items() if name != "train"}
    if not held or twin_chance * len(hashes) > _MOST_COPIES / 2:
        return parts
    trained = hashes[parts["train"]]
    copies = {name: np.isin(hashes[positions], trained) for name, positions in held.items()}
    if groups is not None:
        # A group moves whole, if most of it is copied.
        for name, positions in held.items():
            which = np.unique(groups[positions], return_inverse=True)[1]
            copies[name] = (2 * np.bincount(which, copies[name]) > np.bincount(which))[which]
    if sum(one.sum() for one in copies.values()) <= _MOST_COPIES * sum(map(len, held.values())):
        return parts
    train = np.sort(np.concatenate([parts["train"], *(held[name][copies[name]] for name in held)]))
    return {"train": train, **{name: held[name][~copies[name]] for name in held}}
