"""Tells the files that we wrote, and nobody has edited since, from everybody else's. Only ours are ever replaced."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path

_SEAL = "Written by lgn-lightning. Once edited, it is never replaced. Checksum: {}"
_SEALED = re.compile(rb"[^\n]*" + _SEAL.format(r"(\w+)").encode() + rb"[^\n]*")
_SOFTWARE = "lgn-lightning"
PICTURE_METADATA = {"Software": _SOFTWARE}
# Exports from before there were seals.
_UNSEALED = re.compile(rb"xported by lgn-lightning 0\.[12]\.0\.|against \d+ answers of the Python circuit\. It prints")


def _checksum(content: bytes) -> str:
    # Git may change the line ends.
    return hashlib.sha256(content.replace(b"\r\n", b"\n").rstrip()).hexdigest()[:16]


def sealed(text: str, comment: str) -> str:
    """With a last line that vouches for the rest. `comment` wraps that line, as in "# {}"."""
    return f"{text}\n{comment.format(_SEAL.format(_checksum(text.encode())))}\n"


def is_ours(content: bytes) -> bool:
    if content.startswith(b"\x89PNG"):
        return f"Software\0{_SOFTWARE}".encode() in content[:256]
    body, _, last = content.rstrip().rpartition(b"\n")
    if seal := _SEALED.fullmatch(last[-200:]):
        return seal[1].decode() == _checksum(body)
    return bool(_UNSEALED.search(content[:200]))


def check_replaceable(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.exists() and not (path.is_file() and is_ours(path.read_bytes())):
            raise FileExistsError(
                f"{path} was not written by lgn-lightning, or has been edited since. Move it, or choose another folder."
            )


def write_own_files(folder: str | PathLike[str], files: Mapping[str, bytes]) -> list[Path]:
    """Writes all of them, or if one would replace somebody else's, none."""
    paths = [Path(folder).expanduser() / name for name in files]
    check_replaceable(paths)
    for path, content in zip(paths, files.values(), strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{path.name}.partial")
        partial.write_bytes(content)
        partial.replace(path)
    return paths
