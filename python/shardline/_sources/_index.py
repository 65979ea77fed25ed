"""Index files."""

import os
from typing import Literal

from shardline import _native
from shardline._sources._names import Sources, expand
from shardline._sources._remote import RETRIES, TIMEOUT, CacheDir, Remote, StorageOptions
from shardline._suggest import hint, suggests_keywords

Index = bool | Literal["auto"] | str | os.PathLike[str]


@suggests_keywords
def write_index(
    sources: Sources,
    *,
    folder: str | os.PathLike[str] | None = None,
    storage_options: StorageOptions = None,
    timeout: float = TIMEOUT,
    retries: int = RETRIES,
    cache_dir: CacheDir = None,
    cache_size: int | None = None,
) -> None:
    """Write an index file for each shard, and a manifest of counts, for all who use the shards.

    They go beside the shards, where they are found by themselves, or into `folder`, which is then
    passed as `index=`. With the manifest a job starts without opening any shard. Corruption that
    the scan finds is recorded, and gives a `DataWarning`. Other arguments are as for `read_tar`.
    """
    remote = Remote(storage_options, timeout, retries, cache_dir, cache_size)
    _native.write_index(expand(sources, remote, takes_gaps=True), folder)


def mode_of(index: Index) -> bool | str | None:
    """`index=` as the core takes it: None for "auto", and a folder by its absolute path or URL."""
    if isinstance(index, bool):
        return index
    if not isinstance(index, str | os.PathLike):
        raise TypeError(f'index must be "auto", True, False or a folder, not {index!r}')
    if index == "auto":
        return None
    is_word = isinstance(index, str) and index.isalpha() and not os.path.isdir(index)
    if is_word and (advice := hint(str(index), ["auto", "True", "False"])):
        raise ValueError(
            f"index={index!r} is no folder{advice} For a new folder, write './{index}'"
        )
    return index if isinstance(index, str) and "://" in index else os.path.abspath(index)
