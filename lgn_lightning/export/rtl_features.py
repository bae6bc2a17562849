"""The steps by which a sensor's core measures a window, one feature at a time, and the bits that follow from them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ..circuit.encodings import SensorEncoding
from ..circuit.features import Feature
from .feature_keys import LAST_KEY, key_ranges
from .rtl import GATE, Module, Value, constant

_FLAGS_OF_KIND = {
    "mean": (),
    "last": (),
    "dip": ("from_mean", "dips"),
    "peak": ("from_mean", "peaks"),
    "spread": ("from_mean",),
    "trend": ("from_later", "keeps_sign"),
    "crossings": ("from_mean", "counts", "crosses"),
    "above": ("from_mean", "counts"),
    "motion": ("from_later",),
    "agreement": ("from_mean", "counts", "agrees"),
}
FLAGS = (
    "measures",
    "tests",
    "sets_mean",
    "sets_partner",
    *dict.fromkeys(flag for flags in _FLAGS_OF_KIND.values() for flag in flags),
)
_STEP_CYCLES, _PIPELINE_CYCLES = 3, 4

Step = dict[str, int]
"""By the names in `features.v.jinja`. What it leaves out is 0."""


class _Schedule(NamedTuple):
    """`places` has for each bit the place of the test that it needs to pass, and of any that it needs to fail."""

    steps: list[Step]
    places: dict[int, list[int]]


@dataclass(frozen=True, eq=False)
class FeatureSteps:
    """`read` are the bits that the circuit reads, in order."""

    encoding: SensorEncoding
    read: np.ndarray

    @property
    def time_bits(self) -> int:
        return (self.encoding.window - 1).bit_length()

    @property
    def channel_bits(self) -> int:
        return max((len(self.encoding.channels) - 1).bit_length(), 1)

    @property
    def total_bits(self) -> int:
        return self.encoding.window.bit_length() + 16

    @property
    def due_bits(self) -> int:
        return (max(self.encoding.window, self.encoding.stride) - 1).bit_length()

    @property
    def divides(self) -> bool:
        return self.encoding.window.bit_count() > 1

    @property
    def fields(self) -> dict[str, int]:
        """The bits of each part of a step, the lowest first."""
        time, channel = self.time_bits, self.channel_bits
        numbers = {"channel": channel, "partner": channel, "oldest": time, "lag": time, "limit": self.total_bits}
        return dict.fromkeys(FLAGS, 1) | numbers

    @property
    def steps(self) -> list[Step]:
        return self._schedule.steps

    @property
    def words(self) -> list[int]:
        offsets = dict(zip(self.fields, accumulate(self.fields.values(), initial=0), strict=False))
        return [sum(value << offsets[name] for name, value in step.items()) for step in self.steps]

    @property
    def tests(self) -> int:
        return sum("tests" in step for step in self.steps)

    @property
    def cycles(self) -> int:
        """For one window, up to and with the one in which it hands the tests' results on."""
        passes = sum(step["oldest"] + 1 + _PIPELINE_CYCLES for step in self.steps if "measures" in step)
        divisions = self.divides * sum("sets_mean" in step or "sets_partner" in step for step in self.steps)
        return _STEP_CYCLES * len(self.steps) + passes + divisions * self.total_bits + 1

    def bits(self, module: Module, port: str) -> list[Value]:
        """The circuit's input, from the results of the tests at this port."""
        bits = [constant(0)] * self.encoding.bits
        for bit, places in self._schedule.places.items():
            sides = [Value(f"{port}[{place}]") for place in places]
            bits[bit] = module.wire("{} & ~{}", 1, GATE, *sides) if len(sides) == 2 else sides[0]
        return bits

    @cached_property
    def _schedule(self) -> _Schedule:
        # The core has at least one test, even for a circuit that reads nothing.
        read = self.read if len(self.read) else np.arange(1)
        tests, steps, places, count = self.encoding.tests[read], [], {}, 0
        held: dict[str, int] = {}
        for index in np.unique(tests[:, 0]).tolist():
            feature, own = self.encoding.bank[index], tests[:, 0] == index
            start = self._pass(feature)
            for register, flag, channel in [
                ("sets_mean", "from_mean", feature.channel),
                ("sets_partner", "agrees", feature.other),
            ]:
                if flag in start and held.get(register) != channel:
                    steps.append(self._pass(Feature("mean", channel)) | {register: 1})
                    held[register] = channel
            for bit, (low, high) in zip(
                read[own].tolist(), key_ranges(self.encoding, index, tests[own, 1:]), strict=True
            ):
                keys = [low] if high == LAST_KEY else [low, high + 1]
                places[bit], count = list(range(count, count + len(keys))), count + len(keys)
                for key in keys:
                    steps.append(start | {"tests": 1, "limit": self._total(feature, key)})
                    start = {}
        return _Schedule(steps, places)

    def _pass(self, feature: Feature) -> Step:
        window, kind = self.encoding.window, feature.kind
        lag = {"motion": feature.other, "trend": window - window // 2}.get(kind, 0)
        return {
            **dict.fromkeys(("measures", *_FLAGS_OF_KIND[kind]), 1),
            "channel": feature.channel,
            "partner": feature.other if kind == "agreement" else feature.channel,
            "oldest": 0 if kind == "last" else window - 1 - lag,
            "lag": lag,
        }

    def _total(self, feature: Feature, key: int) -> int:
        """The least that a pass adds up for this key. A mean stays a sum, and each term of a trend has 1 too many."""
        window = self.encoding.window
        return {"mean": key * window, "trend": key + window // 2}.get(feature.kind, key)
