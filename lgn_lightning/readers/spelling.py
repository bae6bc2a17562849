"""When two texts are spellings of one value."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

TRUTH_VALUES = {"true": "1", "false": "0", "yes": "1", "no": "0"}


def folded(text: str) -> str:
    """The same for texts that differ in letter case, spacing or Unicode form.

    Single letters keep their case: `a` and `A` may well be two values.
    """
    text = " ".join(unicodedata.normalize("NFC", text).split())
    return text if len(text) == 1 else text.casefold()


def as_number(text: str) -> Decimal | None:
    return Decimal(text.replace(",", ".")) if re.fullmatch(r"[+-]?[0-9]{1,25}([.,][0-9]{1,25})?", text) else None


def by_value(text: str) -> str:
    """The same for 1, 01, 1.0, 1,0 and True as well."""
    text = folded(text).casefold()
    number = as_number(TRUTH_VALUES.get(text, text))
    return text if number is None else str(number.normalize())


def match_spellings(texts: Sequence[str], known: Sequence[str]) -> list[int]:
    """Each text's index in `known`, or -1: the one spelled like it, or failing that, the only one that means it."""
    found = [-1] * len(texts)
    for key in (str, folded, by_value):
        if -1 not in found:
            break
        indices: dict[str, int] = {}
        for index, text in enumerate(known):
            indices[key(text)] = -1 if key(text) in indices else index
        found = [indices.get(key(text), -1) if index < 0 else index for text, index in zip(texts, found, strict=True)]
    return found
