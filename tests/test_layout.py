"""Imports point one way."""

import ast
from pathlib import Path

import lgn_lightning

PACKAGE = Path(lgn_lightning.__file__).parent
# A part may import from its own tier and from those before it.
TIERS = [
    {"__version__", "checks", "lazy", "resources", "schedules", "machine", "recipe_book"},
    {"gates"},
    {"kernels"},
    {"circuit"},
    {"nn", "sizing", "metrics"},
    {"data", "hub", "supervised", "classifier", "baseline", "cuda_graph", "callbacks", "training", "estimator"},
    {"commands", "cli", "__init__", "__main__"},
]
TIER = {name: number for number, names in enumerate(TIERS) for name in names}


def imported(path):
    """The parts of the package, and the outside packages, that a file imports."""
    folder = path.relative_to(PACKAGE).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = folder[: len(folder) - node.level + 1] if node.level else ()
            yield from ([*base, *filter(None, (node.module or "").split(".")), alias.name][0] for alias in node.names)


def test_imports_point_one_way():
    for path in PACKAGE.rglob("*.py"):
        own = TIER[path.relative_to(PACKAGE).parts[0].removesuffix(".py")]
        for name in imported(path):
            assert TIER.get(name, 0) <= own, f"{path} imports {name}"
            assert name != "lightning" or own > TIER["nn"], f"{path} imports Lightning"
