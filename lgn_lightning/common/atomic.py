"""Replaces several files of a folder as one, and leaves its other files alone.

The new files are written into a hidden folder. Renaming that to `.lgn-complete` is the commit; they then move into
place one by one. A file that is still in `.lgn-complete` is the current one, so a crash at any point leaves the old
set or the new.
"""

import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

_COMPLETE, _PARTIAL = ".lgn-complete", ".lgn-partial-"
LOCK = ".lgn-lock"


@contextmanager
def locked(folder: Path, if_taken: str | None = None) -> Iterator[None]:
    """Keeps other writers out. It waits for one that is there, or with `if_taken`, raises that message."""
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK, timeout=0 if if_taken else -1, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise FileExistsError(if_taken) from None
    try:
        yield
    finally:
        lock.release()


def current(folder: Path, name: str) -> Path:
    pending = folder / _COMPLETE / name
    return pending if pending.exists() else folder / name


def replace_files(folder: Path, files: Mapping[str, bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    _finish(folder)
    for abandoned in folder.glob(f"{_PARTIAL}*"):
        shutil.rmtree(abandoned)
    partial = folder / f"{_PARTIAL}{uuid.uuid4().hex}"
    partial.mkdir()
    try:
        for name, content in files.items():
            with (partial / name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        partial.rename(folder / _COMPLETE)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    _finish(folder)


def _finish(folder: Path) -> None:
    complete = folder / _COMPLETE
    if complete.exists():
        for path in sorted(complete.iterdir()):
            path.replace(folder / path.name)
        complete.rmdir()


def earlier_name(path: Path, number: int = 1) -> Path:
    """The first free name of `model-1`, `model-2` and so on, beside `path`."""
    while (candidate := path.with_name(f"{path.stem}-{number}{path.suffix}")).exists():
        number += 1
    return candidate
