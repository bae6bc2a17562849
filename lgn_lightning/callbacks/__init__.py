"""Lightning callbacks. Each does one job, on any LightningModule that holds our layers."""

from .anneal import AnnealBeta
from .budget import Budget
from .discretise import Discretise
from .freeze import Freeze, Rewire
from .gate_statistics import LogGates
from .progress import StepProgress
from .publish import LogArtifact, PushToHub
from .refit import Refit
from .resumable import Resumable
from .search_gates import SearchGates

__all__ = [
    "AnnealBeta",
    "Budget",
    "Discretise",
    "Freeze",
    "LogArtifact",
    "LogGates",
    "PushToHub",
    "Refit",
    "Resumable",
    "Rewire",
    "SearchGates",
    "StepProgress",
]
