"""The DataModule for images."""

from collections import Counter
from dataclasses import asdict
from os import PathLike
from typing import Any, Literal

from ..circuit import Label
from ..circuit.encodings import ImageEncoding
from ..nn import Encoder, ImageEncoder
from ..readers.labels import LabelReader, as_integers
from ..readers.picture_sets import find_pictures
from ..readers.sources import is_hub_id
from .augment import Augment
from .batches import Split
from .module import Loaded, LogicDataModule


class ImageDataModule(LogicDataModule):
    """Images from a Hub data set, a folder of its files, or a folder of class folders. They stay uint8.

    Args:
        path: A Hub id, or a folder. Class folders may lie inside `train`, `val` and `test` folders.
        test_path: Separate test images, in the same forms.
        target: A data set's label column, if it has several.
        image_column: Its image column, if it has several.
        subset: A Hub data set's configuration.
        shape: Channels (1 or 3), height and width. By default the images' own, or 32 × 32 if they are mixed or large.
        fit: How an image of another size gets that one.
        thresholds: Fractions of white above which a pixel sets a bit, or a number of evenly spaced ones.
        grey: Train on grey values, in place of bits.
        augment: Random changes to the training images.
        label_map: Other spellings of labels, and the class that each means.
        val_path: Separate validation images.
    """

    def __init__(
        self,
        path: str | PathLike[str],
        test_path: str | PathLike[str] | None = None,
        target: str | None = None,
        image_column: str | None = None,
        subset: str | None = None,
        shape: tuple[int, int, int] | None = None,
        fit: Literal["resize", "trim"] = "resize",
        thresholds: int | list[float] = 3,
        grey: bool = False,
        augment: Augment | None = None,
        label_map: dict[Any, Any] | None = None,
        val_path: str | PathLike[str] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.path, self.test_path, self._columns = path, test_path, (target, image_column, subset)
        self.shape, self.fit, self.thresholds, self.grey = shape, fit, thresholds, grey
        self.transform, self.label_map, self.val_path = augment, label_map, val_path
        self.hub_id = str(path) if is_hub_id(path) else None

    def load(self, encoder: Encoder | None, classes: list[Label] | None) -> Loaded:
        found = find_pictures(self.path, *self._columns)
        for name, path in [("validation", self.val_path), ("test", self.test_path)]:
            if path is not None:
                others = find_pictures(path, *self._columns)
                found[name] = others.get(name, others["train"])
        train, reader = found["train"], LabelReader(self.label_map)
        if encoder is None:
            shape, deep_range = train.survey()
            encoder = ImageEncoder(self.shape or shape, self.thresholds, self.grey, 255, self.fit, deep_range)
        encoding = encoder.encoding
        if not isinstance(encoding, ImageEncoding) or encoding.max_value != 255:
            raise ValueError(f"the model takes {encoder}, not images with pixels from 0 to 255")
        own_order = as_integers(train.classes) if train.classes and not self.label_map else None
        classes = classes or own_order or reader.classes(Counter(train.labels).items(), str(self.path))
        files = {
            name: Split.whole(pictures.pixels(encoding), reader.encode(pictures.labels, classes, f"the {name} split"))
            for name, pictures in found.items()
        }
        self.notes.append(f"Images of {' × '.join(map(str, encoding.shape))} give {encoding.bits:,} bits.")
        return Loaded(encoder, classes, files)

    def encoder_settings(self) -> dict[str, Any]:
        shape = self.shape and list(self.shape)
        return {"shape": shape, "fit": self.fit, "thresholds": self.thresholds, "grey": self.grey}

    def recipe(self) -> dict[str, Any]:
        return {**super().recipe(), "augment": asdict(self.transform) if isinstance(self.transform, Augment) else None}
