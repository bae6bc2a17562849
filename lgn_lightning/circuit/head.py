"""From the last stage's outputs to an answer: weighted sums, and what they mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self, get_args

import numpy as np

from ..common.arrays import integer_array
from ..common.checks import one_of, whole_number

Label = str | int | float | bool
Kind = Literal["classes", "labels", "numbers"]

TASKS: dict[str, Kind] = {"classification": "classes", "regression": "numbers", "multilabel": "labels"}

MOST_OUTPUTS, MOST_WEIGHT, MOST_VOTES = 2**20, 2**15 - 1, 2**30


@dataclass(frozen=True)
class Target:
    """What a model predicts.

    Attributes:
        names: One for each sum, as plain Python values. A number given here stands for 0, 1, 2 and so on.
        kind: One of the "classes", any of the "labels", or all of the "numbers".
    """

    names: Any
    kind: Kind = "classes"

    def __post_init__(self) -> None:
        names = self.names
        if not hasattr(names, "__len__") or isinstance(names, str):
            names = range(whole_number("classes", names, most=MOST_OUTPUTS))
        names = tuple(name.item() if hasattr(name, "item") else name for name in names)
        if not names or not all(isinstance(name, Label) for name in names) or len(set(names)) < len(names):
            raise ValueError(f"classes must be distinct texts or numbers; got {list(names)!r:.200}")
        object.__setattr__(self, "names", names)
        one_of("a target's kind", self.kind, get_args(Kind))

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def array(self) -> np.ndarray:
        kinds = set(map(type, self.names))
        return np.array(self.names, None if kinds in ({int}, {float}, {bool}) else object)


def sigmoid(scores: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(scores / 2)


def check_groups(width: int, classes: int) -> None:
    if width % classes or width == 0:
        below = width - width % classes
        nearest = f"{below} or {below + classes}" if below else f"{classes}"
        raise ValueError(f"{classes} classes do not divide a width of {width}; the nearest that fit: {nearest}")


@dataclass(frozen=True, eq=False)
class Head:
    """Each sum, its *votes*, is its bias plus the weights of those of its voters that are 1.

    The voters are the outputs of the last stage, in one contiguous group for each sum. The largest sum is the class,
    a label applies if its sum is above 0, and a number is its sum's *score*: `votes / tau + offset`.

    Attributes:
        target: The name of each sum, and what the sums mean.
        groups: [sums]: the number of voters of each.
        weights: [voters] integers.
        bias: [sums] integers.
        tau: [sums]. For classes and labels, the scores are the logits of the probabilities.
        offset: [sums].
    """

    target: Target
    groups: np.ndarray
    weights: np.ndarray
    bias: Any = 0
    tau: Any = 1.0
    offset: Any = 0.0

    def __post_init__(self) -> None:
        sums = len(self.target)
        values = {
            "groups": integer_array("the groups of voters", self.groups, 0, MOST_VOTES, np.int32),
            "weights": integer_array("vote weights", self.weights, -MOST_WEIGHT, MOST_WEIGHT, np.int16),
            "bias": integer_array("biases", np.broadcast_to(self.bias, sums), -MOST_VOTES, MOST_VOTES, np.int32),
            **{name: np.broadcast_to(np.array(getattr(self, name), float), sums) for name in ("tau", "offset")},
        }
        for name, value in values.items():
            object.__setattr__(self, name, value)
        if self.groups.shape != (sums,) or self.weights.shape != (self.groups.sum(),):
            raise ValueError(
                f"{sums} classes and {self.weights.size} weights do not fit {self.groups.size} groups "
                f"of {self.groups.sum()} voters in all"
            )
        if not (np.isfinite([self.tau, self.offset]).all() and (self.tau > 0).all()):
            raise ValueError("tau must be a positive number, and an offset a finite one")
        if self.target.kind == "classes" and (np.ptp(self.tau) or self.offset.any()):
            raise ValueError("classes share one tau and have no offset, so that most votes means most probable")
        whole_number("the size of a sum of votes", max(map(abs, self.bounds)), 0, MOST_VOTES)

    @classmethod
    def counting(cls, voters: int, classes: int | Sequence[Label], tau: float = 1.0) -> Self:
        """Equal groups, with one vote from each voter."""
        target = Target(classes)
        check_groups(voters, len(target))
        return cls(target, np.full(len(target), voters // len(target)), np.ones(voters, np.int16), 0, tau)

    def by_sum(self, values: np.ndarray) -> np.ndarray:
        """Adds up one integer for each voter."""
        totals = np.concatenate([[0], np.cumsum(values, dtype=np.int64)])
        return np.diff(totals[np.concatenate([[0], np.cumsum(self.groups)])])

    @cached_property
    def bounds(self) -> tuple[int, int]:
        """No sum is below the first or above the second."""
        least, most = (self.bias + self.by_sum(side(self.weights, 0)) for side in (np.minimum, np.maximum))
        return int(least.min()), int(most.max())

    def scores(self, votes: np.ndarray) -> np.ndarray:
        return votes / self.tau + self.offset

    def probabilities(self, votes: np.ndarray) -> np.ndarray:
        if self.target.kind == "numbers":
            raise ValueError("this model predicts numbers, which have no probabilities")
        scores = self.scores(votes)
        if self.target.kind == "labels":
            return sigmoid(scores)
        powers = np.exp(scores - scores.max(1, keepdims=True))
        return powers / powers.sum(1, keepdims=True)

    def decide(self, votes: np.ndarray, winners: np.ndarray) -> np.ndarray:
        """Class labels [N], or bools or numbers [N, sums]."""
        if self.target.kind == "classes":
            return self.target.array.take(winners)
        return votes > 0 if self.target.kind == "labels" else self.scores(votes)
