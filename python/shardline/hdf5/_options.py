"""How to open a file, in a form that another process can use."""

import dataclasses
import operator
import os
from collections.abc import Iterable
from typing import Literal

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

    def one_file(self, source: Sources) -> Expanded:
        first, *others = self.expand(source).each()
        if others:
            raise ValueError(f"name one HDF5 file, not {len(others) + 1}")
        return first
