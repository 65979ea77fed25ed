"""Iterating over the samples of shards, in the order in which they are stored."""

from collections.abc import Iterable
from typing import Literal

from shardline import _native
from shardline._options import field_names
from shardline._sources import Sources, expand
from shardline._suggest import suggests_keywords


@suggests_keywords
def read_tar(
    sources: Sources,
    *,
    fields: Iterable[str] | None = None,
    copy: bool = False,
    on_error: Literal["raise", "skip"] = "raise",
    io: Literal["auto", "mmap", "read"] = "auto",
) -> _native.TarReader:
    """Iterate over WebDataset samples: dicts of `__key__`, `__url__` and each field's bytes.

    Args:
        sources: A path, `-`, `pipe:COMMAND`, a binary file object, or a list of them. Strings
            expand braces, `::` and globs. Compression is told by content.
        fields: Keep only these; the bytes of other members are not touched.
        copy: Give `bytes` instead of read-only memoryviews.
        on_error: With "skip", damage gives a `DataWarning` and is counted in `.skipped`.
        io: Whether to map local files. "auto" does, except on network and FUSE mounts. A mapped
            file must not be cut short while views of it are in use.
    """
    return _native.TarReader(expand(sources), field_names(fields), copy, on_error, io)


@suggests_keywords
def read_tfrecord(
    sources: Sources,
    *,
    copy: bool = False,
    on_error: Literal["raise", "skip"] = "raise",
    io: Literal["auto", "mmap", "read"] = "auto",
) -> _native.TFRecordReader:
    """Iterate over TFRecord records, checking both CRCs of each.

    The arguments are those of `read_tar`.
    """
    return _native.TFRecordReader(expand(sources), copy, on_error, io)
