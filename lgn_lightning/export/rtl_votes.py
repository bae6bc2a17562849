"""A netlist's nodes, the compressor trees that count their votes, and the choice of the winner."""

from collections.abc import Iterator, Sequence
from functools import cache

from ..circuit import Head
from ..circuit.netlist import Netlist
from .rtl import CHAIN, GATE, LUT, LUT_INPUTS, Module, Value, constant

_GATES = [[[f"{a}{{}} {gate} {b}{{}}" for b in ("", "~")] for a in ("", "~")] for gate in "&^"]


def vote_bits(head: Head) -> int:
    least, most = head.bounds
    return max(most.bit_length(), 1) if least >= 0 else max(most, ~least).bit_length() + 1


def class_bits(head: Head) -> int:
    return max((len(head.target) - 1).bit_length(), 1)


def votes_and_winner(module: Module, netlist: Netlist, head: Head, bits: Sequence[Value]) -> list[Value]:
    """Each sum, and last the index of the largest."""
    signals, width, sums = _nodes(module, netlist, bits), vote_bits(head), []
    for index, bias in enumerate(netlist.bias.tolist()):
        planes = [plane.tolist() for plane in netlist.planes(index)[:width]]
        columns = [
            [~signals[one >> 1] if one & 1 else signals[one >> 1] for one in sorted(plane)]
            for plane in planes + [[]] * (width - len(planes))
        ]
        # A negative bias wraps round, as two's complement does.
        sums.append(_add_up(module, [[constant(1)] * (bias >> place & 1) + one for place, one in enumerate(columns)]))
    return [*sums, _winner(module, sums, class_bits(head), head.bounds[0] < 0)]


def _nodes(module: Module, netlist: Netlist, bits: Sequence[Value]) -> list[Value]:
    signals = [constant(0), *bits]
    columns = netlist.is_xor.tolist(), netlist.tables.tolist(), *netlist.operands.tolist()
    for is_xor, table, a, b, *others in zip(*columns, strict=True):
        if table:
            signals.append(module.lookup(table, [signals[literal >> 1] for literal in (a, b, *others) if literal]))
        else:
            signals.append(module.wire(_GATES[is_xor][a & 1][b & 1], 1, GATE, signals[a >> 1], signals[b >> 1]))
    return signals


def _counters(heights: Sequence[int]) -> list[tuple[int, int, int]]:
    """One level of a compressor tree: each counter's place, and the bits that it takes there and from the next place.

    A full counter removes a bit for each lookup table that it costs, so a smaller one is used only where none fits.
    """
    left, chosen = [*heights, 0], []
    for place in range(len(heights)):
        chosen += [(place, LUT_INPUTS, 0)] * (left[place] // LUT_INPUTS)
        left[place] %= LUT_INPUTS
        if left[place] == LUT_INPUTS - 1 and left[place + 1]:
            chosen.append((place, LUT_INPUTS - 1, 1))
            left[place], left[place + 1] = 0, left[place + 1] - 1
    for place in range(len(heights) if max(heights) < LUT_INPUTS else 0):
        if left[place] > 2 + (place == 0):
            taken = min(left[place + 1], (7 - left[place]) // 2) * (left[place] > 3 or left[place + 1] > 1)
            chosen.append((place, left[place], taken))
            left[place + 1] -= taken
    return chosen


def counter_levels(heights: list[int]) -> Iterator[tuple[list[int], list[tuple[int, int, int]]]]:
    """The bits in each binary place before each level, and its counters. The last has none, and goes to an adder."""
    while level := _counters(heights):
        yield heights, level
        heights = [*heights]
        for place, ones, twos in level:
            for step, taken in zip(
                range(len(heights) - place), [ones, twos, 0][: len(counter_tables(ones, twos))], strict=False
            ):
                heights[place + step] += 1 - taken
    yield heights, []


@cache
def counter_tables(ones: int, twos: int) -> list[int]:
    """One for each bit of the count."""
    totals = [(cell % 2**ones).bit_count() + 2 * (cell >> ones).bit_count() for cell in range(2 ** (ones + twos))]
    places = range(max(totals).bit_length())
    return [sum((total >> place & 1) << cell for cell, total in enumerate(totals)) for place in places]


def _add_up(module: Module, columns: list[list[Value]]) -> Value:
    """`columns` holds the bits of each binary place."""
    for _, level in counter_levels(list(map(len, columns))):
        results: list[list[Value]] = [[] for _ in columns]
        waiting = [iter(column) for column in columns]
        for place, ones, twos in level:
            inputs = [next(waiting[place + (index >= ones)]) for index in range(ones + twos)]
            for column, table in zip(results[place:], counter_tables(ones, twos), strict=False):
                column.append(module.lookup(table, inputs))
        columns = [[*rest, *new] for rest, new in zip(waiting, results, strict=True)]
    zero = constant(0)
    a, b = (module.joined([[*column, zero, zero][row] for column in columns]) for row in range(2))
    # The lowest place may hold a third bit, as the adder's carry.
    return module.wire("{} + {} + {}", len(columns), CHAIN, a, b, module.joined([[*columns[0], zero, zero, zero][2]]))


def _winner(module: Module, sums: list[Value], bits: int, is_signed: bool) -> Value:
    leaders = [(total, constant(index, bits)) for index, total in enumerate(sums)]
    while len(leaders) > 1:
        winners = []
        for first, second in zip(leaders[::2], leaders[1::2], strict=False):
            leads = module.wire("$signed({}) > $signed({})" if is_signed else "{} > {}", 1, CHAIN, second[0], first[0])
            total, index = (
                module.wire("{} ? {} : {}", a.bits, LUT, leads, b, a) for a, b in zip(first, second, strict=True)
            )
            winners.append((total, index))
        leaders = winners + leaders[len(leaders) & ~1 :]
    return leaders[0][1]
