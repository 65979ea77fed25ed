"""A transform whose first steps run natively, one image at a time."""

import functools
import io
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

import torch

import shardline as sl
from shardline import _native
from shardline._errors import log
from shardline._fields._translation._translate import as_function, translate
from shardline._options import encode

# Those whose bytes say all there is to an image that Pillow has opened.
_FORMATS = ("JPEG", "MPO", "PNG", "WEBP")


def compile_transform(transform: Any) -> Callable[[Any], Any]:
    """A faster form of a transform, for any data set. It can be pickled, and uses one thread.

    The steps that `Image.from_transform` knows run natively, and decode only the crop. From the
    first that it does not know, they run unchanged. Random steps follow torch's seed.

    The result takes encoded bytes, a binary file, a path or the `{"bytes", "path"}` of Hugging
    Face's `datasets`, and reads those as RGB. It also takes a Pillow image, which is fastest if
    it is only opened. Anything else goes to the original.

    Args:
        transform: Of torchvision (v1 or v2), timm or open_clip, or a Hugging Face image
            processor, which then gives the `pixel_values` of one image.
    """
    if isinstance(transform, Compiled):
        return transform
    compiled = Compiled(as_function(transform))
    log("info", repr(compiled))
    return compiled


class PillowImage(sl.Image):
    """It refuses what Pillow would decode otherwise, so that its caller can ask Pillow."""

    def _options(self) -> dict[str, Any]:
        return super()._options() | {"refuses_deep_grey": True}


class Compiled:
    def __init__(self, transform: Any) -> None:
        self.original = transform
        self.draft, self.native_steps, self.rest, self.reason = translate(transform, sl.Image)
        options = self.draft.options
        has_random_crop = isinstance(options.get("crop"), sl.RandomCrop | sl.RandomResizedCrop)
        self._is_random = has_random_crop or bool(options.keys() & {"hflip", "vflip", "augment"})
        # Three means fit no other mode, so the original takes none but RGB.
        self._needs_rgb = len(options.get("mean", ())) == 3
        self._decoder = functools.cache(functools.partial(_decoder, options))

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self.original,)

    def __repr__(self) -> str:
        rest = f", then {len(self.rest)} unchanged, because {self.reason}" if self.rest else ""
        return f"<compiled transform: {self.native_steps} native steps{rest}>"

    def __call__(self, image: Any, *others: Any) -> Any:
        pillow = sys.modules.get("PIL.Image")
        if others:
            return self.original(image, *others)
        if pillow and isinstance(image, pillow.Image):
            return self._from_pillow(image)
        is_cell = isinstance(image, Mapping) and image.keys() == {"bytes", "path"}
        data = _bytes_of((image["bytes"] or image["path"]) if is_cell else image)
        if data is None:
            return self.original(image)
        try:
            pixels = self.decode(data, turns=is_cell)
        except sl.DataError:
            # Pillow loads some such images, and the caller's handlers know its errors.
            return self.original(self._opened(data, turns=is_cell))
        return self.finish(pixels)

    def decode(self, data: Any, shape: Any = None, *, turns: bool = False) -> Any:
        seed = int(torch.randint(2**62, (), device="cpu")) if self._is_random else 0
        return self._decoder(turns).decode(data, shape, seed)

    def finish(self, pixels: Any) -> Any:
        """Runs the rest of the steps on what the native ones have made."""
        if self.draft.form == "pillow":
            import PIL.Image

            image = PIL.Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        else:
            image = self.wrapped(torch.from_numpy(pixels))
        for step in self.rest:
            image = step(image)
        return image

    def wrapped(self, tensor: torch.Tensor) -> Any:
        if not self.draft.is_tv_image:
            return tensor
        return tensor.as_subclass(sys.modules["torchvision.tv_tensors"].Image)

    def _from_pillow(self, image: Any) -> Any:
        converts = self.draft.has_convert_step
        is_as_rgb = image.mode == "RGB" or (image.mode == "L" and converts)
        if not self.native_steps or not (is_as_rgb or (self._needs_rgb and not converts)):
            return self.original(image)
        if data := _unread_bytes(image):
            try:
                pixels = self.decode(data)
            except sl.DataError:
                pass
            else:
                return self.finish(pixels)
        image = image if image.mode in ("RGB", "L") else image.convert("RGB")
        shape = (image.height, image.width, len(image.mode))
        try:
            pixels = self.decode(image.tobytes(), shape)
        except sl.DataError:
            return self.original(image)
        return self.finish(pixels)

    def _opened(self, data: Any, *, turns: bool) -> Any:
        import PIL.Image
        import PIL.ImageOps

        image: Any = PIL.Image.open(io.BytesIO(data))
        image = PIL.ImageOps.exif_transpose(image) if turns else image
        return image if "background" in self.draft.options else image.convert("RGB")


def _decoder(options: dict[str, Any], turns: bool) -> _native.ImageDecoder:
    return _native.ImageDecoder(encode(PillowImage(**options, exif_transpose=turns)._options()))


def _bytes_of(source: Any) -> Any:
    if isinstance(source, bytes | bytearray | memoryview):
        return source
    if isinstance(source, str | os.PathLike):
        with open(source, "rb", buffering=0) as file:
            return file.read()
    return source.read() if isinstance(source, io.IOBase) else None


def _unread_bytes(image: Any) -> bytes | None:
    """Those of an image that Pillow has opened and done nothing else to."""
    is_unread = image.format in _FORMATS and image.tile and image.fp and not image.decoderconfig
    if not is_unread or image.tell():
        return None
    position = image.fp.tell()
    image.fp.seek(0)
    data: bytes = image.fp.read()
    image.fp.seek(position)
    return data
