"""Gate inputs that learn which wire they are."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..common.checks import whole_number
from ..common.memory import check_memory
from ..kernels import functional
from .choices import FIRM_LEAD, Choices
from .nested import leaves, mapped
from .wiring import dealt, nearby

_LEAST_WEIGHT = 1e-4  # a candidate below it is skipped, so steps get faster as the choices get clear
_BYTES_TO_BUILD_ONE, _BYTES_ON_AN_IMAGE = 24, 96
_HANDICAP = 3.0  # how far a new candidate's logit starts behind the best
_NEARBY_SHARE = 0.75  # of the new candidates on an image


class LearnedWires(Choices):
    """Each input of each gate weighs a few candidate wires by a softmax, and ends as the most probable one.

    On an `image`, a gate's candidates start close together, and most new ones lie close to another of its inputs.

    Attributes:
        logits: [fan-in * gates, candidates]: the first inputs of all gates, then their second ones, and so on.
        candidates: The wire behind each logit.
        fixed: Set by `fix`: the [fan-in, gates] wires that training reads in place of the candidates.
    """

    candidates: Tensor
    fixed: Tensor | None
    pairs: Tensor

    def __init__(
        self, inputs: int, gates: int, candidates: int, fan_in: int = 2, image: Sequence[int] | None = None
    ) -> None:
        super().__init__()
        self._image = image and [whole_number("a size in image", size) for size in image]
        if self._image and (len(self._image) != 4 or math.prod(self._image) != inputs):
            raise ValueError(f"image is the (thresholds, colours, height, width) of {inputs:,} inputs; got {image}")
        self.inputs, count, slots = inputs, min(candidates, inputs), fan_in * gates
        whole_number("the number of candidates in a layer", slots * count, most=2**30)
        if torch.get_default_device().type == "cpu":
            check_memory(
                f"{count:,} candidates for each of {gates:,} gates",
                slots * count * (_BYTES_ON_AN_IMAGE if image else _BYTES_TO_BUILD_ONE),
            )
        self.logits = nn.Parameter(torch.randn(slots, count))
        if self._image and count < inputs:
            wires = nearby(dealt(inputs, gates, 1).repeat(fan_in, count), self._image)
        else:
            wires = dealt(inputs, slots, count)
        self.register_buffer("candidates", wires)
        self.register_buffer("fixed", None, persistent=False)
        self.register_buffer("pairs", torch.arange(slots).view(fan_in, gates), persistent=False)

    @property
    def rows(self) -> Tensor:
        return self.logits

    def forward(self, rows: Tensor, dtype: torch.dtype, hard: bool) -> Tensor:
        """The rows that `pairs` indexes. With `hard`, each is its best candidate, with the softmax's gradient."""
        logits: Tensor = self.logits
        if self.frozen is not None:
            # Row c of these leaves only candidate c, and the last one, which -1 names, leaves all.
            masks = logits.new_full((logits.shape[1] + 1, logits.shape[1]), -torch.inf).fill_diagonal_(0)
            masks[-1] = 0
            logits = masks[self.frozen].add_(logits)
        weights = logits.softmax(1, torch.promote_types(logits.dtype, torch.float32))
        if hard:
            best = torch.zeros_like(weights).scatter_(1, logits.argmax(1, keepdim=True), 1.0)
            weights = best + (weights - weights.detach())
        return functional.blend(rows, weights, self.candidates, 0.0 if hard else _LEAST_WEIGHT, dtype)

    def chosen(self) -> Tensor:
        """[fan-in, gates]: the most probable wires."""
        return self.candidates.gather(1, self.choices()[:, None]).view_as(self.pairs)

    @torch.no_grad()
    def choose(self, wires: Tensor) -> None:
        """Makes these the most probable wires, firmly."""
        wires = wires.reshape(-1, 1).to(self.candidates)
        if len(wires) != len(self.logits) or wires.min() < 0 or wires.max() >= self.inputs:
            raise ValueError(f"wires must be {len(self.logits)} indices from 0 to {self.inputs - 1}")
        self.thaw()
        # A wire that is a candidate already keeps its place, so that a layer with all inputs loses none.
        places = (self.candidates == wires).byte().argmax(1, keepdim=True)
        self.candidates.scatter_(1, places, wires)
        self.logits.zero_().scatter_(1, places, FIRM_LEAD)

    def editable(self) -> Tensor:
        """`chosen()`, as a tensor whose edits are chosen in turn."""
        wires = self.chosen()
        return _Editable.of(wires, lambda: self.choose(wires))

    def thaw(self, rows: Tensor | None = None) -> None:
        super().thaw(rows)
        self.fix(False)

    def fix(self, fixed: bool = True) -> None:
        """Trains on the chosen wires alone from here on, as fast as any layer. The logits then get no gradient."""
        self.fixed = self.chosen() if fixed else None

    @torch.no_grad()
    def replace_weakest(self, share: float, generator: torch.Generator) -> None:
        """Swaps this share of each input's candidates for random wires. No chosen wire changes."""
        count = self.logits.shape[1]
        if count in (1, self.inputs):
            return
        best = self.choices()[:, None]
        top = self.logits.gather(1, best)
        others = self.logits.scatter(1, best, torch.inf)
        weakest = others.topk(min(max(round(share * count), 1), count - 1), largest=False, sorted=False).indices
        wires = torch.randint(self.inputs, weakest.shape, generator=generator)
        if self._image:
            partners = self.chosen().roll(1, 0).view(-1, 1).cpu().expand_as(wires)
            is_near = torch.rand(wires.shape, generator=generator) < _NEARBY_SHARE
            wires = nearby(partners, self._image, generator).where(is_near, wires)
        self.candidates.scatter_(1, weakest, wires.to(weakest.device))
        self.logits.scatter_(1, weakest, (top - _HANDICAP).expand_as(weakest))


class _Editable(Tensor):
    """Calls `on_edit` after anything that changes it or one of its views."""

    plain: Tensor
    on_edit: Callable[[], None]

    @staticmethod
    def of(plain: Tensor, on_edit: Callable[[], None]) -> "_Editable":
        editable = plain.as_subclass(_Editable)
        editable.plain, editable.on_edit = plain, on_edit
        return editable

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        own = next(leaf for leaf in leaves([args, kwargs]) if isinstance(leaf, cls))
        before = own.plain.clone()
        args, kwargs = mapped([args, kwargs or {}], cls, lambda one: one.plain)
        if getattr(func, "__name__", "") == "__set__":
            raise AttributeError("learned wires take new values through `wires.copy_`")
        result = func(*args, **kwargs)
        if not torch.equal(own.plain, before):
            own.on_edit()
        memory = own.plain.untyped_storage().data_ptr()
        return mapped(
            result, Tensor, lambda one: cls.of(one, own.on_edit) if one.untyped_storage().data_ptr() == memory else one
        )
