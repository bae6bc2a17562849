"""Saving, loading and publishing models. docs/format.md describes the files."""

from .format import ModelFileError, SavedModel
from .load import load_circuit, load_model
from .push import check_access, push_folder, push_model
from .save import save_model

__all__ = [
    "ModelFileError",
    "SavedModel",
    "check_access",
    "load_circuit",
    "load_model",
    "push_folder",
    "push_model",
    "save_model",
]
