"""The trained layers of a deep network, whose outputs a search takes as its bits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..circuit import Circuit, Head, Target
from ..common.arrays import to_numpy
from ..nn import GroupSum, LogicSequential
from ..nn.lowering import lower

_SUMS_AT_ONCE = 2**22


class Hidden:
    """Runs them as a circuit, in which each sum holds eight outputs as its binary digits.

    Args:
        layers: An encoder and the layers after it, as they are now.
        device: Where they lie, and where the circuit runs.

    Attributes:
        stages: Their discrete form.
        tests: Those by which the search reads each output from `packed`.
    """

    def __init__(self, layers: Sequence[Any], device: torch.device) -> None:
        self.layers, self._device = layers, device
        whole = lower(LogicSequential(*layers, nn.Flatten(), GroupSum(1))).circuit
        self.stages, self.outputs = whole.stages, whole.stages[-1].outputs
        places = np.arange(self.outputs)
        groups, digits = np.bincount(places // 8), 128 >> places % 8
        self.tests = np.column_stack([places // 8, digits, digits, digits])
        self._circuit = Circuit(self.stages, Head(Target(len(groups)), groups, digits), whole.encoding)

    def packed(self, rows: Tensor) -> np.ndarray:
        """The outputs as `np.packbits` gives them, for a batch that the encoder takes."""
        parts = self.layers[0].prepare(rows).split(max(8 * _SUMS_AT_ONCE // self.outputs, 512))
        return np.concatenate([to_numpy(self._circuit.run(one.to(self._device))[0]).astype(np.uint8) for one in parts])

    def bits(self, rows: Tensor) -> Tensor:
        """The same as bool [rows, outputs], on the CPU."""
        return torch.from_numpy(np.unpackbits(self.packed(rows), 1, self.outputs).view(bool))
