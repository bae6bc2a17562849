"""The layer of gates that may read any two of its inputs."""

from collections.abc import Sequence
from typing import Any, get_args

import torch
from torch import Tensor

from ..circuit import Stage
from ..common.checks import one_of, whole_number
from ..kernels import functional
from ..kernels.relaxations import TNorm
from .activations import activation_type, check_input, to_feature_major, with_leading_shape
from .gate_layer import GateLayer, Init, Parametrisation, Sampler
from .learned_wires import LearnedWires
from .wired import Wired
from .wiring import FIXED_WIRINGS, Wiring


class LogicLayer(Wired, GateLayer):
    """`out_features` two-input gates. Relaxed in `train()`; in `eval()`, discrete on `x > 0.5`.

    Takes bools, or floats from 0 to 1, of shape [..., in_features].

    Args:
        in_features: The number of inputs.
        out_features: The number of gates.
        tnorm: How a gate treats values between 0 and 1.
        sampler: "softmax" mixes the 16 functions. "gumbel" draws one per gate and forward pass, from unit-length
            logits plus noise, with a straight-through gradient.
        init: "gaussian" logits, "residual_a" (90% on A) or "residual_ab" (45% each on A and B).
        wiring: "random" reads every input equally often. "unique" reads no pair twice. With "learned", each
            input of a gate chooses among candidates.
        grad_factor: Multiplies the gradient of the input, against its fading in deep networks.
        parametrisation: A gate has 16 "logits", or 4 parameters for the entries of its "truth_table".
        candidates: Under learned wiring, the wires that each input chooses among.
        image: The (thresholds, colours, height, width) of an `ImageEncoder` before it. Learned wiring then looks mostly
            for neighbouring pixels. Our models fill it in.

    Attributes:
        learned_wires: Under learned wiring, the candidates and their logits; else None.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        tnorm: TNorm = "product",
        sampler: Sampler = "softmax",
        init: Init = "gaussian",
        wiring: Wiring = "random",
        grad_factor: float = 1.0,
        parametrisation: Parametrisation = "logits",
        candidates: int = 16,
        image: Sequence[int] | None = None,
    ) -> None:
        in_features, out_features = whole_number("in_features", in_features), whole_number("out_features", out_features)
        super().__init__(out_features, tnorm, sampler, init, grad_factor, parametrisation)
        self.in_features, self.out_features = in_features, out_features
        self.wiring = one_of("wiring", wiring, get_args(Wiring))
        self.candidates = whole_number("candidates", candidates)
        self.learned_wires = (
            LearnedWires(in_features, out_features, self.candidates, 2, image) if wiring == "learned" else None
        )
        if wiring != "learned":
            self.register_buffer("wires", FIXED_WIRINGS[wiring](in_features, out_features))

    def forward(self, x: Tensor) -> Tensor:
        check_input(self, x, self.in_features)
        dtype, learned = activation_type(x, self.weight.dtype, self.training), self.learned_wires
        if not self.training:
            y = functional.discrete_layer(
                to_feature_major(x, dtype), self.discrete_coefficients(), self._chosen_wires()
            )
            return with_leading_shape(y.t(), x)
        if (wires := self.fixed_wires()) is not None:
            y = functional.layer(to_feature_major(x, dtype), self.choice(), wires, self.grad_factor)
        else:
            assert learned is not None
            rows = self._weighed_candidates(x, dtype, hard=self.sampler == "gumbel")
            y = functional.layer(rows, self.choice(), learned.pairs, 1.0)
        return with_leading_shape(y.t(), x)

    def to_stages(self) -> list[Stage]:
        return [Stage(self.in_features, self.chosen_gates().cpu().numpy(), self._chosen_wires().cpu().numpy())]

    def from_stages(self, stages: list[Stage]) -> None:
        self.choose_gates(torch.tensor(stages[0].tables))
        self._choose_wires(torch.tensor(stages[0].wires))

    def settings(self) -> dict[str, Any]:
        sizes = {"in_features": self.in_features, "out_features": self.out_features}
        candidates = {"candidates": self.candidates} if self.learned_wires else {}
        return {**sizes, **super().settings(), "wiring": self.wiring, **candidates}
