"""The discrete network as NumPy data: an encoding, stages of tables and a head. It is simplified and run here."""

from .circuit import Circuit
from .deployment import Deployment
from .geometry import Window
from .head import Head, Label, Target
from .stage import Stage
from .statistics import Statistics

__all__ = ["Circuit", "Deployment", "Head", "Label", "Stage", "Statistics", "Target", "Window"]
