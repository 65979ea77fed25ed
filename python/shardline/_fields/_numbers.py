"""The fields of numbers."""

import math
from collections.abc import Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from typing import TYPE_CHECKING, Any

import numpy as np

from shardline import _dtypes, _native
from shardline._fields._arguments import JsonPath, Lengths, as_lengths, path_steps, saved_default
from shardline._fields._field import (
    REQUIRED,
    Apply,
    Fallback,
    Field,
    Uneven,
    array_default,
    pad_text,
    slot_bytes,
)
from shardline._options import encode
from shardline._suggest import suggests_keywords

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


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


def _names(name: Any) -> Any:
    """Several may come as a DataFrame's columns."""
    return (
        name
        if isinstance(name, str | bytes | AbstractSet | Mapping) or not isinstance(name, Iterable)
        else list(name)
    )


class _Numbers(Field):
    shape: Lengths
    dtype: "DTypeLike"
    path: JsonPath
    ragged: bool
    pad: float | None
    one_hot: int | None = None

    def _options(self) -> dict[str, Any]:
        return self._shaping() | {
            "dtype": _dtypes.name_of(self.dtype),
            "path": path_steps(self.path),
            "one_hot": self.one_hot,
        }

    def _columns(self) -> list[Any]:
        return self.name if self.name and isinstance(self.name, list) else [self.name]

    def _shaping(self) -> dict[str, Any]:
        shape, pad = as_lengths(self.shape), pad_text(self.pad)
        is_for_results = self.apply and not shape
        return {"shape": shape, "ragged": self.ragged, "pad": None if is_for_results else pad}

    def _uneven(self) -> Uneven:
        return Uneven(self.pad, self.ragged)

    def _joining(self, field: _native.Field) -> str | None:
        return pad_text(self.pad) if None in as_lengths(self.shape) else None

    def _fallback(self, field: _native.Field) -> tuple[Fallback, Any]:
        if self.default is REQUIRED:
            return "none", None
        default, lengths = self.default, as_lengths(self.shape)
        if None in lengths[1:]:
            return self._open_default(len(lengths))
        if is_open := None in lengths:
            field = self._with({"shape": lengths[1:], "ragged": True, "pad": None})
        dtype, shape = field.layout() or field.row_layout() or ("", [])
        if self.pad is not None and np.ndim(default) > 0 and not (is_open or self.ragged):
            default = _padded(default, lengths, self.pad)
        if self.one_hot and np.asarray(default).dtype.kind in "biuf":
            if not np.isin(default, [*range(self.one_hot), self.pad or 0]).all():
                raise ValueError(f"default={self.default!r} is no class of {self.one_hot}")
            default = np.asarray(default)[..., None] == np.arange(self.one_hot)
        if self.ragged or is_open:
            shape = [int(np.size(default) // np.prod(shape, dtype=int)), *shape]
            default = default if np.size(default) else np.zeros(shape)
        stored = slot_bytes(default, dtype, shape)
        return ("array", (stored, dtype, shape)) if is_open else ("slot", stored)

    def _open_default(self, axes: int) -> tuple[Fallback, Any]:
        return saved_default(self.default, self.path)

    def _with(self, changes: dict[str, Any]) -> _native.Field:
        return _native.Field(type(self).__name__, encode(self._options() | changes), None, None)


class Int(_Numbers):
    """Integers as one array, from text, an Example or SequenceExample, JSON, a column or an array.

    Args:
        name: A list of names makes a vector of those columns, in each of which `default` applies.
        shape: That of one sample's values, or with `ragged` that of one row. With `pad`, an axis
            that is None is as long as the longest in its batch.
        path: Picks a value out of JSON: `"size.width"`, `"boxes.0"`, or a sequence of keys. A `*`
            stands for every item of a list. Or it names one array of an `.npz` or safetensors
            file.
        ragged: Give `(values, offsets)`, where sample i has `values[offsets[i] : offsets[i + 1]]`.
        pad: Fill up to `shape` with this number, and cut what lies beyond it.
        one_hot: The number of classes. Each value becomes a row with a single one, and `dtype`
            may be a float.
        classes: The labels that the values are, such as `["cat", "dog"]`. Each becomes its place
            in this list.
        steps: That part of a window, such as `slice(0, 24)`. See `Dataset.windows`.
        like: The key of an `Image` with `frames`. Of a value with a step for each stored frame, it
            gives those of the chosen frames. `shape` is then that of one step.
    """

    classes: Sequence[str | int] | None

    @suggests_keywords
    def __init__(
        self,
        name: str | Sequence[str],
        *,
        shape: Lengths = (),
        dtype: "DTypeLike" = "int64",
        path: JsonPath = None,
        ragged: bool = False,
        pad: int | None = None,
        one_hot: int | None = None,
        classes: Sequence[str | int] | None = None,
        steps: slice | None = None,
        like: str | None = None,
        default: Any = REQUIRED,
        apply: Apply = None,
    ) -> None:
        self._set(
            name=_names(name),
            shape=shape,
            dtype=dtype,
            path=path,
            ragged=ragged,
            pad=pad,
            one_hot=one_hot,
            classes=_labels(classes),
            steps=steps,
            like=like,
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
        name: str | Sequence[str],
        *,
        shape: Lengths = (),
        dtype: "DTypeLike" = "float32",
        path: JsonPath = None,
        ragged: bool = False,
        pad: float | None = None,
        steps: slice | None = None,
        like: str | None = None,
        default: Any = REQUIRED,
        apply: Apply = None,
    ) -> None:
        self._set(
            name=_names(name),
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


class Packed(_Numbers):
    """Raw numbers of type `stored`, as one array of `x * scale + bias`.

    `dtype` defaults to `stored`, or to float32 if `scale` or `bias` is given. `shape`,
    `ragged`, `pad`, `steps` and `like` are as for `Int`.
    """

    stored: "DTypeLike"
    dtype: Any
    scale: float
    bias: float

    @suggests_keywords
    def __init__(
        self,
        name: str,
        stored: "DTypeLike",
        shape: Lengths = (),
        *,
        dtype: "DTypeLike | None" = None,
        ragged: bool = False,
        pad: float | None = None,
        scale: float = 1,
        bias: float = 0,
        steps: slice | None = None,
        like: str | None = None,
        default: Any = REQUIRED,
        apply: Apply = None,
    ) -> None:
        self._set(
            name=name,
            stored=stored,
            shape=shape,
            dtype=dtype,
            ragged=ragged,
            pad=pad,
            scale=scale,
            bias=bias,
            steps=steps,
            like=like,
            default=default,
            apply=apply,
        )

    def _options(self) -> dict[str, Any]:
        stored = _dtypes.name_of(self.stored, "stored")
        return self._shaping() | {
            "stored": stored,
            "big_endian": getattr(self.stored, "byteorder", str(self.stored))[0] == ">",
            "dtype": None if self.dtype is None else _dtypes.name_of(self.dtype),
            "scale": self.scale,
            "bias": self.bias,
        }

    def _open_default(self, axes: int) -> tuple[Fallback, Any]:
        return array_default(self.default, self._dtype_name(), axes)

    def _dtype_name(self) -> str:
        return (self._with({"shape": [], "ragged": False, "pad": None}).layout() or ("", []))[0]
