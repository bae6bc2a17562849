"""The first module of a network: checks raw values and turns them into bits."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn

from ..circuit.encodings import BitEncoding, Encoding, ImageEncoding, SensorEncoding, TableEncoding
from ..common.checks import whole_number
from ..kernels.encoding import expand


def batch_rows(encoding: Encoding, x: Any) -> Tensor:
    """A batch of a network's input as the encoding's rows of bytes. A table's batches are those already."""
    if not encoding.has_columns:
        return torch.as_tensor(encoding.prepare(x))
    x = torch.as_tensor(x)
    if x.dtype != torch.uint8 or x.shape[1:] != (encoding.features,):
        raise ValueError(
            f"TableEncoder takes the uint8 [N, {encoding.features}] rows that encoding.prepare(frame) gives; "
            f"got {x.dtype} {list(x.shape)}"
        )
    return x


class Encoder(nn.Module):
    """A module around an `Encoding`, which the circuit and the exported C apply in the same way."""

    def __init__(self, encoding: Encoding) -> None:
        super().__init__()
        self.encoding = encoding

    @property
    def out_features(self) -> int:
        return self.encoding.bits

    def prepare(self, x: Tensor) -> Tensor:
        """A batch as the encoding's rows of bytes."""
        return batch_rows(self.encoding, x)

    def forward(self, x: Tensor) -> Tensor:
        return expand(self.encoding, self.prepare(x))

    def to_encoding(self) -> Encoding:
        return self.encoding

    def settings(self) -> dict[str, Any]:
        """The arguments that build an encoder like this one."""
        return {name: value for name, value in self.encoding.to_json().items() if name != "kind"}

    def extra_repr(self) -> str:
        return f"{self.encoding.features} features -> {self.encoding.bits} bits"


class BitEncoder(Encoder):
    """For rows that are bits already, or grey values from 0 to 1. Grey values stay grey in `train()`."""

    encoding: BitEncoding

    def __init__(self, width: int, names: Sequence[str] | None = None) -> None:
        super().__init__(BitEncoding(width, None if names is None else tuple(names)))

    def forward(self, x: Tensor) -> Tensor:
        x = self.encoding.check(x)
        return x if x.dtype == torch.bool or (self.training and x.is_floating_point()) else x > 0.5


class ImageEncoder(Encoder):
    """One plane of bits per threshold, from uint8 images or floats from 0 to 1.

    Args:
        shape: (channels, height, width), or (height, width) for grey images.
        thresholds: Fractions of the brightest pixel; a number n stands for the thermometer i / (n + 1).
        grey: Train on the grey values themselves. `eval()` and the circuit still use `x > 0.5`.
        max_value: The brightest pixel.
        fit: How an image file of another size gets this one: "resize", or "trim" its empty border.
        deep_range: In image files of more than 8 bits, the values that count as black and as white.
    """

    encoding: ImageEncoding

    def __init__(
        self,
        shape: Sequence[int],
        thresholds: int | Sequence[float] = 1,
        grey: bool = False,
        max_value: int = 255,
        fit: Literal["resize", "trim"] = "resize",
        deep_range: tuple[float, float] = ImageEncoding.deep_range,
    ) -> None:
        if not hasattr(thresholds, "__iter__"):
            count = whole_number("thresholds, unless it is a list of fractions,", thresholds, most=255)
            thresholds = [(index + 1) / (count + 1) for index in range(count)]
        full_shape: Any = (1, *shape) if len(shape) == 2 else tuple(shape)
        super().__init__(ImageEncoding(full_shape, tuple(thresholds), max_value, fit, deep_range))
        if grey and self.encoding.thresholds != (0.5,):
            raise ValueError(
                f"grey values become bits at 0.5, so grey=True takes no other thresholds; got {thresholds}"
            )
        self.grey = bool(grey)

    def forward(self, x: Tensor) -> Tensor:
        if self.grey and self.training:
            return (self.prepare(x).t().contiguous() / self.encoding.max_value).t()
        return super().forward(x)

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "grey": self.grey}


class TableEncoder(Encoder):
    """Thermometer and one-hot bits from a table's prepared rows: `encoder.encoding.prepare(frame)`.

    `TableDataModule` fits the columns, and serves such rows.
    """

    def __init__(self, columns: Sequence[Any], *others: Any, **named: Any) -> None:
        """Takes the arguments of `TableEncoding`."""
        super().__init__(TableEncoding(tuple(columns), *others, **named))


class SensorEncoder(Encoder):
    """The same from the prepared rows of a sensor's windows, which `SensorDataModule` serves."""

    def __init__(self, columns: Sequence[Any], *others: Any, **named: Any) -> None:
        """Takes the arguments of `SensorEncoding`."""
        super().__init__(SensorEncoding(tuple(columns), *others, **named))
