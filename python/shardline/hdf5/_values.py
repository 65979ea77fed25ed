"""Copies a dataset's values into its empty copy, a block at a time."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

from shardline import _native
from shardline._errors import Error
from shardline.hdf5 import _describe
from shardline.hdf5._catalog import Catalog
from shardline.hdf5._library import halves
from shardline.hdf5._plan import Plan
from shardline.hdf5._selection import as_axes
from shardline.hdf5._table import Placed, escaped, quoted


def copy_values(source: Catalog, plan: Plan, new: Any, translated: Callable[[Any], Any]) -> None:
    """`translated` gives values whose references lead into the copy."""
    library = source.library()
    if plan.core.route == "object":
        return
    whole = _describe.placed(library, plan.path, plan.variable)
    if plan.core.route == "values" or whole["obstacle"]:
        _through_library(source, plan, new, translated)
    elif plan.core.route == "encode":
        _encode(source, plan, whole, new)
    else:
        source.array(plan.path)  # It checks that the chunks lie within the file.
        for offset, size, mask, position in whole["chunks"]:
            new.id.write_direct_chunk(position, source.native.read(offset, size), mask)


def _through_library(
    source: Catalog, plan: Plan, new: Any, translated: Callable[[Any], Any]
) -> None:
    library = source.library()
    if missing := _describe.missing_filter(library, plan.path):
        raise Error(f"{source.url}: copying {quoted(plan.path)} needs the filter {missing}")
    old = library.get(plan.path)
    in_memory = library.h5py.h5t.py_create(old.dtype)
    waiting: list[Any] = [as_axes(block) for block in reversed(plan.core.blocks())]
    while waiting:
        if split := halves(block := waiting.pop(), old.chunks):
            waiting += split[:0:-1]
            continue
        counts = tuple(count for *_, count in block)
        values, space = np.zeros(counts, old.dtype), old.id.get_space()
        if block:
            space.select_hyperslab(tuple(start for start, *_ in block), counts)
        dense = library.h5py.h5s.create_simple(counts)
        with library.guard(f"dataset {quoted(plan.path)}"):
            old.id.read(dense, space, values, in_memory)
        new.id.write(dense, space, translated(values), in_memory)


def _encode(source: Catalog, plan: Plan, whole: Placed, new: Any) -> None:
    # Strings keep their padding.
    array = source.native.array(escaped(plan.path), json.dumps({**whole, "padding": "null_pad"}))
    levels = [
        np.uint32([*settings, 0][0]).astype(np.int32).item()
        for _, _, settings, _ in _describe.filters_of(new)
    ]
    threads = source.threads or _native.cores()
    for block in plan.core.blocks():
        for position, data, mask in plan.core.encode(array, block, levels, threads):
            new.id.write_direct_chunk(position, data, mask)
