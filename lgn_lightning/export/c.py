"""A circuit as self-contained C99."""

import math
import zlib
from typing import Any

import numpy as np

from ..circuit import Circuit, confidence
from ..circuit.program import Op
from ..common.checks import whole_number
from ..common.resources import OPS
from .c_dispatch import avx2_parts
from .c_features import KINDS
from .c_input import InputType, c_input
from .c_plan import CPlan, narrowest
from .samples import prepared_rows, random_samples
from .text import SINGULAR, checked_prefix, render

WORD_BITS = (8, 16, 32, 64, 128, 256, 512)


def c_files(
    circuit: Circuit,
    prefix: str = "model",
    word_bits: int | None = None,
    test_vectors: int = 0,
    input_type: str | None = None,
    form: str | None = None,
) -> dict[str, str]:
    """The text of the source file and of the header, by file name."""
    if word_bits is not None and word_bits not in WORD_BITS:
        raise ValueError(f"word_bits must be one of {', '.join(map(str, WORD_BITS))}; got {word_bits!r}")
    plan, target = CPlan.of(circuit, input_type, form), circuit.head.target
    has_probabilities = target.kind == "classes" and len(target) <= confidence.MOST_CLASSES
    runtime = {part: (OPS / "runtime" / part).read_text() for part in _runtime_parts(plan)}
    values: dict[str, Any] = {
        "name": checked_prefix(prefix),
        "NAME": prefix.upper(),
        "circuit": circuit,
        "encoding": circuit.encoding,
        "head": circuit.head,
        "one": SINGULAR[target.kind],
        "plan": plan,
        "kind": plan.kind,
        "signed": circuit.head.bounds[0] < 0,
        "word_bits": word_bits,
        "feature_kinds": KINDS,
        "fraction_bits": [_fraction_bits(tau) for tau in circuit.head.tau.tolist()],
        "confidence": confidence if has_probabilities else None,
        "categories": _categories(circuit.encoding) if plan.is_table else None,
        "checksum": f"0x{zlib.crc32(f'{circuit.fingerprint} {plan.kind.name} {plan.form}'.encode()):08x}",
        "runtime": list(runtime.values()),
        "avx2": None if word_bits else avx2_parts(plan, runtime),
        "tests": _known_answers(circuit, test_vectors, plan.kind)
        if whole_number("test_vectors", test_vectors, 0, 2**16)
        else None,
    }
    return {f"{prefix}.c": render("model.c", **values), f"{prefix}.h": render("model.h", **values)}


def _runtime_parts(plan: CPlan) -> list[str]:
    parts = ["target.h"]
    if plan.form == "program":
        codes = plan.circuit.c_program.codes
        parts += ["codes.h", "words.h", *["tables.h"] * (max(codes) >= Op.TABLE), *["windows.h"] * (Op.WINDOW in codes)]
        parts.append("circuit.h")
    parts += ["features.h"] * bool(plan.sensor)
    if plan.form == "straight":
        return parts
    if plan.circuit.encoding.has_columns:
        return [*parts, "sensor_rows.h" if plan.sensor else "table_rows.h", "rows.h"]
    return [*parts, "byte_rows.h"]


def _fraction_bits(tau: float) -> int | None:
    """None unless it is a power of two."""
    fraction, exponent = math.frexp(tau)
    return exponent - 1 if fraction == 0.5 else None


def _categories(encoding: Any) -> dict[str, np.ndarray]:
    """Their names, each ending in a zero, and where those of each column start."""
    texts = [b"".join(one.encode(errors="replace") + b"\0" for one in column.categories) for column in encoding.columns]
    return {"text": np.frombuffer(b"".join(texts), np.uint8), "starts": narrowest(np.cumsum([0, *map(len, texts)]))}


def literals(values: np.ndarray) -> list[str]:
    """Exact: floats are written in hexadecimal."""
    if values.dtype.kind != "f":
        return ["INT32_MIN" if value == -(2**31) else str(value) for value in values.ravel().tolist()]
    return ["NAN" if math.isnan(value) else value.hex() for value in values.ravel().tolist()]


def _known_answers(circuit: Circuit, count: int, kind: InputType) -> dict[str, Any]:
    samples = random_samples(circuit.encoding, count)
    votes, winners = circuit.run(prepared_rows(circuit.encoding, samples))
    inputs = literals(c_input(circuit.encoding, samples, kind))
    return {"count": count, "inputs": inputs, "votes": votes, "winners": winners}
