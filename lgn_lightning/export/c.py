"""A circuit as self-contained C99: its program as tables, and a copy of the runtime that the engine uses."""

import math
from typing import Any

import numpy as np

from ..circuit import Circuit
from ..circuit.encodings import TableEncoding
from ..circuit.program import Op
from ..common.checks import whole_number
from ..common.resources import OPS
from .c_input import c_input, takes_integers
from .text import checked_prefix, render

WORD_BITS = (8, 16, 32, 64, 128, 256, 512)


def c_files(
    circuit: Circuit, prefix: str = "model", word_bits: int | None = None, test_vectors: int = 0
) -> dict[str, str]:
    """The text of the source file and of the header, by file name."""
    if word_bits is not None and word_bits not in WORD_BITS:
        raise ValueError(f"word_bits must be one of {', '.join(map(str, WORD_BITS))}; got {word_bits!r}")
    program, encoding = circuit.c_program, (circuit.trimmed or circuit).encoding
    table = _table(encoding) if isinstance(encoding, TableEncoding) else None
    optional = {"tables.h": max(program.codes) >= Op.TABLE, "windows.h": Op.WINDOW in program.codes}
    parts = ["codes.h", "words.h", *(part for part, needed in optional.items() if needed), "circuit.h"]
    parts.append("table_rows.h" if table else "byte_rows.h")
    values: dict[str, Any] = {
        "name": checked_prefix(prefix),
        "NAME": prefix.upper(),
        "circuit": circuit,
        "encoding": encoding,
        "table": table,
        "head": circuit.head,
        "signed": circuit.head.bounds[0] < 0,
        "statistics": circuit.statistics(),
        "word_bits": word_bits,
        "slots": program.slots,
        "index_type": "uint16_t" if program.operands.itemsize == 2 else "uint32_t",
        "runs": program.runs,
        "operands": program.operands,
        "bias": program.bias,
        "checksum": f"0x{circuit.fingerprint[:8]}",
        "runtime": [(OPS / "runtime" / part).read_text() for part in parts],
        "tests": _known_answers(circuit, test_vectors)
        if whole_number("test_vectors", test_vectors, 0, 2**16)
        else None,
    }
    return {f"{prefix}.c": render("model.c", **values), f"{prefix}.h": render("model.h", **values)}


def _literal(value: float) -> str:
    """Exact: doubles are written in hexadecimal."""
    if isinstance(value, int):
        return "INT32_MIN" if value == -(2**31) else str(value)
    return "NAN" if math.isnan(value) else value.hex()


def _table(encoding: TableEncoding) -> dict[str, Any]:
    thresholds = np.array([value for column in encoding.columns for value in column.thresholds])
    if takes_integers(encoding):
        # For an integer x, x > t is x > floor(t).
        thresholds = np.floor(thresholds).clip(-(2**31), 2**31 - 1).astype(np.int32)
    return {
        "integers": takes_integers(encoding),
        "thresholds": [_literal(value) for value in thresholds.tolist()],
        "columns": [
            f"{{{int(one.kind == 'category')},{len(one.categories or one.thresholds)},{one.missing},{len(one.ranges)}}}"
            for one in encoding.columns
        ],
        "ranges": encoding.tests[:, 1:],
        "categories": [category for column in encoding.columns for category in column.categories],
    }


def _known_answers(circuit: Circuit, count: int) -> dict[str, Any]:
    prepared = circuit.encoding.random_rows(count)
    votes, winners = circuit.run(prepared)
    inputs = [_literal(value) for value in c_input(circuit.encoding, prepared).ravel().tolist()]
    return {"count": count, "inputs": inputs, "votes": votes, "winners": winners}
