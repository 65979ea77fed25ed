"""What passes between the harness and a contender."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Final

BATCH: Final = 64
SIZE: Final = 224
RESIZE: Final = 256
MEAN: Final = (0.485, 0.456, 0.406)
STD: Final = (0.229, 0.224, 0.225)

ERASING: Final = 0.25

DINO_BATCH: Final = 16
LOCAL_SIZE: Final = 96
LOCAL_VIEWS: Final = 8

RAGGED_BATCH: Final = 1000
ID_FEATURES: Final = tuple(f"ids_{n}" for n in range(30))
FLOAT_FEATURES: Final = tuple(f"floats_{n}" for n in range(10))

CSV_BATCH: Final = 1000
CSV_COLUMNS: Final = {
    "label": int,
    **{f"count_{n}": int for n in range(4)},
    **{f"amount_{n}": float for n in range(5)},
    **{f"word_{n}": str for n in range(2)},
}

TOKENS: Final = 2048
TOKEN_BATCH: Final = 64
NUMERIC_COLUMNS: Final = 39
NUMERIC_BATCH: Final = 1024

CLIP_BATCH: Final = 32
CLIP_RATE: Final = 44_100
CLIP_SECONDS: Final = 15
MODEL_RATE: Final = 16_000

BUCKET_SIDE: Final = 512
LARGE_BATCH: Final = 16
PAIR_SIZE: Final = 256
STORED_FRAMES: Final = 16
FRAMES: Final = 8

WINDOW_BATCH: Final = 256
WINDOW: Final = 120

MNIST_BATCH: Final = 1000
MNIST_EPOCHS: Final = 2
MNIST_PIXELS: Final = 28 * 28


@dataclass(frozen=True)
class Shard:
    """One file, with what its writer put in it."""

    path: str
    labels: list[int]
    payloads: int
    """Members of a tar, or records of a TFRecord file."""
    checksum: int
    """The sum of the payloads' CRC32s, which does not depend on their order."""


@dataclass(frozen=True)
class Job:
    """The data to read and the threads, or worker processes, to read it with."""

    shards: list[Shard]
    threads: int

    @property
    def paths(self) -> list[str]:
        return [shard.path for shard in self.shards]

    @property
    def labels(self) -> list[int]:
        return [label for shard in self.shards for label in shard.labels]

    @property
    def samples(self) -> int:
        return sum(len(shard.labels) for shard in self.shards)


@dataclass(frozen=True)
class Reader:
    """A contender that is built and ready to make any number of passes over its job."""

    begin: Callable[[], Iterator[Any]]
    """Gives the iterator of one pass. The clock starts at its first `next`, so this may pay
    fixed costs, but must not start on the data: a library that does goes inside a generator."""
    unpack: Callable[[Any], Iterable[Any]] = tuple
    """An item as (images, labels) or as its payloads, for the check alone. It is never timed."""
    clock: Callable[[], float] | None = None
    """The running seconds of one stage, which then stand for both the time and the CPU time."""
