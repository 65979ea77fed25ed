"""Small parts that several contenders share."""

import mmap
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any


def deferred(make: Callable[[], Iterable[Any]]) -> Callable[[], Iterator[Any]]:
    """A `Reader.begin` that leaves all to the first `next`, without a Python frame per item."""
    return lambda: chain.from_iterable(make() for _ in range(1))


def single(record: object) -> list[object]:
    return [record]


def tar_members(sample: Mapping[str, object]) -> list[object]:
    return [value for field, value in sample.items() if not field.startswith("__")]


def mapped(path: str, *, writable: bool = False) -> memoryview:
    """A file's bytes. Writes, where allowed, never reach the file."""
    with open(path, "rb") as file:
        access = mmap.ACCESS_COPY if writable else mmap.ACCESS_READ
        return memoryview(mmap.mmap(file.fileno(), 0, access=access))
