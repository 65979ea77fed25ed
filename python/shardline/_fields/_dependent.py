"""The fields that follow an image's crop and flip."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from shardline import _dtypes, _native
from shardline._fields._field import REQUIRED, Apply, Fallback, Field, Output
from shardline._fields._image import Image
from shardline._options import encode
from shardline._suggest import hint, suggests_keywords

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


class _Follower(Field):
    like: str

    def _check(self) -> None:
        if not isinstance(self.like, str):
            raise TypeError(f"like is the key of an Image among the fields, not {self.like!r}")
        super()._check()

    def _fallback(self, field: _native.Field) -> tuple[Fallback, Any]:
        """Whether the default fits shows only beside the image."""
        return "none", None

    def _output(self, name: str, others: Mapping[str, Field]) -> Output:
        kind, leader = type(self).__name__, others.get(self.like)
        if not isinstance(leader, Image):
            images = [key for key, field in others.items() if isinstance(field, Image)]
            raise ValueError(
                f"{name!r}: a {kind} follows an Image by its key among the fields, but "
                f"{self.like!r} is none of {images}{hint(self.like, images)}"
            )
        field = _native.Field(kind, encode(self._options()), None, leader._build())
        return Output(name, self._sources(), field, *super()._fallback(field), self.like)


class Mask(_Follower):
    """Class ids, under the crop and flips of the image output `like`, resized by the nearest pixel.

    A PNG's palette indices and grey values, of up to 16 bits, are kept as they are stored. The mask
    must have its image's size. `fill` is the id where the image is padded.
    """

    dtype: "DTypeLike"
    fill: int

    @suggests_keywords
    def __init__(
        self,
        name: str,
        *,
        like: str = "image",
        dtype: "DTypeLike" = "int64",
        fill: int = 0,
        default: Any = REQUIRED,
        apply: Apply = None,
    ) -> None:
        self._set(name=name, like=like, dtype=dtype, fill=fill, default=default, apply=apply)

    def _options(self) -> dict[str, Any]:
        return {"dtype": _dtypes.name_of(self.dtype), "fill": self.fill}


class Geometry(_Follower):
    """For each sample, seven floats that tell how the image output `like` was made.

    They are the image's `height` and `width`; the `top`, `left`, `height` and `width` of the box
    in it that fills the output, which padding makes reach beyond it; and 1 if it was then flipped.
    """

    name = None

    @suggests_keywords
    def __init__(self, like: str, *, default: Any = REQUIRED, apply: Apply = None) -> None:
        self._set(like=like, default=default, apply=apply)

    def _may_lack_name(self) -> bool:
        return True

    def _sources(self) -> list[bytes]:
        return []
