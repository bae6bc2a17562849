"""Collects the logic of a Verilog module, and cuts it into pipeline stages of equal depth."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import count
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
    number: int = -1
    """Among the module's wires, if it is one."""

    def __invert__(self) -> "Value":
        return Value(self.text, self.bits, self.is_constant, not self.is_inverted, self.number)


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
        number = len(self._wires)
        fresh = Value(f"w{number}", bits, False, False, number)
        if (value := self._known.setdefault((expression, operands), fresh)) is fresh:
            self._wires.append(_Wire(value, expression, operands, delay))
        return value

    def _needed_by(self, outputs: Sequence[Value]) -> list[_Wire]:
        is_needed, kept = self._by_number(False), []
        for one in outputs:
            is_needed[one.number] = True
        for number in reversed(range(len(self._wires))):
            if is_needed[number]:
                kept.append(wire := self._wires[number])
                for one in wire.operands:
                    is_needed[one.number] = True
        return kept[::-1]

    def _by_number[Item](self, item: Item) -> list[Item]:
        """The last is for the values that are no wires."""
        return [item] * (len(self._wires) + 1)

    def fan_ins(self, outputs: Sequence[Value]) -> list[int]:
        """Of each wire with logic that these depend on."""
        wires = self._needed_by(outputs)
        return [sum(one.bits for one in wire.operands if not one.is_constant) for wire in wires if wire.delay]

    def lookup(self, table: int, inputs: Sequence[Value]) -> Value:
        """Bit c of the table, where input i carries bit i of c."""
        return self.wire(_expression(table, len(inputs)), 1, LUT, *inputs)

    def joined(self, bits: Sequence[Value]) -> Value:
        """The lowest bit comes first."""
        return self.wire("{{" + ", ".join(["{}"] * len(bits)) + "}}", len(bits), 0, *reversed(bits))

    def _cycles(self, wires: list[_Wire], most: int) -> list[int]:
        """Each wire's clock cycle, if no path within one is longer than this."""
        times, period = self._by_number(0), most + CHAIN + 1  # a time is cycle * period + delay
        for value, _, operands, own in wires:
            time = 0
            for one in operands:
                if times[one.number] > time:
                    time = times[one.number]
            delay = time % period
            times[value.number] = time + own + (period - delay if delay and own and delay + own > most else 0)
        return [time // period for time in times]

    def _balanced_cycles(self, wires: list[_Wire], levels: int) -> list[int]:
        """With the shortest paths that take no more cycles."""
        low, high = 0, levels * LUT
        best = self._cycles(wires, high)
        while high - low > 1:
            cycles = self._cycles(wires, middle := (low + high) // 2)
            if max(cycles) == max(best):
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
        wires = self._needed_by(outputs)
        cycles = self._balanced_cycles(wires, levels) if levels else self._by_number(0)
        lines = []
        registers: dict[str, list[str]] = {}

        def delayed(value: Value, cycle: int) -> str:
            text, _, is_constant, is_inverted, number = value
            if (steps := cycle - cycles[number]) and not is_constant:
                names = registers.setdefault(text, [text])
                while len(names) <= steps:
                    names.append(f"r{next(numbers)}")
                    lines.append(f"reg {_range(value)}{names[-1]}; {on_edge} {names[-1]} <= {names[-2]};")
                text = names[steps]
            return f"(~{text})" if is_inverted else text

        numbers = count()
        for value, expression, operands, _ in wires:
            cycle = cycles[value.number]
            logic = expression.format(*[delayed(operand, cycle) for operand in operands])
            lines.append(f"wire {_range(value)}{value.text} = {logic};")
        latency = max((cycles[one.number] for one in outputs), default=0) + 1 if levels else 0
        return lines, [delayed(one, latency) for one in outputs], latency


def _range(value: Value) -> str:
    return f"[{value.bits - 1}:0] " if value.bits > 1 else ""
