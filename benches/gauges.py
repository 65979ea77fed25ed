"""What this process holds, as Linux reports it."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

SAMPLE_SECONDS = 0.005

T = TypeVar("T")


def memory_status() -> dict[str, int]:
    """The sizes in `/proc/self/status`, in bytes."""
    lines = (line.split() for line in Path("/proc/self/status").read_text().splitlines())
    return {words[0].rstrip(":"): int(words[1]) * 1024 for words in lines if words[-1] == "kB"}


def open_descriptors() -> int:
    return len(os.listdir("/proc/self/fd"))


@contextlib.contextmanager
def watching(gauge: Callable[[], T]) -> Iterator[set[T]]:
    """Gives a set that gathers the gauge's readings until the block ends."""
    readings = {gauge()}
    done = threading.Event()

    def watch() -> None:
        while not done.wait(SAMPLE_SECONDS):
            readings.add(gauge())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield readings
    finally:
        done.set()
        watcher.join()
