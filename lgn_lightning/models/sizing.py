"""The size of a network and the length of its training, where the user leaves them to the data."""

import math

from ..circuit.encodings import Encoding
from ..circuit.head import Kind

_FEWEST_VOTES, _MOST_VOTES, _VOTES_OF_A_NUMBER, _WIDEST = 200, 800, 2000, 24_000


def default_shape(encoding: Encoding, classes: int, rows: int, kind: Kind = "classes") -> tuple[int, int]:
    """Depth and width. `rows` is 0 where it is not known."""
    if encoding.kind == "image":
        return 4, max(12_000, _FEWEST_VOTES * classes, encoding.bits)
    # More rows and more classes both leave more to learn. Depth is what finds the interactions between columns.
    votes = min(max(round(rows * (classes - 1) / 150, -1), _FEWEST_VOTES), _MOST_VOTES)
    if kind == "numbers":
        return 4, max(min(_VOTES_OF_A_NUMBER * classes, max(_WIDEST, _FEWEST_VOTES * classes)), encoding.bits)
    width = min(int(votes) * classes, max(_WIDEST, 50 * classes))
    return 5 if votes == _FEWEST_VOTES else 8, max(width, encoding.bits)


def default_tau(votes_per_class: int) -> float:
    return max(1.0, round(math.sqrt(votes_per_class) / 2.5, 1))


def default_steps(rows: int, batch_size: int) -> int:
    """About 40 passes over the rows."""
    return int(min(max(round(40 * rows / batch_size, -3), 2000), 20_000))
