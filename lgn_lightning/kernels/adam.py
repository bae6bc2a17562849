"""A step of torch's fused Adam that a CUDA graph can replay: by our kernels, or without them by torch's own."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from . import ops
from .functional import Choice, has_kernels
from .registry import native
from .routes import route
from .rows import as_rows, autocasts_to_bfloat16, trimmed

_STATE = ("exp_avg", "exp_avg_sq", "step")


def can_step(optimizer: torch.optim.Optimizer) -> bool:
    return type(optimizer) in (torch.optim.Adam, torch.optim.AdamW) and all(
        group["fused"]
        and not (group["amsgrad"] or group["maximize"] or group["differentiable"])
        and (group["decoupled_weight_decay"] or not group["weight_decay"])
        and not any(map(torch.is_tensor, [group["lr"], *group["betas"]]))
        and all(value.dtype == torch.float32 and value.is_contiguous() for value in group["params"])
        for group in optimizer.param_groups
    )


def _state_of(optimizer: Any, values: Sequence[Tensor]) -> list[Tensor]:
    """The mean, the square and the step of each, end to end."""
    found: list[Tensor] = []
    for value in values:
        if not (state := optimizer.state[value]):
            fresh = torch.zeros_like(value), torch.zeros_like(value), value.new_zeros(())
            state.update(zip(_STATE, fresh, strict=True))
        found += map(state.__getitem__, _STATE)
    return found


def _settings(group: dict[str, Any]) -> list[float]:
    return [*group["betas"], group["eps"], group["weight_decay"]]


@torch.no_grad()
def step(optimizer: Any, group: dict[str, Any], gradients: Mapping[Tensor, Tensor | None], rate: Tensor) -> None:
    """Updates the group's parameters that have a gradient, and the optimiser's state of them, at this learning rate."""
    pairs = [(value, found.contiguous()) for value in group["params"] if (found := gradients.get(value)) is not None]
    if not pairs:
        return
    values, grads = map(list, zip(*pairs, strict=True))
    state = _state_of(optimizer, values)
    if has_kernels(rate.device):
        torch._foreach_add_(state[2::3], 1)
        native(rate).adam.default(values, grads, state, rate, _settings(group))
    else:
        named: Any = dict(zip(("beta1", "beta2", "eps", "weight_decay"), _settings(group), strict=True))
        named |= {"fused": True, "lr": rate, "amsgrad": False, "maximize": False}
        adamw(values, grads, state[::3], state[1::3], [], state[2::3], **named)


Stepped = tuple[Tensor, Tensor, dict[Tensor, Tensor]]
"""The loss, the gradient of the input if that wants one, and those of the βs."""


class StackStep:
    """Runs `functional.stack` both ways, and updates its logits, which are in this group, as their gradients arise."""

    def __init__(
        self, optimizer: Any, group: dict[str, Any], layers: Sequence[tuple[Choice, Tensor, float]], *head: Any
    ) -> None:
        choices, self._wires, self._factors = zip(*layers, strict=True)
        self._choices, self._head = ops.listed([one for choice in choices for one in choice]), head
        self._betas = [choice.beta for choice in choices if choice.beta is not None]
        self._state, self._settings = _state_of(optimizer, [choice.logits for choice in choices]), _settings(group)

    def __call__(self, rate: Tensor, x: Tensor, loss_of: Callable[[Tensor], Tensor]) -> Stepped:
        with torch.no_grad():
            rows, *stack = self._stack(x)
            *saved, scores = native(x).stack.default(rows, x.shape[1], *stack)
        loss = loss_of(scores.requires_grad_())
        (grad,) = torch.autograd.grad(loss, scores)
        with torch.no_grad():
            torch._foreach_add_(self._state[2::3], 1)
            results = native(x).stack_update.default(grad.contiguous(), rows, saved, *stack, *self._update(rate, x))
        return self._stepped(x, loss, *results)

    def by_cross_entropy(self, rate: Tensor, x: Tensor, labels: Tensor) -> Stepped | None:
        """The same in one native call. It does nothing without such an op, or for labels that are not plain classes."""
        if not (labels.is_cpu and labels.dtype == torch.int64 and labels.shape == x.shape[1:]):
            return None
        with torch.no_grad():
            op = getattr(native(x), "stack_step", None)
            results = op and op.default(labels.contiguous(), *self._stack(x), *self._update(rate, x))
        return self._stepped(x, results.pop(), *results) if results else None

    def _stack(self, x: Tensor) -> tuple[Any, ...]:
        rows = ops.pack(x) if x.dtype == torch.bool else as_rows(x)
        return rows, self._choices, route(self._wires, x.shape[0]), *self._head

    def _update(self, rate: Tensor, x: Tensor) -> tuple[Any, ...]:
        return self._factors, x.requires_grad, autocasts_to_bfloat16(x), self._state, rate, self._settings

    def _stepped(self, x: Tensor, loss: Tensor, grad_x: Tensor, *beta_parts: Tensor) -> Stepped:
        return loss, trimmed(grad_x, x.shape[1]), dict(zip(self._betas, map(torch.sum, beta_parts), strict=True))
