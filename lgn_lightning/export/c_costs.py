"""Upper bounds on what a circuit's C takes on a Cortex-M0+, from counting its parts.

The rates are those of arm-none-eabi-gcc 12. `python -m benchmarks.costs` fits them again, one `--family` at a time.
"""

from collections import Counter

import numpy as np

from ..circuit.program import FEWEST_TABLE_INPUTS, Op, Program, table_pieces
from .c_plan import CPlan
from .feature_costs import c_feature_parts

BYTES: dict[str, float] = {
    "byte test": 0.01,
    "clamped key": 14.85,
    "constants": 11.96,
    "data": 1,
    "double encoder": 180.28,
    "fan-in": 9.19,
    "far key": 4.69,
    "first sum": 0.17,
    "float key": 34.48,
    "float32 encoder": 94.6,
    "integer encoder": 86.44,
    "loop": 222.36,
    "loop of many sums": 1.47,
    "loop of one sum": -36.7,
    "loop sum": 0.58,
    "mixed packed loop": 8.58,
    "mixed straight term": 21.77,
    "mixed straight term of two sums": 19.58,
    "mixed whole term": 0.08,
    "narrow signed key": 1.1,
    "number loop": 16,
    "plain key": 4.54,
    "plain packed loop": 13.18,
    "plain straight term": 9.79,
    "plain straight term of two sums": 8.13,
    "plain whole loop": 6.38,
    "plain whole term": 0.49,
    "plain wide loop term": 2.29,
    "plain wide straight term": 1.09,
    "program": 1319.13,
    "sensor above code": 21.73,
    "sensor agreement code": 26.34,
    "sensor centre code": 48.2,
    "sensor crossings code": 14.27,
    "sensor dip code": 1.36,
    "sensor distance code": 48.89,
    "sensor division code": 25.35,
    "sensor farthest code": 58.3,
    "sensor long code": 3.62,
    "sensor loop": 43.5,
    "sensor mean code": 7.47,
    "sensor motion code": 19,
    "sensor program": 31.63,
    "sensor range code": 87.76,
    "sensor spread code": 12.74,
    "sensor straight": 67.78,
    "sensor total code": 32.52,
    "sensor trend code": 36.81,
    "sensor unlike code": 58.0,
    "skip": 8.01,
    "stand-in": 7.53,
    "step": 2.2,
    "straight": 28.33,
    "straight of one sum": -2.23,
    "straight sum": 12.29,
    "table code": 322.32,
    "term of 2": 0.02,
    "term of 4": 0.01,
    "wide floor": 13.38,
    "window code": 314.54,
}
INSTRUCTIONS: dict[str, float] = {
    "byte test": 9.18,
    "clamped key": 7.11,
    "constants": 10.58,
    "copy": 8.03,
    "cut": 15.2,
    "double column": 58.8,
    "double range": 8.08,
    "double test": 12.27,
    "far key": 1.89,
    "first sum": 27.25,
    "float key": 11.94,
    "float32 column": 40.27,
    "float32 range": 0.19,
    "float32 test": 12.22,
    "fused gate": 13.74,
    "gate": 13.78,
    "integer column": 33.74,
    "integer test": 14.72,
    "loop of one sum": 6.47,
    "loop sum": 14.02,
    "mixed packed term": 29.7,
    "mixed straight term": 10.51,
    "mixed straight term of two sums": 9.66,
    "mixed whole term": 24.63,
    "narrow signed key": 0.7,
    "plain key": 3.29,
    "plain packed loop": 30.09,
    "plain packed term": 23.33,
    "plain straight term": 4.67,
    "plain straight term of two sums": 2.54,
    "plain whole loop": 23.43,
    "plain whole term": 15.3,
    "plain wide loop term": 0.22,
    "plain wide straight term": 0.25,
    "position": 63.18,
    "program": 46.14,
    "result": 16.35,
    "run of fused": 44.29,
    "run of gate": 42.46,
    "run of sum": 46.47,
    "run of table": 45.07,
    "run of vote": 40.65,
    "second half": 4,
    "sensor above feature": 14.87,
    "sensor agreement feature": 47.95,
    "sensor centre feature": 36.1,
    "sensor crossings feature": 52.18,
    "sensor dip feature": 8.52,
    "sensor distance reading": 10.2,
    "sensor division": 138.9,
    "sensor far reading": 2.04,
    "sensor farthest reading": 9.18,
    "sensor feature": 30.85,
    "sensor flip reading": 1.02,
    "sensor key byte": 7.03,
    "sensor loop": 29.92,
    "sensor mask reading": 2.04,
    "sensor motion feature": 18.08,
    "sensor peak feature": 28.9,
    "sensor program": 56.88,
    "sensor range feature": 13.11,
    "sensor spread feature": 6.98,
    "sensor straight": -1.15,
    "sensor test": 17.8,
    "sensor total reading": 5.1,
    "sensor trend feature": 55.43,
    "sensor unlike reading": 11.22,
    "skip": 1.43,
    "stand-in": 2.2,
    "step": 1.09,
    "straight": 13.92,
    "straight of one sum": -2.6,
    "straight sum": 4.22,
    "table of 3": 31.09,
    "table of 4": 35.87,
    "table of 5": 43.06,
    "table of 6": 50.25,
    "tap": 37.5,
    "term of 3": 5.08,
    "term of 4": 9.41,
    "term of 5": 13.43,
    "term of 6": 17.47,
    "vote": 7.93,
    "wide floor": 3.43,
    "wide term": 0.13,
    "window code": 582.53,
}
_FRAMES = {"program": 200, "loop": 104, "straight": 56}
_FEATURE_FRAMES = {"program": 0, "loop": 56, "straight": 80}


def priced(parts: Counter[str], rates: dict[str, float]) -> int:
    return int(np.ceil(sum(count * rates.get(part, 0) for part, count in parts.items())))


def ram(plan: CPlan) -> int:
    """The workspace and the stack."""
    sums = 0 if plan.form == "program" else len(plan.circuit.head.target)
    keys = len(plan.tests) if plan.form == "straight" else 0
    features = _FEATURE_FRAMES[plan.form] + 2 * len(plan.sensor.channels) if plan.sensor else 0
    return plan.workspace + _FRAMES[plan.form] + 4 * (sums + keys) + features


def c_parts(plan: CPlan) -> Counter[str]:
    """How often each part is there, or runs."""
    parts = Counter({plan.form: 1})
    if plan.form == "program":
        parts += _program_parts(plan.circuit.c_program)
    else:
        parts += _term_parts(plan)
    if plan.form == "straight":
        parts += _straight_parts(plan)
    elif not plan.sensor:
        parts += _encoder_parts(plan)
    return parts + c_feature_parts(plan) if plan.sensor else parts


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
            f"{kind} test": rising + ranges,
            f"{kind} range": ranges,
            # A double's lower half is compared only where the upper halves are equal, which samples seldom show.
            "second half": (rising + ranges) * (size == 8),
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
    # Numbers that no instruction holds: wide entries with their masks, and the biases of unrolled sums.
    wide = int(((entries.bias < -255) | (entries.bias > 255)).sum()) * (form == "straight" or sums <= 2)
    parts.update({"step": wide + 3 * (entries.width > 8 and entries.has_sums) * terms, "data": 4 * wide})
    parts[f"plain wide {form} term"] = (entries.width > 8 and not entries.has_sums) * terms
    parts[f"{form} of one sum"] = sums == 1
    parts["number loop"] = form == "loop" and plan.circuit.head.target.kind != "classes"
    # Two sums stay in registers, unless the entries choose between them.
    parts["step"] += 5 * (form == "straight" and sums <= 2 and entries.has_sums)
    if form == "straight":
        return parts + Counter({f"{kind} straight term" + " of two sums" * (sums <= 2): terms})
    kind = f"{kind} {'packed' if entries.width < 8 else 'whole'}"
    parts["data"] += plan.places.nbytes + plan.ends.nbytes + 4 * sums * (sums > 2)
    parts.update({f"{kind} loop": 1, f"{kind} term": terms, "first sum": len(plan.ends), "runs": len(plan.ends) > 1})
    parts.update(
        {
            f"term of {max(plan.places.shape[1], 2)}": terms,
            "wide term": terms * (plan.places.itemsize > 1),
            "fan-in": plan.places.shape[1],
        }
    )
    return parts


def _straight_parts(plan: CPlan) -> Counter[str]:
    (keys, wires), parts = plan.keys_and_wires, Counter[str]()
    for key in [] if plan.sensor else keys:
        parts[{"value": "plain key", "key": "float key"}.get(key.kind, "clamped key")] += 1
        parts["stand-in"] += key.missing is not None and key.kind != "key"
        parts["skip"] += (key.skip > 0) * (1 + (key.skip * plan.kind.dtype.itemsize > 255))
        parts["narrow signed key"] += plan.kind.name in ("int8", "int16")
        parts["wide floor"] += not 0 <= key.floor < 256
    steps = 3 * plan.places.size + len(plan.constants) + sum(wires[place].less > 0 for place in plan.places.ravel())
    parts.update({"step": steps, "data": 4 * len(plan.constants), "constants": bool(plan.constants)})
    # Further up a large array, the compiler addresses a key in several steps.
    parts["far key"] = max(len(keys) - 64, 0) + sum(wires[place].key >= 64 for place in plan.places.ravel())
    return parts
