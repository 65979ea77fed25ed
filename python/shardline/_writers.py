"""Writing shards."""

import os
import sys
import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

from shardline import _encoders, _native
from shardline._options import encode
from shardline._remote import RETRIES, TIMEOUT, Remote, StorageOptions
from shardline._suggest import suggests_keywords

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class BinarySink(Protocol):
    def write(self, data: bytes, /) -> object: ...


Destination = str | os.PathLike[str] | BinarySink


def flush_stdout_for(destination: Destination) -> None:
    """The core writes to the descriptor, past what Python still holds."""
    if destination == "-" and sys.stdout:
        sys.stdout.flush()


class _Writer:
    _format: ClassVar[str]
    _fallback: ClassVar[Callable[[str, Any], Any]]
    _is_open = False

    @suggests_keywords
    def __init__(
        self,
        destination: Destination,
        *,
        max_samples: int | None = None,
        max_bytes: int | None = None,
        index: bool = False,
        overwrite: bool = True,
        storage_options: StorageOptions = None,
        timeout: float = TIMEOUT,
        retries: int = RETRIES,
    ) -> None:
        """Each shard appears under its name only when it is whole.

        Args:
            destination: A path, a URL, `-`, `pipe:COMMAND` or a binary file object. `%06d` stands
                for the shard's number. A suffix such as `.gz` or `.zst` compresses.
            max_samples: Start a new shard after so many samples.
            max_bytes: Start a new shard rather than pass this size, before compression.
            index: Write an index file beside each shard, and a manifest.
            overwrite: With False, a shard that exists is a FileExistsError.
            storage_options: With `timeout` and `retries`, for URLs, as for `read_tar`.
        """
        remote = Remote(storage_options, timeout, retries)
        limits = {"max_samples": max_samples, "max_bytes": max_bytes}
        options = encode({**limits, "index": index, "overwrite": overwrite})
        flush_stdout_for(destination)
        fallback = type(self)._fallback
        self._core = _native.Writer(destination, self._format, options, remote.native, fallback)
        self._is_open, self._pid = True, os.getpid()

    @property
    def shards(self) -> list[str]:
        """The names of the shards that are finished."""
        return self._core.shards()

    @property
    def samples(self) -> int:
        """How many samples have been written."""
        return self._core.samples()

    def close(self) -> None:
        """Finish the last shard. Without this, it is discarded."""
        self._is_open = False
        self._core.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *details: object) -> None:
        if error is None:
            self.close()
        else:
            self._is_open = False
            self._core.discard()

    def __del__(self) -> None:
        if self._is_open and self._pid == os.getpid() and self.samples:
            message = f"a {type(self).__name__} was never closed, so its last shard is discarded"
            warnings.warn(message, RuntimeWarning, stacklevel=1)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} with {self.samples:,} samples written>"


class TarWriter(_Writer):
    """Writes WebDataset tar shards. The same samples give the same bytes."""

    _format = "tar"
    _fallback = _encoders.tar_value

    def write(self, sample: Mapping[str, Any]) -> None:
        """Add a dict of `__key__` and fields, each stored as the suffix of its name says."""
        self._core.write(sample)


class TFRecordWriter(_Writer):
    """Writes TFRecord shards. The same samples give the same bytes."""

    _format = "tfrecord"
    _fallback = _encoders.flat_value

    def write(self, sample: "Mapping[str, Any] | ReadableBuffer") -> None:
        """Add a dict as a `tf.train.Example`, or bytes as they are."""
        self._core.write(sample)
