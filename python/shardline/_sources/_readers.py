"""Iterating over the samples of shards, in the order in which they are stored."""

from collections.abc import Iterable
from typing import Literal

from shardline import _native
from shardline._options import field_names
from shardline._sources._names import Sources, expand
from shardline._sources._remote import RETRIES, TIMEOUT, CacheDir, Remote, StorageOptions
from shardline._suggest import suggests_keywords


@suggests_keywords
def read_tar(
    sources: Sources,
    *,
    fields: Iterable[str] | None = None,
    copy: bool = False,
    on_error: Literal["raise", "skip"] = "raise",
    io: Literal["auto", "mmap", "read"] = "auto",
    storage_options: StorageOptions = None,
    timeout: float = TIMEOUT,
    retries: int = RETRIES,
    cache_dir: CacheDir = None,
    cache_size: int | None = None,
) -> _native.TarReader:
    """Iterate over WebDataset samples: dicts of `__key__`, `__url__` and each field's bytes.

    The reader has `close()` and the count `skipped`, and is a context manager.

    Args:
        sources: A path, a URL, `-`, `pipe:COMMAND`, a binary file object, or a list of them.
            Strings expand braces, `::` and globs. Compression is detected.
        fields: Keep only these; the bytes of large other members are not read.
        copy: Give `bytes` instead of read-only memoryviews.
        on_error: With "skip", corruption gives a `DataWarning` and is counted in `.skipped`.
        io: "read", like "auto", reads local files into pooled buffers. "mmap" maps them, so a file
            must not be overwritten or truncated while views of it are in use.
        storage_options: Credentials and endpoints for URLs, where the environment's will not do.
        timeout: Seconds to wait for a server's next bytes.
        retries: Failures in a row after which a request raises `ReadError`.
        cache_dir: A folder in which fetched bytes are kept. Processes may share it.
        cache_size: Its limit in bytes; by default half of the free space.
    """
    remote = Remote(storage_options, timeout, retries, cache_dir, cache_size)
    return _native.TarReader(expand(sources, remote), field_names(fields), copy, on_error, io)


@suggests_keywords
def read_tfrecord(
    sources: Sources,
    *,
    copy: bool = False,
    on_error: Literal["raise", "skip"] = "raise",
    io: Literal["auto", "mmap", "read"] = "auto",
    storage_options: StorageOptions = None,
    timeout: float = TIMEOUT,
    retries: int = RETRIES,
    cache_dir: CacheDir = None,
    cache_size: int | None = None,
) -> _native.TFRecordReader:
    """Iterate over TFRecord records, checking both CRCs of each.

    The arguments are those of `read_tar`.
    """
    remote = Remote(storage_options, timeout, retries, cache_dir, cache_size)
    return _native.TFRecordReader(expand(sources, remote), copy, on_error, io)
