"""A circuit as Boolean rules in the user's feature names."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ..circuit import Circuit
from ..common.text import printable

MOST_GATES = 5000
_LONGEST_INLINE = 160
_MEANINGS = {
    "classes": ("The class with the most votes wins; a tie goes to the first.", "Class"),
    "labels": ("A label applies if its votes are above 0.", "Label"),
    "numbers": ("Each number follows from its votes.", "Number"),
}


class _Term(NamedTuple):
    text: str
    operator: str = ""

    def inside(self, operator: str) -> str:
        return self.text if self.operator in ("", operator) else f"({self.text})"


def _joined(operator: str, *terms: _Term) -> _Term:
    if len(terms) == 1:
        return terms[0]
    return _Term(f" {operator} ".join(term.inside(operator) for term in terms), operator)


def _cover(least: int, most: int, inputs: int) -> tuple[list[list[int]], int]:
    """An irredundant sum of products (Minato and Morreale) for a table between these two, and that table.

    A product lists its factors as 2 * input, plus 1 where that is inverted.
    """
    if least == 0 or most == (1 << 2**inputs) - 1:
        return ([[]], most) if least else ([], 0)
    half = 2 ** (inputs - 1)
    (least_1, least_0), (most_1, most_0) = divmod(least, 1 << half), divmod(most, 1 << half)
    off, table_0 = _cover(least_0 & ~most_1, most_0, inputs - 1)
    on, table_1 = _cover(least_1 & ~most_0, most_1, inputs - 1)
    either, table = _cover(least_0 & ~table_0 | least_1 & ~table_1, most_0 & most_1, inputs - 1)
    products = [[*product, 2 * inputs - 1] for product in off] + [[*product, 2 * inputs - 2] for product in on]
    return either + products, (table_0 | table) | (table_1 | table) << half


def _possible_entries(literals: list[int], circuit: Circuit) -> int:
    """As a table. An age cannot be above 60 and not above 30, so a rule need not say what would happen then."""
    encoding, entries = circuit.encoding, np.arange(2 ** len(literals))
    tests = {place: encoding.tests[(one >> 1) - 1] for place, one in enumerate(literals) if one >> 1 <= encoding.bits}
    possible = np.ones(len(entries), bool)
    for feature in {test[0] for test in tests.values()}:
        values = np.array(encoding.levels(feature))
        own = {place: test[1:] for place, test in tests.items() if test[0] == feature}
        patterns = sum(
            (((low <= values) & (values <= high)) ^ literals[place] & 1) << place for place, (low, high) in own.items()
        )
        possible &= np.isin(entries & sum(1 << place for place in own), patterns)
    return sum(1 << entry for entry in entries[possible].tolist())


def _table_term(table: int, possible: int, literals: list[int], terms: dict[int, _Term]) -> _Term:
    impossible = (1 << 2 ** len(literals)) - 1 - possible
    products = sorted(_cover(table & possible, table | impossible, len(literals))[0], key=len)
    if not (products and products[0]):
        return _Term(str(bool(products)))
    factors = ([terms[literals[factor >> 1] ^ factor & 1] for factor in product] for product in products)
    return _joined("or", *(_joined("and", *product) for product in factors))


def write(circuit: Circuit) -> str:
    netlist = circuit.netlist
    if netlist.nodes > MOST_GATES:
        raise ValueError(f"rules are written for up to {MOST_GATES:,} gates, and this circuit has {netlist.nodes:,}")
    literals = np.concatenate([netlist.operands.ravel(), np.unique(netlist.voters)])
    readers = np.bincount(literals >> 1, minlength=netlist.signals)
    read = set(literals.tolist())
    terms: dict[int, _Term] = {}
    for signal in (np.flatnonzero(readers[1 : netlist.first_node]) + 1).tolist():
        name = f"[{printable(circuit.encoding.bit_name(signal - 1))}]"
        terms[2 * signal], terms[2 * signal + 1] = _Term(name), _Term(f"not {name}")
    definitions: list[str] = []
    nodes = zip(netlist.is_xor, netlist.tables.tolist(), netlist.operands.T.tolist(), strict=True)
    for signal, (is_xor, table, operands) in enumerate(nodes, netlist.first_node):
        a, b, *_ = operands = [literal for literal in operands if literal]
        if table:
            inverse = (1 << 2 ** len(operands)) - 1 - table
            possible = _possible_entries(operands, circuit)
            true, false = (_table_term(one, possible, operands, terms) for one in (table, inverse))
        elif is_xor:
            true, false = _joined("xor", terms[a], terms[b]), _joined("xor", terms[a ^ 1], terms[b])
        else:
            true, false = _joined("and", terms[a], terms[b]), _joined("or", terms[a ^ 1], terms[b ^ 1])
        if max(len(true.text), len(false.text)) > (_LONGEST_INLINE // 2 if readers[signal] > 1 else _LONGEST_INLINE):
            name = f"t{len(definitions) + 1}"
            # Where it only votes against, it is the inverse that gets the name.
            is_inverted = 2 * signal not in read
            definitions.append(f"  {name} = {(false if is_inverted else true).text}")
            true, false = (_Term(name), _Term(f"not {name}"))[:: -1 if is_inverted else 1]
        terms[2 * signal], terms[2 * signal + 1] = true, false

    head = circuit.head
    meaning, noun = _MEANINGS[head.target.kind]
    lines = [meaning]
    for index, label in enumerate(circuit.classes):
        scale = f" (votes / {head.tau[index]:g} + {head.offset[index]:g})" * (head.target.kind == "numbers")
        lines += ["", f"{noun} {printable(label)}{scale} starts with {netlist.bias[index]} votes, and gets"]
        votes: Counter[str] = Counter()
        for literal, weight in zip(*netlist.votes(index), strict=True):
            votes[terms[literal].text] += weight
        ordered = sorted(votes.items(), key=lambda rule: (-rule[1], len(rule[0])))
        lines += [f"  +{count} if {text}" for text, count in ordered] or ["  no more"]
    return "\n".join([*lines, *(["", "where", *definitions] if definitions else []), ""])
