"""Between a user's [..., features] tensors and the kernels' [features, batch]."""

import torch
from torch import Tensor, nn

from ..kernels.rows import autocasts_to_bfloat16, contiguous


def check_input(layer: nn.Module, x: Tensor, features: int | None = None) -> None:
    """Shape and type only: looking at values would synchronise with a GPU."""
    name = type(layer).__name__
    if not isinstance(x, Tensor) or not (x.is_floating_point() or x.dtype == torch.bool):
        raise TypeError(
            f"{name} takes a bool tensor, or floats from 0 to 1; got {getattr(x, 'dtype', type(x).__name__)}. "
            "Put an ImageEncoder before it for pixels, or call .bool() on integer bits."
        )
    if x.ndim == 0 or (features is not None and x.shape[-1] != features):
        raise ValueError(f"{name} takes [..., {features or 'features'}]; got the shape {list(x.shape)}")


def activation_type(x: Tensor, parameters: torch.dtype = torch.float32, may_round: bool = True) -> torch.dtype:
    """Float32 unless the input, the parameters or autocast ask for float64 or bfloat16.

    Rounding to bfloat16 would move grey values across 0.5, so a discrete pass forbids it.
    """
    if torch.float64 in (x.dtype, parameters):
        return torch.float64
    if x.dtype == torch.bfloat16:
        return torch.bfloat16
    if not may_round:
        return torch.float32
    return torch.bfloat16 if parameters == torch.bfloat16 or autocasts_to_bfloat16(x) else torch.float32


def to_feature_major(x: Tensor, dtype: torch.dtype) -> Tensor:
    """A view where `x` came from one of our layers, and one copy otherwise."""
    rows = (x if x.ndim == 2 else x.reshape(-1, x.shape[-1])).t()
    rows = rows if rows.stride(1) == 1 else contiguous(rows)
    return rows if rows.dtype == dtype else _convert(rows, dtype)


def _convert(x: Tensor, dtype: torch.dtype) -> Tensor:
    # Torch converts bytes on a vectorised path, and bools one by one.
    return (x.view(torch.uint8) if x.dtype == torch.bool and not torch.compiler.is_compiling() else x).to(dtype)


def with_leading_shape(y: Tensor, x: Tensor) -> Tensor:
    """[batch, features] with the batch split as it was in `x`."""
    return y if x.ndim == 2 else y.reshape(*x.shape[:-1], y.shape[-1])
