"""Notices edits of a tensor that leave no other trace: those of fused optimisers, and those through `.data`."""

import zlib

import torch
from torch import Tensor

from .build import library


def checksum(tensor: Tensor) -> int:
    values, native = tensor.detach().cpu().contiguous().view(-1), library("cpu")
    if native is None or values.itemsize % 4:
        return zlib.crc32(values.view(torch.uint8).numpy().data)
    return native.checksum.default(values.view(torch.int32))
