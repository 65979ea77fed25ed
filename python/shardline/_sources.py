"""What can name shards."""

import os
from collections.abc import Iterable
from typing import Protocol

from shardline import _native


class BinaryFile(Protocol):
    def read(self, size: int, /) -> bytes: ...


Source = str | os.PathLike[str] | BinaryFile
Sources = Source | Iterable[Source]


def expand(sources: Sources) -> _native.Sources:
    is_one = isinstance(sources, str | bytes) or hasattr(sources, "read")
    return _native.Sources(
        list(sources) if isinstance(sources, Iterable) and not is_one else [sources]
    )
