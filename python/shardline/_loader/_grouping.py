"""Buckets, budgets and weights, as the Rust core takes them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from shardline import _native
from shardline._fields._array import Array
from shardline._fields._audio import Audio
from shardline._fields._buckets import Buckets
from shardline._fields._field import REQUIRED, Field, Output, Parts, in_windows, outputs_of
from shardline._fields._image import Image, ImageSize
from shardline._fields._numbers import Float, Int, Packed
from shardline._fields._strings import Bytes, Text
from shardline._objects import as_array
from shardline._options import encode
from shardline._settings import Settings
from shardline._suggest import hint, suggests_keywords

Weights = Sequence[float] | np.ndarray[Any, Any]


class Budget(Settings):
    """For a `Loader`'s `batch_by`: samples of like length, as many as fit `total` once padded.

    Args:
        field: A field, or a key among the loader's fields. A sample's length is the one number that
            it gives, the length of its list or array, the seconds of an `Audio`, or the pixels of
            an `ImageSize`.
        total: The most that a batch's samples times its longest length may come to.
    """

    field: Field | str
    total: float

    @suggests_keywords
    def __init__(self, field: Field | str, total: float) -> None:
        if not isinstance(field, Field | str):
            raise TypeError(f'a Budget takes a field such as sl.Int("length"), not {field!r}')
        if not isinstance(total, int | float | np.number):
            raise TypeError(f"total must be a number, not {total!r}")
        if not 0 < total < math.inf:
            raise ValueError(f"total must be above 0, not {total}")
        self._set(field=field, total=total)


class Grouping(NamedTuple):
    """`by` is what is measured: the fields of a height and a width, or of a length."""

    rule: Any
    by: tuple[Field, ...]
    weights: bytes | None
    # For each source, a float32 for each sample.
    measures: Sequence[bytes] = ()

    @property
    def has_buckets(self) -> bool:
        return "buckets" in self.rule

    def outputs(self) -> list[Output]:
        """One, unless there are only weights."""
        name = "the by= of Buckets" if self.has_buckets else "the field of the Budget"
        each = [_measuring(name, field) for field in self.by]
        if len(each) < 2:
            return each
        field = each[0].field.stacked([2])
        return [Output(name, [], field, "none", None, parts=Parts(each, True, None))]

    def measured(self, sources: Sequence[_native.Data], skips: bool, threads: int) -> "Grouping":
        # Numbers are quick to read again.
        is_slow = any(isinstance(field, Audio | ImageSize) for field in self.by)
        what = [self.has_buckets, *((own.name, own._options()) for own in self.by)]
        cache_as = repr(what) if is_slow else None
        # Whether a broken image has a size shows only when all of it is read.
        kinds = [(type(own), bool(own._options().get("lenient"))) for own in self.by]
        options = {
            "is_size": self.has_buckets,
            "reads_headers": kinds == [(ImageSize, False)],
            "cache_as": cache_as,
            "skips": skips,
            "threads": threads,
        }
        text, outputs = encode(options), self.outputs()
        return self._replace(
            measures=[
                _native.Loader.measure(data, own, text) for own in outputs for data in sources
            ]
        )

    def for_core(self) -> Any:
        by = next(((output, self.has_buckets) for output in self.outputs()), None)
        rule = encode(self.rule) if self.rule else '"plain"'
        return rule, by, list(self.measures), self.weights


def grouping_of(
    fields: Mapping[str, Field],
    batch_by: Budget | None,
    weights: Weights | None,
    window: int | None,
) -> Grouping | None:
    if not isinstance(batch_by, Budget | None):
        raise TypeError(f"batch_by must be an sl.Budget, not {batch_by!r}")
    images = [
        (own, own.size)
        for own in fields.values()
        if isinstance(own, Image) and isinstance(own.size, Buckets)
    ]
    rule: dict[str, Any] = {}
    by: Any = ()
    if images and batch_by:
        raise ValueError("a Loader takes either Buckets or batch_by=")
    if len({buckets.sizes for _, buckets in images}) > 1:
        raise ValueError("all Buckets of a Loader must have the same sizes")
    if images:
        image, buckets = images[0]
        rule, by = {"buckets": buckets.sizes}, buckets.by or image._size_field()
    elif batch_by:
        rule, by = {"budget": batch_by.total}, batch_by.field
    elif weights is None:
        return None
    if isinstance(by, str) and by not in fields:
        raise ValueError(f"{by!r} is no key among the fields {[*fields]}{hint(by, list(fields))}")
    by = [fields[by]] if isinstance(by, str) else [by] if isinstance(by, Field) else by
    by = tuple(in_windows({"": _checked(own)}, window)[""] for own in by)
    if batch_by and _is_fixed(by[0]) and not isinstance(by[0], ImageSize):
        raise ValueError(
            f"{by[0]!r} has one shape for all samples; a Budget needs one number, or a length that "
            "varies, as with shape=None or without seconds="
        )
    if len(by) == 2 and not all(isinstance(own, Int | Float | ImageSize) for own in by):
        raise TypeError(f"a pair for by= has one number each, not {by!r}")
    if len({repr(own._build().layout()) for own in by}) > 1:
        raise ValueError(f"a pair for by= must have one dtype and shape, not {by!r}")
    return Grouping(rule, by, None if weights is None else _floats(weights))


def _is_fixed(field: Field) -> bool:
    layout = field._build().layout()
    return bool(layout and layout[1]) or (isinstance(field, Audio) and field.seconds is not None)


def _checked(field: Field) -> Field:
    if isinstance(field, Image) and field.ragged:
        return Bytes(field.name, ragged=True, default=REQUIRED if field.default is REQUIRED else [])
    is_list = isinstance(field, Text | Bytes) and field.ragged
    if not (is_list or isinstance(field, Int | Float | Packed | Array | Audio | ImageSize)):
        raise TypeError(f"batches are grouped by numbers, lists or audio, not by {field!r}")
    if field.like or (field.apply and not isinstance(field, Audio)):
        raise ValueError(
            "batches are grouped by stored values, before apply= and like=; store the length, as "
            f'with transform(), and pass sl.Int("length") in place of {field!r}'
        )
    return field


def _measuring(name: str, field: Field) -> Output:
    if not isinstance(field, Audio):
        return outputs_of({name: field})[0]
    duration = _native.Field("Duration", "{}", None, None)
    output = Output(name, field._sources(), duration, "none", None)
    return (
        output if field.default is REQUIRED else output._replace(fallback="slot", default=bytes(8))
    )


def _floats(weights: Weights) -> bytes:
    given = as_array(weights)
    if given.dtype.kind not in "biuf" or given.ndim != 1:
        raise TypeError(
            f"weights must be one number for each sample, not {given.dtype} {given.shape}"
        )
    if np.ma.is_masked(weights):
        raise ValueError("some weights are masked; give those a number, as with filled(0)")
    return given.astype(np.float64).tobytes()
