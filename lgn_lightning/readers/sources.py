"""Where data comes from: a local path, standard input, a URL, or a data set on the Hub."""

import hashlib
import re
import shutil
import sys
import tempfile
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from http.client import HTTPException
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

_SPLITS = {
    "train": "train|training",
    "validation": "validation|validate|validating|valid|val|dev|development",
    "test": "test|testing|holdout|eval|evaluation",
}
_SECONDS_TO_WAIT = 60


class Unpacked(NamedTuple):
    paths: dict[str, list[Path]]
    """By split: files, and a folder for each archive."""
    features: Any
    """Those that the data set's card declares."""


def split_of(name: str) -> str | None:
    """The split that a name such as `Training`, `dev` or `seg_test` stands for."""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    pattern = "({})(set|data|images|imgs)?".format
    found = [split for split, names in _SPLITS.items() if any(re.fullmatch(pattern(names), word) for word in words)]
    return found[0] if len(found) == 1 else None


def by_split(named: dict[str, Any], source: Any) -> dict[str, Any]:
    """Those whose names stand for a split, by that split. A lone one is "train"."""
    named = {str(name): split for name, split in named.items()}
    if len(named) == 1:
        return {"train": next(iter(named.values()))}
    splits = {split: named[split] for split in _SPLITS if split in named}
    for split in _SPLITS.keys() - splits.keys():
        names = [name for name in named if split_of(name) == split]
        if len(names) > 1:
            raise ValueError(f"{source} has several {split} splits: {', '.join(names)}. Give the path of each one.")
        splits |= {split: named[names[0]]} if names else {}
    if "train" not in splits:
        raise ValueError(f"{source} has no train split; it has {', '.join(named)}")
    return {split: splits[split] for split in _SPLITS if split in splits}


def is_hub_id(source: Any) -> bool:
    """`owner/name`, unless it reads as a path: its folder exists, or it ends like a data file."""
    if not isinstance(source, str) or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        return False
    return not Path(source).parent.exists() and not re.search(
        r"\.(csv|tsv|txt|data|test|parquet|gz|xlsx?|jsonl?)$", source, re.I
    )


def cache_folder() -> Path:
    """Inside that of `datasets`."""
    from datasets import config

    folder = Path(config.HF_DATASETS_CACHE, "lgn_lightning")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def local_path(source: Any) -> Path:
    """A file or folder that can be read several times. `-` is standard input."""
    if isinstance(source, str) and re.match("https?://", source):
        return _download(source)
    if source == "-":
        return Path(_kept(sys.stdin.buffer).name)
    path = Path(source).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"there is no file or folder {source}")
    if path.is_file() or path.is_dir():
        return path
    with path.open("rb") as pipe:
        return Path(_kept(pipe).name)


@cache
def _kept(stream: BinaryIO) -> Any:
    """A copy that lasts as long as this process."""
    file = tempfile.NamedTemporaryFile(prefix="lgn-input-")  # noqa: SIM115
    shutil.copyfileobj(stream, file)
    file.flush()
    return file


def _version(response: Any) -> str:
    return "\n".join(response.headers.get(name, "") for name in ("ETag", "Last-Modified")).strip()


@cache
def _download(url: str) -> Path:
    """A later process takes the copy in the cache, unless the server says that the file has changed."""
    path = cache_folder() / f"{hashlib.sha256(url.encode()).hexdigest()[:24]}.download"
    note = path.with_suffix(".version")
    if path.exists() and note.exists() and note.read_text():
        try:
            with urllib.request.urlopen(urllib.request.Request(url, method="HEAD"), None, _SECONDS_TO_WAIT) as response:
                if _version(response) == note.read_text():
                    return path
        except urllib.error.HTTPError:
            pass  # some servers answer only GET
        except OSError:
            return path
    try:
        with (
            urllib.request.urlopen(url, None, _SECONDS_TO_WAIT) as response,
            tempfile.TemporaryDirectory(dir=path.parent) as folder,
        ):
            with Path(folder, "part").open("wb") as file:
                shutil.copyfileobj(response, file)
            if response.length:
                raise ConnectionError("the connection ended before the file did")
            Path(folder, "part").replace(path)
            note.write_text(_version(response))
    except (OSError, HTTPException) as error:
        raise ConnectionError(f"cannot download {url}: {error}") from error
    return path


@contextmanager
def _without_download_counts() -> Iterator[None]:
    """`datasets` reports each load to the Hub, that of a local folder too."""
    from datasets import config

    before, config.HF_UPDATE_DOWNLOAD_COUNTS = config.HF_UPDATE_DOWNLOAD_COUNTS, False
    try:
        yield
    finally:
        config.HF_UPDATE_DOWNLOAD_COUNTS = before


def _dataset_name(source: Any) -> str:
    return source if is_hub_id(source) else str(local_path(source).resolve())


def load_splits(source: Any, subset: str | None = None) -> dict[str, Any]:
    """The splits of a Hub data set or of a local folder, through `datasets`."""
    import datasets

    with _without_download_counts():
        return by_split(datasets.load_dataset(_dataset_name(source), subset), source)


def data_files(source: Any, subset: str | None, wanted: Callable[[str, list[str]], bool]) -> Unpacked | None:
    """A data set's own files, if they are `wanted`, going by the name of the `datasets` reader and by their URLs."""
    import datasets

    with _without_download_counts():
        builder: Any = datasets.load_dataset_builder(_dataset_name(source), subset)
    splits = by_split(builder.config.data_files, source)
    if not wanted(builder.name, [str(url) for urls in splits.values() for url in urls]):
        return None
    manager = datasets.DownloadManager(download_config=datasets.DownloadConfig(extract_on_the_fly=False))
    paths = {split: [*map(Path, manager.extract(manager.download(list(urls))))] for split, urls in splits.items()}
    return Unpacked(paths, builder.info.features)
