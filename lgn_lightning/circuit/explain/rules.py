"""A circuit as Boolean rules in the user's feature names."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ..circuit import Circuit

MOST_GATES = 5000
_LONGEST_INLINE = 160


class _Term(NamedTuple):
    text: str
    operator: str = ""

    def inside(self, operator: str) -> str:
        return self.text if self.operator in ("", operator) else f"({self.text})"


def printable(value: object) -> str:
    """On one line, and with no control characters for a terminal to obey."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(value))


def _joined(operator: str, a: _Term, b: _Term) -> _Term:
    return _Term(f"{a.inside(operator)} {operator} {b.inside(operator)}", operator)


def write(circuit: Circuit) -> str:
    netlist = circuit.netlist
    if len(netlist.is_xor) > MOST_GATES:
        raise ValueError(
            f"rules are written for up to {MOST_GATES:,} gates, and this circuit has {len(netlist.is_xor):,}"
        )
    literals = np.concatenate([netlist.operands.ravel(), np.unique(netlist.votes)])
    readers = np.bincount(literals >> 1, minlength=netlist.signals)
    terms: dict[int, _Term] = {}
    for signal in (np.flatnonzero(readers[1 : netlist.first_node]) + 1).tolist():
        name = f"[{printable(circuit.encoding.bit_name(signal - 1))}]"
        terms[2 * signal], terms[2 * signal + 1] = _Term(name), _Term(f"not {name}")
    definitions: list[str] = []
    for signal, (is_xor, a, b) in enumerate(zip(netlist.is_xor, *netlist.operands, strict=True), netlist.first_node):
        if is_xor:
            true, false = _joined("xor", terms[a], terms[b]), _joined("xor", terms[a ^ 1], terms[b])
        else:
            true, false = _joined("and", terms[a], terms[b]), _joined("or", terms[a ^ 1], terms[b ^ 1])
        if len(true.text) > (_LONGEST_INLINE // 2 if readers[signal] > 1 else _LONGEST_INLINE):
            name = f"t{len(definitions) + 1}"
            definitions.append(f"  {name} = {true.text}")
            true, false = _Term(name), _Term(f"not {name}")
        terms[2 * signal], terms[2 * signal + 1] = true, false

    lines = ["The class with the most votes wins; a tie goes to the first."]
    for index, label in enumerate(circuit.classes):
        lines += ["", f"Class {printable(label)} starts with {netlist.bias[index]} votes, and gets"]
        votes = Counter(terms[literal].text for literal in netlist.live_votes(index))
        ordered = sorted(votes.items(), key=lambda rule: (-rule[1], len(rule[0])))
        lines += [f"  +{count} if {text}" for text, count in ordered] or ["  no more"]
    return "\n".join([*lines, *(["", "where", *definitions] if definitions else []), ""])
