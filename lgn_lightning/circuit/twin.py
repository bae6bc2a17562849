"""The interpreter in NumPy. It defines what the engines must compute, and runs where there is no compiler."""

import numpy as np

from .encodings import Encoding
from .program import FEWEST_TABLE_INPUTS, TABLE_PIECE_BITS, Op, Program, table_pieces

_BYTES = 2**24


def run(program: Program, encoding: Encoding, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    step = max(1, _BYTES // program.slots)
    starts = range(0, max(len(rows), 1), step)
    votes = np.concatenate([_votes(program, encoding.expand(rows[start : start + step]).T) for start in starts])
    return votes, votes.argmax(1).astype(np.int32)


def _votes(program: Program, bits: np.ndarray) -> np.ndarray:
    slots = np.empty((program.slots, bits.shape[1]), bool)
    slots[: len(bits)] = bits
    votes = np.zeros((len(program.bias), bits.shape[1]), np.int32)
    operands, current = program.operands.astype(np.int64), 0
    for code, count in program.runs.tolist():
        fan_in = code - Op.TABLE + FEWEST_TABLE_INPUTS
        width = fan_in + 1 + table_pieces(fan_in) if code >= Op.TABLE else 1 if code >= Op.COUNT else 3 + (code >= 4)
        at, operands = operands[: count * width].reshape(count, width).T, operands[count * width :]
        if code >= Op.TABLE:
            piece, bit = np.divmod(sum(slots[at[index]] << index for index in range(fan_in)), TABLE_PIECE_BITS)
            slots[at[fan_in]] = np.take_along_axis(at[fan_in + 1 :].T, piece, 1) >> bit & 1
        elif code == Op.CLOSE:
            current += 1
        elif code == Op.DOUBLE:
            votes[current] *= 2
        elif code >= Op.COUNT:
            votes[current] += (slots[at[0]] ^ (code == Op.COUNT_INVERTED)).sum(0)
        else:
            outer, inner = divmod(code, 4)
            value = _combine(inner, slots[at[0]], slots[at[1]])
            if outer:
                c = slots[at[2]]
                value = c & ~value if outer == 3 else _combine(outer - 1 - (outer > 3), value, c)
            slots[at[-1]] = value
    return votes.T + program.bias


def _combine(inner: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a & b if inner == 0 else a & ~b if inner == 1 else ~(a | b) if inner == 2 else a ^ b
