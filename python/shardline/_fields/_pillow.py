"""Decodes through Pillow what the core has no codec for."""

import contextlib
import importlib
import io
from typing import Any

import numpy as np

from shardline._errors import DataError

# For each format that Pillow may lack: the module that adds it, and the package that has that.
_PLUGINS = {
    "AVIF": ("pillow_avif", "pillow-avif-plugin"),
    "HEIF": ("pillow_heif.HeifImagePlugin", "pillow-heif"),
    "JXL": ("pillow_jxl", "pillow-jxl-plugin"),
}
_ORIENTATION = 0x112


def describe(data: bytes, name: str, decodes: bool) -> tuple[int, int, int, bool, int, bytes]:
    """Its height, width and channels, whether it has 16 bits, its orientation, and its pixels."""
    pillow = _pillow(name)
    try:
        # Pillow reads some formats by running other programs, so it may try only this one.
        with pillow.open(io.BytesIO(data), formats=[name]) as image:
            is_deep = image.mode.startswith("I")
            mode = "RGBA" if image.has_transparency_data else "RGB"
            mode = "L" if image.mode in ("1", "L") or is_deep else mode
            if image.mode == "F":
                raise ValueError("its samples are floats; store it as .npy, and read it with Array")
            # It turns a TIFF upright by itself.
            orientation = 1 if name == "TIFF" else image.getexif().get(_ORIENTATION)
            pixels = b"" if not decodes else _deep(image) if is_deep else _plain(image, mode)
            orientation = orientation if orientation in range(1, 9) else 1
            return image.height, image.width, len(mode), is_deep, int(orientation), pixels
    except MemoryError:
        raise
    except pillow.UnidentifiedImageError:
        raise DataError("its header is corrupt, or of a kind that Pillow does not read") from None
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


def _plain(image: Any, mode: str) -> bytes:
    return bytes(image.convert(mode).tobytes())


def _deep(image: Any) -> bytes:
    samples = np.asarray(image)
    if samples.min() < 0 or samples.max() > 65535:
        raise ValueError("its samples do not fit 16 bits; store it as .npy, and read it with Array")
    return samples.astype("<u2").tobytes()
