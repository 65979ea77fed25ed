"""Runs the user's `apply` and `map` functions, on the loader's threads."""

import itertools
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from shardline import _dtypes, _native
from shardline._fields._field import Field, Output, outputs_of
from shardline._loader import _torchvision
from shardline._objects import as_array, is_numeric

Batch = dict[str, Any]


class Functions:
    """What is done to a batch in Python. The core holds it weakly, so its owner must keep it."""

    def __init__(
        self,
        fields: Mapping[str, Field],
        map: Callable[..., Any] | None = None,
        convert: Callable[[Batch], Batch] | None = None,
    ) -> None:
        """`convert` makes of a batch what `map` is given."""
        if not (map is None or callable(map)):
            raise TypeError(f"map must be a function of a batch, not {map!r}")
        self._fields, self._map, self._convert = fields, map, convert
        self._rng_argument = _rng_argument(map) if map else False
        self._applies = {
            name: apply for name, field in fields.items() if (apply := field._apply_to_column())
        }
        self._no_rows = {
            output.name: no_rows(output.field)
            for output in outputs_of(fields)
            if output.name in self._applies and getattr(fields[output.name], "ragged", False)
        }

    def outputs(self) -> list[Output]:
        proxy: Any = weakref.proxy(self)
        return [
            output._replace(apply=partial(Functions._apply, proxy, output.name))
            if output.name in self._applies
            else output
            for output in outputs_of(self._fields)
        ]

    def for_core(self) -> Callable[[Batch, int], Any] | None:
        # The collector cannot see through the core, so a cycle through it would never be freed.
        return weakref.proxy(self) if self._applies or self._map else None

    def _apply(self, name: str, value: Any, key: str, seed: int) -> Any:
        return call_apply(name, self._applies[name], value, key, seed)

    def __call__(self, batch: Batch, seed: int) -> Any:
        for name in self._applies:
            is_ragged = name in self._no_rows and all(map(is_sequence, results := batch[name]))
            batch[name] = (
                join_ragged(results, self._no_rows[name]) if is_ragged else join(batch[name])
            )
        if self._map is None:
            return batch
        batch = self._convert(batch) if self._convert else batch
        if isinstance(self._rng_argument, str):
            result = call("map=", None, self._map, batch, **{self._rng_argument: _rng(seed)})
        else:
            result = call(
                "map=", None, self._map, batch, *([_rng(seed)] if self._rng_argument else [])
            )
        if result is None:
            raise TypeError("map= must return the batch, but gave None")
        return result


def call_apply(name: str, function: Any, value: Any, key: str, seed: int) -> Any:
    value = value[()] if isinstance(value, np.ndarray) and not value.ndim else value
    return call(f"apply= of {name!r}", key, function, value, _rng(seed))


def change_crop(image: Any, pixels: Any, seed: int, key: str) -> Any:
    """Calls the `apply` of an `Image`."""
    function = image.apply
    if _torchvision.is_transform(function):
        function = partial(_torchvision.apply, function)
    result = as_array(call("apply= of an Image", key, function, pixels, _rng(seed)))
    shapes = (pixels.shape, pixels.shape[:2]) if pixels.shape[2] == 1 else (pixels.shape,)
    if result.dtype != np.uint8 or result.shape not in shapes:
        raise ValueError(
            f"apply= of an Image must give uint8 {pixels.shape}, as it is given, but gave "
            f"{result.dtype} {result.shape} for sample {key!r}; for other results use map="
        )
    return np.ascontiguousarray(result)


def split(column: Any) -> Any:
    """Each sample's part of a column."""
    if not isinstance(column, tuple):
        return column
    values, offsets = column
    return [values[start:end] for start, end in itertools.pairwise(offsets.tolist())]


def join(values: Sequence[Any]) -> Any:
    """One array, if all are numbers, or arrays of them of one shape. Otherwise a list."""
    if all(type(value) is int for value in values):
        return _exact(values)
    if all(isinstance(value, int | float) or hasattr(value, "__array__") for value in values):
        arrays = [as_array(value) for value in values]
        if (
            all(is_numeric(one.dtype) for one in arrays)
            and len({array.shape for array in arrays}) == 1
        ):
            return np.stack(arrays)
    return list(values)


def no_rows(field: _native.Field) -> Any:
    """The values of a ragged field in a batch that has none."""
    if not (layout := field.row_layout()):
        return []
    return np.empty((0, *layout[1]), _dtypes.bfloat16() if layout[0] == "bfloat16" else layout[0])


def join_ragged(parts: Sequence[Any], like: Any) -> tuple[Any, Any]:
    """`(values, offsets)`. Where nothing tells the values' kind, it is that of `like`."""
    offsets = np.cumsum([0, *map(len, parts)], dtype=np.int64)
    # An empty list would make floats of the rest.
    telling = [part for part in parts if len(part)] or [
        part for part in parts if hasattr(part, "__array__")
    ]
    if not telling:
        return like[:0], offsets
    if all(hasattr(part, "__array__") for part in telling):
        arrays = [as_array(part) for part in telling]
        if (
            all(is_numeric(one.dtype) for one in arrays)
            and len({array.shape[1:] for array in arrays}) == 1
        ):
            return np.concatenate(arrays), offsets
    values = list(itertools.chain(*telling))
    return join(values) if values else values, offsets


def _exact(integers: Sequence[int]) -> Any:
    """NumPy alone would make floats of integers on both sides of 2**63."""
    least, most = min(integers, default=0), max(integers, default=0)
    for dtype in (np.int64, np.uint64):
        if np.iinfo(dtype).min <= least and most <= np.iinfo(dtype).max:
            return np.array(integers, dtype)
    return list(integers)


def is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _rng(seed: int) -> "np.random.Generator":
    return np.random.Generator(np.random.PCG64(seed))


def call(role: str, key: str | None, function: Any, /, *arguments: Any, **by_name: Any) -> Any:
    try:
        return function(*arguments, **by_name)
    except StopIteration as error:
        # It would end the user's loop as if the epoch were over.
        raise RuntimeError(f"{role} raised StopIteration") from error
    except Exception as error:
        error.add_note(f"in {role}" + ("" if key is None else f", for sample {key!r}"))
        raise


def _rng_argument(function: Callable[..., Any]) -> str | bool:
    """The name under which `map` takes a generator: `rng`, or its second required argument.

    True if that argument has no name, and False if there is none.
    """
    import inspect

    try:
        others = list(inspect.signature(function).parameters.values())[1:]
    except (TypeError, ValueError):
        return False
    single = [one for one in others if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
    for one in single:
        if one.name == "rng" or one.default is one.empty:
            return one is others[0] if one.kind == one.POSITIONAL_ONLY else one.name
    return False
