"""How a report's scores are named and written, on a card and in a terminal."""

from ..circuit.head import Kind

NAMES: dict[Kind, dict[str, str]] = {
    "classes": {"accuracy": "Accuracy", "balanced_accuracy": "Balanced accuracy", "f1": "Macro F1"},
    "labels": {"micro_f1": "Micro F1", "f1": "Macro F1", "accuracy": "All labels right"},
    "numbers": {"r2": "R²", "mae": "MAE", "rmse": "RMSE"},
}
"""The main one comes first."""
BY_TARGET = {**NAMES["numbers"], "f1": "F1"}


def written(name: str, value: float) -> str:
    if name == "r2":
        return f"{value:.4f}"
    if name in NAMES["numbers"]:
        return f"{value:,.0f}" if 1e4 <= value < 1e15 else f"{value:,.5g}"
    return f"{value:.2%}"
