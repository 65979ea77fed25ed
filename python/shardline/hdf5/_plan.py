"""Decides how each dataset gets into an optimized copy."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from shardline._suggest import hint
from shardline.hdf5 import _chunking, _describe
from shardline.hdf5._catalog import Catalog
from shardline.hdf5._chunking import Shape
from shardline.hdf5._table import Variable, quoted

Chunks = Sequence[int] | Mapping[str, Sequence[int]] | None

# These lose nothing, and libhdf5 can apply them to chunks of another shape.
_REAPPLIED = {*_describe.FILTERS, 4, 307, 32001, 32004}
# The size of a variable-length element is unknown until it is read.
_OBJECT_BYTES = 32 << 10
_MOST_CHUNK_BYTES = 1 << 30
_MOST_EMPTY_SLOTS = 1 << 18
_MOST_SLOTS = 1 << 24


@dataclasses.dataclass
class Plan:
    path: str
    variable: Variable
    # libhdf5 copies the "object" as it is stored, or h5py its "values"; or its "chunks" go over one
    # by one; or the core must "encode" new ones.
    route: Literal["object", "values", "chunks", "encode"]
    sides: Shape | None
    has_objects: bool
    stored_bytes: int
    stored_chunks: int
    # The shape that it may grow to, along the axes that have a limit.
    extent: Shape

    @property
    def slots(self) -> int:
        """A new index has one for each chunk, written or not."""
        return math.prod(_chunking.counts(self.extent, self.sides)) if self.sides else 0

    @property
    def shape(self) -> Shape:
        return tuple(self.variable["shape"] or ())

    @property
    def old_sides(self) -> Shape | None:
        return tuple(self.variable["chunk_shape"] or ()) or None

    @property
    def has_gaps(self) -> bool:
        if self.old_sides is None:
            return not self.stored_bytes
        return self.stored_chunks < math.prod(_chunking.counts(self.shape, self.old_sides))

    @property
    def chunks(self) -> int:
        """At most so many will be stored."""
        if self.sides is None or self.sides == self.old_sides:
            return self.stored_chunks
        # An old chunk that is off the new grid touches one more along each axis.
        touched = math.prod(
            n + 1 for n in _chunking.counts(self.old_sides or self.shape, self.sides)
        )
        return min(
            self.stored_chunks * touched, math.prod(_chunking.counts(self.shape, self.sides))
        )

    def blocks(self, source: Catalog) -> Iterator[tuple[slice, ...]]:
        """They cover all that was written, and each fits in memory."""
        if not self.stored_bytes:
            return iter(())
        shape, ones = self.shape, (1,) * len(self.shape)
        size = _OBJECT_BYTES if self.has_objects else self.variable["element_bytes"]
        old, new = self.old_sides or (*ones[1:], *shape[-1:]), self.sides or ones
        sides = _chunking.block_shape(shape, old, ones if self.has_objects else new, size)
        written = None
        if self.has_gaps:
            library = source.library()
            with library.guard(f"the chunk index of {quoted(self.path)}"):
                written = [one[3] for one in _describe.chunks_of(library, library.get(self.path))]
        return _chunking.blocks(shape, sides, old, written)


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
    given = {}
    for name, sides in chunks.items():
        path, kind = source.resolve("/", name) or (name, None)
        if kind != "dataset":
            raise ValueError(f"{source.url} has no dataset {name!r}{hint(name, paths)}")
        given[source.library().path_of(source.library().get(path).id) or path] = sides
    return given


def _plan(source: Catalog, path: str, size: int | None, given: Sequence[int] | None) -> Plan:
    library, own = source.library(), source.variable(path)
    with library.guard(f"dataset {quoted(path)}"):
        dataset = library.get(path)
        dtype = None if own["dtype"] is None else dataset.dtype
        is_elsewhere = own["obstacle"] in (_describe.VIRTUAL, _describe.EXTERNAL)
        stored = 0 if is_elsewhere else dataset.id.get_storage_size()
        count = dataset.id.get_num_chunks() if dataset.chunks else int(stored > 0)
        filters = {number for number, *_ in _describe.filters_of(dataset)}
        old, most = dataset.chunks, dataset.maxshape
    has_objects, is_ours = dtype is not None and dtype.hasobject, not own["obstacle"]
    can_rechunk = is_ours or (
        dtype is not None
        and not is_elsewhere
        and filters <= _REAPPLIED
        and not _describe.missing_filter(library, path)
    )
    shape, sides, element = own["shape"] or [], old, own["element_bytes"]
    if given is not None:
        if not can_rechunk:
            raise ValueError(f"{quoted(path)} cannot be rechunked, since it has {own['obstacle']}")
        sides = _checked(path, given, shape, most, element)
    elif old and can_rechunk and not has_objects and stored:
        good = _chunking.GOOD_BYTES if size is None else range(size // 2 + 1, size + 1)
        is_whole = _chunking.counts(shape, old) == (1,) * len(old)
        if (now := math.prod(old) * element) not in good and not (is_whole and now < good.stop):
            sides = _chunking.scaled(old, shape, (size or _chunking.TARGET_BYTES) // element)
    extent = tuple(limit or length for limit, length in zip(most or (), shape, strict=True))
    plan = Plan(path, own, "object", sides, has_objects, stored, count, extent)
    if is_ours and sides:
        plan.route = "chunks" if sides == old else "encode"
    elif sides != old or (has_objects and not is_elsewhere):
        # libhdf5's own copy would lose references, and variable-length fill values.
        plan.route = "values"
    if given is None and not has_objects and plan.slots > max(_MOST_EMPTY_SLOTS, 16 * count):
        plan.route, plan.sides = "object", old
    elif plan.route != "object" and plan.slots > max(_MOST_SLOTS, 16 * count):
        raise ValueError(
            f"{quoted(path)} may grow to {extent}, and would need an index of {plan.slots:,} "
            "chunks; give it larger ones"
        )
    return plan


def _checked(
    path: str, given: Sequence[int], shape: list[int], most: Sequence[int | None], element: int
) -> Shape:
    """-1 is the whole axis. A side is cut to the length that its axis can have."""
    if len(given) != len(shape) or not shape or not all(n == -1 or n >= 1 for n in given):
        raise ValueError(f"chunks of {tuple(given)} do not fit {quoted(path)}, of {tuple(shape)}")
    sides = tuple(
        max(length if side == -1 else int(side) if limit is None else min(int(side), limit), 1)
        for side, length, limit in zip(given, shape, most, strict=True)
    )
    if math.prod(sides) * element > _MOST_CHUNK_BYTES:
        raise ValueError(f"chunks of {sides} for {quoted(path)} would be larger than 1 GiB")
    return sides
