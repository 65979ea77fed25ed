"""Decodes through Pillow what the core has no codec for."""

import contextlib
import importlib
import io
import types
from typing import Any

import numpy as np

from shardline._errors import DataError

# For each format that Pillow may lack: the module that adds it, and the package that has that.
_PLUGINS = {
    "AVIF": ("pillow_avif", "pillow-avif-plugin"),
    "HEIF": ("pillow_heif.HeifImagePlugin", "pillow-heif"),
    "JXL": ("pillow_jxl", "pillow-jxl-plugin"),
}
_BITS_PER_SAMPLE, _ORIENTATION = 0x102, 0x112


def describe(
    data: bytes, name: str, decodes: bool, lenient: bool
) -> tuple[int, int, int, tuple[int, int], int, bytes]:
    """Its height, width and channels, the bits given and stored, its orientation and its pixels."""
    try:
        pillow = _pillow(name)
    except ImportError as error:
        # Other bytes may begin with the two that mark a bare JPEG XL stream.
        if data.startswith(b"\xff\x0a"):
            raise DataError(f"it is corrupt, or {error}") from None
        raise
    try:
        # Pillow reads some formats by running other programs, so it may try only this one.
        with pillow.open(io.BytesIO(data), formats=[name]) as image:
            is_deep = image.mode.startswith("I")
            mode = "RGBA" if image.has_transparency_data else "RGB"
            mode = "L" if image.mode in ("1", "L") or is_deep else mode
            bits = (16 if is_deep else 8, _stored_bits(image, data))
            if image.mode == "F" or bits[1] > 16:
                raise ValueError(
                    "its samples are floats or have over 16 bits; store it as .npy, and use Array"
                )
            # It turns a TIFF upright by itself.
            orientation = 1 if name == "TIFF" else image.getexif().get(_ORIENTATION)
            if decodes:
                _load(image, data, lenient)
            pixels = b"" if not decodes else _deep(image) if is_deep else _plain(image, mode)
            orientation = orientation if orientation in range(1, 9) else 1
            return image.height, image.width, len(mode), bits, int(orientation), pixels
    except MemoryError:
        raise
    except pillow.UnidentifiedImageError:
        raise DataError("it is truncated or corrupt, or Pillow does not read its kind") from None
    except Exception as error:  # Its plugins raise all kinds.
        raise DataError(str(error) or type(error).__name__) from None


def _pillow(name: str) -> Any:
    """A missing decoder is no fault of the data, so `on_error` must not skip every such image."""
    module, package = _PLUGINS.get(name, ("PIL", "pillow"))
    try:
        from PIL import Image
    except ImportError:
        packages = " ".join(dict.fromkeys(["pillow", "pillow" if name == "AVIF" else package]))
        raise ImportError(f"this {name} image needs Pillow: pip install {packages}") from None
    Image.init()
    if name not in Image.OPEN:
        with contextlib.suppress(ImportError):
            importlib.import_module(module)
    if name not in Image.OPEN:
        raise ImportError(f"this {name} image needs a plugin for Pillow: pip install {package}")
    return Image


def _load(image: Any, data: bytes, lenient: bool) -> None:
    """Decodes it as Pillow would if `LOAD_TRUNCATED_IMAGES` were `lenient`, whatever it is."""
    from PIL import ImageFile

    if lenient == bool(ImageFile.LOAD_TRUNCATED_IMAGES):
        return
    if image.format == "HEIF":
        # Its plugin would give a black image, so the library under that has to judge.
        len(importlib.import_module("pillow_heif").open_heif(io.BytesIO(data)).data)
    elif image.format not in ("AVIF", "JXL") and not getattr(image, "use_load_libtiff", False):
        # Other threads read the flag, so it is changed only in a copy of the function's globals.
        scope = vars(ImageFile) | {"LOAD_TRUNCATED_IMAGES": lenient}
        types.FunctionType(ImageFile.ImageFile.load.__code__, scope)(image)


def _stored_bits(image: Any, data: bytes) -> int:
    """Pillow narrows colours to 8 bits without a word."""
    match image.format:
        case "TIFF":
            return int(max(image.tag_v2.get(_BITS_PER_SAMPLE, (1,))))
        case "JPEG2000":
            return (data[data.index(b"\xff\x4f\xff\x51") + 42] & 0x7F) + 1
        case "PPM" if isinstance(maximum := image.tile[0][3][-1], int):
            return maximum.bit_length()
    return 8


def _plain(image: Any, mode: str) -> bytes:
    return bytes(image.convert(mode).tobytes())


def _deep(image: Any) -> bytes:
    samples = np.asarray(image)
    if samples.min() < 0 or samples.max() > 65535:
        raise ValueError("its samples do not fit 16 bits; store it as .npy, and read it with Array")
    return samples.astype("<u2").tobytes()
