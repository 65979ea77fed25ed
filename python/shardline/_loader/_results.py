"""Makes a column of what `apply` gave for each sample. Its type does not depend on the batch."""

import itertools
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from shardline import _dtypes
from shardline._fields._field import Field, Output, Uneven
from shardline._objects import as_array, is_numeric

Kind = Literal["numbers", "rows", "dicts", "objects"]

# A tokenizer's padding is that of its ids alone.
_PADDING = {"token_type_ids": 0, "special_tokens_mask": 1, "offset_mapping": 0, "labels": -100}


class Joiner:
    def __init__(self, what: str, uneven: Uneven, *, no_rows: Any = (), holds: str = "") -> None:
        """`no_rows` stands for the values of a batch that has none, until some have been seen."""
        self._what, self._uneven, self._no_rows, self._holds = what, uneven, no_rows, holds
        self._seen: dict[Kind, Any] = {}
        self._entries: dict[Any, Joiner] = {}

    @classmethod
    def of(cls, output: Output, field: Field) -> "Joiner":
        uneven, holds = field._uneven(), str(field._holds)
        no_rows: Any = ()
        if layout := output.field.row_layout():
            dtype = _dtypes.bfloat16() if layout[0] == "bfloat16" else layout[0]
            no_rows = np.empty((0, *layout[1]), dtype)
        if output.leader and output.joining:  # The mask of a padded image, or a clip's steps.
            uneven = Uneven(int(output.joining))
        elif output.leader and not (output.field.layout() or output.field.bucket_layout()):
            holds = "uneven arrays"
        return cls(f"apply= of {output.name!r}", uneven, no_rows=no_rows, holds=holds)

    def join(self, values: Sequence[Any]) -> Any:
        kind = self._kind_of_all(values)
        if kind == "dicts":
            return {key: joiner.join(own) for key, joiner, own in self._columns(values)}
        if kind == "rows":
            return self._ragged(values)
        return self._stacked(values) if kind == "numbers" else list(values)

    def shapes(self, values: Sequence[Any]) -> Any:
        """Those of `values` in their column, before padding."""
        if self._kind_of_all(values) == "dicts":
            return {key: joiner.shapes(own) for key, joiner, own in self._columns(values)}
        shapes = [_shape(value) for value in values]
        axes, limits = max(map(len, shapes)), self._uneven.shape
        # An empty list has the rows of the others.
        row = max(shapes, key=len)[1:]
        found = np.array([own + row if len(own) < axes else own for own in shapes], np.int64)
        if limits and len(limits) == axes and not self._uneven.ragged:
            return np.minimum(found, [2**62 if most is None else most for most in limits])
        return found

    def _kind_of_all(self, values: Sequence[Any]) -> Kind:
        for value in values:
            if (kind := self._kind(value)) not in self._seen:
                self._seen[kind] = reprlib.repr(value)
        if len(self._seen) > 1:
            one, other, *_ = self._seen.values()
            raise TypeError(
                f"{self._what} gave both {one} and {other}, which make batches of different types; "
                "return one kind of value, or raise sl.DataError for a bad sample"
            )
        return next(iter(self._seen), "objects")

    def _kind(self, value: Any) -> Kind:
        pad, ragged, _ = self._uneven
        if isinstance(value, Mapping):
            is_asked = pad is not None or ragged or "input_ids" in value
            return "dicts" if is_asked or self._looks_like_tensors(value) else "objects"
        if ragged and _shape(value):
            return "rows"
        if isinstance(value, list | tuple) and pad is None and self._holds != "entries":
            return "objects"
        if self._holds == "uneven arrays" and _shape(value):
            return "objects"
        return "numbers" if _is_numbers(value) else "objects"

    def _looks_like_tensors(self, value: Mapping[Any, Any]) -> bool:
        """A list's items could differ from sample to sample, so there its name tells."""
        if self._holds == "objects":
            return False
        is_tokens = any(str(key).endswith(("ids", "mask")) for key in value)
        arrays = (hasattr(own, "__array__") and np.ndim(own) for own in value.values())
        return (is_tokens or any(arrays)) and all(map(_is_numbers, value.values()))

    def _columns(
        self, values: Sequence[Mapping[Any, Any]]
    ) -> list[tuple[Any, "Joiner", list[Any]]]:
        if not self._entries:
            self._entries = {key: self._entry(key, "input_ids" in values[0]) for key in values[0]}
        entries = self._entries
        for value in values:
            if value.keys() != entries.keys():
                raise ValueError(
                    f"{self._what} gave dicts with the keys {[*entries]} and {[*value]}"
                )
        return [(key, joiner, [value[key] for value in values]) for key, joiner in entries.items()]

    def _entry(self, key: Any, is_tokens: bool) -> "Joiner":
        pad = self._uneven.pad
        if pad is not None and is_tokens and key in _PADDING:
            pad = _PADDING[key]
        elif pad is not None and str(key).endswith("mask"):
            pad = 0
        uneven = self._uneven._replace(pad=pad)
        return Joiner(f"{self._what}, under {key!r},", uneven, holds="entries")

    def _arrays(self, values: Sequence[Any]) -> list[Any]:
        try:
            arrays = [as_array(value) for value in values]
        except ValueError:
            raise ValueError(f"{self._what} gave a list whose rows differ in length") from None
        # An empty list would make floats of the rest.
        is_telling = [own.shape != (0,) for own in arrays]
        if not any(is_telling) and np.ndim(self._no_rows) < 2:
            is_telling = [hasattr(value, "__array__") for value in values]
        like = next(itertools.compress(arrays, is_telling), self._no_rows)
        like = like if isinstance(like, np.ndarray) else np.empty(0, np.int64)
        if like.ndim:
            self._no_rows = like = np.empty((0, *like.shape[1:]), like.dtype)
        return [own if tells else like for own, tells in zip(arrays, is_telling, strict=True)]

    def _stacked(self, values: Sequence[Any]) -> Any:
        if all(type(value) is int for value in values):
            return _exact(values)
        arrays, (pad, _, limits) = self._arrays(values), self._uneven
        shapes = list(dict.fromkeys(own.shape for own in arrays))
        limits = [None] * len(shapes[0]) if limits is None else limits
        if self._holds == "entries":
            limits = [*limits, *[None] * len(shapes[0])][: len(shapes[0])]
        if odd := [own for own in shapes if len(own) != len(limits)]:
            raise ValueError(
                f"{self._what} gave the shape {odd[0]}, where {len(limits)} axes are needed"
            )
        longest = np.max(shapes, 0).tolist() if limits else []
        shape = tuple(
            own if most is None else most for own, most in zip(longest, limits, strict=True)
        )
        if shapes == [shape]:
            return np.stack(arrays)
        if pad is None:
            other = next(own for own in shapes if own != shape)
            raise ValueError(
                f"{self._what} gave the shape {other}, and not {shape}; where shapes vary, give "
                "the field pad=, or if only the first axis does, ragged=True"
            )
        dtype = np.result_type(*{own.dtype for own in arrays})
        with np.errstate(invalid="ignore"):
            filler = np.array(pad).astype(dtype)
        if dtype.kind in "biu" and filler != pad:
            raise ValueError(f"{self._what} gave {dtype}, which cannot hold pad={pad}")
        column = np.full((len(arrays), *shape), filler)
        for out, own in zip(column, arrays, strict=True):
            part = tuple(slice(min(*lengths)) for lengths in zip(own.shape, shape, strict=True))
            out[part] = own[part]
        return column

    def _ragged(self, parts: Sequence[Any]) -> tuple[Any, Any]:
        offsets = np.cumsum([0, *map(len, parts)], dtype=np.int64)
        has_type = offsets[-1] or any(hasattr(part, "__array__") for part in parts)
        if not has_type and not isinstance(self._no_rows, np.ndarray) and self._holds != "entries":
            return [], offsets
        is_nested = any(
            isinstance(part, list) and part and isinstance(part[0], list | tuple) for part in parts
        )
        if not all(map(_is_numbers, parts)) or (is_nested and self._holds != "entries"):
            self._no_rows = ()
            return list(itertools.chain(*parts)), offsets
        arrays = self._arrays(parts)
        telling = [own for own in arrays if len(own)] or arrays
        if len(rows := list({own.shape[1:] for own in telling})) > 1:
            raise ValueError(
                f"{self._what} gave rows of the shapes {rows[0]} and {rows[1]}; ragged=True is for "
                "the first axis alone, and pad= for all"
            )
        return np.concatenate(telling), offsets


def _is_numbers(value: Any) -> bool:
    if not isinstance(value, list | tuple) and not hasattr(value, "__array__"):
        return isinstance(value, int | float)
    try:
        return is_numeric(as_array(value).dtype)
    except ValueError:  # Its rows differ in length.
        return all(map(_is_numbers, value))


def _shape(value: Any) -> tuple[int, ...]:
    if isinstance(value, list | tuple):
        return (len(value), *(_shape(value[0]) if value else ()))
    return tuple(as_array(value).shape) if hasattr(value, "__array__") else ()


def _exact(integers: Sequence[int]) -> Any:
    """NumPy alone would make floats of integers on both sides of 2**63."""
    least, most = min(integers, default=0), max(integers, default=0)
    for dtype in (np.int64, np.uint64):
        if np.iinfo(dtype).min <= least and most <= np.iinfo(dtype).max:
            return np.array(integers, dtype)
    return list(integers)


def split(column: Any) -> Any:
    """Each sample's part of a column."""
    if isinstance(column, dict):
        rows = zip(*map(split, column.values()), strict=True)
        return [dict(zip(column, row, strict=True)) for row in rows]
    if not isinstance(column, tuple):
        return column
    values, offsets = column
    return [values[start:end] for start, end in itertools.pairwise(offsets.tolist())]
