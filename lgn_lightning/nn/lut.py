"""A layer of lookup tables that are trained by gradients."""

from collections.abc import Sequence
from typing import Any, Literal, get_args

import numpy as np
import torch
from torch import Tensor, nn

from ..circuit import Stage
from ..circuit.stage import MOST_FAN_IN, MOST_GATES
from ..common.checks import one_of, positive_number, whole_number
from ..common.memory import check_memory
from ..kernels import functional, twin
from .activations import activation_type, check_input, to_feature_major, with_leading_shape
from .choices import FIRM_ANGLE, Choices
from .described import Described
from .gate_layer import RESIDUAL_SHARE, Init
from .learned_wires import LearnedWires
from .wired import Wired
from .wiring import random_wires


class LutLayer(Wired, Choices, Described):
    """`out_features` tables of `fan_in` inputs. Relaxed in `train()`; in `eval()`, discrete on `x > 0.5`.

    Each entry is 1 with probability 0.5 + 0.5 sin(angle), and the inputs interpolate between the entries.

    Args:
        fan_in: From 2 to 6.
        wiring: "learned", or "random", which reads every input equally often.
        init: "gaussian" angles, or tables that mostly pass on their first input ("residual_a") or their first two.
        grad_factor, candidates, image: As in `LogicLayer`.

    Attributes:
        weight: [out_features, 2 ** fan_in] angles, for the inputs 0…00, 0…01 and so on. Each freezes by itself.
    """

    frozen_type = torch.int8

    def __init__(
        self,
        in_features: int,
        out_features: int,
        fan_in: int = 6,
        wiring: Literal["random", "learned"] = "learned",
        init: Init = "gaussian",
        grad_factor: float = 1.0,
        candidates: int = 16,
        image: Sequence[int] | None = None,
    ) -> None:
        super().__init__()
        self.in_features = whole_number("in_features", in_features)
        self.out_features = whole_number("out_features", out_features, most=MOST_GATES)
        self.fan_in = whole_number("fan_in", fan_in, 2, MOST_FAN_IN)
        self.wiring = one_of("a LutLayer's wiring", wiring, ("random", "learned"))
        self.init = one_of("init", init, get_args(Init))
        self.grad_factor = positive_number("grad_factor", grad_factor)
        self.candidates = whole_number("candidates", candidates)
        if torch.get_default_device().type == "cpu":
            check_memory(f"a layer of {out_features:,} tables", 8 * out_features * 2**fan_in)
        self.weight = nn.Parameter(_initial_angles(self.out_features, self.fan_in, init))
        sizes = self.in_features, self.out_features
        self.learned_wires = LearnedWires(*sizes, self.candidates, self.fan_in, image) if wiring == "learned" else None
        if wiring != "learned":
            self.register_buffer("wires", random_wires(*sizes, self.fan_in))

    @property
    def rows(self) -> Tensor:
        return self.weight.view(-1, 1)

    def likeliest(self, rows: Tensor) -> Tensor:
        return (rows[:, 0].sin() > 0).long()

    def firmed(self, rows: Tensor, choices: Tensor) -> Tensor:
        return FIRM_ANGLE * (2 * choices[:, None] - 1).to(rows)

    def entries(self) -> Tensor:
        """The probability that each is 1, in the shape of `weight`. In `eval()` they are 0 or 1."""
        precision = torch.promote_types(self.weight.dtype, torch.float32)
        if not self.training:
            return self.choices().view_as(self.weight).to(precision)
        ones = twin.truth_entries(self.weight.to(precision))
        return ones if self.frozen is None else torch.where((frozen := self.frozen.view_as(ones)) < 0, ones, frozen)

    def forward(self, x: Tensor) -> Tensor:
        check_input(self, x, self.in_features)
        dtype, factor = activation_type(x, self.weight.dtype, self.training), self.grad_factor
        wires = self.fixed_wires() if self.training else self._chosen_wires()
        if wires is None:
            rows, factor = self._weighed_candidates(x, dtype, hard=False), 1.0
        else:
            rows = to_feature_major(x if self.training else x > 0.5, dtype)
        return with_leading_shape(functional.lookup(rows, self.entries(), wires, factor).t(), x)

    def to_stages(self) -> list[Stage]:
        bits = self.choices().view_as(self.weight).cpu().numpy().astype(np.uint64)
        return [Stage(self.in_features, (bits << self._places()).sum(1), self._chosen_wires().cpu().numpy())]

    @torch.no_grad()
    def from_stages(self, stages: list[Stage]) -> None:
        bits = torch.from_numpy((stages[0].tables[:, None] >> self._places() & 1).astype(np.int64))
        self.thaw()
        self.rows.copy_(self.firmed(self.rows, bits.flatten()))
        self._choose_wires(torch.tensor(stages[0].wires))

    def _places(self) -> np.ndarray:
        return np.arange(2**self.fan_in, dtype=np.uint64)[::-1]

    def settings(self) -> dict[str, Any]:
        names = ["in_features", "out_features", "fan_in", "wiring", "init", "grad_factor"]
        return {name: getattr(self, name) for name in names + ["candidates"] * bool(self.learned_wires)}


def _initial_angles(count: int, fan_in: int, init: Init) -> Tensor:
    if init == "gaussian":
        return torch.randn(count, 2**fan_in)
    first, second = (torch.arange(2**fan_in) >> fan_in - place & 1 for place in (1, 2))
    passed = first if init == "residual_a" else (first + second) / 2
    return (RESIDUAL_SHARE * (2 * passed - 1)).asin().repeat(count, 1)
