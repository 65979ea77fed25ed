"""Runs the user's `apply` and `map` functions, on the loader's threads."""

import weakref
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from shardline._fields._field import Field, Output, outputs_of
from shardline._loader import _torchvision
from shardline._loader._results import Joiner
from shardline._objects import as_array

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
        self.joiners = {
            output.name: Joiner.of(output, fields[output.name])
            for output in outputs_of(fields)
            if output.name in self._applies
        }
        # Those whose function gets a string or a list, as it is stored.
        self._takes_lists: dict[str, dict[str, bool]] = {
            name: {}
            for name in self._applies
            if fields[name]._holds == "text"
            and fields[name]._uneven().ragged
            and getattr(fields[name], "path", None)
        }
        # The outputs that are the `Shape` of a function's results.
        self._measured = {
            name: of
            for name, field in fields.items()
            if (of := getattr(field, "of", "")) in self._applies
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
        if name in self._takes_lists and value:
            is_list = isinstance(value, list)
            if self._takes_lists[name].setdefault("seen", is_list) != is_list:
                raise TypeError(
                    f"apply= of {name!r} would get both strings and lists of them, as for sample "
                    f"{key!r}; use sl.Json, whose function can tell them apart"
                )
        return call_apply(name, self._applies[name], value, key, seed)

    def __call__(self, batch: Batch, seed: int) -> Any:
        for name, of in self._measured.items():
            batch[name] = self.joiners[of].shapes(batch[of])
        for name, joiner in self.joiners.items():
            batch[name] = joiner.join(batch[name])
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
