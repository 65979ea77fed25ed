"""Copies of files that open in one or two requests."""

import contextlib
import operator
import os
from collections import Counter
from typing import Any

from shardline import _native
from shardline._sources._names import Expanded, Sources
from shardline._sources._remote import RETRIES, TIMEOUT, CacheDir, Remote, StorageOptions
from shardline._suggest import suggests_keywords
from shardline.hdf5._catalog import Catalog
from shardline.hdf5._copy import write_copy
from shardline.hdf5._file import checked_threads
from shardline.hdf5._library import require_h5py
from shardline.hdf5._options import Options, absolute
from shardline.hdf5._plan import Chunks, plans


@suggests_keywords
def optimize(
    source: Sources,
    destination: str | os.PathLike[str],
    *,
    chunk_size: int | None = None,
    chunks: Chunks = None,
    page_size: int | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    progress: bool = False,
    storage_options: StorageOptions = None,
    timeout: float = TIMEOUT,
    retries: int = RETRIES,
    cache_dir: CacheDir = None,
    cache_size: int | None = None,
) -> dict[str, Any]:
    """Write a copy with paged metadata, chunks of a good size, and a DMR++ table.

    The copy is compared with the source, and appears only if they agree. The result has its `size`
    and `page_size`, and as `rechunked` each new chunk shape. For a folder it has the total `size`,
    and as `files` such a result for each copy, with its `url`.

    Args:
        source: A file, as for `open`, or a pattern or list of files. They are only read.
        destination: A path or URL. In a folder, which exists or ends in `/`, the copies keep
            their files' names.
        chunk_size: Chunks get from half to all of so many bytes, before compression. By default
            those of 2 to 16 MiB stay, and others get 2 to 4 MiB.
        chunks: A shape for all datasets of its rank, or a dict of shapes by path and lengths by
            dimension, as in `{"time": 1}`. -1 is a whole axis, as is a dimension that is left out.
        page_size: A power of two. By default the least that holds all metadata.
        overwrite: Replace the destination if it exists.
        threads: How many decode and encode chunks; by default one for each core.
        progress: Show a bar, if stderr is a terminal.
        storage_options: With `timeout`, `retries`, `cache_dir` and `cache_size`, for URLs, as for
            `read_tar`.
    """
    if chunk_size is not None and not 1 <= operator.index(chunk_size) <= 1 << 30:
        raise ValueError(f"chunk_size must be from 1 byte to 1 GiB, not {chunk_size}")
    if page_size is not None and page_size not in [1 << power for power in range(9, 31)]:
        raise ValueError(f"page_size must be a power of two from 512 to 2**30, not {page_size}")
    if str(destination) == "-" or str(destination).startswith("pipe:"):
        raise ValueError("the destination of an HDF5 file is a path or URL, not a stream")
    require_h5py("an optimized file is to be written")
    remote = Remote(storage_options, timeout, retries, cache_dir, cache_size)
    name, options = absolute(destination), Options(remote, table=False)
    remote.admit([source, name])
    is_folder = os.fspath(destination).endswith(("/", os.sep)) or os.path.isdir(name)
    files = options.expand(source).each()
    if len(files) > 1 and not is_folder:
        raise ValueError(f"for {len(files)} files, the destination must be a folder/")
    names = [_name_in(name, file) if is_folder else name for file in files]
    for own, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{count} files would be copied to {_native.Sources.shown(own)}")
    for file, own in zip(files, names, strict=True):
        _check_destination(file.first_name, own)
        _native.upload_file(None, own, overwrite, remote.native)
    results = []
    for file, own in zip(files, names, strict=True):
        with contextlib.closing(Catalog(file, options, checked_threads(threads))) as original:
            planned = plans(original, chunk_size, chunks)
            how = {"overwrite": overwrite, "progress": progress}
            result = write_copy(original, planned, own, page_size, **how)
        if not is_folder:
            return result
        results.append({"url": _native.Sources.shown(own)} | result)
    return {"size": sum(result["size"] for result in results), "files": results}


def _name_in(folder: str, file: Expanded) -> str:
    if not (own := file.first_name):
        raise ValueError("a pipe has no name to keep, so the destination must name a file")
    is_web = own.startswith(("http://", "https://"))
    name = os.path.basename(own.partition("?")[0] if is_web else own)
    return f"{folder.rstrip('/')}/{name}"


def _check_destination(own: str, name: str) -> None:
    are_local = os.path.exists(own) and os.path.exists(name)
    if own.partition("?")[0] == name.partition("?")[0] or (
        are_local and os.path.samefile(own, name)
    ):
        raise ValueError("the destination is the source, which is never changed; name another")
    if os.path.exists(name) and not os.path.isfile(name):
        raise ValueError(f"{name} is not a regular file; name the file to write")
