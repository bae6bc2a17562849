"""From users' labels to class indices, and stratified splits of them."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..circuit import Label
from ..circuit.encodings.cells import loose_spelling
from ..circuit.encodings.frames import listing

MOST_CLASSES = 1000


def _key(label: Any) -> str:
    """Equal for spellings of one class. Single letters keep their case: `a` and `A` may well be two classes."""
    text = str(label).strip()
    return text if len(text) == 1 and text.isalpha() else loose_spelling(text)


def as_integers(labels: Sequence[Label]) -> list[Label]:
    """Texts that all are integers as Python prints them become integers. `007` stays as it is."""
    integers = all(isinstance(label, str) and re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in labels)
    return [int(label) for label in labels] if integers else list(labels)


class LabelReader:
    """Joins spellings of one class: those in `label_map`, and those that differ in letter case or as 1 and 1.0."""

    def __init__(self, label_map: Mapping[Any, Any] | None = None) -> None:
        self._map = {_key(spelling): label for spelling, label in (label_map or {}).items()}

    def _mapped(self, label: Any) -> Label:
        return self._map.get(_key(label), label)

    def classes(self, counts: Iterable[tuple[Any, int]], what: str) -> list[Label]:
        """The sorted classes, each in its commonest spelling."""
        spellings: dict[str, Counter[Label]] = {}
        for label, count in counts:
            spellings.setdefault(_key(self._mapped(label)), Counter())[self._mapped(label)] += count
        classes = as_integers([counter.most_common(1)[0][0] for counter in spellings.values()])
        if len(classes) < 2:
            found = f"only one class, {classes[0]!r}" if classes else "no labels"
            raise ValueError(f"{what} has {found}; training needs at least two classes")
        if len(classes) > MOST_CLASSES:
            raise ValueError(f"{what} has over {MOST_CLASSES:,} different values; it must hold classes")
        return sorted(classes, key=lambda label: (isinstance(label, str), label))

    def indices(self, labels: Sequence[Any], classes: Sequence[Label], what: str) -> np.ndarray:
        """The class of each of these distinct labels."""
        exact = {str(label): index for index, label in enumerate(classes)}
        known = {_key(label): index for index, label in enumerate(classes)}
        found = [exact.get(str(label), known.get(_key(label))) for label in map(self._mapped, labels)]
        if unknown := [label for label, index in zip(labels, found, strict=True) if index is None]:
            raise ValueError(
                f"{what} has labels that training never saw: {listing(unknown)}. The classes are {listing(classes)}. "
                "If these are other spellings, join them with the `label_map` option."
            )
        return np.array(found, np.int64)


def stratified(labels: np.ndarray, fraction: float, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Positions to keep and to hold out, with each class in proportion. Every class keeps at least one row."""
    counts = np.bincount(labels)
    held = np.diff(np.round(np.cumsum(counts) * fraction), prepend=0).astype(int).clip(max=np.maximum(counts - 1, 0))
    shuffled = generator.permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled].astype(np.uint16 if len(counts) < 2**16 else int), kind="stable")]
    is_held = np.zeros(len(labels), bool)
    is_held[by_class] = np.arange(len(labels)) < np.repeat(np.cumsum(counts) - counts + held, counts)
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)
