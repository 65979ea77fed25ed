"""Where a file is and how to open it, in a form that another process can use."""

import dataclasses
import json
import operator
import os
from collections.abc import Iterable
from typing import Any, Literal

from shardline import _native
from shardline._sources._names import Expanded, Sources
from shardline._sources._remote import Remote

CHUNK_CACHE_SIZE = 256 << 20

Table = Literal["auto", False] | str | os.PathLike[str]
Allow = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def absolute(name: str | os.PathLike[str]) -> str:
    is_url = isinstance(name, str) and "://" in name and not name.startswith("file://")
    path = os.fspath(name).removeprefix("file://")
    return path if is_url else os.path.abspath(os.path.expanduser(path))


@dataclasses.dataclass(frozen=True)
class Options:
    remote: Remote
    table: bool | str = True
    allowed: tuple[str, ...] = ()
    cache_bytes: int = CHUNK_CACHE_SIZE

    @staticmethod
    def checked(remote: Remote, table: Table, allow: Allow, cache_bytes: int) -> "Options":
        if not (table is False or isinstance(table, str | os.PathLike)):
            raise TypeError(f'table must be "auto", False or a path or URL, not {table!r}')
        if not 0 <= operator.index(cache_bytes) < 2**63:
            raise ValueError(f"chunk_cache_size must be a number of bytes, not {cache_bytes}")
        allowed = [allow] if isinstance(allow, str | os.PathLike) else list(allow)
        if "" in allowed:
            raise ValueError("allow= takes URLs and folders, and one is empty")
        mode = table is not False and (table == "auto" or absolute(table))
        return Options(remote, mode, tuple(map(absolute, allowed)), int(cache_bytes))

    def expand(self, sources: Sources) -> Expanded:
        return Expanded(sources, self.remote, also=[self.table, *self.allowed])


@dataclasses.dataclass(frozen=True)
class Place:
    """One file."""

    source: Expanded
    options: Options

    @staticmethod
    def all(sources: Expanded, options: Options) -> "list[Place]":
        return [Place(source, options) for source in sources.each()]

    @staticmethod
    def only(source: Sources, options: Options) -> "Place":
        first, *others = Place.all(options.expand(source), options)
        if others:
            raise ValueError(f"name one HDF5 file, not {len(others) + 1}")
        return first

    def open(self, *, with_table: bool = True) -> "Opened":
        own = self.options
        table = with_table and own.table
        return Opened(_native.Hdf5File(self.source.native, table, own.allowed, own.cache_bytes))


class Opened:
    """The core's file, and what it knows at once."""

    def __init__(self, native: _native.Hdf5File) -> None:
        self.native, known = native, json.loads(native.describe())
        self.url: str = known["url"]
        self.size: int = known["size"]
        self.user_block: int = known["user_block"]
        self.is_remote: bool = known["is_remote"]
        # Where the stored table is from, and its nodes.
        self.origin: dict[str, Any] | None = known["origin"]
        self.nodes: list[dict[str, Any]] = known["nodes"]
