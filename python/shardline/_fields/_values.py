"""The fields other than images: what to take from each sample, and as what."""

import io
import math
from collections.abc import Mapping, Sequence
from collections.abc import Set as AbstractSet
from typing import TYPE_CHECKING, Any

import numpy as np

from shardline import _dtypes, _native
from shardline._fields._field import REQUIRED, Apply, Fallback, Field, slot_bytes
from shardline._options import as_list
from shardline._suggest import suggests_keywords

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

Shape = int | Sequence[int]
JsonPath = str | Sequence[str | int] | None


def _steps(path: JsonPath) -> list[str] | None:
    if path is None:
        return None
    return path.split(".") if isinstance(path, str) else [str(step) for step in path]


def _padded(values: Any, shape: list[int], pad: float) -> Any:
    """Filled up or cut, as a stored list is."""
    flat = np.ravel(values).tolist()[: (count := math.prod(shape))]
    return np.reshape(flat + [pad] * (count - len(flat)), shape)


def _labels(classes: Sequence[str | int] | None) -> list[str | int] | None:
    if classes is None:
        return None
    is_ordered = not isinstance(classes, str | AbstractSet | Mapping)
    labels = [one.item() if isinstance(one, np.generic) else one for one in classes]
    if not (is_ordered and labels and all(isinstance(one, str | int) for one in labels)):
        raise TypeError("classes must be a list of labels, in the order of their numbers")
    return labels


class _Numbers(Field):
    shape: Shape
    dtype: "DTypeLike"
    path: JsonPath
    ragged: bool
    pad: float | None
    one_hot: int | None = None

    def _options(self) -> dict[str, Any]:
        if not isinstance(self.pad, int | float | np.number | None):
            raise TypeError(f"pad must be a number, not {self.pad!r}")
        return {
            "shape": as_list(self.shape),
            "dtype": _dtypes.name_of(self.dtype),
            "path": _steps(self.path),
            "ragged": self.ragged,
            "pad": None if self.pad is None else str(self.pad + 0),
            "one_hot": self.one_hot,
        }

    def _fallback(self, field: _native.Field) -> tuple[Fallback, Any]:
        if self.default is REQUIRED:
            return "none", None
        default, (dtype, shape) = self.default, field.layout() or field.row_layout() or ("", [])
        if self.pad is not None and np.ndim(default) > 0:
            default = _padded(default, as_list(self.shape), self.pad)
        if self.one_hot and np.asarray(default).dtype.kind in "biuf":
            if not np.isin(default, [*range(self.one_hot), self.pad or 0]).all():
                raise ValueError(f"default={self.default!r} is no class of {self.one_hot}")
            default = np.asarray(default)[..., None] == np.arange(self.one_hot)
        if self.ragged:
            shape = [np.size(default) // np.prod(shape, dtype=int), *shape]
            default = default if np.size(default) else np.zeros(shape)
        return "slot", slot_bytes(default, dtype, shape)


class Int(_Numbers):
    """Integers as one array, from decimal text, an Example or SequenceExample, JSON or a column.

    Args:
        shape: That of one sample's values, or with `ragged` that of one row.
        path: Picks a value out of JSON: `"size.width"`, `"boxes.0"`, or a sequence of keys.
        ragged: Give `(values, offsets)`, where sample i has `values[offsets[i] : offsets[i + 1]]`.
        pad: Fill up to `shape` with this number, and cut what lies beyond it.
        one_hot: The number of classes. Each value becomes a row with a single one, and `dtype`
            may be a float.
        classes: The labels that the values are, such as `["cat", "dog"]`. Each becomes its place
            in this list.
    """

    classes: Sequence[str | int] | None

    @suggests_keywords
    def __init__(
        self,
        name: str,
        *,
        shape: Shape = (),
        dtype: "DTypeLike" = "int64",
        path: JsonPath = None,
        ragged: bool = False,
        pad: int | None = None,
        one_hot: int | None = None,
        classes: Sequence[str | int] | None = None,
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
            one_hot=one_hot,
            classes=_labels(classes),
            default=default,
            apply=apply,
        )

    def _options(self) -> dict[str, Any]:
        return super()._options() | {"classes": self.classes and [*map(str, self.classes)]}


class Float(_Numbers):
    """Floats as one array, from the sources and with the options of `Int`."""

    @suggests_keywords
    def __init__(
        self,
        name: str,
        *,
        shape: Shape = (),
        dtype: "DTypeLike" = "float32",
        path: JsonPath = None,
        ragged: bool = False,
        pad: float | None = None,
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
            default=default,
            apply=apply,
        )


class Packed(Field):
    """Raw numbers of type `stored`, as one array of `x * scale + bias`.

    `dtype` defaults to `stored`, or to float32 if `scale` or `bias` is given.
    """

    stored: "DTypeLike"
    shape: Shape
    dtype: "DTypeLike | None"
    scale: float
    bias: float

    @suggests_keywords
    def __init__(
        self,
        name: str,
        stored: "DTypeLike",
        shape: Shape,
        *,
        dtype: "DTypeLike | None" = None,
        scale: float = 1,
        bias: float = 0,
        default: Any = REQUIRED,
        apply: Apply = None,
    ) -> None:
        self._set(
            name=name,
            stored=stored,
            shape=shape,
            dtype=dtype,
            scale=scale,
            bias=bias,
            default=default,
            apply=apply,
        )

    def _options(self) -> dict[str, Any]:
        stored = _dtypes.name_of(self.stored)
        return {
            "stored": stored,
            "big_endian": getattr(self.stored, "byteorder", str(self.stored))[0] == ">",
            "shape": as_list(self.shape),
            "dtype": None if self.dtype is None else _dtypes.name_of(self.dtype),
            "scale": self.scale,
            "bias": self.bias,
        }


class _Plain(Field):
    @suggests_keywords
    def __init__(self, name: str, *, default: Any = REQUIRED, apply: Apply = None) -> None:
        self._set(name=name, default=default, apply=apply)


class Array(_Plain):
    """`.npy` values or rows of an array or HDF5 dataset, stacked into one array.

    Within a batch they must agree in shape and dtype.
    """

    def _fallback(self, field: _native.Field) -> tuple[Fallback, Any]:
        if self.default is REQUIRED:
            return "none", None
        if np.asarray(self.default).dtype.kind not in "biufc":
            raise TypeError(f"default must be an array of numbers, not {self.default!r}")
        np.save(file := io.BytesIO(), self.default)
        return "stored", file.getvalue()


class _Strings(Field):
    path: JsonPath = None
    shape: Shape
    ragged: bool
    pad: str | bytes | None

    def _options(self) -> dict[str, Any]:
        if not isinstance(self.pad, str | bytes | None):
            raise TypeError(f"pad must be a string, not {self.pad!r}")
        pad = self.pad.encode() if isinstance(self.pad, str) else self.pad
        return {
            "path": _steps(self.path),
            "shape": as_list(self.shape),
            "pad": None if pad is None else list(pad),
            "ragged": self.ragged,
        }

    def _fallback(self, field: _native.Field) -> tuple[Fallback, Any]:
        shape, default = as_list(self.shape), self.default
        if default is REQUIRED or not (shape or self.ragged):
            return super()._fallback(field)
        if shape and isinstance(default, str | bytes):
            default = [default] * shape[0]
        if not isinstance(default, list | tuple):
            raise TypeError(f"default must be a list, such as [], not {default!r}")
        if shape and self.pad is not None:
            default = [*default, *[self.pad] * shape[0]][: shape[0]]
        if shape and len(default) != shape[0]:
            raise ValueError(f"default has {len(default)} strings, not {shape[0]}")
        return "object", list(default)


class Text(_Strings):
    """UTF-8 text, or with `path` a string out of JSON, as a list of str.

    Where a sample has a list of strings, `ragged=True` gives `(strings, offsets)`, and `shape=N`
    a list of N for each sample, which `pad` fills up or cuts.
    """

    _holds = "text"

    @suggests_keywords
    def __init__(
        self,
        name: str,
        *,
        path: JsonPath = None,
        shape: Shape = (),
        ragged: bool = False,
        pad: str | None = None,
        default: Any = REQUIRED,
        apply: Apply = None,
    ) -> None:
        self._set(
            name=name, path=path, shape=shape, ragged=ragged, pad=pad, default=default, apply=apply
        )


class Bytes(_Strings):
    """The stored values, as a list of bytes. `shape`, `ragged` and `pad` are as for `Text`."""

    _holds = "bytes"

    @suggests_keywords
    def __init__(
        self,
        name: str,
        *,
        shape: Shape = (),
        ragged: bool = False,
        pad: bytes | None = None,
        default: Any = REQUIRED,
        apply: Apply = None,
    ) -> None:
        self._set(name=name, shape=shape, ragged=ragged, pad=pad, default=default, apply=apply)


class Json(_Plain):
    """JSON documents, as a list of Python objects."""

    _holds = "objects"


class Key(Field):
    """The samples' keys, as a list of str. A TFRecord sample's is `FILE_NAME:OFFSET`."""

    name = None
    default = REQUIRED
    _holds = "text"

    @suggests_keywords
    def __init__(self, *, apply: Apply = None) -> None:
        self._set(apply=apply)

    def _may_lack_name(self) -> bool:
        return True

    def _sources(self) -> list[bytes]:
        return []
