"""LightningModules, their tasks, and the scikit-learn estimator."""

from typing import TYPE_CHECKING

from ..common.lazy import lazy_attributes

if TYPE_CHECKING:
    from .classifier import LogicClassifier as LogicClassifier
    from .estimator import LogicGateClassifier as LogicGateClassifier

# Lazily, since importing scikit-learn takes a second.
_HOMES = {"LogicClassifier": "classifier", "LogicGateClassifier": "estimator"}
__all__ = list(_HOMES)
__getattr__ = lazy_attributes(__name__, _HOMES)
