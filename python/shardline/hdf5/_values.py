"""Copies a dataset's values into its empty copy, a block at a time."""

import base64
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from shardline import _native
from shardline._errors import Error
from shardline._threads import in_order
from shardline.hdf5 import _chunking, _describe
from shardline.hdf5._catalog import Catalog
from shardline.hdf5._plan import Plan
from shardline.hdf5._table import Placed, escaped, quoted


def copy_values(source: Catalog, plan: Plan, new: Any, translated: Callable[[Any], Any]) -> None:
    """`translated` gives values whose references lead into the copy."""
    library = source.library()
    if plan.route == "object":
        return
    whole = _describe.placed(library, plan.path, plan.variable)
    if plan.route == "values" or whole["obstacle"]:
        _through_library(source, plan, new, translated)
    elif plan.route == "encode":
        _encode(source, plan, whole, new)
    else:
        source.array(plan.path)  # It checks that the chunks lie within the file.
        for offset, size, mask, position in whole["chunks"]:
            new.id.write_direct_chunk(position, source.file.native.read(offset, size), mask)


def _through_library(
    source: Catalog, plan: Plan, new: Any, translated: Callable[[Any], Any]
) -> None:
    library = source.library()
    if missing := _describe.missing_filter(library, plan.path):
        raise Error(f"{source.url}: copying {quoted(plan.path)} needs the filter {missing}")
    old = library.get(plan.path)
    in_memory = library.h5py.h5t.py_create(old.dtype)
    for block in plan.blocks(source):
        counts = tuple(axis.stop - axis.start for axis in block)
        values, space = np.zeros(counts, old.dtype), old.id.get_space()
        if block:
            space.select_hyperslab(tuple(axis.start for axis in block), counts)
        dense = library.h5py.h5s.create_simple(counts)
        with library.guard(f"dataset {quoted(plan.path)}"):
            old.id.read(dense, space, values, in_memory)
        new.id.write(dense, space, translated(values), in_memory)


def _encode(source: Catalog, plan: Plan, whole: Placed, new: Any) -> None:
    # Strings keep their padding.
    array = source.file.native.array(
        escaped(plan.path), json.dumps({**whole, "padding": "null_pad"})
    )
    size, sides, threads = whole["element_bytes"], plan.sides or (), source.threads or 1
    fill = np.frombuffer(base64.b64decode(whole["fill"] or ""), f"V{size}")[0]
    filters = [
        (_describe.FILTERS[number], np.uint32([*settings, 0][0]).astype(np.int32).item())
        for number, _, settings, _ in _describe.filters_of(new)
    ]

    # Values that equal the fill value are written too, since filling may be turned off.
    touched = None
    if plan.has_gaps and plan.old_sides:
        written = [position for *_, position in whole["chunks"]]
        tiles_touched = _chunking.blocks(plan.shape, sides, plan.old_sides, written)
        touched = {tuple(axis.start for axis in tile) for tile in tiles_touched}

    def encoded(part: Any) -> tuple[bytes, int]:
        if part.shape != sides:
            edge, part = part, np.full(sides, fill)
            part[tuple(map(slice, edge.shape))] = edge
        return _native.encode_hdf5_chunk(np.ascontiguousarray(part).view("u1"), size, filters)

    for block in plan.blocks(source):
        axes = [(axis.start, 1, axis.stop - axis.start) for axis in block]
        values = np.empty([count for *_, count in axes], fill.dtype)
        array.read(axes, values.view("u1"), threads)
        parts = {}
        for tile in _chunking.tiles([slice(0, count) for count in values.shape], sides):
            position = tuple(a.start + b.start for a, b in zip(block, tile, strict=True))
            if touched is None or position in touched:
                parts[position] = values[tile]
        for position, chunk in zip(parts, in_order(encoded, parts.values(), threads), strict=True):
            new.id.write_direct_chunk(position, *chunk)
