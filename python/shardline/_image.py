"""The image field and its crops."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from shardline import _dtypes, _native
from shardline._errors import DataError
from shardline._fields import REQUIRED, Fallback, Field
from shardline._options import as_list, encode
from shardline._settings import Settings
from shardline._suggest import suggests_keywords

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

Interpolation = Literal["bilinear", "bicubic", "lanczos", "nearest"]


class _Crop(Settings):
    def _options(self) -> dict[str, Any]:
        return {"kind": type(self).__name__, **vars(self)}

    def _check(self) -> None:
        _native.check_crop(encode(self._options()))


class RandomResizedCrop(_Crop):
    """A box with a random share of the area and a random width / height, as in torchvision."""

    scale: tuple[float, float]
    ratio: tuple[float, float]

    @suggests_keywords
    def __init__(
        self,
        *,
        scale: tuple[float, float] = (0.08, 1.0),
        ratio: tuple[float, float] = (3 / 4, 4 / 3),
    ) -> None:
        self._set(scale=scale, ratio=ratio)


class CenterCrop(_Crop):
    """Resize the shorter side to `resize`, then keep the middle.

    By default the image is made just large enough to cover the output. One that is smaller than
    the output gets a black border.
    """

    resize: int | None

    @suggests_keywords
    def __init__(self, *, resize: int | None = None) -> None:
        self._set(resize=resize)


class Stretch(_Crop):
    """The whole image, resized to the output whatever its proportions."""

    def __init__(self) -> None:
        self._set()


class Resize(_Crop):
    """The whole image with its shorter side at `side`, for an `Image` that has no `size`."""

    side: int

    def __init__(self, side: int) -> None:
        self._set(side=side)


Crop = RandomResizedCrop | CenterCrop | Stretch | Resize


class Image(Field):
    """JPEG, PNG or WebP images, as one array, or as a list of arrays if `size` is None.

    Args:
        name: The tar field or Example feature; `;` separates alternatives.
        size: The output's side, or its (height, width).
        crop: Which part of the image fills the output. The default is `CenterCrop()`.
        hflip: The probability of a left-right flip.
        interpolation: The resize filter. All but "nearest" antialias.
        scaled_decode: Shrink a large baseline JPEG by 2, 4 or 8 while decoding it, where the
            output is that much smaller. It is faster, and changes pixels by about 2 levels on
            average, and by 20 or more at sharp edges.
        mode: "RGB", or "L" for one grey channel.
        dtype: uint8, or float16, bfloat16 or float32 for `(pixel / 255 - mean) / std`.
        layout: "HWC" or "CHW".
        mean: One number, or one for each channel.
        std: Likewise.
        default: For samples that lack the field: an encoded image, or the output's values.
    """

    size: int | tuple[int, int] | None
    crop: Crop | None
    hflip: float
    interpolation: Interpolation
    scaled_decode: bool
    mode: Literal["RGB", "L"]
    dtype: "DTypeLike"
    layout: Literal["HWC", "CHW"]
    mean: float | Sequence[float] | None
    std: float | Sequence[float] | None

    @suggests_keywords
    def __init__(
        self,
        name: str | None = None,
        *,
        size: int | tuple[int, int] | None = None,
        crop: Crop | None = None,
        hflip: float = 0,
        interpolation: Interpolation = "bilinear",
        scaled_decode: bool = False,
        mode: Literal["RGB", "L"] = "RGB",
        dtype: "DTypeLike" = "uint8",
        layout: Literal["HWC", "CHW"] = "HWC",
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        default: Any = REQUIRED,
    ) -> None:
        self._set(
            name=name,
            size=size,
            crop=crop,
            hflip=hflip,
            interpolation=interpolation,
            scaled_decode=scaled_decode,
            mode=mode,
            dtype=dtype,
            layout=layout,
            mean=mean,
            std=std,
            default=default,
        )

    def _may_lack_name(self) -> bool:
        return self.name is None

    def _options(self) -> dict[str, Any]:
        if not isinstance(self.crop, _Crop | None):
            raise TypeError(f"crop must be a crop such as sl.CenterCrop(), not {self.crop!r}")
        size = (self.size, self.size) if isinstance(self.size, int | np.integer) else self.size
        if isinstance(size, Sequence) and not isinstance(size, str) and len(size) != 2:
            raise ValueError(f"size must be an int or (height, width), not {size!r}")
        return {
            "size": size,
            "crop": self.crop and self.crop._options(),
            "hflip": self.hflip,
            "interpolation": self.interpolation,
            "scaled_decode": self.scaled_decode,
            "mode": self.mode,
            "dtype": _dtypes.name_of(self.dtype),
            "layout": self.layout,
            "mean": as_list(self.mean),
            "std": as_list(self.std),
        }

    def _fallback(self, field: _native.Field) -> tuple[Fallback, Any]:
        if isinstance(self.default, bytes):
            try:
                _native.decode_images([self.default], encode(Image()._options()), None, 0, 1)
            except DataError as error:
                raise ValueError(f"default: {error}") from None
            return "stored", self.default
        return super()._fallback(field)
