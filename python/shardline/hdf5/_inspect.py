"""Tells how well a file suits an object store."""

import contextlib
import math
from typing import Any

from shardline import _native
from shardline._errors import DataError
from shardline._sources._names import Source
from shardline._sources._remote import RETRIES, TIMEOUT, CacheDir, Remote, StorageOptions
from shardline._suggest import suggests_keywords
from shardline.hdf5 import _describe
from shardline.hdf5._catalog import Catalog
from shardline.hdf5._library import Library
from shardline.hdf5._netcdf import is_netcdf
from shardline.hdf5._options import Options
from shardline.hdf5._table import Link, dtype_from_json, quoted

# Metadata with no more than this between its pieces counts as one region.
_GAP_BYTES = 4 << 10


@suggests_keywords
def inspect(
    source: Source,
    *,
    storage_options: StorageOptions = None,
    timeout: float = TIMEOUT,
    retries: int = RETRIES,
    cache_dir: CacheDir = None,
    cache_size: int | None = None,
) -> dict[str, Any]:
    """A JSON-safe report on a file's metadata, table and datasets, with advice. It needs h5py.

    Its arguments mean what they do for `open`.
    """
    remote = Remote(storage_options, timeout, retries, cache_dir, cache_size)
    file, fault = Options(remote).one_file(source), None
    try:
        catalog = Catalog(file, Options(remote), None, may_fall_back=False)
    except DataError as error:
        if not file.are_files:
            raise
        catalog, fault = Catalog(file, Options(remote, table=False), None), str(error)
    with contextlib.closing(catalog):
        reads = catalog.reads.log = list[tuple[int, int]]()
        library, datasets = catalog.library("it is to be inspected"), []
        for path, kind in library.walk():
            if not isinstance(kind, Link):
                for name in library.attribute_names(path):
                    library.attribute(path, name)
                datasets += [_dataset(library, path)] if kind == "dataset" else []
        properties = library.file.id.get_create_plist()
        is_paged = properties.get_file_space_strategy()[0] == library.h5py.h5f.FSPACE_STRATEGY_PAGE
        page_size = properties.get_file_space_page_size() if is_paged else None
        origin, catalog.reads.log = catalog.origin, None
        hides_signature = origin.get("place") == "user block" and is_netcdf(catalog, [catalog.url])
    own = [read for read in reads if read[0] >= catalog.user_block]
    report = {
        "url": catalog.url,
        "size": catalog.size,
        "user_block": catalog.user_block,
        "page_size": page_size,
        "metadata_bytes": sum(end - start for start, end in _native.merged_reads(own, 0)),
        "metadata_regions": len(_native.merged_reads(own, _GAP_BYTES)),
        "table": origin.get("place"),
        "table_error": fault,
        "requests": origin["requests"] if origin else catalog.native.requests_for(reads),
        "h5py_reads": len(reads),
        "datasets": datasets,
    }
    return {**report, "advice": _advice(report, hides_signature)}


def _dataset(library: Library, path: str) -> dict[str, Any]:
    own = _describe.variable(library, path)
    with library.guard(f"dataset {quoted(path)}"):
        dataset = library.get(path)
        layout = dataset.id.get_create_plist().get_layout()
        sizes = [one[1] for one in _describe.chunks_of(library, dataset)] if dataset.chunks else []
        stored = sum(sizes) if dataset.chunks else dataset.id.get_storage_size()
    dtype = own["dtype"] and dtype_from_json(own["dtype"])
    return {
        "name": path,
        "shape": own["shape"],
        "dtype": "unknown" if dtype is None else "compound" if dtype.names else str(dtype),
        "layout": ("compact", "contiguous", "chunked", "virtual")[layout],
        "filters": own["filters"],
        "chunks": own["chunk_shape"],
        "chunk_bytes": own["chunk_shape"] and math.prod(own["chunk_shape"]) * own["element_bytes"],
        "stored_chunks": len(sizes),
        "stored_bytes": stored,
        "variable_length": dtype is not None
        and dtype.hasobject
        and own["obstacle"] != "references",
        "why_h5py": own["obstacle"],
    }


def _advice(report: dict[str, Any], hides_signature: bool) -> list[str]:
    (least, most), datasets, advice = _native.Hdf5Plan.good_chunk_bytes(), report["datasets"], []
    if report["table_error"]:
        advice.append("Its chunk table cannot be used. `shardline hdf5 optimize` makes a new one.")
    elif report["table"] in (None, "beside"):
        advice.append(
            "It holds no chunk table. `shardline hdf5 optimize` writes a copy that opens "
            "in one or two requests, and without h5py."
        )
    elif hides_signature:
        advice.append(
            "Its user block keeps xarray from recognizing it. `shardline hdf5 optimize` moves the "
            "table to its end."
        )
    if report["page_size"] is None and report["metadata_regions"] > 1:
        advice.append(
            f"Its metadata lies in {report['metadata_regions']:,} places. Paged aggregation, which "
            "`optimize` applies, gathers it for all readers."
        )
    chunked = [one for one in datasets if one["stored_chunks"] and not one["variable_length"]]
    findings = {
        "Chunks under 2 MiB take many requests, and `optimize` merges them": [
            one for one in chunked if one["chunk_bytes"] < least and one["stored_chunks"] > 1
        ],
        "Chunks over 16 MiB are fetched whole for any part, and `optimize` splits them": [
            one for one in chunked if one["chunk_bytes"] > most and one["filters"]
        ],
        "Variable-length values are read in small pieces, through h5py; prefer fixed lengths": [
            one for one in datasets if one["variable_length"]
        ],
        "Some types and filters are read through h5py, on one thread": [
            one
            for one in datasets
            if one["why_h5py"] and one["stored_bytes"] and not one["variable_length"]
        ],
    }
    for text, found in findings.items():
        names = ", ".join(quoted(one["name"]) for one in found[:3])
        more = f" and {len(found) - 3:,} more" if found[3:] else ""
        advice += [f"{text}: {names}{more}."] if found else []
    return advice
