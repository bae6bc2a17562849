"""Which rows of a file train, validate and test."""

from collections.abc import Mapping

import numpy as np

from .seen import FRESH, VALIDATED

Positions = dict[str, np.ndarray]

_MOST_COPIES = 0.02


def stratified(labels: np.ndarray, fraction: float, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Positions to keep and to hold out, with each class in proportion. Every class keeps at least one row."""
    counts = np.bincount(labels)
    held = np.diff(np.round(np.cumsum(counts) * fraction), prepend=0).astype(int).clip(max=np.maximum(counts - 1, 0))
    shuffled = generator.permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled].astype(np.uint16 if len(counts) < 2**16 else int), kind="stable")]
    is_held = np.zeros(len(labels), bool)
    is_held[by_class] = np.arange(len(labels)) < np.repeat(np.cumsum(counts) - counts + held, counts)
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)


def for_training(
    labels: np.ndarray, fractions: Mapping[str, float], seed: int, standing: np.ndarray | None = None
) -> Positions:
    """Holds out "test" and "validation" in turn, each a fraction of what is left, from rows that may still be."""
    generator, parts = np.random.default_rng(seed), {}
    left = np.ones(len(labels), bool)
    for name, fraction in fractions.items():
        allowed = standing is None or standing <= (FRESH if name == "test" else VALIDATED)
        pool, wanted = np.flatnonzero(left & allowed), fraction * left.sum()
        if len(pool) == left.sum():
            pool = pool[stratified(labels[pool], fraction, generator)[1]]
        elif len(pool) > wanted + 1:
            pool = pool[stratified(labels[pool], wanted / len(pool), generator)[1]]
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


def without_copies(parts: Positions, hashes: np.ndarray, twin_chance: float) -> Positions:
    """Moves held-out rows that repeat a training row to the training rows, where chance cannot explain them."""
    held = {name: positions for name, positions in parts.items() if name != "train"}
    if not held or twin_chance * len(hashes) > _MOST_COPIES / 2:
        return parts
    trained = hashes[parts["train"]]
    copies = {name: np.isin(hashes[positions], trained) for name, positions in held.items()}
    if sum(one.sum() for one in copies.values()) <= _MOST_COPIES * sum(map(len, held.values())):
        return parts
    train = np.sort(np.concatenate([parts["train"], *(held[name][copies[name]] for name in held)]))
    return {"train": train, **{name: held[name][~copies[name]] for name in held}}
