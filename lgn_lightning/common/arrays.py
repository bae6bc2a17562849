"""NumPy arrays and torch tensors alike, without importing torch: whoever holds a tensor has imported it already."""

import sys
from typing import Any

import numpy as np

Array = Any
"""A NumPy array, or a tensor on any device."""


def is_tensor(values: Any) -> bool:
    return "torch" in sys.modules and isinstance(values, sys.modules["torch"].Tensor)


def is_on_accelerator(values: Any) -> bool:
    return is_tensor(values) and not values.is_cpu


def as_array(values: Any) -> Array:
    """A tensor stays one. Anything else becomes a NumPy array of numbers."""
    if is_tensor(values):
        return values.detach()
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"expected an array of numbers; got {type(values).__name__} of {array.dtype}")
    return array


def to_numpy(values: Array) -> np.ndarray:
    return values.numpy(force=True) if is_tensor(values) else np.asarray(values)


def like(values: Array, model: Any) -> Array:
    """As a tensor on the device of `model`, if that is a tensor."""
    if not is_tensor(model) or is_tensor(values):
        return values
    tensor = sys.modules["torch"].from_numpy(values)
    return tensor if model.is_cpu else tensor.to(model.device)


def type_name(values: Array) -> str:
    """Such as "bool", "uint8" or "float32"."""
    return str(values.dtype).removeprefix("torch.") if is_tensor(values) else values.dtype.type.__name__


def cast(values: Array, name: str) -> Array:
    return values.to(getattr(sys.modules["torch"], name)) if is_tensor(values) else values.astype(name, copy=False)


def bools_as_bytes(values: Array) -> Array:
    """Without a copy."""
    return values.view(sys.modules["torch"].uint8 if is_tensor(values) else np.uint8)


def check_range(values: Array, most: float, what: str, advice: str = "") -> None:
    if 0 in values.shape:
        return
    low, high = float(values.min()), float(values.max())
    if low != low:
        raise ValueError(f"{what} contain NaN")
    if low < 0 or high > most:
        raise ValueError(f"{what} must lie between 0 and {most}; got {low:g} to {high:g}.{advice}")


def integer_array(name: str, values: Any, least: int, most: int, dtype: type) -> np.ndarray:
    """A read-only copy."""
    values = np.asarray(values)
    if values.dtype.kind not in "iu" or values.size == 0:
        raise ValueError(f"{name} must be integers, at least one; got {values.size} of {values.dtype}")
    if int(values.min()) < least or int(values.max()) > most:
        raise ValueError(f"{name} are out of range: {values.min()} to {values.max()}, not {least} to {most}")
    values = values.astype(dtype, order="C")
    values.flags.writeable = False
    return values
