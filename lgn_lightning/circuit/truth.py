"""Truth tables spelled out as bool [tables, entries], where entry c is the output if input i carries bit i of c."""

import numpy as np


def unpack(tables: np.ndarray, fan_in: int) -> np.ndarray:
    """Entry c is bit c."""
    octets = np.ascontiguousarray(tables, "<u8").view(np.uint8).reshape(-1, 8)
    return np.unpackbits(octets, 1, 2**fan_in, "little").view(bool)


def pack(entries: np.ndarray) -> np.ndarray:
    return (entries.astype(np.uint64) << np.arange(entries.shape[1], dtype=np.uint64)).sum(1, np.uint64)


def reduce(tables: np.ndarray, literals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A stage's tables over the literals [fan-in, tables], as entries over only the signals that they depend on.

    Those come in rising order, without inversions or repeats, and with zeros after them: at least two rows in all.
    """
    # A stage counts from the most significant bit, and from its last wire.
    entries = unpack(tables, len(literals))[:, ::-1]
    entries, signals = _rebase(entries, np.pad(literals[::-1], [(0, int(len(literals) < 2)), (0, 0)]))
    cells = np.arange(entries.shape[1])
    matters = np.stack([(entries != entries[:, cells ^ 1 << index]).any(1) for index in range(len(signals))])
    return _rebase(entries, 2 * signals * matters)


def _rebase(entries: np.ndarray, literals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    absent = np.iinfo(np.int64).max
    signals = np.sort(np.where(literals > 1, literals >> 1, absent), 0)
    signals[1:][signals[1:] == signals[:-1]] = absent
    signals.sort(0)
    cells, before = np.arange(2 ** len(literals), dtype=np.uint8), np.zeros((len(entries), 1), np.uint8)
    for index, literal in enumerate(literals):
        place = (signals == literal >> 1).argmax(0).astype(np.uint8)[:, None]
        before = before | ((cells >> place & (literal > 1)[:, None]) ^ (literal & 1).astype(np.uint8)[:, None]) << index
    return np.take_along_axis(entries, before, 1), np.where(signals == absent, 0, signals)
