"""Upper bounds on what a circuit's C takes on a Cortex-M0+, from counting its parts.

The rates are those of arm-none-eabi-gcc 12. `python -m benchmarks.costs` fits them again.
"""

from collections import Counter

import numpy as np

from ..circuit.program import FEWEST_TABLE_INPUTS, Op, Program, table_pieces
from .c_plan import CPlan

BYTES: dict[str, float] = {
    "above key": 7.08,
    "byte test": 0.03,
    "code for runs": 9.8,
    "data": 1,
    "double encoder": 191.8,
    "fan-in": 10.16,
    "far key": 4.78,
    "first sum": 0.53,
    "float32 encoder": 106.54,
    "integer encoder": 98.42,
    "key key": 31.17,
    "large difference": 6.81,
    "large floor": 17.16,
    "large limit": 11.71,
    "loop": 206.99,
    "loop sum": 0.61,
    "loop term of several sums": 0.08,
    "narrow signed key": 4.72,
    "program": 1300.26,
    "raised key": 5.39,
    "shifted floor": 17.97,
    "shifted limit": 8.3,
    "small difference": 1.8,
    "small floor": 3.45,
    "small limit": 6.33,
    "stand-in": 12.02,
    "straight": 37.57,
    "straight sum": 12.0,
    "straight term": 7.1,
    "straight term of several sums": 20.66,
    "table code": 320.75,
    "unpacking code": 6.53,
    "window code": 367.48,
}
INSTRUCTIONS: dict[str, float] = {
    "above key": 3.65,
    "byte encoder": 39.79,
    "byte test": 9.1,
    "copy": 17.9,
    "cut": 0.88,
    "double column": 51.52,
    "double range": 18.48,
    "double threshold": 12.57,
    "far key": 1.84,
    "first sum": 27.29,
    "float32 column": 35.65,
    "float32 range": 10.93,
    "float32 threshold": 12.34,
    "fused gate": 16.43,
    "gate": 10.26,
    "integer column": 29.72,
    "integer range": 10.29,
    "integer threshold": 14.23,
    "key key": 8.72,
    "large difference": 2.7,
    "large floor": 4.91,
    "large limit": 4.38,
    "loop sum": 14.35,
    "loop term": 14.24,
    "loop term of several sums": 15.22,
    "loop wire": 5.68,
    "narrow signed key": 1.4,
    "position": 78.89,
    "program": 39.41,
    "raised key": 4.87,
    "result": 12.27,
    "run of fused": 40.52,
    "run of gate": 50.68,
    "run of sum": 45.33,
    "run of table": 54.57,
    "run of vote": 33.2,
    "shifted difference": 6.86,
    "shifted floor": 5.06,
    "shifted limit": 3.7,
    "small difference": 1.17,
    "small floor": 2.44,
    "small limit": 3.02,
    "stand-in": 4.7,
    "straight": 15.71,
    "straight of many sums": 2.1,
    "straight sum": 4.13,
    "straight term": 2.71,
    "straight term in memory": 1.7,
    "straight term of several sums": 10.37,
    "table code": 24.61,
    "table of 3": 22.83,
    "table of 4": 33.19,
    "table of 5": 34.81,
    "table of 6": 48.86,
    "tap": 24.81,
    "unpacking": 2.93,
    "unpacking code": 34.58,
    "vote": 9.73,
}
_FRAMES = {"program": 200, "loop": 104, "straight": 56}


def priced(parts: Counter[str], rates: dict[str, float]) -> int:
    return int(np.ceil(sum(count * rates.get(part, 0) for part, count in parts.items())))


def ram(plan: CPlan) -> int:
    """The workspace and the stack."""
    sums = 0 if plan.form == "program" else len(plan.circuit.head.target)
    keys = len(plan.tests) if plan.form == "straight" else 0
    return plan.workspace + _FRAMES[plan.form] + 4 * (sums + keys)


def c_parts(plan: CPlan) -> Counter[str]:
    """How often each part is there, or runs."""
    parts = Counter({plan.form: 1})
    if plan.form == "program":
        parts += _program_parts(plan.circuit.c_program)
    else:
        parts += _term_parts(plan)
    return parts + (_straight_parts(plan) if plan.form == "straight" else _encoder_parts(plan))


def _encoder_parts(plan: CPlan) -> Counter[str]:
    if not plan.is_table:
        cuts = len(plan.circuit.encoding.cuts)
        return Counter({"byte encoder": 1, "cut": cuts, "data": cuts, "byte test": plan.circuit.encoding.bits})
    (columns, limits), size = plan.encoder, plan.kind.dtype.itemsize
    kind = plan.kind.name if plan.kind.is_float else "integer"
    rising, ranges = np.sum(columns, 0, object)[2:]
    return Counter(
        {
            "data": len(columns) * max(size + 4, 2 * size) + len(limits) * size + len(columns) * (size == 1),
            f"{kind} encoder": 1,
            f"{kind} column": len(columns),
            f"{kind} threshold": rising,
            f"{kind} range": ranges,
        }
    )


def _program_parts(program: Program) -> Counter[str]:
    parts = Counter({"data": program.runs.nbytes + program.operands.nbytes + program.bias.nbytes})
    parts["table code"], parts["window code"] = max(program.codes) >= Op.TABLE, Op.WINDOW in program.codes
    at, repeats, repeated = 0, 1, 0
    for code, count in program.runs.tolist():
        times, repeated = repeats if repeated > 0 else 1, repeated - 1
        if code == Op.WINDOW:
            (repeats, at), repeated = _window_parts(program.operands, at, parts), count
            continue
        if code < Op.COUNT:
            part, operands = ("gate", 3) if code < 4 else ("fused gate", 4)
        elif code >= Op.TABLE:
            inputs = code - Op.TABLE + FEWEST_TABLE_INPUTS
            part, operands = f"table of {inputs}", inputs + 1 + table_pieces(inputs)
        else:
            part, operands = "vote" if code < Op.DOUBLE else "sum", 1
        parts[part] += times * count
        parts["run of " + part.split()[0]] += times
        at += count * operands
    return parts


def _window_parts(operands: np.ndarray, at: int, parts: Counter[str]) -> tuple[int, int]:
    """Adds its copying. Returns its positions, and where the operands of its nodes begin."""
    positions, taps, at = int(operands[at + 2]) * int(operands[at + 3]), int(operands[at + 9]), at + 10
    for _ in range(taps):
        parts["copy"] += positions * int(operands[at + 2])
        at += 3 + 2 * int(operands[at + 2])
    parts.update({"position": positions, "tap": positions * taps, "result": positions * int(operands[at])})
    return positions, at + 1 + 3 * int(operands[at])


def _term_parts(plan: CPlan) -> Counter[str]:
    entries, form, sums, terms = plan.entries, plan.form, len(plan.entries.bias), len(plan.terms)
    kind = "mixed" if entries.has_sums else "plain"
    parts = Counter({"data": entries.words.nbytes, f"{form} of many sums": sums > 2, f"{form} sum": sums * (sums > 2)})
    if form == "straight":
        return parts + Counter({f"{kind} straight term" + " of two sums" * (sums <= 2): terms})
    kind = f"{kind} {'packed' if entries.width < 8 else 'whole'}"
    parts["data"] += plan.places.nbytes + plan.ends.nbytes + 4 * sums * (sums > 2)
    parts.update({f"{kind} loop": 1, f"{kind} term": terms, "first sum": len(plan.ends), "runs": len(plan.ends) > 1})
    parts.update({f"{plan.places.dtype} wire": plan.places.size, "fan-in": plan.places.shape[1]})
    return parts


def _straight_parts(plan: CPlan) -> Counter[str]:
    (keys, wires), parts = plan.keys_and_wires, Counter[str]()
    for key in keys:
        parts[f"{key.kind} key"] += 1
        parts["stand-in"] += key.missing is not None and key.kind != "key"
        parts[f"{_constant(key.column)} offset"] += key.column >= 32
        parts["narrow signed key"] += plan.kind.name in ("int8", "int16")
        parts[f"{_constant(key.floor)} floor"] += key.kind in ("above", "raised")
    for place, count in Counter(plan.places.ravel().tolist()).items():
        wire = wires[place]
        parts[f"{_constant(wire.limit)} limit"] += count
        parts[f"{_constant(wire.less)} difference"] += count * (wire.less > 0)
        parts["literal"] += [_constant(wire.limit), _constant(wire.less)].count("large")
    return parts


def _constant(number: int) -> str:
    """An instruction holds a small one. Two make a sum of two bytes or a shifted byte, and any other is loaded."""
    if -256 < number < 256:
        return "negative" if number < 0 else "small"
    return "paired" if 0 < number <= 510 or 0 < number // (number & -number) < 256 else "large"
