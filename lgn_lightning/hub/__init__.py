"""Saving, loading and publishing models. docs/format.md describes the files."""

from .load import load_circuit, load_model
from .push import check_access, push_folder, push_model
from .save import save_model

__all__ = ["check_access", "load_circuit", "load_model", "push_folder", "push_model", "save_model"]
