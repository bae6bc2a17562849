"""What gates and learned wires share: rows of parameters, each a choice that can be frozen."""

from typing import Any

import torch
from torch import Tensor, nn

FIRM_LEAD, FIRM_ANGLE = 8.0, 1.5
"""Decided enough that a relaxed network computes its circuit, and not too much to learn."""
_MOST_THAWED_LEAD = 20.0


class Choices(nn.Module):
    """A frozen row is its choice exactly and gets no gradient, whatever becomes of its parameters.

    Attributes:
        frozen: [rows]: each row's choice, or -1 where it learns. It is None, and absent from the state dict, unless
            the module is being frozen.
        freezing_pace: How much faster than the others a `Freezer` freezes this module.
    """

    frozen: Tensor | None
    frozen_type = torch.int64
    freezing_pace = 1.0

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("frozen", None)
        self.register_load_state_dict_pre_hook(_make_room_for_mask)

    @property
    def rows(self) -> Tensor:
        """The parameters."""
        raise NotImplementedError

    def likeliest(self, rows: Tensor) -> Tensor:
        """The choice that each of these rows of parameters favours."""
        return rows.argmax(1)

    def firmed(self, rows: Tensor, choices: Tensor) -> Tensor:
        """These rows, changed to favour these choices clearly."""
        second = rows.scatter(1, choices[:, None], -torch.inf).amax(1, keepdim=True)
        lead = (rows.gather(1, choices[:, None]) - second).clamp(FIRM_LEAD, _MOST_THAWED_LEAD)
        return rows.scatter(1, choices[:, None], second + lead) if rows.shape[1] > 1 else rows

    def choices(self) -> Tensor:
        """[rows]: the discrete network."""
        likeliest = self.likeliest(self.rows.detach())
        return likeliest if self.frozen is None else torch.where(self.frozen < 0, likeliest, self.frozen)

    def _mask(self) -> Tensor:
        if self.frozen is None:
            self.frozen = torch.full((len(self.rows),), -1, dtype=self.frozen_type, device=self.rows.device)
        return self.frozen

    @torch.no_grad()
    def freeze(self, rows: Tensor) -> None:
        mask = self._mask()
        mask[rows] = torch.where(mask[rows] < 0, self.likeliest(self.rows[rows]).to(mask.dtype), mask[rows])

    @torch.no_grad()
    def thaw(self, rows: Tensor | None = None) -> None:
        """Lets these rows, or all, learn again. No choice changes."""
        if self.frozen is None:
            return
        thawed = (self.frozen >= 0).nonzero()[:, 0] if rows is None else rows[self.frozen[rows] >= 0]
        self.rows[thawed] = self.firmed(self.rows[thawed], self.frozen[thawed].long())
        if rows is None:
            self.frozen = None
        else:
            self.frozen[thawed] = -1


def _make_room_for_mask(module: Choices, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    if f"{prefix}frozen" in state:
        module._mask()
    elif any(name.startswith(prefix) for name in state):
        module.frozen = None


def thaw(module: nn.Module) -> None:
    """Lets every gate and wire of a module learn again."""
    for part in module.modules():
        if isinstance(part, Choices):
            part.thaw()
