"""What every encoding provides."""

import json
import warnings
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

MOST_BITS = 2**24


@dataclass(frozen=True)
class Encoding(ABC):
    """Raw data is first *prepared*: checked, and stored as one byte per feature. The bits follow from those bytes."""

    kind: ClassVar[str]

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

    @abstractmethod
    def prepare(self, raw: Any) -> Tensor:
        """Checks raw data, and returns uint8 [N, features]."""

    @abstractmethod
    def expand(self, prepared: Tensor) -> Tensor:
        """Bool [N, bits], laid out feature-major as the layers want it."""

    @abstractmethod
    def engine_input(self, prepared: Tensor) -> tuple[Tensor, tuple[int, ...]]:
        """Rows of bytes, and the cuts that turn them into the bits."""

    @abstractmethod
    def c_input(self, prepared: Tensor) -> np.ndarray:
        """Rows for the exported C that encode to the same bits."""

    @abstractmethod
    def feature_name(self, feature: int) -> str: ...

    @abstractmethod
    def feature_of_bits(self) -> np.ndarray:
        """[bits]: the feature that each bit tests."""

    @abstractmethod
    def bit_name(self, bit: int) -> str:
        """The condition under which a bit is 1."""

    @abstractmethod
    def levels(self, feature: int) -> list[int]:
        """One byte for each value of a feature that the circuit can tell from the others."""

    @abstractmethod
    def level_name(self, feature: int, level: int) -> str: ...

    def random_rows(self, count: int, seed: int = 0) -> Tensor:
        """Prepared rows, spread evenly over each feature's levels."""
        generator = np.random.default_rng(seed)
        columns = [generator.choice(self.levels(feature), count) for feature in range(self.features)]
        return torch.from_numpy(np.stack(columns, 1).astype(np.uint8))

    def to_json(self) -> dict[str, Any]:
        return json.loads(json.dumps({"kind": self.kind, **asdict(self)}))


class ThresholdEncoding(Encoding):
    """Bit `k * features + f` is `byte f > cuts[k]`. The engine and the exported C apply the cuts themselves."""

    @property
    @abstractmethod
    def cuts(self) -> tuple[int, ...]: ...

    @property
    def bits(self) -> int:
        return len(self.cuts) * self.features

    def expand(self, prepared: Tensor) -> Tensor:
        by_feature = prepared.t().contiguous()
        bits = by_feature.new_empty((len(self.cuts), *by_feature.shape), dtype=torch.uint8)
        # Writing bytes, not bools, keeps torch's CPU comparison on its vectorised path.
        torch.gt(by_feature, cuts_tensor(self.cuts, prepared.device)[:, None, None], out=bits)
        return bits.view(torch.bool).flatten(0, 1).t()

    def engine_input(self, prepared: Tensor) -> tuple[Tensor, tuple[int, ...]]:
        return prepared, self.cuts

    def c_input(self, prepared: Tensor) -> np.ndarray:
        return prepared.cpu().contiguous().numpy()

    def feature_of_bits(self) -> np.ndarray:
        return np.arange(self.bits) % self.features

    def levels(self, feature: int) -> list[int]:
        return [*self.cuts, self.cuts[-1] + 1]


@lru_cache(maxsize=256)
def cuts_tensor(cuts: tuple[int, ...], device: torch.device) -> Tensor:
    return torch.tensor(cuts, dtype=torch.uint8, device=device)


def as_tensor(values: Any) -> Tensor:
    """Shares memory with an array where it can."""
    if isinstance(values, Tensor):
        return values.detach()
    array = np.asarray(values, order="C")
    if array.dtype.kind not in "biuf":
        raise TypeError(f"expected an array of numbers; got {type(values).__name__} of {array.dtype}")
    array = array.astype(np.int64 if array.dtype.kind == "u" and array.itemsize > 1 else array.dtype.type, copy=False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")  # nothing here writes to it
        return torch.from_numpy(array if min(array.strides, default=0) >= 0 else array.copy())


def check_range(values: Tensor, most: float, what: str, advice: str = "") -> None:
    if values.numel() == 0:
        return
    low, high = (bound.item() for bound in values.aminmax())
    if low != low:
        raise ValueError(f"{what} contain NaN")
    if low < 0 or high > most:
        raise ValueError(f"{what} must lie between 0 and {most}; got {low:g} to {high:g}.{advice}")
