"""Compares an optimized copy with its original, as h5py reads both and as its table tells."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

from shardline._errors import DataError, Error
from shardline.hdf5 import _attributes, _describe
from shardline.hdf5._catalog import Catalog
from shardline.hdf5._dataset import Dataset
from shardline.hdf5._library import Library
from shardline.hdf5._plan import Plan
from shardline.hdf5._selection import as_axes
from shardline.hdf5._table import Link, quoted


def verify(
    source: Catalog, copy: Catalog, plans: Mapping[str, Plan], advance: Callable[[int], None]
) -> None:
    def check(is_same: bool, what: str) -> None:
        if not is_same:
            raise Error(f"{source.url}: the copy differs in {what}, so it was not kept")

    check(bool(copy.origin), "its table")
    old, new = source.library(), copy.library()
    for entry, other in itertools.zip_longest(old.walk(), new.walk()):
        path, kind = entry or other
        check(entry == other, f"the link {quoted(path)}")
        if isinstance(kind, Link):
            continue
        names = old.attribute_names(path)
        check(sorted(names) == sorted(copy.attribute_names(path)), f"{quoted(path)}'s attributes")
        for name in names:
            stored = _attributes.encode(name, new.attribute(path, name))
            values = old.attribute(path, name), _attributes.decode(stored)
            is_same = all(_attributes.encode(name, value) == stored for value in values)
            check(is_same, f"attribute {quoted(name)} of {quoted(path)}")
        if kind == "dataset":
            check(_form(source, path) == _form(copy, path), f"the type of {quoted(path)}")
            check(_has_same_values(source, copy, plans[path]), f"the values of {quoted(path)}")
            advance(plans[path].stored_bytes)


def _form(file: Catalog, path: str) -> tuple[Any, ...]:
    own, dataset = _describe.variable(file.library(), path), file.library().get(path)
    kept = [value for name, value in own.items() if name != "chunk_shape"]
    return *kept, dataset.shape and dataset.maxshape


def _has_same_values(source: Catalog, copy: Catalog, plan: Plan) -> bool:
    path, old, new = plan.path, source.library(), copy.library()
    is_ours = not isinstance(copy.array(path), str)
    has_library = plan.variable["dtype"] and not _describe.missing_filter(old, path)
    if not (is_ours or has_library):
        return _has_same_chunks(old, old.get(path), new.get(path))
    for spans in plan.core.blocks():
        block = tuple(itertools.starmap(slice, spans))
        axes = as_axes(spans)
        try:
            wanted = old.read(path, axes) if has_library else None
        except DataError:
            Dataset(source, path, path).read(block)  # Its error names the chunk.
            raise
        wanted = _content(Dataset(source, path, path).read(block) if wanted is None else wanted)
        if has_library and _content(new.read(path, axes)) != wanted:
            return False
        if is_ours and _content(Dataset(copy, path, path).read(block)) != wanted:
            return False
    return True


def _content(values: Any) -> Any:
    """Equal for equal bits, so also for NaN, and whatever lies between a structure's fields."""
    if values.dtype.hasobject or values.dtype.names:
        return _attributes.packed(values)
    return values.tobytes()


def _has_same_chunks(library: Library, old: Any, new: Any) -> bool:
    if old.chunks:
        found = [position for *_, position in _describe.chunks_of(library, old)]
        if any(old.id.read_direct_chunk(at) != new.id.read_direct_chunk(at) for at in found):
            return False
    return bool(old.id.get_storage_size() == new.id.get_storage_size())
