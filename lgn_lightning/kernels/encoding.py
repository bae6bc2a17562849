"""`Encoding.expand` for tensors, on any device."""

import weakref
from functools import lru_cache

import torch
from torch import Tensor

from ..circuit.encodings import Encoding
from .rows import contiguous

_tests: dict[tuple[int, torch.device], tuple[Tensor, Tensor, Tensor]] = {}


@lru_cache(maxsize=256)
def _cuts_on(cuts: tuple[int, ...], device: torch.device) -> Tensor:
    return torch.tensor(cuts, dtype=torch.uint8, device=device)


def _tests_on(encoding: Encoding, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    # By identity, since hashing a wide table's columns takes longer than encoding a batch.
    if (key := (id(encoding), device)) not in _tests:
        features, low, high = torch.tensor(encoding.tests, device=device).t()
        _tests[key] = features.contiguous(), low[:, None].byte(), (high - low)[:, None].byte()
        weakref.finalize(encoding, _tests.pop, key, None)
    return _tests[key]


def expand(encoding: Encoding, prepared: Tensor) -> Tensor:
    """Bool [N, bits], laid out feature-major as the layers want it."""
    by_feature = contiguous(prepared.t())
    if not encoding.cuts:
        features, low, span = _tests_on(encoding, prepared.device)
        # A byte below `low` wraps round to a large one.
        return by_feature.index_select(0, features).sub_(low).le_(span).view(torch.bool).t()
    bits = by_feature.new_empty((len(encoding.cuts), *by_feature.shape))
    # Writing bytes, not bools, keeps torch's CPU comparison on its vectorised path.
    torch.gt(by_feature, _cuts_on(encoding.cuts, prepared.device)[:, None, None], out=bits)
    return bits.view(torch.bool).flatten(0, 1).t()
