"""A second copy of the batch call's C, for AVX2, which an x86-64 program then picks when it runs."""

import re
from typing import Any

_NAME = re.compile(r"\b(?:lgn|LGN)_\w+")
_COMMENT = re.compile(r" */\*.*?\*/", re.DOTALL)
_FEWEST_NODES = 1000  # a smaller circuit is meant for a chip, and its file stays short
_BY_WORD = ("words.h", "tables.h", "windows.h", "circuit.h", "byte_rows.h", "rows.h")
_DATA = "lgn_index lgn_runs lgn_operands lgn_bias lgn_cuts"


def avx2_parts(plan: Any, runtime: dict[str, str]) -> dict[str, Any] | None:
    """The parts of the runtime to copy, and a text with the names that both copies share."""
    if plan.form != "program" or plan.circuit.netlist.nodes < _FEWEST_NODES:
        return None
    shared = [text for name, text in runtime.items() if name not in _BY_WORD]
    return {
        "own": [text for name, text in runtime.items() if name in _BY_WORD],
        "shared": " ".join([*shared, _DATA, "lgn_format" * plan.circuit.encoding.has_columns]),
    }


def for_avx2(source: str, shared: str) -> str:
    """`source` without its comments, and with other names for all that `shared` does not have too."""
    kept = set(_NAME.findall(_COMMENT.sub("", shared)))
    return _NAME.sub(lambda name: name[0] if name[0] in kept else f"{name[0]}_avx2", _COMMENT.sub("", source))
