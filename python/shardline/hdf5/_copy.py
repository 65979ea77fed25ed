"""Writes one optimized copy, and gives it its name once it has been checked."""

import contextlib
import io
import json
import os
import pathlib
import tempfile
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from shardline import _native
from shardline._errors import Error, WriteError, warn_of_usage, write_error
from shardline._options import name_bytes
from shardline.hdf5 import _describe
from shardline.hdf5._catalog import Catalog
from shardline.hdf5._library import Library
from shardline.hdf5._netcdf import is_netcdf
from shardline.hdf5._options import Options
from shardline.hdf5._plan import Plan
from shardline.hdf5._structure import Structure, order_of
from shardline.hdf5._table import escaped, quoted
from shardline.hdf5._values import copy_values
from shardline.hdf5._verify import verify

# A table is looked for no later than this in a user block.
_LAST_TABLE_OFFSET = 8 << 10
# What the first request for a remote file brings.
_HEAD_BYTES = 512 << 10


def write_copy(
    original: Catalog,
    planned: Mapping[str, Plan],
    name: str,
    page_size: int | None,
    *,
    overwrite: bool,
    progress: bool,
) -> dict[str, Any]:
    remote, total = original.options.remote, 2 * sum(own.stored_bytes for own in planned.values())
    bar = _native.ProgressBar("optimizing", total, True) if progress else None
    with contextlib.ExitStack() as stack:
        if bar:
            stack.callback(bar.close)
        advance = bar.advance if bar else lambda count: None
        with _temporary(name) as path:
            page = _write(original, planned, path, name, page_size, advance)
            with _opened(path, Options(remote, cache_bytes=0), original.threads) as written:
                verify(original, written, planned, advance)
            _native.upload_file(path, name, overwrite, remote.native)
    changed = {path: tuple(new) for path, one in planned.items() if (new := one.core.new_sides)}
    return {"size": written.size, "page_size": page, "rechunked": changed}


def _opened(path: str, options: Options, threads: int | None) -> contextlib.closing[Catalog]:
    return contextlib.closing(Catalog(options.one_file(pathlib.Path(path)), options, threads))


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
    # netCDF's readers look for the signature at the file's start.
    user_block *= bool(kept) or not is_netcdf(source, [source.url, name])
    with contextlib.closing(_create(library, path, (page, user_block))) as file:
        structure = Structure(library, file, planned)
        structure.copy(is_rehearsal=False)
        for plan in planned.values():
            copy_values(source, plan, file[name_bytes(plan.path)], structure.translated)
            advance(plan.stored_bytes)
    table = _table_of(source, path, title, page)
    with open(path, "r+b") as file:
        file.seek(0, os.SEEK_SET if user_block else os.SEEK_END)
        if len(block := kept + table.encode()) > user_block > 0:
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
    # A table at the end takes the second request, so its seal must hold with the first alone.
    cut = len(first) if copy.user_block else _HEAD_BYTES
    metadata[:0] = [(copy.user_block, first[:cut]), *[(cut, first[cut:])] * (len(first) > cut)]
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
