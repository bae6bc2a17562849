"""The size of a network and the length of its training, where the user leaves them to the data."""

import math

from .circuit.encodings import Encoding


def default_depth(encoding: Encoding) -> int:
    return 4 if encoding.kind == "image" else 3


def default_width(encoding: Encoding, classes: int) -> int:
    if encoding.kind == "image":
        return max(8000, 200 * classes, encoding.bits)
    return max(320 * classes, 2 * encoding.bits)


def default_tau(votes_per_class: int) -> float:
    return max(1.0, round(math.sqrt(votes_per_class) / 3, 1))


def default_steps(rows: int, batch_size: int) -> int:
    return min(max(round(30 * rows / batch_size, -3), 2000), 20000).__trunc__()
