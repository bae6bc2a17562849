"""Gate inputs that learn which wire they are."""

import torch
from torch import Tensor, nn

from ..checks import whole_number
from ..gates import FIRM_LEAD
from ..kernels import functional
from .wiring import dealt

_LEAST_WEIGHT = 1e-4  # a candidate below it is skipped, so steps get faster as the choices get clear
_HANDICAP = 3.0  # how far a new candidate's logit starts behind the best


class LearnedWires(nn.Module):
    """Each input of each gate weighs a few candidate wires by a softmax, and ends as the most probable one.

    Attributes:
        logits: [2 * gates, candidates]: the inputs a of all gates, then their inputs b.
        candidates: The wire behind each logit.
        fixed: Set by `fix`: the [2, gates] wires that training reads in place of the candidates.
    """

    candidates: Tensor
    fixed: Tensor | None
    pairs: Tensor

    def __init__(self, inputs: int, gates: int, candidates: int) -> None:
        super().__init__()
        self.inputs, count = inputs, min(candidates, inputs)
        whole_number("the number of candidates in a layer", 2 * gates * count, most=2**30)
        self.logits = nn.Parameter(torch.randn(2 * gates, count))
        self.register_buffer("candidates", dealt(inputs, 2 * gates, count))
        self.register_buffer("fixed", None, persistent=False)
        self.register_buffer("pairs", torch.arange(2 * gates).view(2, gates), persistent=False)

    def forward(self, rows: Tensor, dtype: torch.dtype, hard: bool) -> Tensor:
        """The rows that `pairs` indexes. With `hard`, each is its best candidate, with the softmax's gradient."""
        weights = self.logits.softmax(1, torch.promote_types(self.logits.dtype, torch.float32))
        if hard:
            best = torch.zeros_like(weights).scatter_(1, self.logits.argmax(1, keepdim=True), 1.0)
            weights = best + (weights - weights.detach())
        return functional.blend(rows, weights, self.candidates, 0.0 if hard else _LEAST_WEIGHT, dtype)

    def chosen(self) -> Tensor:
        """[2, gates]: the most probable wires."""
        return self.candidates.gather(1, self.logits.detach().argmax(1, keepdim=True)).view(2, -1)

    @torch.no_grad()
    def choose(self, wires: Tensor) -> None:
        """Makes these the most probable wires, firmly."""
        wires = wires.reshape(-1, 1).to(self.candidates)
        # A wire that is a candidate already keeps its place, so that a layer with all inputs loses none.
        places = (self.candidates == wires).byte().argmax(1, keepdim=True)
        self.candidates.scatter_(1, places, wires)
        self.logits.zero_().scatter_(1, places, FIRM_LEAD)

    def fix(self, fixed: bool = True) -> None:
        """Trains on the chosen wires alone from here on, as fast as any layer. The logits then get no gradient."""
        self.fixed = self.chosen() if fixed else None

    @torch.no_grad()
    def replace_weakest(self, share: float, generator: torch.Generator) -> None:
        """Swaps this share of each input's candidates for random wires. No chosen wire changes."""
        count = self.logits.shape[1]
        if count in (1, self.inputs):
            return
        top, best = self.logits.max(1, keepdim=True)
        others = self.logits.scatter(1, best, torch.inf)
        weakest = others.topk(min(max(round(share * count), 1), count - 1), largest=False, sorted=False).indices
        wires = torch.randint(self.inputs, weakest.shape, generator=generator)
        self.candidates.scatter_(1, weakest, wires.to(weakest.device))
        self.logits.scatter_(1, weakest, (top - _HANDICAP).expand_as(weakest))
