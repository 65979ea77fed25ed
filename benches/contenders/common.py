"""Small parts that several contenders share."""

import mmap
import os
import resource
import sys
import tarfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from benches.job import MEAN, STD, Job, Reader


def deferred(make: Callable[[], Iterable[Any]]) -> Callable[[], Iterator[Any]]:
    """A `Reader.begin` that leaves all to the first `next`, without a Python frame per item."""
    return lambda: chain.from_iterable(make() for _ in range(1))


def evict(paths: Iterable[str]) -> None:
    """Drop files from the page cache, and make sure that they have left it."""
    if sys.platform != "linux":
        raise OSError("the page cache can be emptied on Linux only")
    for path in paths:
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
            before = resource.getrusage(resource.RUSAGE_SELF).ru_inblock
            os.pread(file.fileno(), 1, file.seek(-1, os.SEEK_END))
            if resource.getrusage(resource.RUSAGE_SELF).ru_inblock == before:
                raise OSError(f"{path} is read without a disk, so it cannot be made cold")


def normalized(pixels: Any) -> Any:
    """A uint8 tensor of NCHW as normalized float32, in one allocation."""
    mean, std = (pixels.new_tensor(own, dtype=float).float().view(3, 1, 1) for own in (MEAN, STD))
    return pixels.float().mul_(1 / (255 * std)).add_(-mean / std).numpy()


def single(record: object) -> list[object]:
    return [record]


def tar_members(sample: Mapping[str, object]) -> list[object]:
    return [value for field, value in sample.items() if not field.startswith("__")]


def copying(reader: Reader) -> Reader:
    """Uses every byte of each sample's photo, in the cheapest way there is: by copying it."""

    def begin() -> Iterator[Any]:
        for sample in reader.begin():
            sample["jpg"] = bytes(sample["jpg"])
            yield sample

    return Reader(begin, reader.unpack)


def jpegs(paths: Iterable[str]) -> Iterator[memoryview]:
    """The `jpg` members of tar files."""
    for path in paths:
        view = mapped(path)
        with tarfile.open(path) as archive:
            spans = [(m.offset_data, m.size) for m in archive if m.name.endswith(".jpg")]
        yield from (view[start : start + size] for start, size in spans)


def decoding(job: Job, decode: Callable[[memoryview], object]) -> Reader:
    """Calls `decode` on each JPEG in turn."""
    files = list(jpegs(job.paths))
    return Reader(lambda: map(decode, files), single)


def mapped(path: str, *, writable: bool = False) -> memoryview:
    """A file's bytes. Writes, where allowed, never reach the file."""
    with open(path, "rb") as file:
        access = mmap.ACCESS_COPY if writable else mmap.ACCESS_READ
        return memoryview(mmap.mmap(file.fileno(), 0, access=access))
