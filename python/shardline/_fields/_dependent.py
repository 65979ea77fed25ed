"""The fields that follow another output: an image's crop and flip, or any shape."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from shardline import _dtypes, _native
from shardline._fields._field import REQUIRED, Apply, Fallback, Field, Output, array_default
from shardline._fields._image import pixels_default
from shardline._options import as_list, encode
from shardline._suggest import hint, suggests_keywords

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


class Follower(Field):
    like: str
    _needs_like = True

    def _fallback(self, field: _native.Field) -> tuple[Fallback, Any]:
        """Whether the default fits shows only beside the image."""
        return "none", None

    def _output(self, name: str, others: Mapping[str, Field]) -> Output:
        kind = type(self).__name__
        leader = self._leader(name, others, takes_list=isinstance(self, Mask))
        field = _native.Field(kind, encode(self._options()), None, leader._build())
        output = Output(name, self._sources(), field, *pixels_default(self, field), self.like)
        if not isinstance(self, Mask) or leader.pad is None:
            return output
        if self.ragged:
            raise ValueError(f"{name!r}: ragged=True cannot follow an Image with pad=")
        if self.default is not REQUIRED:
            axes, dtype = 2 + bool(leader.views or leader.frames), _dtypes.name_of(self.dtype)
            fallback, default = array_default(self.default, dtype, axes)
            output = output._replace(fallback=fallback, default=default)
        return output._replace(joining=str(self.fill))


class Mask(Follower):
    """Class ids, under the crop and flips of the image output `like`, resized by the nearest pixel.

    A PNG's palette indices and grey values, of up to 16 bits, are kept as they are stored. The mask
    must have its image's size. `fill` is the id where the image is padded, or is rotated away.

    It takes a list of masks where the image has `frames` or `ragged`. With its own `ragged=True`
    it gives `(masks, offsets)` of a list for one image, such as a mask for each object.
    """

    dtype: "DTypeLike"
    fill: int
    ragged: bool

    @suggests_keywords
    def __init__(
        self,
        name: str,
        *,
        like: str = "image",
        dtype: "DTypeLike" = "int64",
        fill: int = 0,
        ragged: bool = False,
        default: Any = REQUIRED,
        apply: Apply = None,
    ) -> None:
        self._set(
            name=name,
            like=like,
            dtype=dtype,
            fill=fill,
            ragged=ragged,
            default=default,
            apply=apply,
        )

    def _options(self) -> dict[str, Any]:
        return {"dtype": _dtypes.name_of(self.dtype), "fill": self.fill, "ragged": self.ragged}


class Geometry(Follower):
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


class Shape(Field):
    """Each sample's shape in the output `of`, before padding, as int64 `(batch, axes)`.

    What `shape=` has cut off does not count. Where `apply` gives dicts, this is a dict too.
    """

    name = None
    default = REQUIRED
    apply = None
    of: str

    @suggests_keywords
    def __init__(self, of: str) -> None:
        self._set(of=of)

    def _check(self) -> None:
        if not isinstance(self.of, str):
            raise TypeError(f"of is the key of another output among the fields, not {self.of!r}")

    def _options(self) -> dict[str, Any]:
        return {}

    def _output(self, name: str, others: Mapping[str, Field]) -> Output:
        keys = [key for key, field in others.items() if not isinstance(field, Shape)]
        if self.of not in keys:
            raise ValueError(
                f"{name!r}: a Shape names another output by its key among the fields, but "
                f"{self.of!r} is none of {keys}{hint(self.of, keys)}"
            )
        leader = others[self.of]
        # Python measures the results of a function.
        is_native = not leader._apply_to_column()
        default = _shape_of_default(leader, leader._output(self.of, others)) if is_native else []
        field = _native.Field("Shape", encode({"default": default}), None, None)
        joining = "0" if is_native else None
        return Output(name, [], field, "none", None, self.of, joining=joining)


def _shape_of_default(field: Field, output: Output) -> list[int] | None:
    given = field.default
    if output.fallback in ("none", "stored"):
        return None
    if output.fallback == "array":
        return list(output.default[2])
    if row := output.field.row_layout():
        return [int(np.size(given) // np.prod(row[1] or 1)), *row[1]]
    shape = (output.field.layout() or ("", as_list(getattr(field, "shape", ()))))[1]
    if not isinstance(given, list | tuple | np.ndarray):
        return list(shape)
    if not shape:
        return list(np.shape(given)) if field._holds != "objects" else []
    return [min(len(given), shape[0]), *shape[1:]]
