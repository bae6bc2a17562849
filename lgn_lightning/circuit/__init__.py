"""The discrete network: simplify, run, export, explain. Nothing here imports Lightning."""

from .circuit import Circuit, Label
from .stage import Stage, Window
from .statistics import Statistics

__all__ = ["Circuit", "Label", "Stage", "Statistics", "Window"]
