"""Decoding images that the caller holds."""

import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from shardline import _dtypes, _native
from shardline._fields._image import Image
from shardline._options import encode, seed_of
from shardline._suggest import suggests_keywords

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer
    from numpy.typing import NDArray

_WHOLE_RGB = encode(Image()._options())


@suggests_keywords
def decode_image(data: "ReadableBuffer") -> "NDArray[np.uint8]":
    """Decode an image, of any format that `Image` takes, into an (H, W, 3) uint8 array."""
    return _native.decode_images([data], _WHOLE_RGB, None, 0, 1, None)[0]


@suggests_keywords
def decode_images(
    buffers: "Iterable[ReadableBuffer]",
    image: Image,
    *,
    out: "NDArray[Any] | None" = None,
    seed: int = 0,
    threads: int | None = None,
) -> Any:
    """Decode and transform images in parallel, into one array, or a list if there is no `size`.

    Args:
        buffers: The encoded images.
        image: What to make of each.
        out: A C-ordered, writable array of the result's shape and dtype, to fill and return.
        seed: The crops and flips follow from this and each image's position.
        threads: By default, the cores that this process may use.
    """
    if not isinstance(image, Image):
        raise TypeError(f"image must be an sl.Image, not {type(image).__name__}")
    if image.like or image.frames or image.ragged or image._build().bucket_layout():
        raise ValueError("like=, frames=, ragged= and Buckets are for a Loader")
    if isinstance(buffers, bytes | bytearray | memoryview):
        raise TypeError("buffers must be a list of images; for one, use decode_image")
    if threads is not None and operator.index(threads) < 1:
        raise ValueError("threads must be at least 1")
    images, options = list(buffers), encode(image._options())
    if (layout := image._build().layout()) is None:
        if out is not None:
            raise ValueError("out= needs an Image with a size")
        return _native.decode_images(
            images, options, None, seed_of(seed), threads, image._function()
        )
    dtype, shape = _dtypes.resolve(layout[0]), (len(images), *layout[1])
    if out is None:
        out = np.empty(shape, dtype)
    elif not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    elif (out.dtype, out.shape) != (dtype, shape):
        raise ValueError(
            f"out must have dtype {dtype} and shape {shape}, not {out.dtype} {out.shape}"
        )
    elif not (out.flags.c_contiguous and out.flags.writeable):
        raise ValueError("out must be writable and C-contiguous")
    _native.decode_images(
        images, options, out.view(np.uint8), seed_of(seed), threads, image._function()
    )
    return out
