"""Windows of a sensor's readings. Their integer features are the columns of a table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...common.checks import whole_number
from ..features import HIGHEST, LOWEST, MOST_WINDOW, Feature, measure
from .table import TableEncoding

MOST_CHANNELS = 256


@dataclass(frozen=True)
class Channel:
    """Its *reading* is the int16 nearest to `(value - zero) * 2 ** shift`. A half goes to the even side."""

    name: str
    shift: int = 0
    zero: float = 0.0

    def __post_init__(self) -> None:
        whole_number("a channel's shift", self.shift, -1000, 1000)
        if not (isinstance(self.name, str) and np.isfinite(self.zero)):
            raise ValueError(f"a channel has a name and a finite zero; got {self.name!r} and {self.zero!r}")

    def readings(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.ldexp(values.astype(float) - self.zero, self.shift).round().clip(LOWEST, HIGHEST).astype(np.int16)

    @property
    def formula(self) -> str:
        """Of a reading, in words."""
        value = f"(value {'-' if self.zero > 0 else '+'} {abs(self.zero):.17g})" if self.zero else "value"
        return value + (f" {'*' if self.shift > 0 else '/'} {2 ** abs(self.shift)}" if self.shift else "")


@dataclass(frozen=True)
class SensorEncoding(TableEncoding):
    """
    Attributes:
        window, stride: In readings: a window's length, and from the start of one to the next.
        channels: In the order of a reading's numbers.
        bank: The feature behind each of the `columns`.
        sequence: The file's columns that tell one recording from another.
        time: The one whose jumps are gaps.
    """

    kind = "sensor"

    window: int = 0
    stride: int = 0
    channels: tuple[Channel, ...] = ()
    bank: tuple[Feature, ...] = ()
    sequence: tuple[str, ...] = ()
    time: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        parts: dict[str, Any] = {"channels": Channel, "bank": Feature}
        for name, part in parts.items():
            given = getattr(self, name)
            object.__setattr__(self, name, tuple(part(**one) if isinstance(one, dict) else one for one in given))
        object.__setattr__(self, "sequence", tuple(map(str, self.sequence)))
        whole_number("window", self.window, 2, MOST_WINDOW)
        whole_number("stride", self.stride, most=2**24)
        whole_number("the number of channels", len(self.channels), most=MOST_CHANNELS)
        if len(self.bank) != len(self.columns):
            raise ValueError(f"{len(self.columns)} columns need as many features; got {len(self.bank)}")
        for feature, column in zip(self.bank, self.columns, strict=True):
            feature.check(self.window, len(self.channels))
            if not column.whole or column.span != feature.span(self.window):
                raise ValueError(f"column {column.name!r} must be whole, and have the span of its feature")

    def from_windows(self, windows: np.ndarray) -> np.ndarray:
        """Prepared rows for int16 readings [N, window, channels]."""
        return self.from_features(measure(self.bank, windows))

    def from_features(self, values: np.ndarray) -> np.ndarray:
        levels = [np.searchsorted(column.thresholds, own) for column, own in zip(self.columns, values.T, strict=True)]
        return np.stack(levels, 1).astype(np.uint8)

    def random_windows(self, count: int, seed: int = 0) -> np.ndarray:
        """Readings of every size and smoothness, some at full scale."""
        generator, shape = np.random.default_rng(seed), (count, 1, len(self.channels))
        noise = generator.normal(size=(count, self.window, len(self.channels)))
        waves = np.sin(np.arange(self.window)[:, None] * 10 ** generator.uniform(-2, 0.5, shape) + noise[:, :1])
        levels, *sizes = 2 ** generator.uniform(-1, 17, (3, *shape))
        values = levels * generator.choice([-1, 1], shape) + sizes[0] * noise + sizes[1] * waves
        return values.round().clip(LOWEST, HIGHEST).astype(np.int16)
