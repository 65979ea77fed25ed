"""Which part of an image fills the output."""

from collections.abc import Sequence
from typing import Any, Literal

from shardline import _native
from shardline._options import encode, repeated
from shardline._settings import Settings
from shardline._suggest import suggests_keywords

Fill = int | Sequence[int]
CenterResize = int | tuple[int, int] | Literal[False] | None
PaddingMode = Literal["constant", "edge", "reflect", "symmetric"]


class _Crop(Settings):
    def _options(self) -> dict[str, Any]:
        return dict(vars(self))

    def _named(self) -> dict[str, Any]:
        return {type(self).__name__: self._options() or None}

    def _check(self) -> None:
        _native.check_crop(encode(self._named()))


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
    the output gets a black border. `resize=(height, width)` stretches it to that size first, and
    False keeps its size. An offset of half a pixel is rounded to even as in torchvision, or with
    `floor` down, as in Hugging Face's image processors.
    """

    resize: CenterResize
    floor: bool

    @suggests_keywords
    def __init__(self, *, resize: CenterResize = None, floor: bool = False) -> None:
        self._set(resize=resize, floor=floor)

    def _options(self) -> dict[str, Any]:
        resizes = self.resize is not False
        return super()._options() | {"resize": self.resize if resizes else None, "resizes": resizes}


class RandomCrop(_Crop):
    """Resize the shorter side to `resize`, pad, then keep a part at a random place.

    Args:
        resize: The shorter side, or its (least, most) to draw from, or False to keep the image's
            size. By default the image is made just large enough to cover the output.
        padding: Pixels on all sides, or (left and right, top and bottom), or (left, top, right,
            bottom).
        pad_if_needed: An image that is still smaller than the output gets more padding, or with
            False is a bad sample.
        fill: The padding's level, or its (red, green, blue).
        padding_mode: What the padding shows: `fill`, the last pixel, or the image mirrored without
            or with that pixel, as in torchvision.
    """

    resize: int | tuple[int, int] | Literal[False] | None
    padding: int | Sequence[int]
    fill: Fill
    padding_mode: PaddingMode
    pad_if_needed: bool

    @suggests_keywords
    def __init__(
        self,
        *,
        resize: int | tuple[int, int] | Literal[False] | None = None,
        padding: int | Sequence[int] = 0,
        fill: Fill = 0,
        padding_mode: PaddingMode = "constant",
        pad_if_needed: bool = True,
    ) -> None:
        self._set(
            resize=resize,
            padding=padding,
            fill=fill,
            padding_mode=padding_mode,
            pad_if_needed=pad_if_needed,
        )

    def _options(self) -> dict[str, Any]:
        resizes = self.resize is not False
        return super()._options() | {
            "resize": repeated("resize", self.resize, 2) if resizes else None,
            "resizes": resizes,
            "padding": repeated("padding", self.padding, 4),
            "fill": repeated("fill", self.fill, 3),
        }


class Letterbox(_Crop):
    """The whole image in its own proportions, in the middle of the output, with `fill` around."""

    fill: Fill

    @suggests_keywords
    def __init__(self, *, fill: Fill = 0) -> None:
        self._set(fill=fill)

    def _options(self) -> dict[str, Any]:
        return super()._options() | {"fill": repeated("fill", self.fill, 3)}


class Stretch(_Crop):
    """The whole image, resized to the output whatever its proportions."""

    def __init__(self) -> None:
        self._set()


class Resize(_Crop):
    """The whole image with its shorter side at `side`, for an `Image` that has no `size`.

    Args:
        side: The shorter side, or None to go by `max_size` alone.
        max_size: A limit on the longer side, which can make the shorter one less than `side`.
        upscale: With False, an image that is smaller already stays as it is.
    """

    side: int | None
    max_size: int | None
    upscale: bool

    @suggests_keywords
    def __init__(
        self, side: int | None = None, *, max_size: int | None = None, upscale: bool = True
    ) -> None:
        self._set(side=side, max_size=max_size, upscale=upscale)


Crop = RandomResizedCrop | CenterCrop | RandomCrop | Letterbox | Stretch | Resize
