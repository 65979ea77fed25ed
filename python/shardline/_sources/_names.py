"""What can name shards."""

import functools
import os
from collections.abc import Iterable
from typing import Any, Protocol, Self, cast

from shardline import _native
from shardline._sources._remote import Remote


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


def expand(
    sources: Sources, remote: Remote, *, also: Iterable[object] = (), takes_gaps: bool = False
) -> _native.Sources:
    """`also` has other names that will be read with the same options.

    Unless `takes_gaps`, a shard that a glob should have found is an error.
    """
    remote.admit([*(items := listed(sources)), *also])
    return _native.Sources(items, remote.native, takes_gaps)


class Expanded:
    """Sources in a form that another process can open again.

    It pickles as its files, since a pattern's folder, or the working directory, may change. Only
    if there are pipes or file objects does it pickle as it was given.
    """

    def __init__(self, sources: Sources, remote: Remote, *, also: Iterable[object] = ()) -> None:
        given = listed(sources)
        self._adopt(expand(given, remote, also=also), given, remote)

    def _adopt(self, native: _native.Sources, given: list[Source], remote: Remote) -> None:
        self.native, self._files, self._remote = native, native.files(), remote
        self._given = [] if self._files else given

    @functools.cached_property
    def native(self) -> _native.Sources:
        """A copy finds its files at first use, so that unpickling raises nothing."""
        if self._files:
            return _native.Sources.from_files(self._files, self._remote.native)
        return expand(self._given, self._remote)

    @property
    def are_files(self) -> bool:
        return self._files is not None

    @property
    def names(self) -> list[str]:
        """Their absolute paths or whole URLs, if all are files."""
        return [name for name, _ in self._files or ()]

    @property
    def first_name(self) -> str:
        """Its absolute path or whole URL, if all are files."""
        return self._files[0][0] if self._files else ""

    def each(self) -> list[Self]:
        return [self.of(native, self._remote) for native in self.native.each()]

    @classmethod
    def of(cls, native: _native.Sources, remote: Remote) -> Self:
        (sources := object.__new__(cls))._adopt(native, [], remote)
        return sources

    def __getstate__(self) -> dict[str, Any]:
        if not (self._files or self._given):
            raise TypeError("data from a pipe or a file object cannot be pickled")
        return {name: value for name, value in vars(self).items() if name != "native"}
