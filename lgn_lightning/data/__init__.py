"""DataModules. Each fits the model's encoder on its training rows, and serves bytes."""

from typing import TYPE_CHECKING

from ..lazy import lazy_attributes

if TYPE_CHECKING:
    from .arrays import ArrayDataModule as ArrayDataModule
    from .arrays import DigitsDataModule as DigitsDataModule
    from .augment import Augment as Augment
    from .images import ImageDataModule as ImageDataModule
    from .module import LogicDataModule as LogicDataModule
    from .tables import TableDataModule as TableDataModule

# Lazily, so that `lgn predict` can read a table without importing Lightning.
_HOMES = {
    "ArrayDataModule": "arrays",
    "Augment": "augment",
    "DigitsDataModule": "arrays",
    "ImageDataModule": "images",
    "LogicDataModule": "module",
    "TableDataModule": "tables",
}
__all__ = list(_HOMES)
__getattr__ = lazy_attributes(__name__, _HOMES)
