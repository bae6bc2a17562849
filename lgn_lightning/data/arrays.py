"""Data that is in memory already."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from ..circuit import Label
from ..circuit.encodings import ImageEncoding
from ..common.arrays import to_numpy
from ..nn import BitEncoder, Encoder, ImageEncoder
from ..readers.labels import LabelReader
from .augment import Augment
from .batches import Split
from .module import Loaded, LogicDataModule


class ArrayDataModule(LogicDataModule):
    """Arrays of images or of bits, with their labels. Other options are those of `LogicDataModule`.

    Args:
        inputs: What the encoder takes.
        labels: One per input.
        encoder: An `ImageEncoder` for images. By default the inputs are rows of bits.
        test: Inputs and labels to test on, in place of `test_fraction`.
        augment: For images.
    """

    def __init__(
        self,
        inputs: Any,
        labels: Any,
        encoder: Encoder | None = None,
        test: tuple[Any, Any] | None = None,
        augment: Augment | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self._arrays = {"train": (inputs, labels), **({"test": test} if test else {})}
        self._encoder_given, self.transform = encoder, augment

    def load(self, encoder: Encoder | None, classes: list[Label] | None) -> Loaded:
        encoder = encoder or self._encoder_given or BitEncoder(math.prod(np.shape(self._arrays["train"][0])[1:]))
        encoding, reader, files = encoder.encoding, LabelReader(), {}
        for name, (inputs, labels) in self._arrays.items():
            distinct, which, counts = np.unique(np.asarray(labels), return_inverse=True, return_counts=True)
            if which.shape != (len(inputs),) or (distinct != distinct).any():
                raise ValueError(f"{len(inputs)} inputs need as many labels, none of them NaN; got {list(which.shape)}")
            classes = classes or reader.classes(zip(distinct.tolist(), counts, strict=True), "the data")
            rows = to_numpy(encoding.prepare(inputs))
            if isinstance(encoding, ImageEncoding):
                rows = rows.reshape(-1, *encoding.shape)
            indices = reader.indices(distinct.tolist(), classes, f"the {name} data")[which]
            files[name] = Split.whole(rows.view(bool) if encoding.kind == "bits" else rows, indices)
        return Loaded(encoder, classes or [], files)

    def recipe(self) -> dict[str, Any]:
        return {
            **super().recipe(),
            **({"augment": asdict(self.transform)} if isinstance(self.transform, Augment) else {}),
        }


class DigitsDataModule(ArrayDataModule):
    """The 1,797 handwritten digits that come with scikit-learn: 8 × 8 pixels from 0 to 16.

    Args:
        thresholds: Fractions of the brightest pixel, or a number of evenly spaced ones.
        augment: Random changes to the training images.
    """

    def __init__(
        self,
        thresholds: int | list[float] = 4,
        augment: Augment | None = None,
        batch_size: int = 128,
        val_fraction: float | None = 0.1,
        test_fraction: float = 0.2,
        split_seed: int = 0,
    ) -> None:
        from sklearn.datasets import load_digits

        digits = load_digits()
        super().__init__(
            digits.images.astype(np.uint8),
            digits.target,
            ImageEncoder((8, 8), thresholds, max_value=16),
            augment=augment,
            batch_size=batch_size,
            val_fraction=val_fraction,
            test_fraction=test_fraction,
            split_seed=split_seed,
            name="handwritten digits",
            credit="E. Alpaydin and C. Kaynak (1998), UCI Machine Learning Repository, as bundled with scikit-learn",
        )
        self.thresholds = thresholds

    def encoder_settings(self) -> dict[str, Any]:
        return {"thresholds": self.thresholds}
