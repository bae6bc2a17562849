"""The training kernels in plain, differentiable PyTorch. They define what `ops/` must compute.

They run where there is no kernel: without a compiler, on other devices, and in float64.
Activations are feature-major, [wires, batch].
"""

import torch
from torch import Tensor

from ..circuit.geometry import Sliding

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


def truth_entries(angles: Tensor) -> Tensor:
    """[gates, 4]: the probability that each entry of a four-parameter gate's truth table is 1."""
    return 0.5 + 0.5 * angles.sin()


def probabilities(logits: Tensor, frozen: Tensor | None = None) -> Tensor:
    """[gates, 16], from 16 logits or 4 angles per gate. `frozen` holds a gate's function, or -1 if it learns."""
    if logits.shape[1] == 16:
        chances = logits.softmax(1)
    else:
        ones = truth_entries(logits)
        chances = torch.einsum("ga,gb,gc,gd->gabcd", *torch.stack([1 - ones, ones], 2).unbind(1)).flatten(1)
    if frozen is None:
        return chances
    return torch.where(frozen[:, None] < 0, chances, frozen[:, None] == torch.arange(16, device=frozen.device))


def choose(
    logits: Tensor,
    table: Tensor,
    frozen: Tensor | None = None,
    beta: Tensor | None = None,
    beta_factor: Tensor | None = None,
    seed: Tensor | None = None,
) -> Tensor:
    with torch.autocast(logits.device.type, enabled=False):
        table = table.to(logits.dtype)
        if beta is None or beta_factor is None or seed is None:
            return probabilities(logits, frozen) @ table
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


def blend(x: Tensor, weights: Tensor, candidates: Tensor, least: float) -> Tensor:
    """Weights and candidates are [slots, candidates]."""
    kept = torch.where(weights < least, 0, weights)
    # One candidate at a time, so that without a gradient the memory does not grow with their number.
    parts = (weight[:, None] * x.index_select(0, rows) for weight, rows in zip(kept.t(), candidates.t(), strict=True))
    return sum(parts, kept.new_zeros(())).to(x.dtype)


def lookup(x: Tensor, entries: Tensor, wires: Tensor | None, grad_factor: float) -> Tensor:
    """Entries are [nodes, 2 ** fan-in], and wires [fan-in, nodes]. Without those, x has a row for each in turn."""
    inputs = scale_gradient(x.to(torch.promote_types(x.dtype, entries.dtype)), grad_factor)
    values = entries[:, :, None]
    for own in inputs.split(len(entries)) if wires is None else (inputs.index_select(0, row) for row in wires):
        low, high = values.chunk(2, 1)
        values = low + own[:, None] * (high - low)
    return values[:, 0].to(x.dtype)


def conv(
    x: Tensor, coefficients: Tensor, wires: Tensor, window: Sliding, pool: Sliding, grad_factor: float, discrete: bool
) -> Tensor:
    """x is [channels, height, width, batch], the coefficients [kernels, gates, terms], and wires [kernels, leaves]."""
    inputs = (x > 0.5 if discrete else x).to(torch.promote_types(x.dtype, coefficients.dtype))
    padding = (0, 0, window.column_padding, window.column_padding, window.row_padding, window.row_padding)
    padded = torch.nn.functional.pad(scale_gradient(inputs, grad_factor), padding)
    patches = padded.unfold(1, window.height, window.row_stride).unfold(2, window.width, window.column_stride)
    lines = wires // window.width
    nodes = patches[lines // window.height, :, :, :, lines % window.height, wires % window.width]
    while (gates := nodes.shape[1] // 2) > 0:
        level, coefficients = coefficients[:, :gates, None, None, None], coefficients[:, gates:]
        nodes = mixture(level, nodes[:, 0::2], nodes[:, 1::2])
    pooled = torch.nn.functional.max_pool2d(nodes[:, 0].permute(3, 0, 1, 2), pool[:2], pool[2:4], pool[4:])
    return pooled.permute(1, 2, 3, 0).to(x.dtype)


def group_sum(x: Tensor, groups: int, scale: float) -> Tensor:
    grouped = x.unflatten(0, (groups, -1))
    return (grouped.sum(1, dtype=torch.promote_types(x.dtype, torch.float32)) * scale).t().contiguous()
