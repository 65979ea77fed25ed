"""What can name shards."""

import os
from collections.abc import Iterable
from typing import Protocol, cast

from shardline import _native
from shardline._remote import Remote


class BinaryFile(Protocol):
    def read(self, size: int, /) -> bytes: ...


Source = str | os.PathLike[str] | BinaryFile
Sources = Source | Iterable[Source]


def listed(sources: Sources) -> list[Source]:
    if (
        isinstance(sources, str | bytes)
        or hasattr(sources, "read")
        or not isinstance(sources, Iterable)
    ):
        return [cast(Source, sources)]
    return list(sources)


def expand(sources: Sources, remote: Remote, *, also: Iterable[object] = ()) -> _native.Sources:
    """`also` has other names that will be read with the same options."""
    remote.admit([*(items := listed(sources)), *also])
    return _native.Sources(items, remote.native)
