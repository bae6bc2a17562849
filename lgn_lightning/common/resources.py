"""Folders that lie inside the package in a wheel, and beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_ROOT = _PACKAGE if (_PACKAGE / "ops").is_dir() else _PACKAGE.parent

OPS = _ROOT / "ops"
RECIPES = _ROOT / "recipes"
