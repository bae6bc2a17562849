"""The layer of gates with fixed wires."""

from typing import Any

from torch import Tensor

from ..checks import one_of, whole_number
from ..circuit import Stage
from ..gates import TNorm
from ..kernels import functional
from .activations import activation_type, check_input, to_feature_major, with_leading_shape
from .gate_layer import GateLayer, Init, Sampler
from .wiring import WIRINGS, Wiring


class LogicLayer(GateLayer):
    """`out_features` two-input gates. Relaxed in `train()`; in `eval()`, discrete on `x > 0.5`.

    Takes bools, or floats from 0 to 1, of shape [..., in_features].

    Args:
        in_features: The number of inputs.
        out_features: The number of gates.
        tnorm: How a gate treats values between 0 and 1.
        sampler: "softmax" mixes the 16 functions. "gumbel" draws one per gate and forward pass, from unit-length
            logits plus noise, with a straight-through gradient.
        init: "gaussian" logits, "residual_a" (90% on A) or "residual_ab" (45% each on A and B).
        wiring: "random" reads every input equally often. "unique" reads no pair twice.
        grad_factor: Multiplies the gradient of the input, against its fading in deep networks.

    Attributes:
        wires: [2, out_features], the inputs a and b of each gate.
    """

    wires: Tensor

    def __init__(
        self,
        in_features: int,
        out_features: int,
        tnorm: TNorm = "product",
        sampler: Sampler = "softmax",
        init: Init = "gaussian",
        wiring: Wiring = "random",
        grad_factor: float = 1.0,
    ) -> None:
        in_features, out_features = whole_number("in_features", in_features), whole_number("out_features", out_features)
        super().__init__(out_features, tnorm, sampler, init, grad_factor)
        self.in_features, self.out_features = in_features, out_features
        self.wiring = one_of("wiring", wiring, WIRINGS)
        self.register_buffer("wires", WIRINGS[wiring](in_features, out_features))

    def forward(self, x: Tensor) -> Tensor:
        check_input(self, x, self.in_features)
        rows = to_feature_major(x, activation_type(x, self.weight.dtype, self.training))
        if self.training:
            y = functional.layer(rows, self.choice(), self.wires, self.grad_factor)
        else:
            y = functional.dense(rows, self.discrete_coefficients(), self.wires, discrete=True)
        return with_leading_shape(y.t(), x)

    def to_stages(self) -> list[Stage]:
        return [Stage(self.in_features, self.chosen_gates().cpu().numpy(), self.wires.cpu().numpy())]

    def settings(self) -> dict[str, Any]:
        sizes = {"in_features": self.in_features, "out_features": self.out_features}
        return {**sizes, **super().settings(), "wiring": self.wiring}
