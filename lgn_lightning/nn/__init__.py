"""Layers and encoders. They are plain `torch.nn.Module`s, and work in any training loop."""

from .architecture import register_layer
from .contrast import Contrast2d
from .conv import LogicConv2d, OrPool2d
from .dense import LogicLayer
from .encoders import BitEncoder, Encoder, ImageEncoder, SensorEncoder, TableEncoder
from .gate_layer import GateLayer, gate_layers, parameter_groups
from .graphed_step import GraphedStep
from .group_sum import GroupSum, WeightedSum
from .lookup import LookupLayer
from .lut import LutLayer
from .porting import from_torchlogix
from .sequential import LogicSequential
from .thresholds import LearnedThresholds

__all__ = [
    "BitEncoder",
    "Contrast2d",
    "Encoder",
    "GateLayer",
    "GraphedStep",
    "GroupSum",
    "ImageEncoder",
    "LearnedThresholds",
    "LogicConv2d",
    "LogicLayer",
    "LogicSequential",
    "LookupLayer",
    "LutLayer",
    "OrPool2d",
    "SensorEncoder",
    "TableEncoder",
    "WeightedSum",
    "from_torchlogix",
    "gate_layers",
    "parameter_groups",
    "register_layer",
]
