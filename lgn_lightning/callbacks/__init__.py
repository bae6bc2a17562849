"""Lightning callbacks: annealing, gate statistics, export, publishing, checkpoints and progress."""

from .anneal import AnnealBeta
from .discretise import Discretise
from .gate_statistics import LogGates
from .progress import StepProgress
from .publish import LogArtifact, PushToHub
from .resumable import Resumable

__all__ = ["AnnealBeta", "Discretise", "LogArtifact", "LogGates", "PushToHub", "Resumable", "StepProgress"]
