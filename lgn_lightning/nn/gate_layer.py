"""What every layer of learned gates shares: the logits, their initialisation and their sampler."""

import math
from typing import Any, Literal, get_args

import torch
from torch import Tensor, nn

from .. import gates
from ..checks import one_of, positive_number
from ..gates import TNorm
from ..kernels import functional, twin
from .learned_wires import LearnedWires

Sampler = Literal["softmax", "gumbel"]
Parametrisation = Literal["logits", "truth_table"]
Init = Literal["gaussian", "residual_a", "residual_ab"]

_RESIDUAL_GATES = {"residual_a": [gates.A], "residual_ab": [gates.A, gates.B]}
_RESIDUAL_SHARE = 0.9


class GateLayer(nn.Module):
    """A table of gates, each learning which of the 16 functions it is. Subclasses say what the gates read.

    Attributes:
        weight: [gates, 16] logits, or under the truth_table parametrisation, [gates, 4] angles.
        beta: Under the gumbel sampler, the learned noise scale. Its magnitude counts.
        beta_factor: What `AnnealBeta` multiplies that scale by.
    """

    freezing_pace = 1.0
    table: Tensor
    discrete_table: Tensor
    beta_factor: Tensor

    def __init__(
        self,
        count: int,
        tnorm: TNorm,
        sampler: Sampler,
        init: Init,
        grad_factor: float,
        parametrisation: Parametrisation = "logits",
    ) -> None:
        super().__init__()
        self.tnorm = one_of("tnorm", tnorm, get_args(TNorm))
        self.sampler = one_of("sampler", sampler, get_args(Sampler))
        self.init = one_of("init", init, get_args(Init))
        self.grad_factor = positive_number("grad_factor", grad_factor)
        self.parametrisation = one_of("parametrisation", parametrisation, get_args(Parametrisation))
        if (sampler, parametrisation) == ("gumbel", "truth_table"):
            raise ValueError("the gumbel sampler draws from 16 logits, so it needs parametrisation='logits'")
        self.weight = nn.Parameter((_initial_logits if parametrisation == "logits" else _initial_angles)(count, init))
        self.register_buffer("table", torch.tensor(gates.COEFFICIENTS[tnorm]).type_as(self.weight), persistent=False)
        self.register_buffer("discrete_table", torch.tensor(gates.COEFFICIENTS["product"]), persistent=False)
        if sampler == "gumbel":
            self.beta = nn.Parameter(torch.tensor(count**-0.5))
            self.register_buffer("beta_factor", torch.tensor(1.0))

    def noise_scale(self) -> Tensor:
        """The β that scales the Gumbel noise now."""
        return self.beta.abs() * self.beta_factor

    def chosen_gates(self) -> Tensor:
        """Each gate's most probable function: the discrete network."""
        if self.parametrisation == "logits":
            return self.weight.detach().argmax(1)
        first, second, third, fourth = (twin.truth_entries(self.weight.detach()) > 0.5).unbind(1)
        return 8 * first + 4 * second + 2 * third + fourth

    @torch.no_grad()
    def choose_gates(self, numbers: Tensor) -> None:
        """Sets each gate to one function, firmly, but so that it can still learn."""
        if self.parametrisation == "logits":
            self.weight.copy_(gates.FIRM_LEAD * nn.functional.one_hot(numbers.long(), 16))
        else:
            self.weight.copy_(gates.FIRM_ANGLE * (2.0 * torch.tensor(gates.TRUTH)[numbers.long()] - 1))

    @torch.no_grad()
    def probabilities(self) -> Tensor:
        """[gates, 16]: the mixture's weights, or how often the gumbel sampler draws each function."""
        logits = self.weight.float()
        if self.sampler == "gumbel":
            logits = nn.functional.normalize(logits) / self.noise_scale().clamp(min=1e-12)
        return twin.probabilities(logits)

    def choice(self) -> functional.Choice:
        """What picks the gates of one training pass. Under the gumbel sampler, each call draws new noise."""
        if self.sampler == "softmax":
            return functional.Choice(self.weight, self.table)
        # Drawn from torch's generator, so that manual_seed, activation checkpoints and CUDA graphs govern the noise.
        seed = torch.randint(2**62, (), device=self.weight.device)
        return functional.Choice(self.weight, self.table, self.beta, self.beta_factor, seed)

    def discrete_coefficients(self) -> Tensor:
        return self.discrete_table[self.chosen_gates()].float()

    def settings(self) -> dict[str, Any]:
        """The arguments that build a layer like this one."""
        return {name: getattr(self, name) for name in ("tnorm", "sampler", "init", "grad_factor", "parametrisation")}

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.settings().items())


def _initial_logits(count: int, init: Init) -> Tensor:
    if init == "gaussian":
        return torch.randn(count, 16)
    favoured = _RESIDUAL_GATES[init]
    logits = torch.zeros(count, 16)
    logits[:, favoured] = math.log(_RESIDUAL_SHARE / len(favoured) / ((1 - _RESIDUAL_SHARE) / (16 - len(favoured))))
    return logits


def _initial_angles(count: int, init: Init) -> Tensor:
    if init == "gaussian":
        return torch.randn(count, 4)
    # Each entry is as likely to be 1 as under the logits.
    logits = _initial_logits(count, init)
    return (2 * logits.softmax(1) @ torch.tensor(gates.TRUTH).type_as(logits) - 1).asin()


def gate_layers(module: nn.Module) -> list[GateLayer]:
    return [layer for layer in module.modules() if isinstance(layer, GateLayer)]


def parameter_groups(module: nn.Module, beta_lr: float = 0.001, wire_lr: float = 0.03) -> list[dict[str, Any]]:
    """Parameter groups for an optimiser, with learning rates of their own for β and for learned wires.

    β is about 0.01, so at the logits' learning rate it runs wild and drowns them in noise. Neither group decays.
    """
    betas = [layer.beta for layer in gate_layers(module) if layer.sampler == "gumbel"]
    wires = [part.logits for part in module.modules() if isinstance(part, LearnedWires)]
    apart = {id(value) for value in betas + wires}
    groups: list[dict[str, Any]] = [
        {"params": [value for value in module.parameters() if id(value) not in apart]},
        {"params": betas, "lr": beta_lr, "weight_decay": 0.0},
        # With a longer memory, Adam would hold a new candidate back by the gradients of the one it replaced.
        {"params": wires, "lr": wire_lr, "weight_decay": 0.0, "betas": (0.9, 0.99)},
    ]
    return [group for group in groups if group["params"]]
