"""The image field."""

import math
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from shardline import _dtypes, _native
from shardline._errors import DataError
from shardline._fields._augment import Augmentation
from shardline._fields._buckets import Buckets
from shardline._fields._crops import Crop, Fill
from shardline._fields._field import (
    REQUIRED,
    Apply,
    Fallback,
    Field,
    Output,
    array_default,
    pad_text,
)
from shardline._fields._translation._translate import as_function, translate
from shardline._loader import _torchvision
from shardline._loader._functions import change_crop
from shardline._options import as_list, encode, repeated
from shardline._suggest import suggests_keywords

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

Interpolation = Literal["bilinear", "bicubic", "lanczos", "nearest"]
Raw = tuple[int | str, int | str, int | str]


class Image(Field):
    """Images, as one array, or as a list of arrays if `size` is None.

    The format is detected: JPEG, PNG, WebP, GIF, BMP, TIFF, PPM or a `.npy` of pixels, and
    with Pillow installed also AVIF, JPEG 2000, JPEG XL and HEIF.

    Args:
        name: The tar field or Example feature; `;` separates alternatives. For `frames` and
            `ragged`, `"*.jpg"` stands for several tar members.
        size: The output's side, or its (height, width), or `Buckets`.
        crop: Which part of the image fills the output. The default is `CenterCrop()`.
        hflip: The probability of a left-right flip.
        vflip: That of a top-bottom flip.
        interpolation: The resize filter. All but "nearest" antialias. From a tuple, one is drawn
            for each image.
        first_pass: The direction that is resized first, which moves bicubic and Lanczos pixels at
            sharp edges. "auto" is as in Pillow 13; "horizontal" is as before it, and as on tensors.
        scaled_decode: Shrink a large JPEG by 2, 4 or 8 while decoding it, where the
            output is that much smaller. It is faster, and changes pixels by about 2 levels on
            average, and by 20 or more at sharp edges.
        mode: "RGB", "L" for one grey channel, or "RGBA" to keep the alpha, which the others drop.
        background: A level, or (red, green, blue), over which an image with alpha is composited.
        dtype: uint8 or uint16, or float16, bfloat16 or float32 for `(pixel / 255 - mean) / std`. A
            16-bit image keeps its depth in all but uint8, and in floats is divided by 65535.
        layout: "HWC" or "CHW".
        mean: One number, or one for each channel.
        std: Likewise.
        exif_transpose: Turn the image upright first, by its EXIF orientation. By default this is
            done only in `transform`, and for Hugging Face's image columns, as `datasets` does it.
        lenient: Load what there is of a truncated or corrupt image, as Pillow does with
            `LOAD_TRUNCATED_IMAGES`. `stats()` counts them as `lenient_images`.
        raw: For a value that is uint8 pixels with no header: their (height, width, channels). Each
            is a number, or the name of a feature that holds it.
        augment: Changes to the crop, such as `sl.RandAugment()`, made in this order.
        views: So many outputs, each with its own crop, from one decode, along a second axis.
        like: The key of another `Image`, whose crop, flips, warps and frames this one takes at its
            own scale. `size` is by default that one's.
        frames: From a list of images, a random clip of so many under one crop, along a second axis.
        dilation: How far apart those frames are.
        ragged: Give `(images, offsets)` of all images in a list, each with its own crop.
        pad: Without `size`: pad the images of a batch to the largest, at the right and the bottom,
            with this value of the output.
        default: For samples that lack the field: an encoded image, or the output's values.
        apply: A function `(pixels, rng)` of the uint8 HWC crop, which returns a uint8 array of the
            same shape. It runs after `augment`, and before normalizing and erasing. It may
            also be a torchvision transform, which gets a Pillow image and follows the seed.
    """

    _is_image = True
    size: int | tuple[int, int] | Buckets | None
    crop: Crop | None
    hflip: float
    vflip: float
    interpolation: Interpolation | Sequence[Interpolation]
    first_pass: Literal["auto", "horizontal"]
    scaled_decode: bool
    mode: Literal["RGB", "L", "RGBA"]
    background: Fill | None
    dtype: "DTypeLike"
    layout: Literal["HWC", "CHW"]
    mean: float | Sequence[float] | None
    std: float | Sequence[float] | None
    exif_transpose: bool | None
    lenient: bool
    raw: Raw | None
    augment: Sequence[Augmentation]
    views: int | None
    frames: int | None
    dilation: int
    ragged: bool
    pad: float | None

    @suggests_keywords
    def __init__(
        self,
        name: str | None = None,
        *,
        size: int | tuple[int, int] | Buckets | None = None,
        crop: Crop | None = None,
        hflip: float = 0,
        vflip: float = 0,
        interpolation: Interpolation | Sequence[Interpolation] = "bilinear",
        first_pass: Literal["auto", "horizontal"] = "auto",
        scaled_decode: bool = False,
        mode: Literal["RGB", "L", "RGBA"] = "RGB",
        background: Fill | None = None,
        dtype: "DTypeLike" = "uint8",
        layout: Literal["HWC", "CHW"] = "HWC",
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        exif_transpose: bool | None = None,
        lenient: bool = False,
        raw: Raw | None = None,
        augment: Sequence[Augmentation] = (),
        views: int | None = None,
        like: str | None = None,
        frames: int | None = None,
        dilation: int = 1,
        ragged: bool = False,
        pad: float | None = None,
        default: Any = REQUIRED,
        apply: Apply = None,
    ) -> None:
        is_list = isinstance(augment, list | tuple)
        if not (is_list and all(isinstance(one, Augmentation) for one in augment)):
            raise TypeError(
                f"augment must be a list such as [sl.RandAugment()], not {augment!r}; for a "
                "function of your own, use apply="
            )
        _torchvision.check(apply)
        self._set(
            name=name,
            size=size,
            crop=crop,
            hflip=hflip,
            vflip=vflip,
            interpolation=interpolation,
            first_pass=first_pass,
            scaled_decode=scaled_decode,
            mode=mode,
            background=background,
            dtype=dtype,
            layout=layout,
            mean=mean,
            std=std,
            exif_transpose=exif_transpose,
            lenient=lenient,
            raw=raw,
            augment=tuple(augment),
            views=views,
            like=like,
            frames=frames,
            dilation=dilation,
            ragged=ragged,
            pad=pad,
            default=default,
            apply=apply,
        )

    @classmethod
    def from_transform(cls, name: str | None, transform: Any, **options: Any) -> Self:
        """The field that does what another library's transform does to an RGB Pillow image.

        Raises ValueError with the name of the first step that has no native form.

        Args:
            name: As for `Image`.
            transform: Of torchvision (v1 or v2), timm or open_clip, or a Hugging Face image
                processor.
            options: Further arguments of `Image`, which override the transform's.
        """
        translation = translate(as_function(transform), cls)
        if translation.rest:
            raise ValueError(
                f"{translation.reason}. shardline.torch.compile_transform runs such steps "
                "unchanged. One that keeps the crop's size and takes a Pillow image can be apply="
            )
        return cls(name, **translation.draft.options | options)

    def _may_lack_name(self) -> bool:
        return self.name is None

    def _options(self) -> dict[str, Any]:
        if not isinstance(self.crop, Crop | None):
            raise TypeError(f"crop must be a crop such as sl.CenterCrop(), not {self.crop!r}")
        size = self.size.sizes[0] if isinstance(self.size, Buckets) else self.size
        size = (size, size) if isinstance(size, int | np.integer) else size
        if isinstance(size, Sequence) and not isinstance(size, str) and len(size) != 2:
            raise ValueError(f"size must be an int or (height, width), not {size!r}")
        for name, flip in {"hflip": self.hflip, "vflip": self.vflip}.items():
            if isinstance(flip, bool):
                raise TypeError(f"{name} is a probability, such as 0.5, not {flip}")
        is_several = isinstance(self.interpolation, list | tuple)
        return {
            "size": size,
            "crop": self.crop and self.crop._named(),
            "hflip": self.hflip,
            "vflip": self.vflip,
            "interpolation": self.interpolation if is_several else [self.interpolation],
            "first_pass": self.first_pass,
            "scaled_decode": self.scaled_decode,
            "mode": self.mode,
            "background": repeated("background", self.background, 3),
            "lenient": self.lenient,
            "raw": self.raw,
            "dtype": _dtypes.name_of(self.dtype),
            "layout": self.layout,
            "mean": as_list(self.mean),
            "std": as_list(self.std),
            "exif_transpose": self.exif_transpose,
            "augment": [one._options() for one in self.augment],
            "views": self.views,
            "frames": self.frames,
            "dilation": self.dilation,
            "ragged": self.ragged,
            "is_bucketed": isinstance(self.size, Buckets),
        }

    def _function(self) -> Callable[..., Any] | None:
        # The collector cannot see through the core, so a cycle through it would never be freed.
        return None if self.apply is None else partial(change_crop, weakref.proxy(self))

    def _build(self) -> _native.Field:
        return _native.Field("Image", encode(self._options()), self._function(), None)

    def _output(self, name: str, others: Mapping[str, Field]) -> Output:
        leader = self._leader(name, others, takes_list=True) if self.like else None
        options = self._options() | {"grid": self._grid(name, others)}
        field = _native.Field(
            "Image", encode(options), self._function(), leader and leader._build()
        )
        if leader and self.pad is not None and (leader.size or leader.ragged):
            raise ValueError(f"{name!r}: pad= cannot follow an Image with a size or ragged=True")
        fallback = self._fallback(field)
        return Output(
            name, self._sources(), field, *fallback, self.like, joining=self._joining(field)
        )

    def _grid(self, name: str, others: Mapping[str, Field]) -> list[int]:
        """How many times smaller the images that follow it are, where that is a whole number."""
        own, grid = self._options()["size"], [1, 1]
        for other in others.values():
            size = isinstance(other, Image) and other.like == name and other._options()["size"]
            if own and size and not (own[0] % size[0] or own[1] % size[1]):
                grid = [math.lcm(n, a // b) for n, a, b in zip(grid, own, size, strict=True)]
        return grid

    def _size_field(self) -> Field:
        if self.raw:
            raise ValueError("raw pixels have no header; give their Buckets by=")
        is_stored = isinstance(self.default, bytes)
        size = ImageSize(
            self.name,
            exif_transpose=self.exif_transpose,
            default=self.default if is_stored else REQUIRED,
        )
        size._set(_extra={"lenient": self.lenient, "is_list": bool(self.frames)})
        return size

    def _apply_to_column(self) -> Apply:
        return None

    def _check(self) -> None:
        if pad_text(self.pad) and self.size is not None:
            raise ValueError("pad= is for an Image without size; to pad to a size, see the crops")
        if self.ragged and self.pad is not None:
            raise ValueError("pad= does not go with ragged=True")
        own = self.crop or self.hflip or self.vflip or self.views or self.frames
        if self.like and (own or self.dilation != 1 or isinstance(self.size, Buckets)):
            raise ValueError(
                "with like=, give the crop, flips, views, frames and Buckets to that Image"
            )
        super()._check()

    def _joining(self, field: _native.Field) -> str | None:
        return pad_text(self.pad)

    def _fallback(self, field: _native.Field) -> tuple[Fallback, Any]:
        if isinstance(self.default, bytes) and self.raw is None:
            try:
                _native.decode_images([self.default], encode(Image()._options()), None, 0, 1, None)
            except DataError as error:
                raise ValueError(f"default: {error}") from None
            return "stored", self.default
        if self.pad is not None and self.default is not REQUIRED:
            axes = 3 + bool(self.views or self.frames)
            return array_default(self.default, _dtypes.name_of(self.dtype), axes)
        return pixels_default(self, field)


def pixels_default(own: Field, field: _native.Field) -> tuple[Fallback, Any]:
    if own.default is REQUIRED:
        return "none", None
    if field.bucket_layout():
        raise ValueError("with Buckets, only an Image takes a default, and only an encoded image")
    if field.row_layout():
        if np.size(own.default):
            raise ValueError(f"with ragged=True, default can only be [], not {own.default!r}")
        return "slot", b""
    return Field._fallback(own, field)


class ImageSize(Field):
    """Each image's height and width, from its header, as int64 `(batch, 2)`.

    Args:
        side: "shorter", "longer", "height" or "width" gives that one number, as `where=` needs.
        exif_transpose: As for `Image`.
    """

    side: Literal["shorter", "longer", "height", "width"] | None
    exif_transpose: bool | None

    @suggests_keywords
    def __init__(
        self,
        name: str,
        side: Literal["shorter", "longer", "height", "width"] | None = None,
        *,
        exif_transpose: bool | None = None,
        default: Any = REQUIRED,
        apply: Apply = None,
    ) -> None:
        self._set(name=name, side=side, exif_transpose=exif_transpose, default=default, apply=apply)

    def _options(self) -> dict[str, Any]:
        options = {"side": self.side, "exif_transpose": self.exif_transpose}
        return {**options, **vars(self).get("_extra", {})}

    def _fallback(self, field: _native.Field) -> tuple[Fallback, Any]:
        return (
            ("stored", self.default)
            if isinstance(self.default, bytes)
            else super()._fallback(field)
        )
