"""How raw data becomes a circuit's input bits. An encoding is plain data, and travels inside the model."""

from typing import Any

from ...common.checks import one_of
from .base import Encoding
from .bits import BitEncoding
from .image import ImageEncoding
from .sensor import Channel, SensorEncoding
from .table import Column, TableEncoding, Writing

__all__ = [
    "BitEncoding",
    "Channel",
    "Column",
    "Encoding",
    "ImageEncoding",
    "SensorEncoding",
    "TableEncoding",
    "Writing",
    "encoding_from_json",
]

_KINDS: dict[str, Any] = {
    encoding.kind: encoding for encoding in (BitEncoding, ImageEncoding, TableEncoding, SensorEncoding)
}


def encoding_from_json(description: dict[str, Any]) -> Encoding:
    settings = dict(description)
    return _KINDS[one_of("an encoding's kind", settings.pop("kind", None), _KINDS)](**settings)
