"""Python's iterables of dicts as streamed data."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, cast

from shardline import _native
from shardline._errors import ReadError
from shardline._objects import simplify
from shardline._sources import Source, Sources, listed
from shardline._subsets import Opened

Dicts = Iterable[Mapping[str, Any]] | Callable[[], Iterable[Mapping[str, Any]]]


class Stream(Opened):
    """`begin` gives the samples of one pass."""

    def __init__(self, begin: Callable[[], Iterable[Any]]) -> None:
        self._begin = begin
        self._adopt(_native.open_iterable(begin, simplify))

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream, (self._begin,)

    def __repr__(self) -> str:
        return "<iterable of dicts>"


def stream_or_shards(source: Sources | Dicts) -> Stream | list[Source]:
    """An iterable's first item tells which it is."""
    if isinstance(source, Mapping):
        raise TypeError("a dict is no source; for a dict of columns, pass sl.Arrays(columns)")
    if isinstance(source, str | bytes) or hasattr(source, "read"):
        return listed(cast(Sources, source))
    if not isinstance(source, Iterable):
        return Stream(source) if callable(source) else listed(source)
    rest = iter(source)
    first = list(itertools.islice(rest, 1))
    items: Iterator[Any] = itertools.chain(first, rest)
    if not (first and isinstance(first[0], Mapping)):
        return list(items)
    return Stream(_Once(items) if rest is source else source.__iter__)


class _Once:
    def __init__(self, items: Iterator[Any]) -> None:
        self._left = [items]

    def __call__(self) -> Iterator[Any]:
        if not self._left:
            raise ReadError(
                "a generator can be read only once; for several passes, give the function that"
                " makes it"
            )
        return self._left.pop()
