"""Logic gate networks: trained by gradient descent, frozen into circuits."""

from typing import TYPE_CHECKING

from .common.lazy import lazy_attributes

if TYPE_CHECKING:
    from .circuit import Circuit as Circuit
    from .hub import load_circuit as load_circuit
    from .models import LogicClassifier as LogicClassifier
    from .models import LogicGateClassifier as LogicGateClassifier
    from .models import LogicGateRegressor as LogicGateRegressor
    from .models import LogicRegressor as LogicRegressor
    from .nn import Contrast2d as Contrast2d
    from .nn import GraphedStep as GraphedStep
    from .nn import GroupSum as GroupSum
    from .nn import ImageEncoder as ImageEncoder
    from .nn import LearnedThresholds as LearnedThresholds
    from .nn import LogicConv2d as LogicConv2d
    from .nn import LogicLayer as LogicLayer
    from .nn import LogicSequential as LogicSequential
    from .nn import LookupLayer as LookupLayer
    from .nn import LutLayer as LutLayer
    from .nn import OrPool2d as OrPool2d
    from .nn import parameter_groups as parameter_groups
    from .nn import register_layer as register_layer

__version__ = "0.3.0"

_HOMES = {
    "Circuit": "circuit",
    "GraphedStep": "nn",
    "Contrast2d": "nn",
    "GroupSum": "nn",
    "ImageEncoder": "nn",
    "LogicClassifier": "models",
    "LearnedThresholds": "nn",
    "LogicConv2d": "nn",
    "LogicGateClassifier": "models",
    "LogicGateRegressor": "models",
    "LogicLayer": "nn",
    "LogicRegressor": "models",
    "LookupLayer": "nn",
    "LogicSequential": "nn",
    "LutLayer": "nn",
    "OrPool2d": "nn",
    "load_circuit": "hub",
    "parameter_groups": "nn",
    "register_layer": "nn",
}
__all__ = list(_HOMES)
__getattr__ = lazy_attributes(__name__, _HOMES)
