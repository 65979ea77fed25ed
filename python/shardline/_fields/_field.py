"""What all fields share, and how a dict of them reaches the Rust core."""

import copy
import enum
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from shardline import _dtypes, _native
from shardline._objects import as_array
from shardline._options import encode, name_bytes
from shardline._settings import Settings
from shardline._suggest import hint

Fallback = Literal["none", "stored", "slot", "array", "object"]
Apply = Callable[[Any, "np.random.Generator"], Any] | None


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
    leader: str | None = None
    apply: Callable[[Any, str, int], Any] | None = None
    # How a list of arrays becomes one: "ragged", or the padding.
    joining: str | None = None
    parts: "Parts | None" = None

    def readers(self) -> "list[Output]":
        return self.parts.columns if self.parts else [self]


class Parts(NamedTuple):
    """What an output stacks. `steps` has the first row of a window, a stride and a count."""

    columns: list[Output]
    is_vector: bool
    steps: tuple[int, int, int] | None


class Uneven(NamedTuple):
    """What is done with arrays that differ in shape."""

    pad: float | None = None
    ragged: bool = False
    shape: list[int | None] | None = None

    def joining(self) -> str | None:
        return "ragged" if self.ragged else pad_text(self.pad)


def pad_text(pad: object) -> str | None:
    if not isinstance(pad, int | float | np.number | None):
        raise TypeError(f"pad must be a number, not {pad!r}")
    return None if pad is None else str(pad + 0)


class Field(Settings):
    """The base of all fields, for type annotations. It is not meant to be subclassed.

    `name` is a tar field or an Example feature; `;` separates alternatives, of which the first
    that a sample has is taken. `default` is used where a sample has none. `apply` is a function
    `(value, rng)` of each decoded value, whose results take the values' place. If it raises
    `DataError`, the sample is a bad one under `on_error`.
    """

    name: Any
    default: Any
    apply: Apply
    steps: slice | None = None
    like: str | None = None
    # The size of the windows that it is to read.
    _window: int | None = None
    _is_image: ClassVar[bool] = False
    _needs_like: ClassVar[bool] = False
    # What a sample's value is made of, for the adapters.
    _holds: ClassVar[Literal["numbers", "text", "bytes", "objects"]] = "numbers"

    def _options(self) -> dict[str, Any]:
        """What the Rust field of the same name is built from."""
        shared = ("name", "default", "apply", "like", "_window")
        return {key: value for key, value in vars(self).items() if key not in shared}

    def _build(self) -> _native.Field:
        return _native.Field(type(self).__name__, encode(self._options()), None, None)

    def _check(self) -> None:
        if not all(isinstance(own, str) for own in self._columns()) and not self._may_lack_name():
            raise TypeError(f"a field's name must be a string, not {type(self.name).__name__}")
        if not (self.apply is None or callable(self.apply)):
            raise TypeError(f"apply must be a function of (value, rng), not {self.apply!r}")
        if not isinstance(self.steps, slice | None) or not _is_valid(self.steps):
            raise TypeError(f"steps must be a slice, such as slice(0, 24), not {self.steps!r}")
        if not isinstance(self.like, str) and (self._needs_like or self.like is not None):
            raise TypeError(f"like is the key of an Image among the fields, not {self.like!r}")
        self._fallback(self._build())

    def _columns(self) -> list[Any]:
        return [self.name]

    def _may_lack_name(self) -> bool:
        return False

    def _sources(self) -> list[bytes]:
        if self.name is None:
            raise ValueError("a Loader's field needs a name, as in sl.Image('jpg')")
        return _alternatives(self._columns()[0])

    def _fallback(self, field: _native.Field) -> tuple[Fallback, Any]:
        if self.default is REQUIRED:
            return "none", None
        if layout := field.layout():
            return "slot", slot_bytes(self.default, *layout)
        return "object", self.default

    def _uneven(self) -> Uneven:
        """For the results of `apply`."""
        return Uneven()

    def _joining(self, field: _native.Field) -> str | None:
        return None

    def _apply_to_column(self) -> Apply:
        """Its `apply`, unless that changes a crop in place."""
        return self.apply

    def _output(self, name: str, others: Mapping[str, "Field"]) -> Output:
        if self.like:
            return self._per_step(name, self._leader(name, others, takes_list=True))
        field = self._build()
        return Output(
            name, self._sources(), field, *self._fallback(field), joining=self._joining(field)
        )

    def _leader(self, name: str, others: Mapping[str, "Field"], *, takes_list: bool) -> Any:
        """The `Image` that `like` names. It may be ragged if this field `takes_list`."""
        images = {key: own for key, own in others.items() if own._is_image and not own.like}
        kind, like = type(self).__name__, str(self.like)
        if (leader := images.get(like)) is None:
            raise ValueError(
                f"{name!r}: a {kind} follows an Image by its key among the fields, but "
                f"{like!r} is none of {[*images]}{hint(like, [*images])}"
            )
        if vars(leader)["ragged"] and not takes_list:
            raise ValueError(f"{name!r}: a {kind} follows one image or a clip, and not {leader!r}")
        return leader

    def _per_step(self, name: str, leader: Any) -> Output:
        """The steps that belong to the frames of a clip."""
        kind = type(self).__name__
        if not leader.frames:
            raise ValueError(f"{name!r}: a {kind} follows a clip, and not {leader!r}")
        if self._uneven().joining() or isinstance(self.name, list):
            raise ValueError(f"{name!r}: like= takes one name, and neither ragged= nor pad=")
        options = self._options() | self._all_steps()
        field = _native.Field(kind, encode(options), None, None).per_step(leader.frames)
        fallback, default = Field._fallback(self, field)
        joining = None if field.layout() or self._holds != "numbers" else "0"
        if joining and self.default is not REQUIRED:
            raise ValueError(f"{name!r}: with like=, Int and Float take a default, but not Array")
        return Output(name, self._sources(), field, fallback, default, self.like, joining=joining)

    def _all_steps(self) -> dict[str, Any]:
        """The options with which it gives every step of a value."""
        return {"ragged": True}

    def _stacked(self, output: Output) -> Output:
        """With an axis for a window's steps, and one for several columns."""
        is_vector, steps = isinstance(self.name, list), self._steps_in_window(output.name)
        if not (output.sources and (is_vector or steps)):
            return output
        is_uneven = output.field.bucket_layout() or getattr(self, "ragged", False)
        if output.joining or output.leader or is_uneven:
            what = "a window" if steps else "several columns"
            raise ValueError(
                f"{output.name!r}: {what} must stack values of one shape, not {self!r}"
            )
        columns = [output._replace(sources=_alternatives(name)) for name in self._columns()]
        field = output.field.stacked([*(steps or ())[2:], *[len(columns)] * is_vector])
        parts = Parts(columns, is_vector, steps)
        return Output(output.name, [], field, "none", output.default, parts=parts)

    def _steps_in_window(self, name: str) -> tuple[int, int, int] | None:
        if self._window is None:
            if self.steps is not None:
                raise ValueError(f"{name!r}: steps= needs windows, as from data.windows(size)")
            return None
        rows, ends = range(self._window)[own := self.steps or slice(None)], (own.start, own.stop)
        if not rows or any(end is not None and abs(end) > self._window for end in ends):
            raise ValueError(f"{name!r}: steps={own} does not fit windows of {self._window}")
        return rows.start, rows.step, len(rows)


def _alternatives(name: str) -> list[bytes]:
    return [name_bytes(own) for own in name.split(";")]


def _is_valid(steps: slice | None) -> bool:
    parts = (steps.start, steps.stop, steps.step) if steps else ()
    return all(isinstance(own, int | np.integer | None) for own in parts) and parts[2:] != (0,)


def in_windows(fields: Mapping[str, Field], size: int | None) -> Mapping[str, Field]:
    """The same fields for windows of that size, if there is one."""
    if size is None or not isinstance(fields, Mapping):
        return fields
    copies = {name: copy.copy(field) for name, field in fields.items()}
    for field in filter(lambda own: isinstance(own, Field), copies.values()):
        vars(field)["_window"] = size
    return copies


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
    return [field._stacked(field._output(name, fields)) for name, field in fields.items()]


def slot_bytes(default: Any, dtype: str, shape: list[int]) -> bytes:
    given = as_array(default)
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


def array_default(default: Any, dtype: str, axes: int) -> tuple[Fallback, Any]:
    """For an output that is padded to the largest of its batch."""
    if len(shape := as_array(default).shape) != axes and shape != (0,):
        raise ValueError(f"default must be an array with {axes} axes here, not {default!r}")
    return "array", (slot_bytes(default, dtype, list(shape)), dtype, shape)
