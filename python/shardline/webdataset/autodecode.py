"""webdataset's image handler, with shardline's decoder where the pixels are Pillow's."""

import io
from typing import Any

import numpy as np

from shardline._fields._decode_images import decode_image
from shardline.webdataset import _upstream

_theirs = _upstream.module("autodecode")


class ImageHandler(_theirs.ImageHandler):  # type: ignore[misc,name-defined]
    """Decodes whole grey and colour JPEGs to RGB itself, and leaves the rest to Pillow."""

    def __call__(self, key: str, data: bytes) -> Any:
        container, element, mode = _theirs.imagespecs[self.imagespec]
        is_wanted = mode == "rgb" and key.rpartition(".")[2].lower() in self.extensions
        if not (decoded := is_wanted and _decoded(data)):
            return super().__call__(key, data)
        pixels, info = decoded
        if container == "pil":
            import PIL.Image

            image = PIL.Image.fromarray(pixels)
            image.info = info
            return image
        if element == "float":
            pixels = pixels.astype(np.float32)
            pixels /= 255
        if container == "numpy":
            return pixels
        import torch

        return torch.from_numpy(np.ascontiguousarray(pixels.transpose(2, 0, 1)))


def imagehandler(imagespec: str, extensions: Any = _theirs.IMAGE_EXTENSIONS) -> ImageHandler:
    return ImageHandler(imagespec, extensions)


def _decoded(data: bytes) -> tuple[Any, Any] | None:
    """The pixels and Pillow's `info`. Of anything doubtful, Pillow is to be the judge."""
    import PIL.Image

    if not (isinstance(data, bytes) and data[:2] == b"\xff\xd8" and data[-2:] == b"\xff\xd9"):
        return None
    try:
        header = PIL.Image.open(io.BytesIO(data))
        if header.format == "JPEG" and header.mode in ("RGB", "L"):
            return decode_image(data), header.info
    except Exception:
        return None
    return None


def _with_our_images(handlers: tuple[Any, ...]) -> list[Any]:
    return [ImageHandler(one) if isinstance(one, str) else one for one in handlers]


__getattr__, __dir__ = _upstream.inherit(globals())
