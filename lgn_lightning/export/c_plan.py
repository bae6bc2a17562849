"""What a circuit's C holds, in each of its forms. The templates write it out, and the cost model adds it up."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from ..circuit import Circuit
from ..circuit.deployment import FORMS
from ..circuit.encodings import SensorEncoding, TableEncoding
from ..circuit.encodings.table import UNSEEN
from ..circuit.terms import Terms
from ..common.checks import one_of
from .c_features import Records, bit_records, key_records
from .c_input import ColumnTests, InputType, column_tests, input_type_for
from .feature_keys import LAST_KEY

_MOST_STRAIGHT_KEYS, _MOST_STRAIGHT_TERMS, _MOST_STRAIGHT_SUMS, _MOST_TERM_TABLES = 200, 256, 32, 2**18
_REACH, _MOST_IMMEDIATE = 32, 255  # the offsets and the numbers that one Thumb instruction holds


def narrowest(values: np.ndarray) -> np.ndarray:
    return values.astype(np.min_scalar_type(int(values.max(initial=0))))


class Encoder(NamedTuple):
    """The arrays of `ops/runtime/table_rows.h`."""

    columns: list[tuple[int, int, int, int]]
    limits: list[int]


class Entries(NamedTuple):
    """An entry is `(sum - its term's first) << value_bits | value + zero`, in `width` bits of the `words`."""

    words: np.ndarray
    width: int
    value_bits: int
    zero: int
    has_sums: bool
    firsts: np.ndarray
    bias: np.ndarray


class Key(NamedTuple):
    """A column as straight code holds it: its value, or above a `floor` so that its limits are small, or its key."""

    kind: str
    floor: int = 0
    missing: int | None = None
    skip: int = 0
    """The pointer to the sample moves on so far, and the column then lies at the `offset`."""
    offset: int = 0


class Wire(NamedTuple):
    """It is 1 where `key - less` is at least `limit`."""

    key: int
    less: int
    limit: int
    is_inverted: bool


@dataclass(frozen=True, eq=False)
class CPlan:
    circuit: Circuit
    kind: InputType
    form: str

    @classmethod
    def of(cls, circuit: Circuit, input_type: str | None = None, form: str | None = None) -> "CPlan":
        kind = input_type_for(circuit.encoding, input_type or circuit.deployment.input_type)
        plan = cls(circuit, kind, one_of("form", form or circuit.deployment.form, FORMS))
        if form is None and plan.form == "straight" and plan.objection():
            plan = cls(circuit, kind, "loop")
        if objection := plan.objection():
            raise ValueError(f"the form {plan.form!r} {objection}")
        return plan

    def objection(self) -> str | None:
        first, *later = self.circuit.stages
        if self.form != "program" and (later or first.window or first.outputs > _MOST_TERM_TABLES):
            return f"is for one layer of up to {_MOST_TERM_TABLES:,} tables, such as refitting makes"
        if self.form == "straight":
            if self.kind.bits > 32:
                return "takes no doubles"
            if len(self.circuit.head.target) > _MOST_STRAIGHT_SUMS:
                return f"is for up to {_MOST_STRAIGHT_SUMS} {self.circuit.head.target.kind}"
            if len(self.terms) > _MOST_STRAIGHT_TERMS or len(self.tests) > _MOST_STRAIGHT_KEYS:
                return f"is for up to {_MOST_STRAIGHT_TERMS} sets of wires on {_MOST_STRAIGHT_KEYS} columns"
        return None

    @property
    def is_table(self) -> bool:
        return self.circuit.encoding.has_columns and not self.sensor

    @property
    def sensor(self) -> SensorEncoding | None:
        return encoding if isinstance(encoding := self.circuit.encoding, SensorEncoding) else None

    @property
    def inputs(self) -> int:
        """The values in a sample."""
        return self.sensor.window * len(self.sensor.channels) if self.sensor else self.circuit.encoding.features

    @property
    def last_key(self) -> int:
        return LAST_KEY if self.sensor else self.kind.last_key

    @cached_property
    def terms(self) -> Terms:
        """By their first sum. There is at least one."""
        terms = Terms.of(self.circuit.stages[0], self.circuit.head)
        arrays = terms.wires, terms.sums, terms.values
        order = terms.sums.min(1).argsort(kind="stable")
        wires, sums, values = (one[order] if len(terms) else np.pad(one, [(0, 1), (0, 0)]) for one in arrays)
        return Terms(wires, sums, values, terms.bias)

    @cached_property
    def bits(self) -> np.ndarray:
        """The input bits that it computes."""
        if self.form == "program":
            return self.circuit.c_bits
        is_sparse = self.circuit.encoding.has_columns or self.form == "straight"
        return np.unique(self.terms.wires) if is_sparse else np.arange(self.circuit.encoding.bits)

    @property
    def workspace(self) -> int:
        return self.circuit.c_program.slots if self.form == "program" else len(self.bits) if self.form == "loop" else 1

    @cached_property
    def tests(self) -> list[ColumnTests]:
        return column_tests(self.circuit.encoding, self.bits, self.kind)

    @cached_property
    def encoder(self) -> Encoder:
        columns, limits, last = [], [], self.last_key
        for index, missing, ranges in self.tests:
            rising = [low for low, _ in takewhile(lambda keys: keys[0] <= keys[1] == last, ranges)]
            columns.append((missing, index, len(rising), len(ranges) - len(rising)))
            limits += rising + [n for low, high in ranges[len(rising) :] for n in (low & last, high - low + 1)]
        return Encoder(columns, limits)

    @cached_property
    def records(self) -> Records:
        """Of a sensor's features."""
        assert self.sensor
        if self.form == "straight":
            return key_records([self.sensor.bank[tests.column] for tests in self.tests])
        return bit_records(self.sensor, *self.encoder)

    @cached_property
    def places(self) -> np.ndarray:
        """The terms' wires, as positions in `bits`."""
        return narrowest(np.searchsorted(self.bits, self.terms.wires))

    @cached_property
    def keys_and_wires(self) -> tuple[list[Key], list[Wire]]:
        """For straight code. The wires are those of `bits`."""
        keys: list[Key] = []
        wires, base = [], 0
        for tests in self.tests:
            key, moved = self._key(tests)
            for low, high in tests.ranges:
                if low <= high == self.last_key:
                    wires.append(Wire(len(keys), 0, moved(low), False))
                else:
                    count = 0 if low > high else moved(high) - moved(low) + 1
                    wires.append(Wire(len(keys), moved(low), count, True))
            skip = tests.column - base if tests.column - base >= _REACH else 0
            base += skip
            keys.append(key._replace(skip=skip, offset=tests.column - base))
        order = self.circuit.encoding.tests[self.bits, 0].argsort(kind="stable").argsort()
        return keys, [wires[place] for place in order]

    @property
    def constants(self) -> list[int]:
        """The larger numbers of straight code's wires, in the order that it needs them."""
        wires = map(self.keys_and_wires[1].__getitem__, self.places.ravel())
        return [number for wire in wires for number in (wire.less, wire.limit) if number > _MOST_IMMEDIATE]

    def _key(self, tests: ColumnTests) -> tuple[Key, Callable[[int], int]]:
        """With what takes the column's keys to those that the code holds."""
        kind, encoding = self.kind, self.circuit.encoding
        if self.sensor:
            return Key("feature"), int
        marker, zero = kind.key(kind.marker), kind.key(0)
        if kind.is_float:
            return Key("key", 0, tests.missing), int
        column = encoding.columns[tests.column] if isinstance(encoding, TableEncoding) else None
        if column is None or not zero or (column.kind == "category" and column.missing >= UNSEEN):
            return Key("value"), lambda key: (key - zero) % 2**32
        ends = [end for low, high in tests.ranges for end in (low - 1, high) if end < kind.last_key]
        is_marked = column.missing >= UNSEEN
        floor = min((end for end in ends if end >= is_marked), default=1)

        def moved(key: int) -> int:
            return 0 if is_marked and key == marker else max(key - floor, 0) + is_marked

        missing = moved(tests.missing) if is_marked or moved(tests.missing) else None
        return Key("raised" if is_marked else "above", floor - zero, missing), moved

    @cached_property
    def entries(self) -> Entries:
        terms, bias = self.terms, self.terms.bias.copy()
        firsts, sums, values = terms.sums.min(1), terms.sums, terms.values
        if self.form == "straight":
            inverted = np.array([wire.is_inverted for wire in self.keys_and_wires[1]])[self.places]
            cells = np.arange(values.shape[1]) ^ (inverted @ 2 ** np.arange(inverted.shape[1])[::-1])[:, None]
            sums, values = (np.take_along_axis(one, cells, 1) for one in (sums, values))
        has_sums = bool((sums != firsts[:, None]).any())
        if has_sums:
            firsts, zero = 0 * firsts, -min(int(values.min()), 0)
        else:
            np.add.at(bias, firsts, values.min(1))
            values, zero = values - values.min(1, keepdims=True), 0
        value_bits = int(values.max() + zero).bit_length()
        entries = narrowest((sums - firsts[:, None] << value_bits | values + zero).ravel())
        width = 1 << (max(int(entries.max()).bit_length(), 8 if self.form == "straight" else 1) - 1).bit_length()
        if width < 8:
            packed = np.pad(entries, (0, -len(entries) % 8)).reshape(-1, 8 // width) << np.arange(0, 8, width)
            entries = packed.sum(1).astype(np.uint8)
        return Entries(entries, width, value_bits, zero, has_sums, firsts, bias)

    @cached_property
    def ends(self) -> np.ndarray:
        """For each sum up to the last that any term starts at, the terms up to and with its own."""
        return narrowest(np.bincount(self.entries.firsts).cumsum())
