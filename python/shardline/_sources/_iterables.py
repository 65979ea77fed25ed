"""Python's iterables of dicts as streamed data."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from numbers import Integral
from types import FunctionType
from typing import Any, cast

from shardline import _native
from shardline._errors import ReadError
from shardline._objects import simplify
from shardline._sources._names import Sources, listed
from shardline._sources._subsets import Columns, Opened

Begin = Callable[[], Iterable[Mapping[str, Any]]]
Dicts = Iterable[Mapping[str, Any]] | Begin | Iterable[Begin]


class Stream(Opened):
    """Each of `begins` is a shard, and gives its samples for one pass."""

    def __init__(self, *begins: Callable[[], Iterable[Any]]) -> None:
        self._begins = begins
        order = sorted(range(len(begins)), key=lambda n: _label(begins[n]))
        self._adopt(_native.open_iterables(begins, order, simplify))

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream, self._begins

    def __repr__(self) -> str:
        return "<iterable of dicts>"


def stream_or_shards(source: Sources | Dicts | Columns) -> Stream | list[Any]:
    """An iterable's first item tells which it is."""
    if isinstance(source, Columns):
        return [source]
    if isinstance(source, Mapping):
        raise TypeError("a dict is no source; for a dict of columns, pass sl.Arrays(columns)")
    if hasattr(source, "read") and hasattr(source, "shape"):
        raise TypeError("an HDF5 dataset is no source; pass its file, and name it in sl.Array(...)")
    if isinstance(source, str | bytes) or hasattr(source, "read"):
        return listed(cast(Sources, source))
    if not isinstance(source, Iterable):
        return Stream(source) if callable(source) else listed(source)
    rest = iter(source)
    first = list(itertools.islice(rest, 1))
    items: Iterator[Any] = itertools.chain(first, rest)
    if first and _is_function(first[0]):
        if not all(map(_is_function, functions := list(items))):
            raise TypeError(
                "a list of functions can hold nothing else; to combine sources, use Mix"
            )
        return Stream(*functions)
    if not (first and isinstance(first[0], Mapping)) or isinstance(first[0], Columns):
        return list(items)
    if isinstance(source, list | tuple):
        return Stream(source.__iter__)
    return Stream(_Begun(items, None if rest is source else source))


def _label(value: Any, depth: int = 4) -> str:
    """What tells a function from the others of a list, and is the same in every run."""
    if isinstance(value, str | bytes | Integral | os.PathLike | range):
        return repr(value)
    if isinstance(value, partial):
        parts = [value.func, *value.args, *value.keywords.values()]
    elif isinstance(value, FunctionType):
        parts = [value.__qualname__, *(value.__defaults__ or ())]
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # It is yet to be assigned.
                parts.append(cell.cell_contents)
    else:
        parts = list(value[:1]) if isinstance(value, list | tuple) else []
    return " ".join(_label(part, depth - 1) for part in parts) if depth else ""


def _is_function(item: object) -> bool:
    return callable(item) and not (isinstance(item, Mapping | os.PathLike) or hasattr(item, "read"))


class _Begun:
    """Its first pass goes on from the item that was looked at, which may not come again."""

    def __init__(self, items: Iterator[Any], source: Iterable[Any] | None) -> None:
        self._source, self._begun = source, {os.getpid(): items}

    def __call__(self) -> Iterable[Any]:
        # After a fork, the begun pass would share its open files with the parent.
        if (items := self._begun.pop(os.getpid(), self._source)) is None:
            raise ReadError(
                "a generator can be read only once, even by a peek, and in one process; for more, "
                "give the function that makes it"
            )
        return items

    def __getstate__(self) -> dict[str, Any]:
        return {"_source": self._source, "_begun": {}}
