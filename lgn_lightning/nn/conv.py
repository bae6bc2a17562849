"""Layers that slide over an image: trees of gates, and or-pooling."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..circuit import Stage, Window
from ..circuit.geometry import Sliding
from ..circuit.stage import MOST_GATES, pool_stages, tree_stages
from ..common.checks import whole_number
from ..kernels import functional
from ..kernels.relaxations import TNorm
from .activations import activation_type, check_input, to_feature_major
from .described import Described
from .gate_layer import GateLayer, Init, Parametrisation, Sampler
from .wiring import tree_wires

Pair = int | Sequence[int]
Shape = tuple[int, int, int]

MOST_DEPTH, MOST_POOL_SIZE, MOST_PADDING = 4, 16, 256


def _pair(name: str, value: Any, least: int = 1, most: int = 2**16) -> tuple[int, int]:
    values = value if isinstance(value, Sequence) else (value, value)
    if len(values) != 2:
        raise ValueError(f"{name} is one number, or two for rows and columns; got {value!r}")
    return whole_number(name, values[0], least, most), whole_number(name, values[1], least, most)


def _as_images(rows: Tensor, x: Tensor, sample_dimensions: int) -> Tensor:
    """The kernels' [channels, height, width, batch], as a view with the batch first and split as it was in `x`."""
    return rows.permute(3, 0, 1, 2).reshape(*x.shape[:-sample_dimensions], *rows.shape[:3])


class OrPool2d(Described):
    """The OR of each window of each channel; on values between 0 and 1, their maximum.

    Takes [..., channels, height, width]. After a `LogicConv2d` in a `LogicSequential`, the two run as one kernel.

    Args:
        kernel_size: The window, up to 16 × 16.
        stride: By default its size.
        padding: Zeros on each side, up to half its size.
    """

    def __init__(self, kernel_size: Pair = 2, stride: Pair | None = None, padding: Pair = 0) -> None:
        super().__init__()
        self.kernel_size = _pair("kernel_size", kernel_size, most=MOST_POOL_SIZE)
        self.stride = _pair("stride", kernel_size if stride is None else stride)
        self.padding = _pair("padding", padding, 0)
        if any(2 * margin > size for margin, size in zip(self.padding, self.kernel_size, strict=True)):
            raise ValueError(f"a pool's padding is at most half of its size {self.kernel_size}; got {self.padding}")
        self.sliding = Sliding(*self.kernel_size, *self.stride, *self.padding)

    def forward(self, x: Tensor) -> Tensor:
        check_input(self, x)
        if x.ndim < 3:
            raise ValueError(f"OrPool2d takes [..., channels, height, width]; got the shape {list(x.shape)}")
        self.check_fits(x.shape[-2:])
        channels = x.shape[-3]
        rows = to_feature_major(x.flatten(-3), activation_type(x, may_round=False)).unflatten(0, x.shape[-3:])
        no_gates = torch.empty(channels, 0, 4, device=x.device, dtype=torch.float32)
        return _as_images(
            functional.conv(rows, no_gates, self._leaves(channels, x.device), Sliding(), self.sliding), x, 3
        )

    def _leaves(self, channels: int, device: torch.device) -> Tensor:
        # Kept between calls, because wires are planned on the host once per tensor.
        leaves = self.__dict__.get("_kept_leaves")
        if leaves is None or (len(leaves), leaves.device) != (channels, device):
            with torch.inference_mode(False):
                leaves = self.__dict__["_kept_leaves"] = torch.arange(channels, device=device)[:, None]
        return leaves

    def check_fits(self, size: Sequence[int]) -> None:
        if min(self.sliding.grid(*size)) < 1:
            raise ValueError(f"a {self.kernel_size} pool does not fit {tuple(size)} with a padding of {self.padding}")

    def shape_after(self, shape: Sequence[int]) -> Shape:
        if len(shape) != 3:
            raise ValueError("an OrPool2d must follow an ImageEncoder, or another layer over an image")
        self.check_fits(shape[1:])
        return (shape[0], *self.sliding.grid(*shape[1:]))

    def to_stages(self, shape: Shape) -> list[Stage]:
        return pool_stages(Window(shape, self.kernel_size, self.stride, self.padding))

    def settings(self) -> dict[str, Any]:
        return {name: list(getattr(self, name)) for name in ("kernel_size", "stride", "padding")}


class LogicConv2d(GateLayer):
    """`out_channels` kernels, each a tree of gates whose leaves are random cells of a sliding window.

    Takes [..., channels, height, width], or an encoder's flat bits, and returns [..., out_channels, rows, columns].
    `tnorm`, `sampler`, `init`, `grad_factor` and `parametrisation` are those of `LogicLayer`.

    Args:
        in_shape: (channels, height, width).
        out_channels: The number of kernels.
        kernel_size: The window: one number, or rows and columns, as for the stride and the padding.
        depth: A tree has 2 ** depth leaves and one gate fewer. From 1 to 4.
        stride: The window's step.
        padding: Zeros on each side, up to 256.
        groups: Splits the channels and the kernels into groups that do not mix.
        channels_per_kernel: How many channels of its group a kernel reads.

    Attributes:
        weight: The gates of each tree in turn, from the leaves to the root.
        wires: [out_channels, leaves]: cells of the window, numbered as (channel, row, column).
    """

    # One gate serves every position, so freezing it is a shock that the layers after it need time to absorb.
    freezing_pace = 2.0
    wires: Tensor

    def __init__(
        self,
        in_shape: Sequence[int],
        out_channels: int,
        kernel_size: Pair = 3,
        depth: int = 3,
        stride: Pair = 1,
        padding: Pair = 0,
        groups: int = 1,
        channels_per_kernel: int = 2,
        tnorm: TNorm = "product",
        sampler: Sampler = "softmax",
        init: Init = "residual_a",
        grad_factor: float = 1.0,
        parametrisation: Parametrisation = "logits",
    ) -> None:
        if not isinstance(in_shape, Sequence) or len(in_shape) != 3:
            raise ValueError(f"in_shape is (channels, height, width); got {in_shape!r}")
        shape: Any = tuple(in_shape)
        window = Window(
            shape,
            _pair("kernel_size", kernel_size),
            _pair("stride", stride),
            _pair("padding", padding, 0, MOST_PADDING),
        )
        kernels, depth = whole_number("out_channels", out_channels), whole_number("depth", depth, most=MOST_DEPTH)
        whole_number("the number of cells in the window", window.cells)
        whole_number("the gates at all positions", kernels * (2**depth - 1) * math.prod(window.grid), most=MOST_GATES)
        if shape[0] % whole_number("groups", groups) or kernels % groups:
            raise ValueError(f"{groups} groups must divide the {shape[0]} channels and the {kernels} kernels")
        super().__init__(kernels * (2**depth - 1), tnorm, sampler, init, grad_factor, parametrisation)
        self.window, self.depth, self.groups = window, depth, int(groups)
        self.channels_per_kernel = whole_number("channels_per_kernel", channels_per_kernel)
        self.in_shape, self.out_shape = window.shape, (kernels, *window.grid)
        self.in_features, self.out_features = math.prod(self.in_shape), math.prod(self.out_shape)
        self.register_buffer("wires", tree_wires(window, kernels, 2**depth, self.groups, self.channels_per_kernel))

    def forward(self, x: Tensor, pool: OrPool2d | None = None) -> Tensor:
        """With `pool`, this is `pool(self(x))`, and the values before pooling are never stored."""
        check_input(self, x)
        is_flat = x.shape[-3:] != self.in_shape
        if is_flat and (x.ndim > 2 or x.shape[-1] != self.in_features):
            raise ValueError(
                f"LogicConv2d takes [..., {', '.join(map(str, self.in_shape))}] or [N, {self.in_features}]; "
                f"got the shape {list(x.shape)}"
            )
        if pool:
            pool.check_fits(self.out_shape[1:])
        dtype = activation_type(x, self.weight.dtype, self.training)
        rows = to_feature_major(x if is_flat else x.flatten(-3), dtype).unflatten(0, self.in_shape)
        coefficients = functional.choose(self.choice()) if self.training else self.discrete_coefficients()
        y = functional.conv(
            rows,
            coefficients.unflatten(0, (self.out_shape[0], -1)),
            self.wires,
            self.window.sliding,
            pool.sliding if pool else Sliding(),
            self.grad_factor,
            discrete=not self.training,
        )
        return _as_images(y, x, 1 if is_flat else 3)

    def to_stages(self) -> list[Stage]:
        gates = self.chosen_gates().view(self.out_shape[0], -1)
        return tree_stages(self.window, gates.cpu().numpy(), self.wires.cpu().numpy())

    def from_stages(self, stages: list[Stage]) -> None:
        levels = [stage.tables.reshape(self.out_shape[0], -1) for stage in stages]
        self.choose_gates(torch.tensor(np.hstack(levels).ravel()))
        self.wires.copy_(torch.tensor(stages[0].wires.T.reshape(self.wires.shape)))

    def settings(self) -> dict[str, Any]:
        return {
            "in_shape": list(self.in_shape),
            "out_channels": self.out_shape[0],
            "kernel_size": list(self.window.size),
            "depth": self.depth,
            "stride": list(self.window.stride),
            "padding": list(self.window.padding),
            "groups": self.groups,
            "channels_per_kernel": self.channels_per_kernel,
            **super().settings(),
        }
