"""Values that the core does not store by itself, encoded as webdataset and TensorFlow would."""

import importlib
import io
import json
import operator
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import numpy as np

from shardline._objects import as_array

_PICKLED = ("pyd", "pickle", "pkl", "pth", "pt")
# The suffixes under which any value is encoded whole.
DOCUMENTS = ("json", "jsn", "npz", "mp", "msg", "msgpack", "cbor", "gz", *_PICKLED)
PILLOW_FORMATS = {
    "jpg": "JPEG",
    "jpeg": "JPEG",
    "png": "PNG",
    "webp": "WEBP",
    "ppm": "PPM",
    "pgm": "PPM",
    "pbm": "PPM",
    "tif": "TIFF",
    "tiff": "TIFF",
}


def tar_value(field: str, value: Any) -> bytes:
    """The member for `value`, by the suffix of `field`."""
    stem, _, suffix = field.lower().rpartition(".")
    if suffix == "gz" and stem:
        import gzip

        return gzip.compress(tar_value(stem, value), mtime=0)
    if isinstance(value, str):
        return value.encode("utf-8", "surrogateescape")
    if suffix in _PICKLED:
        raise TypeError(f"field {field!r}: nothing is pickled; pass bytes, or use npy or json")
    try:
        if suffix in PILLOW_FORMATS:
            return _image(value, PILLOW_FORMATS[suffix])
        if suffix in _ENCODERS:
            return _ENCODERS[suffix](value)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"field {field!r}: {error}") from error
    raise TypeError(
        f"field {field!r}: its suffix does not say how to store a {type(value).__name__}; "
        "pass bytes or text, or use a suffix such as cls, json, npy or png"
    )


def flat_value(name: str, value: Any) -> Any:
    """`value` as a flat array of int64 or floats, or a flat list of strings."""
    try:
        array = as_array(value)
    except TypeError as error:
        raise TypeError(f"feature {name!r}: {error}") from None
    except ValueError:
        raise ValueError(f"feature {name!r}: its lists have unequal lengths") from None
    if array.dtype.kind == "u" and array.size and int(array.max()) > np.iinfo(np.int64).max:
        raise ValueError(f"feature {name!r}: {array.max()} is out of the range of int64")
    if array.dtype.kind in "biu":
        return array.astype(np.int64).ravel()
    if array.dtype.kind == "f" or array.dtype.name == "bfloat16":
        return array.astype(np.float64 if array.itemsize > 4 else np.float32).ravel()
    if array.dtype.kind in "SUO":
        # From the value itself, since NumPy would turn numbers into text and drop trailing zeros.
        return np.asarray(value, dtype=object).ravel().tolist()
    raise TypeError(f"feature {name!r}: an Example cannot hold {array.dtype}")


def _numbers(value: Any) -> "np.ndarray[Any, Any]":
    array = as_array(value)
    if array.dtype.hasobject:
        raise TypeError(f"a {type(value).__name__} of objects would have to be pickled")
    return array


def _npy(value: Any) -> bytes:
    np.save(file := io.BytesIO(), _numbers(value), allow_pickle=False)
    return file.getvalue()


def _npz(arrays: Any) -> bytes:
    import zipfile

    if not isinstance(arrays, Mapping):
        raise TypeError(f"npz takes a dict of arrays, not a {type(arrays).__name__}")
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, array in arrays.items():
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), _npy(array), zipfile.ZIP_DEFLATED)
    return file.getvalue()


def json_bytes(value: Any) -> bytes:
    def plain(other: Any) -> Any:
        if not hasattr(other, "tolist"):
            raise TypeError(f"JSON cannot hold a {type(other).__name__}")
        return other.tolist()

    return json.dumps(value, default=plain).encode()


def _image(value: Any, codec: str) -> bytes:
    pillow = _package("PIL.Image", "pillow")
    if not isinstance(value, pillow.Image):
        pixels = _numbers(value)
        if pixels.ndim == 0:
            raise TypeError(f"an image is an array or Pillow's, not a {type(value).__name__}")
        if pixels.dtype.kind == "f":
            if pixels.size and not (pixels.min() > -0.001 and pixels.max() < 1.001):
                raise ValueError("an image of floats must run from 0 to 1")
            pixels = (pixels.clip(0, 1) * 255).astype(np.uint8)
        if pixels.ndim not in (2, 3):
            raise ValueError(f"an image has shape (H, W) or (H, W, C), not {pixels.shape}")
        value = pillow.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    try:
        value.save(file := io.BytesIO(), codec, **({"quality": 100} if codec == "JPEG" else {}))
    except OSError as error:
        raise ValueError(str(error)) from error
    return file.getvalue()


def _package(module: str, name: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ValueError(f"encoding this needs the {name} package") from None


_ENCODERS: dict[str, Callable[[Any], bytes]] = {
    **dict.fromkeys(
        ["cls", "cls2", "class", "count", "index", "inx", "id"],
        lambda value: (
            b"%d" % operator.index(as_array(value)[()] if hasattr(value, "mask") else value)
        ),
    ),
    **dict.fromkeys(["json", "jsn"], json_bytes),
    **dict.fromkeys(
        ["mp", "msg", "msgpack"], lambda value: _package("msgpack", "msgpack").packb(value)
    ),
    "cbor": lambda value: _package("cbor2", "cbor2").dumps(value),
    "npy": _npy,
    "npz": _npz,
}
