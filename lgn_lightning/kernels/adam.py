"""A step of torch's fused Adam that a CUDA graph can replay: by our kernel on a GPU, and by torch's own elsewhere."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from .build import library
from .paths import path_on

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


@torch.no_grad()
def step(optimizer: Any, group: dict[str, Any], gradients: Mapping[Tensor, Tensor | None], rate: Tensor) -> None:
    """Updates the group's parameters that have a gradient, and the optimiser's state of them, at this learning rate."""
    pairs = [(value, found.contiguous()) for value in group["params"] if (found := gradients.get(value)) is not None]
    if not pairs:
        return
    values, grads = map(list, zip(*pairs, strict=True))
    for value in values:
        if not optimizer.state[value]:
            fresh = torch.zeros_like(value), torch.zeros_like(value), value.new_zeros(())
            optimizer.state[value].update(zip(_STATE, fresh, strict=True))
    means, squares, steps = ([optimizer.state[value][name] for value in values] for name in _STATE)
    settings = dict(zip(("beta1", "beta2"), group["betas"], strict=True))
    settings |= {"eps": group["eps"], "weight_decay": group["weight_decay"]}
    native = path_on(rate.device) == "kernels" and library(rate.device.type)
    if hasattr(native, "adam"):
        torch._foreach_add_(steps, 1)
        native.adam.default(values, grads, means, squares, steps, rate, *settings.values())
    else:
        adamw(values, grads, means, squares, [], steps, fused=True, lr=rate, amsgrad=False, maximize=False, **settings)
