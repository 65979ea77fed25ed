"""Python's objects in the few forms that the Rust core takes as a sample's values."""

import io
import json
import reprlib
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from shardline._options import name_bytes


def is_numeric(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and (dtype.kind in "biufc" or dtype.name == "bfloat16")


def as_array(value: Any) -> "np.ndarray[Any, Any]":
    """`np.asarray`, but for masked arrays, whose hidden values it would turn into data."""
    if (masked := sys.modules.get("numpy.ma")) and _holds(masked.MaskedArray, value):
        raise TypeError(
            "a masked array would lose its mask; pass array.filled(value), and the mask as a "
            "field of its own"
        )
    return np.asarray(value)


def _holds(kind: type, value: Any) -> bool:
    if not isinstance(value, list | tuple):
        return isinstance(value, kind)
    is_flat = set(map(type, value)) <= {int, float, bool, str, bytes}
    return not is_flat and any(_holds(kind, item) for item in value)


def dense(array: Any) -> tuple[Any, str, tuple[int, ...]]:
    """Its bytes, dtype and shape. It is copied only if it is not C-ordered or not native."""
    plain = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    return plain.reshape(-1).view(np.uint8), plain.dtype.name, plain.shape


def simplify(value: Any) -> Any:
    """None, bytes, a list of bytes, or what `dense` gives."""
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        return None
    if isinstance(value, Mapping):
        return _json(value)
    if isinstance(value, list | tuple) and value and all(map(_is_string, value)):
        return [name_bytes(one) if isinstance(one, str) else bytes(one) for one in value]
    if hasattr(value, "getpalette") and value.mode not in ("RGB", "L", "I", "F"):
        # A Pillow image, whose array would be palette indices or another colour space.
        picture = value if value.mode in _PNG_MODES else value.convert("RGB")
        picture.save(file := io.BytesIO(), "PNG", compress_level=0)
        return file.getvalue()
    try:
        array = as_array(value)
    except ValueError:
        return _json(value)
    if is_numeric(array.dtype):
        return dense(array)
    if isinstance(value, np.ndarray):
        plain = array.tolist()
        return name_bytes(plain) if isinstance(plain, str) else simplify(plain)
    return bytes(value) if isinstance(value, bytes) else _json(value)


_PNG_MODES = ("1", "LA", "P", "RGBA", "I;16")


def _is_string(value: Any) -> bool:
    return isinstance(value, str | bytes)


def _json(value: Any) -> bytes:
    def listed(array: Any) -> Any:
        if not isinstance(array, np.ndarray | np.generic) or array.dtype.kind in "mM":
            raise TypeError(
                "a sample's value must be numbers, strings, bytes, an image, or lists and dicts of"
                f" numbers and strings, not {reprlib.repr(array)}"
            )
        return array.tolist()

    return json.dumps(value, default=listed).encode()
