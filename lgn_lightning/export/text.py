"""Templates, and users' names made safe for source code."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from .. import __version__
from ..common.ownership import sealed
from .c_dispatch import for_avx2

SINGULAR = {"classes": "class", "labels": "label", "numbers": "number"}
_HARMLESS = frozenset(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 _-+.,:;=<>[]()#&|!'~^@%{}")


def quoted(value: Any) -> str:
    """A string literal in plain ASCII that cannot end a comment or form a trigraph, in C or in Verilog."""
    data = str(value).encode(errors="replace")
    return '"' + "".join(chr(byte) if byte in _HARMLESS else f"\\{byte:03o}" for byte in data) + '"'


def initialiser(values: Iterable[Any], per_line: int = 18) -> str:
    """The body of an array. C has no empty arrays, so an empty one gets a zero."""
    items = list(map(str, values.ravel().tolist() if isinstance(values, np.ndarray) else values)) or ["0"]
    lines = (",".join(items[start : start + per_line]) for start in range(0, len(items), per_line))
    return "{\n  " + ",\n  ".join(lines) + "\n}"


def checked_prefix(prefix: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,47}", prefix) or re.match(r"lgn(_|$)", prefix, re.I):
        raise ValueError(
            f"a prefix is a letter, then up to 47 letters, digits or underscores, and not lgn or lgn_*; got {prefix!r}"
        )
    return prefix


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_templates.filters.update(quoted=quoted, initialiser=initialiser, for_avx2=for_avx2, unsigned="{}u".format)


def render(template: str, comment: str = "/* {} */", **values: Any) -> str:
    return sealed(_templates.get_template(f"{template}.jinja").render(version=__version__, **values), comment)
