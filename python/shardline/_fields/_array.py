"""The field of arrays that are stored with their shape."""

from typing import TYPE_CHECKING, Any

from shardline import _dtypes, _native
from shardline._fields._arguments import (
    JsonPath,
    Lengths,
    path_steps,
    saved_default,
    uneven_options,
)
from shardline._fields._field import (
    REQUIRED,
    Apply,
    Fallback,
    Field,
    Uneven,
)
from shardline._options import as_list
from shardline._suggest import suggests_keywords

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


class Array(Field):
    """Arrays in their own shape and dtype, stacked into one.

    They come from `.npy`, `.npz` and safetensors values, `tf.io.serialize_tensor`, lists of
    numbers, or the rows of an array or HDF5 dataset. Without `pad` or `ragged`, those of a batch
    must agree.

    Args:
        shape: The one that each must have, or with `pad` is padded and cut to. An axis that is None
            is as long as the longest in its batch. With `ragged` it is that of one row.
        dtype: What to convert them to. Lists in JSON are float64 by default.
        path: The name of one array among several, or the place of a list in JSON.
        ragged: Give `(values, offsets)`, for arrays that differ only in their first axis.
        pad: The number to fill up with. Without `shape`, every axis is padded to its longest.
        steps: With `like`, as for `Int`.
        apply: Its function is given each array as it is stored, in `dtype`. `shape`, `ragged` and
            `pad` then hold for the results.
    """

    shape: Lengths
    dtype: "DTypeLike | None"
    path: JsonPath
    ragged: bool
    pad: float | None

    @suggests_keywords
    def __init__(
        self,
        name: str,
        *,
        shape: Lengths = None,
        dtype: "DTypeLike | None" = None,
        path: JsonPath = None,
        ragged: bool = False,
        pad: float | None = None,
        steps: slice | None = None,
        like: str | None = None,
        default: Any = REQUIRED,
        apply: Apply = None,
    ) -> None:
        self._set(
            name=name,
            shape=shape,
            dtype=dtype,
            path=path,
            ragged=ragged,
            pad=pad,
            steps=steps,
            like=like,
            default=default,
            apply=apply,
        )

    def _options(self) -> dict[str, Any]:
        return uneven_options(self._uneven()) | {
            "is_raw": self.apply is not None,
            "dtype": None if self.dtype is None else _dtypes.name_of(self.dtype),
            "path": path_steps(self.path),
        }

    def _uneven(self) -> Uneven:
        return Uneven(self.pad, self.ragged, as_list(self.shape))

    def _all_steps(self) -> dict[str, Any]:
        return {"ragged": True, "is_raw": self.shape is None}

    def _joining(self, field: _native.Field) -> str | None:
        is_open = self.shape is None or None in as_list(self.shape)
        return self._uneven().joining() if is_open or self.ragged else None

    def _fallback(self, field: _native.Field) -> tuple[Fallback, Any]:
        return (
            ("none", None) if self.default is REQUIRED else saved_default(self.default, self.path)
        )
