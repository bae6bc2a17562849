"""Where data comes from: a local path, a URL, or a data set on the Hub."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

SPLIT_NAMES = {"train": "train", "validation": "validation", "valid": "validation", "val": "validation", "test": "test"}


def is_hub_id(source: Any) -> bool:
    """`owner/name`, unless it reads as a path: its folder exists, or it ends like a data file."""
    if not isinstance(source, str) or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        return False
    return not Path(source).parent.exists() and not re.search(
        r"\.(csv|tsv|txt|data|test|parquet|gz|xlsx?)$", source, re.I
    )


def local_path(source: Any) -> Path:
    """The file or folder itself. A URL is downloaded into the cache of `datasets`."""
    if isinstance(source, str) and re.match("https?://", source):
        from datasets import DownloadManager

        return Path(DownloadManager().download(source))
    path = Path(source).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"there is no file or folder {source}")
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


def load_splits(source: Any, subset: str | None = None) -> dict[str, Any]:
    """The train, validation and test splits that a Hub data set or a local folder has. A lone split is "train"."""
    import datasets

    with _without_download_counts():
        found = datasets.load_dataset(source if is_hub_id(source) else str(local_path(source).resolve()), subset)
    if len(found) == 1:
        return {"train": next(iter(found.values()))}
    if "train" not in found:
        raise ValueError(f"{source} has no train split; it has {', '.join(found)}")
    return {SPLIT_NAMES[name]: split for name, split in found.items() if name in SPLIT_NAMES}
