"""Tells the core what libhdf5 knows of each dataset, for it to plan the copy."""

import dataclasses
import numbers
import sys
from collections.abc import Mapping, Sequence

import numpy as np

from shardline import _native
from shardline._options import encode
from shardline._suggest import hint
from shardline.hdf5 import _describe
from shardline.hdf5._catalog import Catalog
from shardline.hdf5._netcdf import dimensions
from shardline.hdf5._table import Variable, quoted

Chunks = Sequence[int] | Mapping[str, Sequence[int] | int] | None

# These lose nothing, and libhdf5 can apply them to chunks of another shape.
_REAPPLIED = {*_describe.FILTERS, 4, 307, 32001, 32004}


@dataclasses.dataclass
class Plan:
    path: str
    variable: Variable
    stored_bytes: int
    core: _native.Hdf5Plan


def plans(source: Catalog, chunk_size: int | None, chunks: Chunks) -> dict[str, Plan]:
    paths = list(source.datasets("/"))
    given = _given_shapes(source, paths, chunks)
    return {path: _plan(source, path, chunk_size, given.get(path)) for path in paths}


def _given_shapes(source: Catalog, paths: list[str], chunks: Chunks) -> dict[str, Sequence[int]]:
    if chunks is None:
        return {}
    if not isinstance(chunks, Mapping):
        fitting = [
            path for path in paths if len(source.variable(path)["shape"] or ()) == len(chunks)
        ]
        if not fitting or not len(chunks):
            raise ValueError(f"no dataset has {len(chunks)} axes, as the chunk shape has")
        return dict.fromkeys(fitting, chunks)
    lengths = {name: own for name, own in chunks.items() if isinstance(own, numbers.Integral)}
    axes = {path: dimensions(source, path) for path in paths} if lengths else {}
    known = {name for own in axes.values() for axis in own for name in axis}
    given: dict[str, Sequence[int]] = {
        path: [next((int(lengths[name]) for name in lengths if name in axis), -1) for axis in own]
        for path, own in axes.items()
        if any(axis & lengths.keys() for axis in own)
    }
    for name in (name for name in chunks if name not in known or name not in lengths):
        path, kind = source.resolve("/", name) or (name, None)
        if kind != "dataset":
            what = "dimension or dataset" if name in lengths else "dataset"
            advice = hint(name, [*sorted(known), *paths])
            raise ValueError(f"chunks: {source.url} has no {what} {name!r}{advice}")
        path = source.library().path_of(source.library().get(path).id) or path
        given[path] = np.atleast_1d(chunks[name]).tolist()
    return given


def _plan(source: Catalog, path: str, size: int | None, given: Sequence[int] | None) -> Plan:
    library, own = source.library(), source.variable(path)
    with library.guard(f"dataset {quoted(path)}"):
        dataset = library.get(path)
        is_elsewhere = own["obstacle"] in _describe.ELSEWHERE
        stored = 0 if is_elsewhere else dataset.id.get_storage_size()
        filters = {number for number, *_ in _describe.filters_of(dataset)}
        facts = {
            "name": quoted(path),
            "variable": own,
            "limits": dataset.maxshape or (),
            "stored_bytes": stored,
            "stored_chunks": dataset.id.get_num_chunks() if dataset.chunks else int(stored > 0),
            "has_objects": own["dtype"] is not None and dataset.dtype.hasobject,
            "is_elsewhere": is_elsewhere,
            "chunk_size": size,
        }
    facts["can_refilter"] = not own["obstacle"] or (
        filters <= _REAPPLIED and not _describe.missing_filter(library, path)
    )

    def written() -> list[tuple[int, ...]]:
        with library.guard(f"the chunk index of {quoted(path)}"):
            return [position for *_, position in _describe.chunks_of(library, dataset)]

    facts["chunks"] = None if given is None else [min(int(side), sys.maxsize) for side in given]
    return Plan(path, own, stored, _native.Hdf5Plan(encode(facts), written))
