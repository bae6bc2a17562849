"""Collects the logic of a Verilog module, and cuts it into pipeline stages of equal depth."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

GATE, LUT, CHAIN = 1, 2, 4
"""Delays: of a two-input gate, of a lookup table, and of an adder or a comparator."""
LUT_INPUTS = 6


class Value(NamedTuple):
    text: str
    bits: int = 1
    is_constant: bool = False
    is_inverted: bool = False
    """The inverse is taken where it is read, so that it costs nothing."""

    def __invert__(self) -> "Value":
        return self._replace(is_inverted=not self.is_inverted)


def constant(number: int, bits: int = 1) -> Value:
    return Value(f"{bits}'d{number}", bits, True)


@lru_cache(2**12)
def _expression(table: int, inputs: int) -> str:
    """Spelled out, since Yosys takes several times as long over an indexed constant."""
    if table in (0, 2**2**inputs - 1):
        return f"1'b{table & 1}"
    full, last = 2**2 ** (inputs - 1) - 1, f"{{{inputs - 1}}}"
    low, high = table & full, table >> 2 ** (inputs - 1)
    if_low, if_high = _expression(low, inputs - 1), _expression(high, inputs - 1)
    special = {
        (low, full ^ low): f"({last} ^ {if_low})",
        (0, high): f"({last} & {if_high})",
        (low, 0): f"(~{last} & {if_low})",
        (full, high): f"(~{last} | {if_high})",
        (low, full): f"({last} | {if_low})",
        (0, full): last,
        (full, 0): f"~{last}",
        (low, low): if_low,
    }
    return special.get((low, high), f"({last} ? {if_high} : {if_low})")


class _Wire(NamedTuple):
    value: Value
    expression: str
    operands: Sequence[Value]
    delay: int


class Module:
    def __init__(self) -> None:
        self._wires: list[_Wire] = []
        self._known: dict[tuple[str, tuple[Value, ...]], Value] = {}

    def wire(self, expression: str, bits: int, delay: int, *operands: Value) -> Value:
        """`expression` is a format string of the operands."""
        fresh = Value(f"w{len(self._wires)}", bits)
        if (value := self._known.setdefault((expression, operands), fresh)) is fresh:
            self._wires.append(_Wire(value, expression, operands, delay))
        return value

    def keep_only(self, outputs: Sequence[Value]) -> list[int]:
        """Drops the wires that these do not depend on. Returns how many operands each other wire with logic has."""
        needed, kept = {one.text for one in outputs}, []
        for wire in reversed(self._wires):
            if wire.value.text in needed:
                needed.update(one.text for one in wire.operands)
                kept.append(wire)
        self._wires = kept[::-1]
        return [sum(one.bits for one in wire.operands if not one.is_constant) for wire in kept if wire.delay]

    def lookup(self, table: int, inputs: Sequence[Value]) -> Value:
        """Bit c of the table, where input i carries bit i of c."""
        return self.wire(_expression(table, len(inputs)), 1, LUT, *inputs)

    def joined(self, bits: Sequence[Value]) -> Value:
        """The lowest bit comes first."""
        return self.wire("{{" + ", ".join(["{}"] * len(bits)) + "}}", len(bits), 0, *reversed(bits))

    def _cycles(self, most: float) -> dict[str, int]:
        """Each wire's clock cycle, if no path within one is longer than this."""
        times: dict[str, tuple[int, int]] = {}
        for wire in self._wires:
            cycle, delay = max((times.get(one.text, (0, 0)) for one in wire.operands), default=(0, 0))
            is_late = delay and wire.delay and delay + wire.delay > most
            times[wire.value.text] = (cycle + 1, wire.delay) if is_late else (cycle, delay + wire.delay)
        return {name: cycle for name, (cycle, _) in times.items()}

    def _balanced_cycles(self, levels: int) -> dict[str, int]:
        """With the shortest paths that take no more cycles."""
        low, high = 0, levels * LUT
        best = self._cycles(high)
        while high - low > 1:
            cycles = self._cycles(middle := (low + high) // 2)
            if max(cycles.values(), default=0) == max(best.values(), default=0):
                best, high = cycles, middle
            else:
                low = middle
        return best

    def write(self, outputs: Sequence[Value], levels: int, on_edge: str) -> tuple[list[str], list[str], int]:
        """Its statements, the text of each output, and its latency.

        Args:
            outputs: They all leave through the last register.
            levels: Of lookup tables between registers, or 0 for no registers.
            on_edge: What stands before an assignment to a register.
        """
        self.keep_only(outputs)
        cycles = self._balanced_cycles(levels) if levels else {}
        lines = []
        registers: dict[tuple[str, int], str] = {}

        def delayed(value: Value, cycle: int) -> str:
            text = value.text
            for step in range(cycles.get(text, 0), 0 if value.is_constant else cycle):
                if (value.text, step) not in registers:
                    name = registers[value.text, step] = f"r{len(registers)}"
                    lines.append(f"reg {_range(value)}{name}; {on_edge} {name} <= {text};")
                text = registers[value.text, step]
            return f"(~{text})" if value.is_inverted else text

        for wire in self._wires:
            texts = [delayed(operand, cycles.get(wire.value.text, 0)) for operand in wire.operands]
            lines.append(f"wire {_range(wire.value)}{wire.value.text} = {wire.expression.format(*texts)};")
        latency = max((cycles.get(one.text, 0) for one in outputs), default=0) + 1 if levels else 0
        return lines, [delayed(one, latency) for one in outputs], latency


def _range(value: Value) -> str:
    return f"[{value.bits - 1}:0] " if value.bits > 1 else ""
