"""The training kernels in plain, differentiable PyTorch. They define what `ops/` must compute.

They run where there is no kernel: without a compiler, on other devices, and in float64.
Activations are feature-major, [wires, batch].
"""

import torch
from torch import Tensor

_LOW_32 = 0xFFFFFFFF


def _scramble(x: Tensor) -> Tensor:
    x = (x ^ (x >> 16)) * 0x85EBCA6B & _LOW_32
    x = (x ^ (x >> 13)) * 0xC2B2AE35 & _LOW_32
    return x ^ (x >> 16)


def gumbel_noise(seed: Tensor, gates: int, dtype: torch.dtype) -> Tensor:
    """[gates, 16] standard Gumbel noise, a pure function of the seed."""
    stream = _scramble(torch.arange(gates, device=seed.device) ^ (seed & _LOW_32)) + (seed >> 32)
    bits = _scramble(stream[:, None] + torch.arange(16, device=seed.device) * 0x9E3779B9 & _LOW_32)
    return -(-(((bits >> 9).to(dtype) + 0.5) / 2**23).log()).log()


def choose(
    logits: Tensor,
    table: Tensor,
    beta: Tensor | None = None,
    beta_factor: Tensor | None = None,
    seed: Tensor | None = None,
) -> Tensor:
    with torch.autocast(logits.device.type, enabled=False):
        table = table.to(logits.dtype)
        if beta is None or beta_factor is None or seed is None:
            return logits.softmax(1) @ table
        noise = gumbel_noise(seed, len(logits), logits.dtype)
        scores = torch.nn.functional.normalize(logits) + beta.abs() * beta_factor * noise
        soft = scores.softmax(1) @ table
        return table[scores.argmax(1)] + (soft - soft.detach())


def mixture(coefficients: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """The gates' outputs. The last dimension of `coefficients` is the basis; the others broadcast with a and b."""
    c = coefficients.unbind(-1)
    linear = c[0] + c[1] * a + c[2] * b
    if len(c) == 4:
        return linear + c[3] * a * b
    s, d = a + b - 1, a - b
    return linear + c[3] * s.relu() + c[4] * (-s).relu() + c[5] * d.relu() + c[6] * (-d).relu()


def scale_gradient(x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else x.detach() + factor * (x - x.detach())


def dense(x: Tensor, coefficients: Tensor, wires: Tensor, grad_factor: float, discrete: bool) -> Tensor:
    inputs = (x > 0.5 if discrete else x).to(torch.promote_types(x.dtype, coefficients.dtype))
    inputs = scale_gradient(inputs, grad_factor)
    return mixture(coefficients[:, None], inputs.index_select(0, wires[0]), inputs.index_select(0, wires[1])).to(
        x.dtype
    )


def group_sum(x: Tensor, groups: int, scale: float) -> Tensor:
    grouped = x.unflatten(0, (groups, -1))
    return (grouped.sum(1, dtype=torch.promote_types(x.dtype, torch.float32)) * scale).t().contiguous()
