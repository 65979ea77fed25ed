"""Writes a copy of a file that opens in one or two requests."""

import contextlib
import io
import json
import operator
import os
import pathlib
import tempfile
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from shardline import _native
from shardline._errors import Error, WriteError, warn_of_usage, write_error
from shardline._options import name_bytes
from shardline._sources._names import Source
from shardline._sources._remote import RETRIES, TIMEOUT, CacheDir, Remote, StorageOptions
from shardline._suggest import suggests_keywords
from shardline.hdf5 import _describe
from shardline.hdf5._catalog import Catalog
from shardline.hdf5._file import checked_threads
from shardline.hdf5._library import Library, require_h5py
from shardline.hdf5._options import Options, absolute
from shardline.hdf5._plan import Chunks, Plan, plans
from shardline.hdf5._structure import Structure, order_of
from shardline.hdf5._table import escaped, quoted
from shardline.hdf5._values import copy_values
from shardline.hdf5._verify import verify

# A table is looked for no later than this in a user block.
_LAST_TABLE_OFFSET = 8 << 10


@suggests_keywords
def optimize(
    source: Source,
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
    """Write a copy with paged metadata, chunks of a good size, and a DMR++ table in its user block.

    The copy is compared with the source, and appears only if they agree. The result has its `size`
    and `page_size`, and as `rechunked` each new chunk shape.

    Args:
        source: A file, as for `open`. It is only read.
        destination: A path or URL.
        chunk_size: Chunks get from half to all of so many bytes, before compression. By default
            those of 2 to 16 MiB stay, and others get 2 to 4 MiB.
        chunks: A shape for all datasets of its rank, or shapes by path. -1 is a whole axis.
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
    original = Catalog(options.one_file(source), options, checked_threads(threads))
    with contextlib.closing(original), contextlib.ExitStack() as stack:
        _check_destination(original.source.first_name, name)
        _native.upload_file(None, name, overwrite, remote.native)
        planned = plans(original, chunk_size, chunks)
        total = 2 * sum(plan.stored_bytes for plan in planned.values())
        bar = _native.ProgressBar("optimizing", total, True) if progress else None
        if bar:
            stack.callback(bar.close)
        advance = bar.advance if bar else lambda count: None
        with _temporary(name) as path:
            page = _write(original, planned, path, name, page_size, advance)
            with _opened(path, Options(remote, cache_bytes=0), threads) as written:
                verify(original, written, planned, advance)
            _native.upload_file(path, name, overwrite, remote.native)
    changed = {path: tuple(new) for path, one in planned.items() if (new := one.core.new_sides)}
    return {"size": written.size, "page_size": page, "rechunked": changed}


def _opened(path: str, options: Options, threads: int | None) -> contextlib.closing[Catalog]:
    return contextlib.closing(Catalog(options.one_file(pathlib.Path(path)), options, threads))


def _check_destination(own: str, name: str) -> None:
    are_local = os.path.exists(own) and os.path.exists(name)
    if own.partition("?")[0] == name.partition("?")[0] or (
        are_local and os.path.samefile(own, name)
    ):
        raise ValueError("the destination is the source, which is never changed; name another")
    if os.path.exists(name) and not os.path.isfile(name):
        raise ValueError(f"{name} is not a regular file; name the file to write")


@contextlib.contextmanager
def _temporary(name: str) -> Iterator[str]:
    """A path beside a local destination, for renaming. Failures name the destination."""
    shown, folder = _native.Sources.shown(name), None if "://" in name else os.path.dirname(name)
    try:
        if folder:
            os.makedirs(folder, exist_ok=True)
        with tempfile.TemporaryDirectory(".partial", ".shardline-", folder) as own:
            yield os.path.join(own, "copy.h5")
    except (Error, MemoryError):
        raise
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else _native.printable(str(error))
        raise write_error(f"cannot write {shown}: {cause}", shown, error.errno) from error
    except (KeyError, RuntimeError, TypeError, ValueError) as error:  # h5py's
        raise WriteError(f"cannot write {shown}: {_native.printable(str(error))}", shown) from error


def _write(
    source: Catalog,
    planned: Mapping[str, Plan],
    path: str,
    name: str,
    page: int | None,
    advance: Callable[[int], None],
) -> int:
    """Gives the page size."""
    library, kept = source.library(), _own_user_block(source)
    title = escaped(os.path.basename(_native.Sources.shown(name)))
    for plan in planned.values():
        if (obstacle := plan.variable["obstacle"]) in _describe.ELSEWHERE:
            warn_of_usage(f"dataset {quoted(plan.path)} has {obstacle}; those are not copied")
    metadata_bytes, table_bytes = _rehearse(library, planned, title)
    page, user_block = _native.Hdf5Plan.file_layout(
        [plan.core for plan in planned.values()], metadata_bytes, len(kept) + table_bytes, page
    )
    with contextlib.closing(_create(library, path, (page, user_block))) as file:
        structure = Structure(library, file, planned)
        structure.copy(is_rehearsal=False)
        for plan in planned.values():
            copy_values(source, plan, file[name_bytes(plan.path)], structure.translated)
            advance(plan.stored_bytes)
    table = _table_of(source, path, title, page)
    with open(path, "r+b") as file:
        if len(block := kept + table.encode()) > user_block:
            raise Error(
                f"{source.url}: its table takes more than the {user_block} bytes kept for it"
            )
        file.write(block)
    return page


def _table_of(source: Catalog, path: str, title: str, page: int) -> str:
    """Sealed with all the metadata that describing the file reads."""
    with _opened(path, source.options, 1) as copy:
        reads = copy.reads.log = list[tuple[int, int]]()
        nodes = _describe.nodes(copy.library())
        datasets = (node["kind"]["dataset"] for node in nodes if "dataset" in node["kind"])
        chunks = {chunk[0] for dataset in datasets for chunk in dataset["chunks"]}
        first, rest = copy.native.read(copy.user_block, page).rstrip(b"\0"), copy.user_block + page
        later = [read for read in reads if read[0] >= rest and read[0] not in chunks]
        further = _native.metadata_ranges(later, page)
        metadata = [(start, copy.native.read(start, end - start)) for start, end in further]
    metadata.insert(0, (copy.user_block, first))
    return _native.write_dmrpp(json.dumps(nodes), title, copy.size, metadata)


def _rehearse(library: Library, planned: Mapping[str, Plan], title: str) -> tuple[int, int]:
    """The sizes of the metadata and of the table, without any chunks."""
    with contextlib.closing(_create(library, io.BytesIO(), None)) as file:
        Structure(library, file, planned).copy(is_rehearsal=True)
        file.flush()
        size = file.id.get_filesize()
        nodes = json.dumps(_describe.nodes(Library(library.h5py, library.url, None, file)))
    return size, len(_native.write_dmrpp(nodes, title, 0, []).encode())


def _create(library: Library, target: str | io.BytesIO, sizes: tuple[int, int] | None) -> Any:
    """`sizes` are those of a page and of the user block."""
    h5py = library.h5py
    creation = order_of(h5py, library.get("/"), h5py.h5p.FILE_CREATE)
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_libver_bounds(h5py.h5f.LIBVER_V110, h5py.h5f.LIBVER_LATEST)
    if sizes:
        creation.set_file_space_strategy(h5py.h5f.FSPACE_STRATEGY_PAGE, False, 1)
        creation.set_file_space_page_size(sizes[0])
        creation.set_userblock(sizes[1])
        access.set_file_locking(False, True)
    else:
        access.set_fileobj_driver(h5py.h5fd.fileobj_driver, target)
    name = os.fsencode(target if isinstance(target, str) else repr(target))
    return h5py.File(h5py.h5f.create(name, h5py.h5f.ACC_TRUNC, creation, access))


def _own_user_block(source: Catalog) -> bytes:
    """What the source's user block holds besides a table, such as MATLAB's header, padded."""
    size, offset = source.user_block, 0
    head = source.native.read(0, min(size, 2 * _LAST_TABLE_OFFSET))
    while offset <= _LAST_TABLE_OFFSET:
        rest = head[offset:]
        if not rest.strip(b"\0") or (rest.startswith(b"<") and b"xmlns:dmrpp" in rest[:1024]):
            return head[:offset]
        offset = max(2 * offset, 512)
    warn_of_usage(f"{source.url}: its user block holds more than 8 KiB, and is not copied")
    return b""
