"""Layers and encoders. They are plain `torch.nn.Module`s, and work in any training loop."""

from .conv import LogicConv2d, OrPool2d
from .dense import LogicLayer
from .encoders import BitEncoder, Encoder, ImageEncoder, TableEncoder
from .gate_layer import GateLayer, gate_layers, parameter_groups
from .group_sum import GroupSum
from .sequential import LogicSequential

__all__ = [
    "BitEncoder",
    "Encoder",
    "GateLayer",
    "GroupSum",
    "ImageEncoder",
    "LogicConv2d",
    "LogicLayer",
    "LogicSequential",
    "OrPool2d",
    "TableEncoder",
    "gate_layers",
    "parameter_groups",
]
