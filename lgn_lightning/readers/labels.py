"""From users' labels to class indices."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..circuit import Label
from ..common.text import listing
from .spelling import as_number, folded, match_spellings

MOST_CLASSES = 1000


def as_integers(labels: Sequence[Label]) -> list[Label]:
    """Texts that all are integers as Python prints them become integers. `007` stays as it is."""
    integers = all(isinstance(label, str) and re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in labels)
    return [int(label) for label in labels] if integers else list(labels)


class LabelReader:
    """Joins spellings of one class: those in `label_map`, and those that differ only in letter case or spacing.

    `250.1` and `250.10` are two classes. `1` and `1.0` are one only if no label has a fraction.
    """

    def __init__(self, label_map: Mapping[Any, Any] | None = None) -> None:
        self._map = dict(label_map or {})

    def mapped(self, labels: Sequence[Any]) -> list[Any]:
        meanings = list(self._map.values())
        found = match_spellings([str(label) for label in labels], [str(spelling) for spelling in self._map])
        return [label if index < 0 else meanings[index] for label, index in zip(labels, found, strict=True)]

    def classes(self, counts: Iterable[tuple[Any, int]], what: str) -> list[Label]:
        """The sorted classes, each in its commonest spelling."""
        counted = list(counts)
        labels = self.mapped([label for label, _ in counted])
        are_whole = all((number := as_number(str(label))) is not None and number % 1 == 0 for label in labels)
        spellings: dict[str, Counter[Label]] = {}
        for label, (_, count) in zip(labels, counted, strict=True):
            key = re.sub(r"[.,]0$", "", str(label)) if are_whole else folded(str(label))
            spellings.setdefault(key, Counter())[label] += count
        classes = as_integers([counter.most_common(1)[0][0] for counter in spellings.values()])
        if len(classes) < 2:
            found = f"only one class, {classes[0]!r}" if classes else "no labels"
            raise ValueError(f"{what} has {found}; training needs at least two classes")
        if len(classes) > MOST_CLASSES:
            raise ValueError(f"{what} has over {MOST_CLASSES:,} different values, which is too many for classes")
        return sorted(classes, key=lambda label: (isinstance(label, str), label))

    def indices(self, labels: Sequence[Any], classes: Sequence[Label], what: str) -> np.ndarray:
        """The class of each of these distinct labels."""
        found = match_spellings([str(label) for label in self.mapped(labels)], [str(label) for label in classes])
        if unknown := [label for label, index in zip(labels, found, strict=True) if index < 0]:
            raise ValueError(
                f"{what} has labels that training never saw: {listing(unknown)}. The classes are {listing(classes)}. "
                "If these are other spellings, join them with the `label_map` option."
            )
        return np.array(found, np.int64)

    def encode(self, labels: Any, classes: Sequence[Label], what: str) -> np.ndarray:
        """The class of each sample."""
        distinct, which = np.unique(np.asarray(labels), return_inverse=True)
        return self.indices(distinct.tolist(), classes, what)[which]
