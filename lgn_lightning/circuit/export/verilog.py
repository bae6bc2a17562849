"""A circuit as a synthesizable Verilog-2001 module with vote counting and argmax, and its test bench."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from ...checks import whole_number
from ..circuit import Circuit
from ..netlist import Netlist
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


def _gates(module: _Module, netlist: Netlist) -> list[_Value]:
    signals = [_constant(0), *(_Value(f"bits[{index}]", 1, 0) for index in range(netlist.inputs))]
    for is_xor, a, b in zip(netlist.is_xor.tolist(), *netlist.operands.tolist(), strict=True):
        expression = f"{'~' * (a & 1)}{{}} {'^' if is_xor else '&'} {'~' * (b & 1)}{{}}"
        signals.append(module.wire(expression, 1, signals[a >> 1], signals[b >> 1]))
    return signals


def _count(module: _Module, signals: list[_Value], literals: list[int], bias: int) -> _Value:
    # Early voters are added first. `!` keeps an inverted voter one bit wide inside a wider sum.
    literals = sorted(literals, key=lambda literal: signals[literal >> 1].level)
    sums = []
    for start in range(0, len(literals), 3):
        three = literals[start : start + 3]
        expression = " + ".join("!" * (literal & 1) + "{}" for literal in three)
        sums.append(module.wire(expression, len(three), *(signals[literal >> 1] for literal in three)))
    sums += [_constant(bias)] * (bias > 0 or not sums)
    return _tree(sums, lambda a, b: module.wire("{} + {}", a.most + b.most, a, b))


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
    signals = _gates(module, netlist)
    counts = [
        _count(module, signals, netlist.live_votes(i).tolist(), bias) for i, bias in enumerate(netlist.bias.tolist())
    ]
    winner = _argmax(module, counts)
    latency = module.cycle(max(value.level for value in (winner, *counts))) + 1 if pipeline else 0
    vote_bits = _width(netlist.votes.shape[1])

    prepared = encoding.random_rows(whole_number("test_vectors", test_vectors, most=2**16))
    votes, winners = circuit.run(prepared)
    vectors = [
        (_words(bits), _words(row[:, None] >> np.arange(vote_bits) & 1), expected)
        for bits, row, expected in zip(encoding.expand(prepared).numpy(), votes.numpy(), winners.tolist(), strict=True)
    ]
    values = {
        "name": prefix,
        "circuit": circuit,
        "encoding": encoding,
        "gates": len(netlist.is_xor),
        "latency": latency,
        "vote_bits": vote_bits,
        "class_bits": _width(len(counts) - 1),
        "winner": module.delayed(winner, latency),
        "counts": [module.delayed(count, latency) for count in counts],
        "vectors": vectors,
    }
    body = "\n  ".join(module.lines)
    return {f"{prefix}.v": render("model.v", body=body, **values), f"{prefix}_tb.v": render("model_tb.v", **values)}


def _words(bits: np.ndarray) -> str:
    """A concatenation of short literals, bit 0 last: simulators limit the length of a token."""
    packed = np.packbits(bits.ravel().astype(bool), bitorder="little")
    parts = [packed[start : start + 32] for start in range(0, len(packed), 32)]
    return "{" + ", ".join(f"{8 * len(part)}'h{part[::-1].tobytes().hex()}" for part in reversed(parts)) + "}"
