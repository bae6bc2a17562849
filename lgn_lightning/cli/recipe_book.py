"""The recipes that ship with the package, and users' own YAML files."""

import difflib
import unicodedata
from pathlib import Path
from typing import Any

import yaml

from ..common.resources import RECIPES

_SECTIONS = ("model", "data", "trainer", "baseline", "methods", "extends", "data_type", "model_type")


def recipe_paths() -> dict[str, Path]:
    return {path.relative_to(RECIPES).with_suffix("").as_posix(): path for path in sorted(RECIPES.rglob("*.yaml"))}


def summary(path: Path) -> str:
    """A recipe's first line, which is a comment."""
    return path.read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")


def _find(name: str, beside: Path | None) -> Path:
    shipped, asked = recipe_paths(), name
    local = (beside or Path()) / Path(name).expanduser()
    if name not in shipped and local.is_file():
        return local
    name = name if name in shipped else unicodedata.normalize("NFKC", name).strip().lower()
    if name not in shipped:
        close = difflib.get_close_matches(name, shipped, 1)
        guess = f" Did you mean {close[0]}?" if close else ""
        raise FileNotFoundError(f"there is no recipe or file {asked}.{guess} `lgn recipes` lists the recipes.")
    return shipped[name]


def merge(base: dict[str, Any], overlay: dict[str, Any]) -> dict[str, Any]:
    """Sections merge; anything else is replaced."""
    merged = dict(base)
    for key, value in overlay.items():
        merged[key] = merge(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
    return merged


def read_recipe(name: str, within: tuple[Path, ...] = ()) -> dict[str, Any]:
    """A recipe's or a file's settings, over those of what it `extends`."""
    path = _find(name, within[-1].parent if within else None).resolve()
    if path in within:
        raise ValueError(f"{name} extends itself")
    try:
        own = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise ValueError(f"{name} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(own, dict):
        raise ValueError(f"{name} must hold settings, such as `model:` and `data:`")
    # A key with nothing after it, as when its lines are commented out, says nothing.
    own = {key: value for key, value in own.items() if value is not None or key not in _SECTIONS}
    if odd := [key for key in _SECTIONS[:5] if not isinstance(own.get(key, {}), dict)]:
        raise ValueError(f"in {name}, `{odd[0]}:` must hold settings, each on an indented line; got {own[odd[0]]!r}")
    bases = own.pop("extends", [])
    settings: dict[str, Any] = {}
    for base in [bases] if isinstance(bases, str) else bases:
        settings = merge(settings, read_recipe(base, (*within, path)))
    return merge(settings, own)
