"""A raw sample as the fields of a stream's word, and the comparators that turn those into a circuit's bits."""

import math
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

import numpy as np

from ..circuit.encodings import Column, Encoding, TableEncoding
from ..circuit.encodings.table import MISSING, UNSEEN
from .rtl import GATE, LUT, LUT_INPUTS, Module, Value, constant

_WIDEST_SPAN = (-(2**31), 2**31 - 1)


@dataclass(frozen=True)
class Field:
    """
    Attributes:
        bits, is_signed: Of its number.
        starts: The lowest number of each of the feature's bytes, and one more.
        decimals: The number is the value times ten to this power, rounded up.
        has_flag: One more bit lies above the number, and is 1 for an empty cell.
    """

    bits: int
    starts: tuple[int, ...]
    is_signed: bool = False
    decimals: int = 0
    has_flag: bool = False

    @property
    def width(self) -> int:
        return self.bits + self.has_flag

    def number(self, byte: int) -> int:
        """The highest that is sure to give this byte."""
        last = len(self.starts) - 2
        return self.starts[last] if byte >= last else self.starts[byte + 1] - 1

    def word(self, byte: int) -> int:
        return (byte == MISSING and self.has_flag) << self.bits | self.number(byte) % 2**self.bits

    def limits(self, low: int, high: int) -> list[int]:
        """A bit is 1 from the first on and below any second, if the word counts up from its lowest number."""
        offset = (self.is_signed << self.bits >> 1) + (self.has_flag << self.bits)
        limits = [self.starts[low] + offset, self.starts[min(high + 1, len(self.starts) - 1)] + offset]
        return [limit for limit in limits if limit < 2**self.width]


def _column_field(column: Column, read: list[int]) -> Field:
    """`read` are the thresholds that are."""
    has_flag = column.missing == MISSING
    if column.kind == "category":
        bits = len(column.categories).bit_length()
        return Field(bits, (*range(len(column.categories) + 1), 2**bits), has_flag=has_flag)
    exact = [Decimal(repr(threshold)).normalize() for threshold in column.thresholds]
    decimals = 0 if column.whole else max([0, *(-int(exact[index].as_tuple().exponent) for index in read)])
    starts = [math.floor(Fraction(threshold) * 10**decimals) + 1 for threshold in exact]
    ends = [end * 10**decimals for end in column.span or _WIDEST_SPAN]
    least, most = min([ends[0], *(start - 1 for start in starts)]), max([ends[1], *starts, 1])
    bits = most.bit_length() if least >= 0 else max(most, ~least).bit_length() + 1
    lowest = -(least < 0) << bits - 1
    return Field(bits, (lowest, *starts, lowest + 2**bits), least < 0, decimals, has_flag)


def fields_of(encoding: Encoding, read: np.ndarray) -> list[Field]:
    """One for each feature. `read` are the bits that the circuit reads."""
    if not isinstance(encoding, TableEncoding):
        bits = getattr(encoding, "max_value", 1).bit_length()
        return [Field(bits, tuple(range(2**bits + 1)))] * encoding.features
    thresholds: list[list[int]] = [[] for _ in encoding.columns]
    for index, low, high in encoding.tests[read].tolist():
        thresholds[index] += [one for one in (low - 1, high) if 0 <= one < len(encoding.columns[index].thresholds)]
    return list(map(_column_field, encoding.columns, thresholds))


def _at_least(module: Module, word: list[Value], limit: int) -> Value:
    """A chain of LUTs: the first takes six bits, and each later one five more."""
    if not limit:
        return constant(1)
    place, result = (limit & -limit).bit_length() - 1, []  # type: ignore[var-annotated]
    while own := word[place : place + LUT_INPUTS - len(result)]:
        # The lower bits' answer comes in as the lowest bit, and settles a draw.
        bar = (limit >> place) % 2 ** len(own) << len(result) | len(result)
        result, place = [module.lookup(2**2 ** len(result + own) - 2**bar, result + own)], place + len(own)
    return result[0]


def input_bits(module: Module, port: str, encoding: Encoding, fields: list[Field], read: np.ndarray) -> list[Value]:
    bits, offsets = [constant(0)] * encoding.bits, np.cumsum([0, *(field.width for field in fields)]).tolist()
    words: dict[int, list[Value]] = {}
    for bit, (index, low, high) in zip(read.tolist(), encoding.tests[read].tolist(), strict=True):
        field = fields[index]
        if index not in words:
            words[index] = word = [Value(f"{port}[{offsets[index] + place}]") for place in range(field.width)]
            for place in [field.bits - 1] * field.is_signed + [field.bits] * field.has_flag:
                word[place] = ~word[place]
        word = words[index]
        if low > UNSEEN and field.has_flag:
            bits[bit] = ~word[-1]
        elif len(limits := field.limits(low, high)) == 2 and limits[1] - limits[0] == 1:
            bits[bit] = module.wire("{} == {}", 1, LUT, module.joined(word), constant(limits[0], len(word)))
        elif limits:
            sides = [_at_least(module, word, limit) for limit in limits]
            bits[bit] = module.wire("{} & ~{}", 1, GATE, *sides) if len(sides) == 2 else sides[0]
    return bits
