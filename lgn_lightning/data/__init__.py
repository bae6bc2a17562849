"""DataModules. Each describes its data by an encoder and classes, which follow from its training rows."""

from .arrays import ArrayDataModule, DigitsDataModule
from .augment import Augment
from .images import ImageDataModule
from .module import LogicDataModule
from .sensor import SensorDataModule
from .tables import TableDataModule
from .teacher import Teacher

__all__ = [
    "ArrayDataModule",
    "Augment",
    "DigitsDataModule",
    "ImageDataModule",
    "LogicDataModule",
    "SensorDataModule",
    "TableDataModule",
    "Teacher",
]
