"""From a command line's recipes and flags to one set of settings."""

import pickle
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch

from ..models.network import default_method
from .recipe_book import merge, read_recipe

BUDGET_SETTINGS = ("max_flash", "max_instructions", "max_luts", "input_type")
_SHORT_FLAGS = {"--task": "--data.task", **{f"--{name.replace('_', '-')}": f"--{name}" for name in BUDGET_SETTINGS}}


def read_checkpoint(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise FileNotFoundError(f"there is no checkpoint {path}")
    try:
        checkpoint = torch.load(path, "cpu", weights_only=True, mmap=True)
        checkpoint["seed"]
    except (RuntimeError, OSError, KeyError, pickle.UnpicklingError) as error:
        raise ValueError(f"{path} is damaged, or is not a checkpoint of lgn-lightning") from error
    return checkpoint


def expand_recipes(arguments: list[str], is_fit: bool) -> tuple[list[str], dict[str, Any]]:
    """Merges every `--config`, in order, into one that goes before all other flags."""
    words = [
        part for word in arguments for part in (word.split("=", 1) if word.startswith(("--config=", "-c=")) else [word])
    ]
    settings: dict[str, Any] = {}
    flags, remaining = [], iter(words)
    for word in remaining:
        if word not in ("--config", "-c"):
            flags.append("".join([_SHORT_FLAGS.get(flag := word.partition("=")[0], flag), word[len(flag) :]]))
            continue
        overlay = read_recipe(next(remaining, ""))
        if overlay.get("model_type", settings.get("model_type", "logic")) != settings.get("model_type", "logic"):
            settings.pop("model", None)
        settings = merge(settings, overlay)
        if overlay.get("model_type") == "mlp" and "max_steps" in settings.get("baseline", {}):
            settings = merge(settings, {"trainer": {"max_steps": settings["baseline"].pop("max_steps")}})
    # A recipe describes its baseline, for the overlay that asks for one.
    baseline, methods = settings.pop("baseline", {}), settings.pop("methods", None)
    if settings.get("model_type") == "mlp":
        settings["model"] = merge(baseline, settings.get("model", {}))
    elif methods and is_fit and (method := _method(flags, settings)):
        settings = merge(merge({"model": {"method": method}}, methods.get(method, {})), settings)
    return flags, settings


def _method(flags: list[str], settings: dict[str, Any]) -> str | None:
    """For a recipe that leaves it open. None where a pretrained model decides."""
    given = settings | {f"model.{name}": value for name, value in settings.get("model", {}).items()}
    for word, following in pairwise([*flags, ""]):
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            given[name] = value if equals else following
    if given.get("model.method"):
        return given["model.method"]
    if given.get("ckpt_path"):
        checkpoint = read_checkpoint(Path(given["ckpt_path"]).expanduser())
        return checkpoint.get("lgn", {}).get("hyperparameters", {}).get("method", "gradient")
    if given.get("pretrained"):
        return None
    if given.get("optimizer") or isinstance(given.get("model"), str):
        return "gradient"
    return default_method([name.removeprefix("model.") for name in given if name.startswith("model.")])
