"""The fields other than images: what to take from each sample, and as what."""

import enum
import io
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from shardline import _dtypes, _native
from shardline._options import as_list, encode, name_bytes
from shardline._settings import Settings
from shardline._suggest import suggests_keywords

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

Fallback = Literal["none", "stored", "slot", "object"]
Shape = int | Sequence[int]
JsonPath = str | Sequence[str | int] | None


class Unset(enum.Enum):
    """No default: a sample that lacks the field is an error."""

    REQUIRED = enum.auto()

    def __repr__(self) -> str:
        return "<required>"


REQUIRED = Unset.REQUIRED


class Output(NamedTuple):
    """A field under its name in the batch, as the Rust core takes it."""

    name: str
    sources: list[bytes]
    field: _native.Field
    fallback: Fallback
    default: Any


class Field(Settings):
    """The base of all fields, for type annotations. It is not meant to be subclassed.

    `name` is a tar field or an Example feature; `;` separates alternatives, of which the first
    that a sample has is taken. `default` stands in where a sample has none.
    """

    name: str | None
    default: Any

    def _options(self) -> dict[str, Any]:
        return {}

    def _build(self) -> _native.Field:
        return _native.Field(type(self).__name__, encode(self._options()))

    def _check(self) -> None:
        if not isinstance(self.name, str) and not self._may_lack_name():
            raise TypeError(f"a field's name must be a string, not {type(self.name).__name__}")
        self._fallback(self._build())

    def _may_lack_name(self) -> bool:
        return False

    def _sources(self) -> list[bytes]:
        if self.name is None:
            raise ValueError("a Loader's field needs a name, as in sl.Image('jpg')")
        return [name_bytes(name) for name in self.name.split(";")]

    def _fallback(self, field: _native.Field) -> tuple[Fallback, Any]:
        if self.default is REQUIRED:
            return "none", None
        if (layout := field.layout()) is None:
            return "object", self.default
        return "slot", _slot_bytes(self.default, *layout)

    def _output(self, name: str) -> Output:
        field = self._build()
        return Output(name, self._sources(), field, *self._fallback(field))


def outputs_of(fields: Mapping[str, Field]) -> list[Output]:
    example = 'as in {"label": sl.Int("cls")}'
    if not isinstance(fields, Mapping):
        raise TypeError(f"fields must be a dict, {example}")
    for name, field in fields.items():
        if isinstance(field, type) and issubclass(field, Field):
            raise TypeError(f"{name!r} is the class {field.__name__}; call it, {example}")
        if not isinstance(name, str) or not isinstance(field, Field):
            raise TypeError(f"fields maps names to fields, {example}, not {name!r} to {field!r}")
        if name == "__mask__":
            raise ValueError('"__mask__" is reserved for last="pad"')
    return [field._output(name) for name, field in fields.items()]


def _slot_bytes(default: Any, dtype: str, shape: list[int]) -> bytes:
    given = np.asarray(default)
    if given.dtype.kind not in "biuf":
        raise TypeError(f"default must be a number or an array of numbers, not {default!r}")
    with np.errstate(invalid="ignore"):
        converted = _dtypes.bfloat16_bits(given) if dtype == "bfloat16" else given.astype(dtype)
    if "float" not in dtype and not np.array_equal(converted, given):
        raise ValueError(f"default={default!r} does not fit dtype {dtype}")
    try:
        return np.broadcast_to(converted, shape).tobytes()
    except ValueError:
        raise ValueError(f"default has shape {given.shape}, not {tuple(shape)}") from None


def _steps(path: JsonPath) -> list[str] | None:
    if path is None:
        return None
    return path.split(".") if isinstance(path, str) else [str(step) for step in path]


class _Numbers(Field):
    shape: Shape
    dtype: "DTypeLike"
    path: JsonPath

    def _options(self) -> dict[str, Any]:
        dtype = _dtypes.name_of(self.dtype)
        return {"shape": as_list(self.shape), "dtype": dtype, "path": _steps(self.path)}


class Int(_Numbers):
    """Integers from decimal text, an Example's list, or JSON, as one array.

    `path` picks a value out of JSON: `"size.width"`, `"boxes.0"`, or a sequence of keys.
    """

    @suggests_keywords
    def __init__(
        self,
        name: str,
        *,
        shape: Shape = (),
        dtype: "DTypeLike" = "int64",
        path: JsonPath = None,
        default: Any = REQUIRED,
    ) -> None:
        self._set(name=name, shape=shape, dtype=dtype, path=path, default=default)


class Float(_Numbers):
    """Floats from decimal text, an Example's list, or JSON by `path`, as one array."""

    @suggests_keywords
    def __init__(
        self,
        name: str,
        *,
        shape: Shape = (),
        dtype: "DTypeLike" = "float32",
        path: JsonPath = None,
        default: Any = REQUIRED,
    ) -> None:
        self._set(name=name, shape=shape, dtype=dtype, path=path, default=default)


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
    ) -> None:
        self._set(
            name=name,
            stored=stored,
            shape=shape,
            dtype=dtype,
            scale=scale,
            bias=bias,
            default=default,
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
    def __init__(self, name: str, *, default: Any = REQUIRED) -> None:
        self._set(name=name, default=default)


class Array(_Plain):
    """`.npy` values, stacked into one array. Within a batch they must agree in shape and dtype."""

    def _fallback(self, field: _native.Field) -> tuple[Fallback, Any]:
        if self.default is REQUIRED:
            return "none", None
        if np.asarray(self.default).dtype.kind not in "biufc":
            raise TypeError(f"default must be an array of numbers, not {self.default!r}")
        np.save(file := io.BytesIO(), self.default)
        return "stored", file.getvalue()


class Text(Field):
    """UTF-8 text, or with `path` a string out of JSON, as a list of str."""

    path: JsonPath

    @suggests_keywords
    def __init__(self, name: str, *, path: JsonPath = None, default: Any = REQUIRED) -> None:
        self._set(name=name, path=path, default=default)

    def _options(self) -> dict[str, Any]:
        return {"path": _steps(self.path)}


class Json(_Plain):
    """JSON documents, as a list of Python objects."""


class Bytes(_Plain):
    """The stored values, as a list of bytes."""


class Key(Field):
    """The samples' keys, as a list of str. A TFRecord sample's is `FILE_NAME:OFFSET`."""

    name = None
    default = REQUIRED

    def __init__(self) -> None:
        self._set()

    def _may_lack_name(self) -> bool:
        return True

    def _sources(self) -> list[bytes]:
        return []
