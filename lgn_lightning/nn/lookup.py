"""A layer of lookup tables that are searched for, not trained by gradients."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..circuit import Stage
from ..circuit.stage import MOST_FAN_IN, MOST_GATES
from ..common.checks import whole_number
from .activations import check_input
from .described import Described


class LookupLayer(Described):
    """Each output is a truth table of `fan_in` inputs. It has no parameters, and starts with tables of zeros.

    Attributes:
        wires, tables: As in `Stage`. The tables are its uint64, viewed as int64.
    """

    wires: Tensor
    tables: Tensor

    def __init__(self, in_features: int, out_features: int, fan_in: int = 6) -> None:
        super().__init__()
        self.in_features = whole_number("in_features", in_features)
        self.fan_in = whole_number("fan_in", fan_in, 2, MOST_FAN_IN)
        whole_number("out_features", out_features, most=MOST_GATES)
        self.register_buffer("wires", torch.zeros(fan_in, out_features, dtype=torch.int32))
        self.register_buffer("tables", torch.zeros(out_features, dtype=torch.int64))

    @property
    def out_features(self) -> int:
        return len(self.tables)

    def forward(self, x: Tensor) -> Tensor:
        check_input(self, x, self.in_features)
        zeros = (x <= 0.5).movedim(-1, 0).contiguous().view(torch.uint8)
        places = zeros[self.wires[0]]
        for wire in self.wires[1:]:
            places = 2 * places + zeros[wire]
        return (self.tables >> places.movedim(0, -1) & 1).float()

    def to_stages(self) -> list[Stage]:
        return [Stage(self.in_features, self.tables.cpu().numpy().view(np.uint64), self.wires.cpu().numpy())]

    def from_stages(self, stages: list[Stage]) -> None:
        """The layer takes their size."""
        (stage,) = stages
        self.wires = torch.tensor(stage.wires, device=self.wires.device)
        self.tables = torch.tensor(stage.tables.astype(np.uint64).view(np.int64), device=self.wires.device)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any) -> None:
        # Refitting changes the size, so an earlier state may have another.
        if (tables := state_dict.get(f"{prefix}tables")) is not None:
            self.wires, self.tables = self.wires.new_zeros(self.fan_in, len(tables)), self.tables.new_zeros(len(tables))
        super()._load_from_state_dict(state_dict, prefix, *others)

    def settings(self) -> dict[str, Any]:
        return {"in_features": self.in_features, "out_features": self.out_features, "fan_in": self.fan_in}
