"""A training step that leaves no gradients behind, for a network and an optimiser that stay as they are."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..kernels import adam
from .activations import with_leading_shape
from .group_sum import GroupSum
from .sequential import LogicSequential, is_stack, stack_input, stack_parts


class WholeStep:
    """The last dense layers are updated inside their backward pass. What comes before them goes through autograd."""

    def __init__(self, network: Any, optimizer: torch.optim.Optimizer, loss: Callable[..., Tensor]) -> None:
        self._optimizer, self._loss = optimizer, loss
        start, self._group = _last_stack(network, optimizer) or (None, 0)
        self._front = network if start is None else network[:start] if start else None
        self._stack: list[Any] = [] if start is None else list(network)[start:]
        self._samples = any(layer.sampler == "gumbel" for layer in self._stack[:-1])
        self._stack_step: adam.StackStep | None = None
        updated = {layer.weight for layer in self._stack[:-1]}
        trained = (value for group in optimizer.param_groups for value in group["params"])
        self._others = [value for value in trained if value.requires_grad and value not in updated]

    def __call__(self, rates: list[Tensor], x: Tensor, *truth: Tensor) -> Tensor:
        """`rates` has the learning rate of each of the optimiser's groups."""
        x = x if self._front is None else self._front(x)
        if self._stack:
            end = stack_input(x, self._stack[:-1])
            loss, grad, gradients = self._through_stack(rates[self._group], end, x, truth)
        else:
            loss, grad, gradients = (end := self._loss(x, *truth)), None, {}
        if self._others:
            with torch.autocast(x.device.type, enabled=False):
                if end.requires_grad or not self._stack:
                    found = torch.autograd.grad(end, self._others, grad, allow_unused=True)
                    gradients = dict(zip(self._others, found, strict=True)) | gradients
                for group, rate in zip(self._optimizer.param_groups, rates, strict=True):
                    adam.step(self._optimizer, group, gradients, rate)
        return loss.detach()

    def _through_stack(self, rate: Tensor, rows: Tensor, x: Tensor, truth: tuple[Tensor, ...]) -> tuple[Any, ...]:
        # Sampled layers draw a new seed for each step.
        if self._stack_step is None or self._samples:
            group = self._optimizer.param_groups[self._group]
            self._stack_step = adam.StackStep(self._optimizer, group, *stack_parts(self._stack))
        head = self._stack[-1]
        is_plain = self._loss is nn.functional.cross_entropy and type(head) is GroupSum and x.ndim == 2
        return (is_plain and len(truth) == 1 and self._stack_step.by_cross_entropy(rate, rows, *truth)) or (
            self._stack_step(rate, rows, lambda scores: self._loss(head.finish(with_leading_shape(scores, x)), *truth))
        )


def _last_stack(network: Any, optimizer: torch.optim.Optimizer) -> tuple[int, int] | None:
    """Where the longest stack begins whose logits are each used once and all in one group, and that group."""
    groups = [set(group["params"]) for group in optimizer.param_groups]
    uses = Counter(value for _, value in network.named_parameters(remove_duplicate=False))
    # Any other parameter may be the loss's.
    if type(network) not in (nn.Sequential, LogicSequential) or not uses.keys() >= set().union(*groups):
        return None
    modules = list(network)
    for start in range(len(modules)):
        if not is_stack(modules[start:]):
            continue
        own = [value for layer in modules[start:-1] for value in layer.parameters(recurse=False)]
        weights = {layer.weight for layer in modules[start:-1]}
        if all(value.requires_grad and uses[value] == 1 for value in own):
            return next(((start, index) for index, group in enumerate(groups) if group >= weights), None)
    return None
