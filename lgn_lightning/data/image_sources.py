"""Labelled pictures in class folders or in a data set, and their decoded pixels in a cache."""

import hashlib
import io
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from .. import __version__
from ..circuit.encodings.frames import column_indices, listing
from ..circuit.encodings.pictures import is_hidden, opened, pictures_in, read_picture
from .sources import SPLIT_NAMES, is_hub_id, load_splits, local_path

_LARGEST_KEPT_SIDE, _DEFAULT_SIDE, _SAMPLED = 64, 32, 256


@dataclass
class Pictures:
    """
    Attributes:
        read: Given positions, yields each picture's path or file, and what to call it in an error.
        labels: One per picture.
        identity: Changes whenever the pictures do.
        classes: In the data set's own order, if it has one.
    """

    read: Callable[[Sequence[int]], Iterator[tuple[Any, str]]]
    labels: list[Any]
    identity: str
    classes: list[str] | None = None

    def natural_shape(self) -> tuple[int, int, int]:
        """From a sample: grey if all are, and their own size if it is small and the same for all."""
        sizes, colour = set(), False
        for source, name in self.read(np.unique(np.linspace(0, len(self.labels) - 1, _SAMPLED).astype(int)).tolist()):
            with opened(source, name) as image:
                sizes.add(image.size)
                colour |= image.getbands()[0] not in "1LI"
        width, height = (
            min(sizes) if len(sizes) == 1 and max(min(sizes)) <= _LARGEST_KEPT_SIDE else (_DEFAULT_SIDE,) * 2
        )
        return 3 if colour else 1, height, width

    def pixels(self, shape: tuple[int, int, int], fit: str) -> np.ndarray:
        """Uint8 [N, *shape], decoded once and then mapped from disk, so that it may be larger than memory."""
        from datasets import config

        key = hashlib.sha256(repr((self.identity, shape, fit, __version__)).encode()).hexdigest()[:24]
        path = Path(config.HF_DATASETS_CACHE, "lgn_lightning", f"{key}.uint8")
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            count = len(self.labels)
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                with Path(folder, "pixels").open("wb") as file:
                    for source, name in tqdm(
                        self.read(range(count)), "Decoding images", count, leave=False, disable=None
                    ):
                        file.write(read_picture(source, shape, fit, name).tobytes())
                Path(folder, "pixels").replace(path)
        return np.memmap(path, np.uint8, "r", shape=(len(self.labels), *shape))


def find_pictures(source: Any, target: str | None, image_column: str | None, subset: str | None) -> dict[str, Pictures]:
    """By split."""
    if not is_hub_id(source):
        folder = local_path(source)
        if not folder.is_dir():
            raise ValueError(f"{source} is a file; give a folder of class folders, or of Parquet files")
        children = {child.name.lower(): child for child in _folders(folder)}
        if "train" in children and _folders(children["train"]) and children.keys() <= SPLIT_NAMES.keys():
            return {SPLIT_NAMES[name]: _from_class_folders(child) for name, child in children.items()}
        if not any(
            any(folder.rglob(pattern)) for pattern in ("*.parquet", "*.arrow", "metadata.csv", "metadata.jsonl")
        ):
            return {"train": _from_class_folders(folder)}
    splits = {
        name: _from_dataset(split, name, target, image_column) for name, split in load_splits(source, subset).items()
    }
    return {name: pictures for name, pictures in splits.items() if pictures}


def _folders(folder: Path) -> list[Path]:
    return sorted(child for child in folder.iterdir() if child.is_dir() and not is_hidden(child.name))


def _from_class_folders(folder: Path) -> Pictures:
    labelled = [(path, child.name) for child in _folders(folder) for path in pictures_in(child)]
    if not labelled:
        raise ValueError(f"{folder} holds no images in class folders, such as {folder / 'cat' / '1.png'}")
    paths = [path for path, _ in labelled]
    identity = repr([(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in paths])
    return Pictures(
        lambda positions: ((paths[i], str(paths[i])) for i in positions), [label for _, label in labelled], identity
    )


def _column(dataset: Any, wanted: str | None, kind: type, option: str) -> str:
    names = dataset.column_names
    if wanted is not None:
        return names[column_indices(names, [wanted])[0]]
    candidates = [name for name in names if isinstance(dataset.features[name], kind)]
    candidates = candidates or [
        name for name in names if option == "target" and name.lower() in ("label", "labels", "class")
    ]
    if len(candidates) != 1:
        raise ValueError(f"set the `{option}` option to one of the columns {listing(names)}")
    return candidates[0]


def _from_dataset(dataset: Any, split: str, target: str | None, image_column: str | None) -> Pictures | None:
    import datasets

    images = _column(dataset, image_column, datasets.Image, "image_column")
    target = _column(dataset, target, datasets.ClassLabel, "target")
    table = dataset.with_format("arrow")
    labels, names = table[:][target].to_pylist(), getattr(dataset.features[target], "names", None)
    unlabelled = [row for row, label in enumerate(labels) if label is None or (names and not 0 <= label < len(names))]
    if len(unlabelled) == len(labels) and split != "train":
        return None  # a competition's hidden test labels
    if unlabelled:
        raise ValueError(f"row {unlabelled[0]} of the {split} split has a label that is missing or out of range")

    def read(positions: Sequence[int]) -> Iterator[tuple[Any, str]]:
        for start in range(0, len(positions), _SAMPLED):
            rows = positions[start : start + _SAMPLED]
            for row, cell in zip(rows, table[rows][images].to_pylist(), strict=True):
                source = io.BytesIO(cell["bytes"]) if cell and cell["bytes"] else cell and cell["path"]
                yield (
                    source or io.BytesIO(),
                    source if isinstance(source, str) else f"in row {row} of the {split} split",
                )

    return Pictures(
        read, [names[label] for label in labels] if names else labels, f"{dataset._fingerprint} {images}", names
    )
