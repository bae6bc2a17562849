"""Imports point one way, those inside functions and behind lazy attributes too."""

import ast
from pathlib import Path

import pytest
from support import python

import lgn_lightning

PACKAGE = Path(lgn_lightning.__file__).parent
# A part may import from itself and from those before it.
ORDER = [
    "common",
    "circuit",
    "readers",
    "export",
    "explain",
    "hub",
    "kernels",
    "nn",
    "refit",
    "data",
    "callbacks",
    "models",
    "cli",
]
FIRST_TO_IMPORT = {
    "torch": "kernels",
    "lightning": "data",
    "torchmetrics": "models",
    "pyarrow": "readers",
    "PIL": "readers",
}
# The conveniences of Circuit and Encoding, which forward when they are called.
FORWARDS = {
    "circuit/circuit.py": {"kernels", "nn", "export", "explain"},
    "circuit/encodings/base.py": {"readers"},
}


def imported(path):
    """The parts of the package, and the outside packages, that a file imports, and whether it does so on loading."""
    folder, tree = path.relative_to(PACKAGE).parts[:-1], ast.parse(path.read_text())
    for node in ast.walk(tree):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = folder[: len(folder) - node.level + 1] if node.level else ()
            names = [[*base, *filter(None, (node.module or "").split(".")), alias.name] for alias in node.names]
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "_later":
            names = [node.args[0].value.split(".")]
        yield from ((name[name[0] == "lgn_lightning"], node in tree.body) for name in names)


def test_only_the_entry_points_lie_loose():
    assert {path.name for path in PACKAGE.glob("*.py")} == {"__init__.py", "__main__.py"}
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(ORDER)


@pytest.mark.parametrize("part", ORDER)
def test_imports_point_one_way(part):
    for path in (PACKAGE / part).rglob("*.py"):
        forwards = FORWARDS.get(path.relative_to(PACKAGE).as_posix(), set())
        for name, on_loading in imported(path):
            first = FIRST_TO_IMPORT.get(name, name)
            if first in ORDER and ORDER.index(first) > ORDER.index(part):
                assert name in forwards and not on_loading, f"{path} imports {name}"


def test_no_other_file_imports_by_name():
    users = {
        path.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("*.py") if "import_module" in path.read_text()
    }
    assert users == {"common/lazy.py", "circuit/circuit.py", "cli/__init__.py"}


def test_inference_imports_neither_torch_nor_lightning(table_run, tmp_path):
    model, rows, pictures = table_run / "model", table_run / "people.csv", PACKAGE.parent / "model_cards" / "digits"
    commands = [
        ["predict", model, rows, "--probabilities"],
        ["predict", pictures, pictures / "gates.png"],
        ["export", model, "--out", tmp_path],
        ["export", model, "--format", "verilog", "--out", tmp_path],
        ["explain", model, rows, "--out", tmp_path],
    ]
    code = f"""
import sys, pandas
from lgn_lightning import load_circuit
from lgn_lightning.cli import main
assert not any(main(words) for words in {[list(map(str, words)) for words in commands]})
assert len(load_circuit({str(model)!r}).predict(pandas.read_csv({str(rows)!r}))) == 400
print([name for name in ("torch", "lightning") if name in sys.modules])
"""
    assert python(code).stdout.endswith("\n[]\n")
