"""HDF5 files as the sources of `ls`, `verify` and `bench`."""

import math
from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import shardline as sl
from shardline import _native
from shardline._cli import _arguments
from shardline._cli._console import Console, counted, in_units
from shardline._sources._names import Expanded

if TYPE_CHECKING:
    from shardline import hdf5

_BLOCK_BYTES = 32 << 20


def are_hdf5(sources: _native.Sources) -> bool:
    """Going by the first."""
    return (
        bool(sources.files())
        and not _native.table_format(sources)
        and _native.is_hdf5(sources, False)
    )


def _opened(sources: _native.Sources, args: Namespace, console: Console) -> Iterator["hdf5.File"]:
    from shardline.hdf5._catalog import Catalog
    from shardline.hdf5._file import File
    from shardline.hdf5._options import Options

    options = Options(_arguments.remote(args))
    for source in Expanded.of(sources, options.remote).each():
        try:
            file = File(Catalog(source, options, getattr(args, "threads", None)))
        except sl.DataError as error:
            console.fault(error)
            continue
        with file:
            yield file


def rows(sources: _native.Sources, args: Namespace) -> tuple["hdf5.Rows", bool]:
    """Those of the datasets that are as long as the largest, and whether any of those is packed."""
    from shardline import hdf5
    from shardline.hdf5._netcdf import Packing, packing

    names, options = [name for name, _ in sources.files() or ()], _arguments.remote_options(args)
    with hdf5.open(names[0], **options) as file:
        tables = {
            name: own.shape
            for name, own in file.datasets().items()
            if own.shape
            and not own.dtype.names
            and not isinstance(file._catalog.rows(own._path), str)
        }
        if not tables:
            raise ValueError("the file has no dataset with rows; see shardline hdf5 inspect")
        count = max(tables.values(), key=math.prod)[0]
        chosen = [name for name, shape in tables.items() if shape[0] == count]
        packings = (packing(file._catalog, file[name]._path)._replace(fills=()) for name in chosen)
        is_packed = any(own != Packing() for own in packings)
    return hdf5.Rows(names, chosen, decode_cf=is_packed, **options), is_packed


def list_datasets(sources: _native.Sources, args: Namespace, console: Console) -> None:
    files = [
        {
            "url": file._catalog.url,
            "bytes": file._catalog.size,
            "datasets": {name: _described(own) for name, own in file.datasets().items()},
        }
        for file in _opened(sources, args, console)
    ]
    if args.json:
        console.json({"files": files, "faults": len(console.faults)})
        return
    for file in files:
        _show(file, console)


def _described(dataset: "hdf5.Dataset") -> dict[str, Any]:
    dtype = "variable-length" if dataset.dtype.hasobject else dataset.dtype.name
    return {
        "shape": dataset.shape,
        "dtype": "compound" if dataset.dtype.names else dtype,
        "bytes": dataset.nbytes,
        "chunks": dataset.chunks,
        "filters": dataset.filters,
    }


def _show(file: dict[str, Any], console: Console) -> None:
    datasets = file["datasets"]
    console.result(f"{file['url']}: {in_units(file['bytes'])}, {counted(len(datasets), 'dataset')}")
    table = [["dataset", "shape", "type", "decoded", "chunk", "filters"]]
    for name, own in datasets.items():
        shape, sides = ("x".join(map(str, own[key] or ())) for key in ("shape", "chunks"))
        size, filters = in_units(own["bytes"]), " ".join(own["filters"])
        table.append([name, shape or "scalar", own["dtype"], size, sides, filters])
    console.table(table, "<<<><<")
    console.result()


def verify(sources: _native.Sources, args: Namespace, console: Console) -> list[dict[str, Any]]:
    """Decodes every chunk. Gives each file that could be opened, with its count of datasets."""
    checked = []
    for file in _opened(sources, args, console):
        names = list[str]()
        try:
            names += file._catalog.datasets("/")
        except sl.DataError as error:
            console.fault(error)
        for name in names:
            try:
                _check(file[name], args.threads or _native.cores())
            except sl.DataError as error:
                console.fault(error)
            except sl.ReadError:
                raise
            except sl.Error as error:
                console.warn(f"not checked: {error}")
        checked.append({"url": file._catalog.url, "datasets": len(names)})
    return checked


def _check(dataset: "hdf5.Dataset", threads: int) -> None:
    if not isinstance(array := dataset._catalog.array(dataset._path), str):
        array.find_corrupt_chunks(threads)
    elif not dataset.shape:
        dataset.read()
    elif dataset.size:
        step = max(_BLOCK_BYTES * len(dataset) // dataset.nbytes, (dataset.chunks or [1])[0])
        for start in range(0, len(dataset), step):
            dataset.read(slice(start, start + step))
