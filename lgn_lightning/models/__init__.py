"""LightningModules, their tasks, and the scikit-learn estimators."""

from typing import TYPE_CHECKING

from ..common.lazy import lazy_attributes

if TYPE_CHECKING:
    from .estimator import LogicGateClassifier as LogicGateClassifier
    from .estimator import LogicGateRegressor as LogicGateRegressor
    from .network import LogicClassifier as LogicClassifier
    from .network import LogicNetwork as LogicNetwork
    from .network import LogicRegressor as LogicRegressor

# Lazily, since importing scikit-learn takes a second.
_HOMES = {
    "LogicClassifier": "network",
    "LogicGateClassifier": "estimator",
    "LogicGateRegressor": "estimator",
    "LogicNetwork": "network",
    "LogicRegressor": "network",
}
__all__ = list(_HOMES)
__getattr__ = lazy_attributes(__name__, _HOMES)
