"""The kernels' layout of [wires, batch] activations: rows padded to whole cache lines (`row_length` in ops/lanes.h)."""

import torch
from torch import Tensor


def row_length(batch: int, dtype: torch.dtype) -> int:
    line = 64 // dtype.itemsize
    return batch if batch <= 16 else (batch + line - 1) // line * line


def empty_rows(like: Tensor, count: int, batch: int, dtype: torch.dtype) -> Tensor:
    return like.new_empty_strided((count, batch), (max(row_length(batch, dtype), 1), 1), dtype=dtype)


def contiguous(matrix: Tensor) -> Tensor:
    # With a third dimension, torch copies on all threads, and skips its slow path for matrices.
    return matrix[None].contiguous()[0]


def as_rows(x: Tensor) -> Tensor:
    """Copies only what is laid out otherwise. Packed bits have no padding."""
    count, batch = x.shape
    if x.dtype == torch.int32 or (length := row_length(batch, x.dtype)) == batch:
        return x.contiguous()
    return x if x.stride() == (length, 1) else empty_rows(x, count, batch, x.dtype).copy_(x)


def trimmed(fresh: Tensor, batch: int) -> Tensor:
    """A kernel's output without its padding. It is changed in place, because autograd restricts views."""
    return fresh if fresh.shape[1] <= batch else fresh.as_strided_((fresh.shape[0], batch), fresh.stride())


def autocasts_to_bfloat16(x: Tensor) -> bool:
    device = x.device.type
    return device != "meta" and torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device) == torch.bfloat16
