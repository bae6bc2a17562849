"""Notices edits of a tensor that leave no other trace: those of fused optimisers, and those through `.data`."""

import zlib

import torch
from torch import Tensor

from .build import library


def checksum(*tensors: Tensor) -> int:
    values, native = [tensor.cpu().contiguous() for tensor in tensors], library("cpu")
    if native is None or any(one.nbytes % 4 for one in values):
        return hash(tuple(zlib.crc32(one.detach().view(-1).view(torch.uint8).numpy().data) for one in values))
    return native.checksum.default(values)
