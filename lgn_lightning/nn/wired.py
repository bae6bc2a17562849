"""What the layers share whose nodes may read any of their inputs."""

import torch
from torch import Tensor, nn

from ..kernels import twin
from .activations import to_feature_major
from .learned_wires import LearnedWires


class Wired(nn.Module):
    """It has `learned_wires`, or else the buffer `wires`."""

    learned_wires: LearnedWires | None
    grad_factor: float

    @property
    def wires(self) -> Tensor:
        """[fan-in, out_features]: the inputs of each node, or if they are learned, the choice so far.

        It may be edited in place.
        """
        return self.__getattr__("wires") if self.learned_wires is None else self.learned_wires.editable()  # type: ignore[return-value]

    def fixed_wires(self) -> Tensor | None:
        """None while they are being learned."""
        return self.wires if (learned := self.learned_wires) is None else learned.fixed

    def _chosen_wires(self) -> Tensor:
        return self.wires if self.learned_wires is None else self.learned_wires.chosen()

    def _choose_wires(self, wires: Tensor) -> None:
        (self.learned_wires.choose if self.learned_wires else self.wires.copy_)(wires)

    def _weighed_candidates(self, x: Tensor, dtype: torch.dtype, hard: bool) -> Tensor:
        """While the wires are being learned: a row for each input of each node."""
        assert self.learned_wires is not None
        rows = to_feature_major(x, torch.bool if x.dtype == torch.bool else dtype)
        rows = twin.scale_gradient(rows, self.grad_factor) if rows.requires_grad else rows
        return self.learned_wires(rows, dtype, hard=hard)
