"""Image files as pixel arrays. Training and prediction both read them here."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from ..circuit.encodings import ImageEncoding


@cache
def _suffixes() -> frozenset[str]:
    Image.init()
    # Pillow also registers documents and scientific formats that are not pictures.
    formats = {"BMP", "GIF", "JPEG", "JPEG2000", "PNG", "PPM", "TIFF", "WEBP", "AVIF", "TGA"}
    return frozenset(suffix for suffix, name in Image.registered_extensions().items() if name in formats)


def pictures_in(folder: Path) -> list[Path]:
    """The image files at any depth, in order. Hidden files and folders are left out."""
    paths = (path for path in folder.rglob("*") if path.suffix.lower() in _suffixes() and not path.is_dir())
    return sorted(path for path in paths if not any(is_hidden(part) for part in path.relative_to(folder).parts))


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


@contextmanager
def opened(source: Any, name: str | None = None) -> Iterator[Image.Image]:
    """Opens a path, a file or a PIL image. Whatever goes wrong while it is open names the image."""
    try:
        if isinstance(source, Image.Image):
            yield source
        else:
            with Image.open(Path(source).expanduser() if isinstance(source, str | Path) else source) as image:
                yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ValueError(f"cannot read the image {name or source}: {error}") from error


def deep_values(image: Image.Image) -> np.ndarray | None:
    """The pixels of an image of more than 8 bits, which Pillow's conversions would clip."""
    if image.mode[0] in "IF":
        return np.nan_to_num(np.asarray(image, np.float64))
    # Of 16-bit colours, Pillow keeps the high bytes.
    is_deep = any(";16" in str(tile[3]) and "BGR;16" not in str(tile[3]) for tile in getattr(image, "tile", ()))
    return 257.0 * np.asarray(image) if is_deep and image.mode == "RGB" else None


def read_pictures(sources: Sequence[Any], encoding: ImageEncoding) -> np.ndarray:
    pictures = np.stack([read_picture(source, encoding) for source in sources])
    return (pictures * (encoding.max_value / 255)).round().astype(np.uint8) if encoding.max_value < 255 else pictures


def read_picture(source: Any, encoding: ImageEncoding, name: str | None = None) -> np.ndarray:
    """Uint8 [channels, height, width] from 0 to 255: upright, with transparent parts on white."""
    channels, height, width = encoding.shape
    if channels not in (1, 3):
        raise ValueError(f"image files have 1 or 3 channels, and this model takes {channels}; pass arrays")
    with opened(source, name) as image:
        if (values := deep_values(image)) is not None:
            (black, white), exif = encoding.deep_range, image.getexif()
            image = Image.fromarray(((values - black) * (256 / (white - black))).clip(0, 255).astype(np.uint8))
            image.getexif().update(exif)
        if image.format != "PNG" or "exif" in image.info:
            image = ImageOps.exif_transpose(image)
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        image = image.convert("L" if channels == 1 else "RGB")
        if image.size != (width, height):
            image = (
                _trim(image, width, height)
                if encoding.fit == "trim"
                else image.resize((width, height), Image.Resampling.BILINEAR)
            )
        return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def _trim(image: Image.Image, width: int, height: int) -> Image.Image:
    left, top, right, bottom = image.getbbox() or (0, 0, *image.size)
    x, y = (left + right - width) // 2, (top + bottom - height) // 2
    return image.crop((x, y, x + width, y + height))
