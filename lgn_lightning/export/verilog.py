"""A circuit as a synthesizable Verilog-2001 module with vote counting and argmax, and its test bench."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from ..circuit import Circuit
from ..circuit.netlist import Netlist
from ..common.checks import whole_number
from .text import checked_prefix, render

T = TypeVar("T")


class _Value(NamedTuple):
    text: str
    most: int
    """The largest number that it can hold."""
    level: int
    """The levels of logic before it: 0 for an input, and -1 for a constant, which needs no delay."""


def _constant(number: int) -> _Value:
    return _Value(f"{_width(number)}'d{number}", number, -1)


def _width(most: int) -> int:
    return max(1, most.bit_length())


class _Module:
    """Collects statements. Each `pipeline` levels are one clock cycle, and a value is delayed until it is used."""

    def __init__(self, pipeline: int) -> None:
        self.pipeline = pipeline
        self.lines: list[str] = []
        self._registers: dict[tuple[str, int], str] = {}

    def cycle(self, level: int) -> int:
        return max(0, level - 1) // self.pipeline if self.pipeline else 0

    def delayed(self, value: _Value, cycle: int) -> str:
        text = value.text
        for step in range(self.cycle(value.level), cycle if value.level >= 0 else 0):
            if (value.text, step) not in self._registers:
                name = self._registers[value.text, step] = f"r{len(self.lines)}"
                self.lines.append(f"reg {_range(value.most)}{name}; always @(posedge clk) {name} <= {text};")
            text = self._registers[value.text, step]
        return text

    def constant(self, value: int, bits: int) -> str:
        name = f"t{len(self.lines)}"
        self.lines.append(f"localparam [{bits - 1}:0] {name} = {bits}'h{value:x};")
        return name

    def wire(self, expression: str, most: int, *operands: _Value) -> _Value:
        level = max(0, *(operand.level for operand in operands)) + 1
        texts = [self.delayed(operand, self.cycle(level)) for operand in operands]
        name = f"w{len(self.lines)}"
        self.lines.append(f"wire {_range(most)}{name} = {expression.format(*texts)};")
        return _Value(name, most, level)


def _range(most: int) -> str:
    return f"[{_width(most) - 1}:0] " if most > 1 else ""


def _tree(items: list[T], combine: Callable[[T, T], T]) -> T:
    while len(items) > 1:
        items = [combine(a, b) for a, b in zip(items[::2], items[1::2], strict=False)] + items[len(items) & ~1 :]
    return items[0]


def _nodes(module: _Module, netlist: Netlist) -> list[_Value]:
    signals = [_constant(0), *(_Value(f"bits[{index}]", 1, 0) for index in range(netlist.inputs))]
    columns = netlist.is_xor.tolist(), netlist.tables.tolist(), *netlist.operands.tolist()
    for is_xor, table, a, b, *others in zip(*columns, strict=True):
        if table:
            inputs = [signals[literal >> 1] for literal in reversed([a, b, *others]) if literal]
            name = module.constant(table, 2 ** len(inputs))
            signals.append(module.wire(name + "[{{" + ", ".join(["{}"] * len(inputs)) + "}}]", 1, *inputs))
        else:
            expression = f"{'~' * (a & 1)}{{}} {'^' if is_xor else '&'} {'~' * (b & 1)}{{}}"
            signals.append(module.wire(expression, 1, signals[a >> 1], signals[b >> 1]))
    return signals


def _sum(module: _Module, terms: list[_Value]) -> _Value:
    return _tree(terms, lambda a, b: module.wire("{} + {}", a.most + b.most, a, b))


def _count(module: _Module, signals: list[_Value], planes: list[np.ndarray], bias: int) -> _Value:
    terms = []
    for power, plane in enumerate(planes):
        # Early voters are added first. `!` keeps an inverted voter one bit wide inside a wider sum.
        literals, sums = sorted(plane.tolist(), key=lambda literal: signals[literal >> 1].level), []
        for start in range(0, len(literals), 3):
            three = literals[start : start + 3]
            expression = " + ".join("!" * (literal & 1) + "{}" for literal in three)
            sums.append(module.wire(expression, len(three), *(signals[literal >> 1] for literal in three)))
        if power and sums:
            total = _sum(module, sums)
            sums = [module.wire(f"{{}} << {power}", total.most << power, total)]
        terms += sums
    return _sum(module, terms + [_constant(bias)] * (bias > 0 or not terms))


def _argmax(module: _Module, counts: list[_Value]) -> _Value:
    def better(first: tuple[_Value, _Value], second: tuple[_Value, _Value]) -> tuple[_Value, _Value]:
        count, index = (
            module.wire("{} > {} ? {} : {}", max(a.most, b.most), second[0], first[0], b, a)
            for a, b in zip(first, second, strict=True)
        )
        return count, index

    return _tree([(count, _constant(index)) for index, count in enumerate(counts)], better)[1]


def verilog_files(circuit: Circuit, prefix: str = "model", pipeline: int = 0, test_vectors: int = 64) -> dict[str, str]:
    """The text of the module and of its test bench, by file name."""
    checked_prefix(prefix)
    netlist, encoding = circuit.netlist, circuit.encoding
    module = _Module(whole_number("pipeline", pipeline, 0))
    signals = _nodes(module, netlist)
    # All sums are raised alike until none is negative, compared, and lowered again on their way out.
    raised = max(0, -int(netlist.bias.min()))
    counts = [_count(module, signals, netlist.planes(i), bias + raised) for i, bias in enumerate(netlist.bias.tolist())]
    winner = _argmax(module, counts)
    latency = module.cycle(max(value.level for value in (winner, *counts))) + 1 if pipeline else 0
    least, most = circuit.head.bounds
    vote_bits = _width(most) if least >= 0 else max(most, ~least).bit_length() + 1

    prepared = encoding.random_rows(whole_number("test_vectors", test_vectors, most=2**16))
    votes, winners = circuit.run(prepared)
    vectors = [
        (_words(bits), _words(row[:, None] >> np.arange(vote_bits) & 1), expected)
        for bits, row, expected in zip(encoding.expand(prepared), votes, winners.tolist(), strict=True)
    ]
    values = {
        "name": prefix,
        "circuit": circuit,
        "encoding": encoding,
        "gates": netlist.nodes,
        "head": circuit.head,
        "signed": least < 0,
        "latency": latency,
        "vote_bits": vote_bits,
        "class_bits": _width(len(counts) - 1),
        "winner": module.delayed(winner, latency),
        "counts": [module.delayed(count, latency) + f" - {raised}" * (raised > 0) for count in counts],
        "vectors": vectors,
    }
    body = "\n  ".join(module.lines)
    return {f"{prefix}.v": render("model.v", body=body, **values), f"{prefix}_tb.v": render("model_tb.v", **values)}


def _words(bits: np.ndarray) -> str:
    """A concatenation of short literals, bit 0 last: simulators limit the length of a token."""
    packed = np.packbits(bits.ravel().astype(bool), bitorder="little")
    parts = [packed[start : start + 32] for start in range(0, len(packed), 32)]
    return "{" + ", ".join(f"{8 * len(part)}'h{part[::-1].tobytes().hex()}" for part in reversed(parts)) + "}"
