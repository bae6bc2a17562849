"""Labelled pictures in class folders or in a data set, and their decoded pixels in a cache."""

import hashlib
import io
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from .. import __version__
from ..circuit.encodings import ImageEncoding
from ..common.text import listing
from .frames import column_indices
from .pictures import deep_values, is_hidden, opened, pictures_in, read_picture
from .sources import by_split, cache_folder, data_files, is_hub_id, load_splits, local_path, split_of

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

    def survey(self) -> tuple[tuple[int, int, int], tuple[float, float]]:
        """From a sample, a shape and a `deep_range` for these pictures.

        They are grey if all are, and keep their size if it is small and the same for all. Pictures of more than 8
        bits seldom use all of them, so the darkest value is black and the brightest white.
        """
        sizes, colour, extremes = set(), False, []
        sampled = np.unique(np.linspace(0, len(self.labels) - 1, _SAMPLED).astype(int)).tolist()
        for source, name in self.read(sampled):
            with opened(source, name) as image:
                sizes.add(image.size)
                colour |= image.getbands()[0] not in "1LIF"
                if (values := deep_values(image)) is not None:
                    # A dead or a hot pixel must not set the range.
                    extremes.append(np.quantile(values, [0, 0.001, 0.999, 1], method="nearest"))
        width, height = (
            min(sizes) if len(sizes) == 1 and max(min(sizes)) <= _LARGEST_KEPT_SIDE else (_DEFAULT_SIDE,) * 2
        )
        return (3 if colour else 1, height, width), _deep_range(np.array(extremes), len(extremes) < len(sampled))

    def pixels(self, encoding: ImageEncoding) -> np.ndarray:
        """Uint8 [N, *shape], decoded once and then mapped from disk, so that it may be larger than memory."""
        shape = encoding.shape
        key = repr((self.identity, shape, encoding.fit, encoding.deep_range, __version__))
        path = cache_folder() / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.uint8"
        if not path.exists():
            count = len(self.labels)
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                with Path(folder, "pixels").open("wb") as file:
                    for source, name in tqdm(
                        self.read(range(count)), "Decoding images", count, leave=False, disable=None
                    ):
                        file.write(read_picture(source, encoding, name).tobytes())
                Path(folder, "pixels").replace(path)
        return np.memmap(path, np.uint8, "r", shape=(len(self.labels), *shape))


def _deep_range(extremes: np.ndarray, beside_8_bits: bool) -> tuple[float, float]:
    if not len(extremes):
        return ImageEncoding.deep_range
    (lowest, low), (high, highest) = extremes[:, :2].min(0), extremes[:, 2:].max(0)
    if beside_8_bits or lowest == highest:
        # The whole range of as many bits as are in use.
        return min(lowest, 0.0), 1.0 if highest <= 1 else max(2.0 ** int(highest).bit_length() - 1, 255.0)
    return (low, high) if low < high else (lowest, highest)


def find_pictures(source: Any, target: str | None, image_column: str | None, subset: str | None) -> dict[str, Pictures]:
    """By split."""
    if not is_hub_id(source):
        folder = local_path(source)
        if not folder.is_dir():
            raise ValueError(f"{source} is a file; give a folder of class folders, or of Parquet files")
        is_data_set = any(
            any(folder.rglob(pattern)) for pattern in ("*.parquet", "*.arrow", "metadata.csv", "metadata.jsonl")
        ) or (any(folder.glob("*.zip")) and not pictures_in(folder))
        if not is_data_set:
            return _from_folders(_unwrapped(folder))
    if zipped := _from_archives(source, subset):
        return zipped
    splits = {
        name: _from_dataset(split, name, target, image_column) for name, split in load_splits(source, subset).items()
    }
    return {name: pictures for name, pictures in splits.items() if pictures}


def _from_archives(source: Any, subset: str | None) -> dict[str, Pictures] | None:
    """Archives of class folders, unpacked. `datasets` takes the archive's own folder for the class."""
    found = data_files(source, subset, lambda reader, urls: reader == "imagefolder" and all(map(_is_zip, urls)))
    roots = [root for paths in found.paths.values() for root in paths] if found else []
    if not found or any(any(root.rglob("metadata.*")) for root in roots):
        return None
    if len(roots) == 1:
        return _from_folders(_unwrapped(roots[0]))
    return {split: _from_class_folders(*map(_unwrapped, paths)) for split, paths in found.paths.items()}


def _is_zip(url: str) -> bool:
    return url.lower().endswith(".zip")


def _folders(folder: Path) -> list[Path]:
    return sorted(child for child in folder.iterdir() if child.is_dir() and not is_hidden(child.name))


def _from_folders(folder: Path) -> dict[str, Pictures]:
    """Folders are splits, and not classes, if they are named so and hold folders, or if they hold the same folders."""
    inner = {child: {one.name for one in _folders(child) if pictures_in(one)} for child in _folders(folder)}
    splits = {child.name: child for child, names in inner.items() if split_of(child.name) and names}
    if any(split_of(name) == "train" for name in splits):
        if left_out := [child.name for child in inner if child.name not in splits and pictures_in(child)]:
            warnings.warn(f"{listing(left_out)} in {folder}: no split with class folders, so left out", stacklevel=2)
        return {split: _from_class_folders(_unwrapped(child)) for split, child in by_split(splits, folder).items()}
    named = [child.name for child in inner if split_of(child.name)]
    shared = [child.name for child, names in inner.items() if len(names) > 1 and list(inner.values()).count(names) > 1]
    if splits or shared or {"train", "test"} <= set(map(split_of, named)):
        raise ValueError(
            f"the folders {listing(list(splits) or shared or named)} in {folder} look like splits, not like classes. "
            "Give the one that holds the training images' class folders, and another as `test_path`. "
            "If they are classes, put each one's images directly inside it."
        )
    return {"train": _from_class_folders(folder)}


def _unwrapped(folder: Path) -> Path:
    """Archives often unpack to `train/train/`."""
    children = _folders(folder)
    return _unwrapped(children[0]) if len(children) == 1 and _folders(children[0]) else folder


def _from_class_folders(folder: Path, *others: Path) -> Pictures:
    classes = [child for one in (folder, *others) for child in _folders(one)]
    labelled = [(path, child.name) for child in classes for path in pictures_in(child)]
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


def _content(path: str, archives: dict[str, zipfile.ZipFile]) -> bytes:
    """`datasets` names a picture inside an archive as `zip://inside::archive`. Each archive is fetched once."""
    from datasets import DownloadManager

    inside, is_zipped, outside = path.rpartition("::")
    if not is_zipped:
        return Path(DownloadManager().download(path) if "://" in path else path).read_bytes()
    if outside not in archives:
        archives[outside] = zipfile.ZipFile(DownloadManager().download(outside))
    return archives[outside].read(inside.removeprefix("zip://"))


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
        archives: dict[str, zipfile.ZipFile] = {}
        for start in range(0, len(positions), _SAMPLED):
            rows = positions[start : start + _SAMPLED]
            for row, cell in zip(rows, table[rows][images].to_pylist(), strict=True):
                content, path = (cell["bytes"], cell["path"]) if cell else (None, None)
                if path and not content:
                    content = _content(path, archives)
                yield io.BytesIO(content or b""), path or f"in row {row} of the {split} split"

    return Pictures(
        read, [names[label] for label in labels] if names else labels, f"{dataset._fingerprint} {images}", names
    )
