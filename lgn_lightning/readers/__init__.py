"""Files, URLs and Python objects as tables and pictures, for fit and predict alike."""

from os import PathLike
from typing import Any

from ..circuit.encodings import Encoding, ImageEncoding, SensorEncoding, TableEncoding
from ..common.arrays import Array

__all__ = ["prepare"]


def prepare(encoding: Encoding, raw: Any) -> Array:
    """Raw data as an encoding's rows of bytes. The libraries for tables and pictures are imported only if needed."""
    if isinstance(encoding, SensorEncoding):
        from .recordings import encode_readings

        return encode_readings(encoding, raw)
    if isinstance(encoding, TableEncoding):
        from .encode import encode_table

        return encode_table(encoding, raw).rows
    first = raw[0] if isinstance(raw, list | tuple) and raw else None
    if isinstance(encoding, ImageEncoding) and (isinstance(first, str | PathLike) or hasattr(first, "getbands")):
        from .pictures import read_pictures

        raw = read_pictures(raw, encoding)
    return encoding.from_array(raw)  # type: ignore[attr-defined]
