"""Layers trained with torchlogix."""

from typing import Any

import torch

from .dense import LogicLayer


@torch.no_grad()
def from_torchlogix(dense: Any) -> LogicLayer:
    """A layer that computes what a `torchlogix.layers.LogicDense` of two-input gates does, in train() and in eval().

    It takes the "raw" and the "light" parametrization. Learnable connections become the wires that they have chosen.
    """
    style, connections = dense.parametrization, dense.connections
    kind = {"RawLUTParametrization": "logits", "LightLUTParametrization": "truth_table"}.get(type(style).__name__)
    if kind is None or dense.lut_rank != 2:
        raise ValueError("only layers with lut_rank=2 and the raw or the light parametrization can be converted")
    layer = LogicLayer(dense.in_dim, dense.out_dim, grad_factor=dense.grad_factor, parametrisation=kind)  # type: ignore[arg-type]
    weight = dense.weight / style.temperature
    # A light entry is sigmoid(w) there, and 0.5 + 0.5 sin(angle) here.
    layer.weight.copy_(weight if kind == "logits" else (weight / 2).tanh().asin())
    layer.wires.copy_(getattr(connections, "resolve_connections", lambda: connections.indices)())
    return layer.to(dense.weight.device).train(dense.training)
