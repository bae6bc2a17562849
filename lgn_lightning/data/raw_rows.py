"""Training rows as another model reads them, and new rows that are made of theirs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..circuit.encodings import Encoding, ImageEncoding, TableEncoding
from ..readers.encode import encode_table

_CANDIDATES, _SWAPPED_SHARE = 8, 0.5


@dataclass(frozen=True)
class Inputs:
    """
    Attributes:
        values: A data frame, or an array of images or bits.
        brightest: The value that a torch module knows as 1.
    """

    values: Any
    brightest: int = 1

    def for_module(self) -> Tensor:
        return torch.from_numpy(np.array(self.values, float)) / self.brightest

    def for_estimator(self, model: Any) -> Any:
        """With the names that it was fitted on, if any."""
        import pandas as pd

        names = getattr(model, "feature_names_in_", None)
        if not isinstance(self.values, pd.DataFrame):
            flat = self.values.reshape(len(self.values), -1)
            return flat if names is None else pd.DataFrame(flat, columns=names)
        if names is None:
            return self.values.to_numpy()
        return self.values[list(names)] if set(names) <= set(self.values) else self.values


class RawRows(ABC):
    """Its methods take a batch's `rows` of bytes, and their `indices` in the training file."""

    def is_used(self, count: int) -> np.ndarray:
        """For each row of the user's data, whether it is among the file's `count`."""
        return np.ones(count, bool)

    @abstractmethod
    def given(self, indices: np.ndarray, rows: Tensor) -> Inputs: ...

    @abstractmethod
    def mixed(
        self, indices: np.ndarray, rows: Tensor, chosen: np.ndarray, generator: np.random.Generator
    ) -> tuple[Inputs, Tensor]:
        """A new row for each of those `chosen` from the batch, raw and as bytes."""


def _donors(rows: Tensor, chosen: np.ndarray, columns: int, generator: np.random.Generator) -> np.ndarray:
    """[chosen, columns]: the row itself, or the nearest of a few others."""
    values = rows.numpy().view(np.uint8).astype(np.float32)
    values /= values.std(0).clip(1e-3)
    others = generator.integers(len(rows), size=(_CANDIDATES, len(chosen)))
    distances = np.stack([abs(values[own] - values[chosen]).sum(1) for own in others])
    nearest = others[distances.argmin(0), np.arange(len(chosen))]
    return np.where(generator.random((len(chosen), columns)) < _SWAPPED_SHARE, nearest[:, None], chosen[:, None])


class RawArrays(RawRows):
    """Images or bits, whose bytes are the raw values."""

    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding

    def given(self, indices: np.ndarray, rows: Tensor) -> Inputs:
        return Inputs(rows.cpu().numpy(), getattr(self._encoding, "max_value", 1))

    def mixed(
        self, indices: np.ndarray, rows: Tensor, chosen: np.ndarray, generator: np.random.Generator
    ) -> tuple[Inputs, Tensor]:
        if isinstance(self._encoding, ImageEncoding):
            raise ValueError("`synthetic` is for tables and bits. A teacher labels new images if you `augment` them")
        made = rows.gather(0, torch.from_numpy(_donors(rows, chosen, rows.shape[1], generator)))
        return self.given(chosen, made), made


class RawTable(RawRows):
    """
    Args:
        frame: The user's, without the columns that are not inputs. None if the table is a file.
        names: Those of its columns in the encoding.
        used: As `is_used`.
    """

    def __init__(self, encoding: TableEncoding, frame: Any, names: list[str], used: np.ndarray) -> None:
        self._encoding, self._frame, self._names = encoding, frame, names
        self._used, self._places = used, np.flatnonzero(used)

    def is_used(self, count: int) -> np.ndarray:
        return self._used

    def given(self, indices: np.ndarray, rows: Tensor) -> Inputs:
        if self._frame is None:
            raise ValueError(
                "a teacher that is a model must get the table as it knows it: pass a pandas data frame, not a file"
            )
        return Inputs(self._frame.iloc[self._places[indices]])

    def mixed(
        self, indices: np.ndarray, rows: Tensor, chosen: np.ndarray, generator: np.random.Generator
    ) -> tuple[Inputs, Tensor]:
        import pandas as pd

        real = self.given(indices, rows).values
        donors = _donors(rows, chosen, real.shape[1], generator)
        made = pd.DataFrame({name: real[name].array.take(own) for name, own in zip(real, donors.T, strict=True)})
        encoded = encode_table(self._encoding, made.set_axis(self._names, axis=1)).rows
        return Inputs(made), torch.from_numpy(np.ascontiguousarray(encoded))
