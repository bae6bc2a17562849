"""What every layer of learned gates shares: the logits, their initialisation and their sampler."""

import math
from typing import Any, Literal, get_args

import torch
from torch import Tensor, nn

from ..circuit import gates
from ..common.checks import one_of, positive_number
from ..common.memory import check_memory
from ..kernels import functional, twin
from ..kernels.relaxations import COEFFICIENTS, TNorm
from .choices import FIRM_ANGLE, Choices
from .described import Described
from .learned_wires import LearnedWires

Sampler = Literal["softmax", "gumbel"]
Parametrisation = Literal["logits", "truth_table"]
Init = Literal["gaussian", "residual_a", "residual_ab"]

_RESIDUAL_GATES = {"residual_a": [gates.A], "residual_ab": [gates.A, gates.B]}
RESIDUAL_SHARE = 0.9
_BYTES_TO_BUILD_A_GATE = 128


class GateLayer(Choices, Described):
    """A table of gates, each learning which of the 16 functions it is. Subclasses say what the gates read.

    Attributes:
        weight: [gates, 16] logits, or under the truth_table parametrisation, [gates, 4] angles.
        beta: Under the gumbel sampler, the learned noise scale. Its magnitude counts.
        beta_factor: What `AnnealBeta` multiplies that scale by.
    """

    frozen_type = torch.int8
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
        if torch.get_default_device().type == "cpu":
            check_memory(f"a layer of {count:,} gates", count * _BYTES_TO_BUILD_A_GATE)
        self.weight = nn.Parameter((_initial_logits if parametrisation == "logits" else _initial_angles)(count, init))
        self.register_buffer("table", torch.tensor(COEFFICIENTS[tnorm]).type_as(self.weight), persistent=False)
        self.register_buffer("discrete_table", torch.tensor(COEFFICIENTS["product"]), persistent=False)
        if sampler == "gumbel":
            self.beta = nn.Parameter(torch.tensor(count**-0.5))
            self.register_buffer("beta_factor", torch.tensor(1.0))

    def noise_scale(self) -> Tensor:
        """The β that scales the Gumbel noise now."""
        return self.beta.abs() * self.beta_factor

    @property
    def rows(self) -> Tensor:
        return self.weight

    def likeliest(self, rows: Tensor) -> Tensor:
        if self.parametrisation == "logits":
            return super().likeliest(rows)
        first, second, third, fourth = (twin.truth_entries(rows) > 0.5).unbind(1)
        return 8 * first + 4 * second + 2 * third + fourth

    def firmed(self, rows: Tensor, choices: Tensor) -> Tensor:
        if self.parametrisation == "logits":
            return super().firmed(rows, choices)
        return FIRM_ANGLE * (2 * torch.tensor(gates.TRUTH).to(rows)[choices] - 1)

    def chosen_gates(self) -> Tensor:
        """Each gate's most probable function: the discrete network."""
        return self.choices()

    @torch.no_grad()
    def choose_gates(self, numbers: Tensor) -> None:
        """Sets each gate to one function, firmly, but so that it can still learn."""
        self.thaw()
        self.weight.copy_(self.firmed(torch.zeros_like(self.weight), numbers.long().to(self.weight.device)))

    def probabilities(self) -> Tensor:
        """[gates, 16]: the mixture's weights, or how often the gumbel sampler draws each function.

        It is differentiable, for regularisers.
        """
        logits = _widened(self.weight)
        if self.sampler == "gumbel":
            logits = nn.functional.normalize(logits) / self.noise_scale().clamp(min=1e-12)
        return twin.probabilities(logits, self.frozen)

    def choice(self) -> functional.Choice:
        """What picks the gates of one training pass. Under the gumbel sampler, each call draws new noise."""
        weight: Tensor = self.weight
        table = self.table
        if weight.itemsize < 4:
            weight, table = weight.float(), table.float()
        if self.sampler == "softmax":
            return functional.Choice(weight, table, self.frozen)
        # Drawn from torch's generator, so that manual_seed, activation checkpoints and CUDA graphs govern the noise.
        seed = torch.randint(2**62, (), device=weight.device)
        return functional.Choice(weight, table, None, _widened(self.beta), _widened(self.beta_factor), seed)

    def discrete_coefficients(self) -> Tensor:
        return self.discrete_table[self.chosen_gates()].float()

    def settings(self) -> dict[str, Any]:
        """The arguments that build a layer like this one."""
        return {name: getattr(self, name) for name in ("tnorm", "sampler", "init", "grad_factor", "parametrisation")}


def _widened(values: Tensor) -> Tensor:
    return values if values.itemsize > 2 else values.float()


def _initial_logits(count: int, init: Init) -> Tensor:
    if init == "gaussian":
        return torch.randn(count, 16)
    favoured = _RESIDUAL_GATES[init]
    logits = torch.zeros(count, 16)
    logits[:, favoured] = math.log(RESIDUAL_SHARE / len(favoured) / ((1 - RESIDUAL_SHARE) / (16 - len(favoured))))
    return logits


def _initial_angles(count: int, init: Init) -> Tensor:
    if init == "gaussian":
        return torch.randn(count, 4)
    # Each entry is as likely to be 1 as under the logits.
    logits = _initial_logits(count, init)
    return (2 * logits.softmax(1) @ torch.tensor(gates.TRUTH).type_as(logits) - 1).asin()


def gate_layers(module: nn.Module, learning: bool = False) -> list[GateLayer]:
    """With `learning`, only those whose weights want a gradient, unlike a teacher's."""
    return [
        one for one in module.modules() if isinstance(one, GateLayer) and (one.weight.requires_grad or not learning)
    ]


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
