"""Notices edits of a tensor that leave no other trace: those of fused optimisers, and those through `.data`."""

import zlib

import torch
from torch import Tensor

from .build import library


def checksum(tensor: Tensor) -> int:
    values, native = tensor.cpu(), library("cpu")
    if native is None or values.nbytes % 4:
        return zlib.crc32(values.detach().reshape(-1).view(torch.uint8).numpy().data)
    return native.checksum.default(values.contiguous())
