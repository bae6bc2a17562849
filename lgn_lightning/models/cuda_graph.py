"""A training step's forward and backward pass, replayed as CUDA graphs."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..kernels.functional import has_kernels


class _Loss(nn.Module):
    def __init__(self, layers: nn.Module, loss: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self.layers, self.loss = layers, loss

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        return self.loss(self.layers(x), labels)


class GraphedLoss:
    """Captures the first batch's shape, and again whenever wires or masks change. Any other shape runs eagerly.

    A replay draws fresh noise, because the seeds come from torch's CUDA generator, and it reads the current β.
    The encoder stays outside, since checking values would synchronise.
    """

    def __init__(self, layers: nn.Module, loss: Callable[[Tensor, Tensor], Tensor]) -> None:
        self._eager = self._captured = _Loss(layers, loss)
        self._signature: Any = None
        self._structure: Any = None

    @staticmethod
    def supports(device: torch.device) -> bool:
        return device.type == "cuda" and has_kernels(device)

    def __call__(self, x: Tensor, labels: Tensor) -> Tensor:
        signature = (x.shape, x.dtype)
        # A graph reads masks where they lie, but wires only through the routes that were planned from them.
        structure = [
            (buffer.data_ptr(), buffer._version if name.endswith(("wires", "candidates")) else 0)
            for name, buffer in self._eager.named_buffers()
        ]
        if structure != self._structure:
            self._capture(x, labels)
            self._signature, self._structure = signature, structure
        # The graph's output buffer is overwritten by the next replay.
        return self._captured(x, labels).clone() if signature == self._signature else self._eager(x, labels)

    def _capture(self, x: Tensor, labels: Tensor) -> None:
        autocast = torch.autocast(
            "cuda", torch.get_autocast_dtype("cuda"), torch.is_autocast_enabled("cuda"), cache_enabled=False
        )
        self._captured = _Loss(self._eager.layers, self._eager.loss)
        # Warm-up steps must not move the generator: a resumed run captures at another step than an unbroken one.
        with torch.random.fork_rng([x.device]), autocast:
            torch.cuda.make_graphed_callables(self._captured, (x.clone(), labels.clone()), allow_unused_input=True)
