"""Users' text in messages."""

from collections.abc import Sequence
from typing import Any


def printable(value: object) -> str:
    """On one line, and with no control characters for a terminal to obey."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(value))


def listing(values: Sequence[Any], most: int = 8) -> str:
    shown = ", ".join(repr(value[:60] if isinstance(value, str) else value) for value in values[:most])
    return shown + (f" and {len(values) - most} more" if len(values) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def in_words(prediction: Any) -> str:
    """A class, a list of labels, or numbers by name."""
    if isinstance(prediction, dict):
        return ", ".join(f"{name} {value:.6g}" for name, value in prediction.items())
    return ", ".join(map(str, prediction)) or "no label" if isinstance(prediction, list) else str(prediction)
