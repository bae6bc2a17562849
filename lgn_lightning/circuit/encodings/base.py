"""What every encoding provides."""

import json
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ...common.arrays import Array

MOST_BITS = 2**24


@dataclass(frozen=True)
class Encoding(ABC):
    """Raw data is first *prepared*: checked, and stored as one byte per feature. Each bit tests one of those bytes."""

    kind: ClassVar[str]
    has_columns: ClassVar[bool] = False

    @property
    @abstractmethod
    def features(self) -> int:
        """The bytes in a prepared row."""

    @property
    @abstractmethod
    def bits(self) -> int:
        """The input bits of the circuit."""

    @property
    def bit_shape(self) -> tuple[int, ...]:
        """How the bits are arranged: for images, as channels, height and width."""
        return (self.bits,)

    @property
    @abstractmethod
    def tests(self) -> np.ndarray:
        """[bits, 3]: each bit's feature, and the lowest and highest byte that set it."""

    @property
    def cuts(self) -> tuple[int, ...]:
        """If there are any, bit `k * features + f` is `byte f > cuts[k]`, which back ends compute faster."""
        return ()

    def prepare(self, raw: Any) -> Array:
        """Checks raw data, and returns uint8 [N, features]: a tensor for a tensor, and else a NumPy array."""
        from ...readers import prepare

        return prepare(self, raw)

    def expand(self, prepared: np.ndarray) -> np.ndarray:
        """Bool [N, bits]."""
        features, low, high = self.tests.T
        values = prepared[:, features]
        return (values >= low.astype(np.uint8)) & (values <= high.astype(np.uint8))

    @abstractmethod
    def feature_name(self, feature: int) -> str: ...

    @abstractmethod
    def bit_name(self, bit: int) -> str:
        """The condition under which a bit is 1."""

    @abstractmethod
    def levels(self, feature: int) -> list[int]:
        """One byte for each value of a feature that the circuit can tell from the others."""

    @abstractmethod
    def level_name(self, feature: int, level: int) -> str: ...

    def random_rows(self, count: int, seed: int = 0) -> np.ndarray:
        """Prepared rows, spread evenly over each feature's levels."""
        generator = np.random.default_rng(seed)
        columns = [generator.choice(self.levels(feature), count) for feature in range(self.features)]
        return np.stack(columns, 1).astype(np.uint8)

    def to_json(self, every_field: bool = True) -> dict[str, Any]:
        """Without `every_field`, defaults are left out, so that a field added later changes no fingerprint."""

        def as_dict(value: Any) -> dict[str, Any]:
            stated = (field for field in fields(value) if every_field or getattr(value, field.name) != field.default)
            return {field.name: getattr(value, field.name) for field in stated}

        return {"kind": self.kind, **json.loads(json.dumps(self, default=as_dict))}


class ThresholdEncoding(Encoding):
    """Arrays whose values all meet the same `cuts`."""

    @abstractmethod
    def from_array(self, values: Any) -> Array:
        """`prepare`, for an array or a tensor."""

    @property
    def bits(self) -> int:
        return len(self.cuts) * self.features

    @cached_property
    def tests(self) -> np.ndarray:
        cut, feature = np.divmod(np.arange(self.bits), self.features)
        return np.column_stack([feature, np.array(self.cuts)[cut] + 1, np.full(self.bits, 255)])

    def levels(self, feature: int) -> list[int]:
        return [*self.cuts, self.cuts[-1] + 1]

    def random_rows(self, count: int, seed: int = 0) -> np.ndarray:
        return np.random.default_rng(seed).choice(np.array(self.levels(0), np.uint8), (count, self.features))
