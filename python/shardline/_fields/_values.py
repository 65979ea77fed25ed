"""The fields other than images: what to take from each sample, and as what."""

import io
import math
from collections.abc import Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from typing import TYPE_CHECKING, Any

import numpy as np

from shardline import _dtypes, _native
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
from shardline._options import as_list, encode
from shardline._suggest import suggests_keywords

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

Lengths = int | Sequence[int | None] | None
JsonPath = str | Sequence[str | int] | None


def _steps(path: JsonPath) -> list[str] | None:
    if path is None:
        return None
    return path.split(".") if isinstance(path, str) else [str(step) for step in path]


def _lengths(shape: Lengths) -> Any:
    return [None] if shape is None else as_list(shape)


def _saved_default(default: Any, path: JsonPath) -> tuple[Fallback, Any]:
    if np.asarray(default).dtype.kind not in "biufc":
        raise TypeError(f"default must be an array of numbers, not {default!r}")
    file = io.BytesIO()
    if path is None:
        np.save(file, default)
    else:
        import zipfile

        name = ".".join(_steps(path) or [])
        with (
            zipfile.ZipFile(file, "w") as npz,
            npz.open(zipfile.ZipInfo(f"{name}.npy"), "w") as own,
        ):
            np.save(own, default)
    return "stored", file.getvalue()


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
            "path": _steps(self.path),
            "one_hot": self.one_hot,
        }

    def _columns(self) -> list[Any]:
        return self.name if self.name and isinstance(self.name, list) else [self.name]

    def _shaping(self) -> dict[str, Any]:
        shape, pad = _lengths(self.shape), pad_text(self.pad)
        is_for_results = self.apply and not shape
        return {"shape": shape, "ragged": self.ragged, "pad": None if is_for_results else pad}

    def _uneven(self) -> Uneven:
        return Uneven(self.pad, self.ragged)

    def _joining(self, field: _native.Field) -> str | None:
        return pad_text(self.pad) if None in _lengths(self.shape) else None

    def _fallback(self, field: _native.Field) -> tuple[Fallback, Any]:
        if self.default is REQUIRED:
            return "none", None
        default, lengths = self.default, _lengths(self.shape)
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
        return _saved_default(self.default, self.path)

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
        return _uneven_options(self._uneven()) | {
            "is_raw": self.apply is not None,
            "dtype": None if self.dtype is None else _dtypes.name_of(self.dtype),
            "path": _steps(self.path),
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
            ("none", None) if self.default is REQUIRED else _saved_default(self.default, self.path)
        )


def _uneven_options(uneven: Uneven) -> dict[str, Any]:
    return {"shape": uneven.shape, "ragged": uneven.ragged, "pad": pad_text(uneven.pad)}


def _check_uneven(uneven: Uneven) -> None:
    _native.Field("Array", encode(_uneven_options(uneven)), None, None)


class _Strings(Field):
    path: JsonPath = None
    shape: Lengths
    ragged: bool
    pad: str | bytes | float | None

    def _all_steps(self) -> dict[str, Any]:
        return {"ragged": True, "keeps_one": False}

    def _pads_results(self) -> bool:
        return bool(self.apply) and isinstance(self.pad, int | float | np.number)

    def _check(self) -> None:
        if self._pads_results():
            _check_uneven(self._uneven())
        elif not isinstance(self.pad, str | bytes | None):
            raise TypeError(
                f"pad must be a string, or a number for the results of apply=, not {self.pad!r}"
            )
        super()._check()

    def _options(self) -> dict[str, Any]:
        pad = self.pad.encode() if isinstance(self.pad, str) else self.pad
        return {
            "path": _steps(self.path),
            "shape": [] if self._pads_results() else as_list(self.shape),
            "pad": list(pad) if isinstance(pad, bytes) else None,
            "ragged": self.ragged,
            "keeps_one": bool(self.apply),
            "unpacks": False,
        }

    def _uneven(self) -> Uneven:
        pad: Any = self.pad
        if not self._pads_results():
            return Uneven(ragged=self.ragged)
        return Uneven(pad, self.ragged, as_list(self.shape) or None)

    def _fallback(self, field: _native.Field) -> tuple[Fallback, Any]:
        shape, default = self._options()["shape"], self.default
        if self.apply and isinstance(default, str | bytes) and not shape:
            return "object", default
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
    a list of N for each sample, which `pad` fills up or cuts. `like` is as for `Int`.

    With a tokenizer as `apply`, `ragged`, or a number as `pad` with or without `shape`, holds for
    its results.
    """

    _holds = "text"

    @suggests_keywords
    def __init__(
        self,
        name: str,
        *,
        path: JsonPath = None,
        shape: Lengths = (),
        ragged: bool = False,
        pad: str | float | None = None,
        like: str | None = None,
        default: Any = REQUIRED,
        apply: Apply = None,
    ) -> None:
        self._set(
            name=name,
            path=path,
            shape=shape,
            ragged=ragged,
            pad=pad,
            like=like,
            default=default,
            apply=apply,
        )


class Bytes(_Strings):
    """The stored values, as a list of bytes. `shape`, `ragged` and `pad` are as for `Text`."""

    _holds = "bytes"

    @suggests_keywords
    def __init__(
        self,
        name: str,
        *,
        shape: Lengths = (),
        ragged: bool = False,
        pad: bytes | float | None = None,
        default: Any = REQUIRED,
        apply: Apply = None,
    ) -> None:
        self._set(name=name, shape=shape, ragged=ragged, pad=pad, default=default, apply=apply)

    def _unpacking(self) -> _native.Field:
        """One that decompresses its value, as the other fields do."""
        return _native.Field("Bytes", encode(self._options() | {"unpacks": True}), None, None)


class Json(Field):
    """JSON documents, as a list of Python objects.

    `ragged` and `pad` are for the results of `apply`, as with `Array`.
    """

    ragged: bool
    pad: float | None
    _holds = "objects"

    @suggests_keywords
    def __init__(
        self,
        name: str,
        *,
        ragged: bool = False,
        pad: float | None = None,
        default: Any = REQUIRED,
        apply: Apply = None,
    ) -> None:
        self._set(name=name, ragged=ragged, pad=pad, default=default, apply=apply)

    def _check(self) -> None:
        _check_uneven(self._uneven())
        if self._uneven().joining() and not self.apply:
            raise ValueError(
                "a Json's ragged= and pad= need apply=; or use Int or Float with path="
            )
        super()._check()

    def _options(self) -> dict[str, Any]:
        return {}

    def _uneven(self) -> Uneven:
        return Uneven(self.pad, self.ragged)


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
