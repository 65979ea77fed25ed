"""Writing shards."""

import os
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

from shardline import _native
from shardline._export import _encoders, _unclosed
from shardline._options import encode
from shardline._sources._remote import RETRIES, TIMEOUT, Remote, StorageOptions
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
        overwrite: bool = False,
        append: bool = False,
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
            index: Write an index file beside each shard, and a manifest with their hashes.
            overwrite: Replace shards that exist, and delete any others that the numbered name
                stands for. Without it, such a shard is a FileExistsError.
            append: Go on from the next free number, and leave the shards that exist as they are.
            storage_options: With `timeout` and `retries`, for URLs, as for `read_tar`.
        """
        remote = Remote(storage_options, timeout, retries)
        limits = {"max_samples": max_samples, "max_bytes": max_bytes}
        options = encode({**limits, "index": index, "overwrite": overwrite, "append": append})
        flush_stdout_for(destination)
        fallback = type(self)._fallback
        self._core = _native.Writer(destination, self._format, options, remote.native, fallback)
        self._is_open, self._pid = True, os.getpid()
        _unclosed.call_at_exit(self._end_unclosed)

    @property
    def shards(self) -> list[str]:
        """The names of the shards that are finished."""
        return self._core.shards()

    @property
    def samples(self) -> int:
        """How many samples have been written."""
        return self._core.samples()

    def close(self) -> None:
        """Finish the last shard. A normal exit does so too, unless that would replace a shard."""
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

    def _write(self, sample: Any) -> None:
        try:
            self._core.write(sample)
        except OSError:
            self._is_open = False  # The caller knows, and the exit need not say it again.
            raise

    def __del__(self) -> None:
        _unclosed.end(self._end_unclosed, True)

    def _end_unclosed(self, is_normal: bool) -> None:
        if not self._is_open or self._pid != os.getpid():
            return
        self._is_open = False
        try:
            if is_normal and self.samples:
                # sys.exit(1) and an exception that was caught look like a normal end.
                if self._core.would_replace():
                    raise FileExistsError(
                        "its samples may be incomplete, so they have not replaced the shards that "
                        "exist; call close(), or use `with`"
                    )
                self._core.close()
        finally:
            self._core.discard()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} with {self.samples:,} samples written>"


class TarWriter(_Writer):
    """Writes WebDataset tar shards. The same samples give the same bytes."""

    _format = "tar"
    _fallback = _encoders.tar_value

    def write(self, sample: Mapping[str, Any]) -> None:
        """Add a dict of `__key__` and fields, each stored as the suffix of its name says."""
        self._write(sample)


class TFRecordWriter(_Writer):
    """Writes TFRecord shards. The same samples give the same bytes."""

    _format = "tfrecord"
    _fallback = _encoders.flat_value

    def write(self, sample: "Mapping[str, Any] | ReadableBuffer") -> None:
        """Add a dict as a `tf.train.Example`, or bytes as they are."""
        self._write(sample)
