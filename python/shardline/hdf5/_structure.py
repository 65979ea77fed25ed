"""Copies a file's groups, links, types, attributes and empty datasets, in their order."""

import uuid
from collections.abc import Mapping
from typing import Any

import numpy as np

from shardline._errors import Error
from shardline._options import name_bytes
from shardline.hdf5._describe import filters_of
from shardline.hdf5._library import Library, with_references
from shardline.hdf5._plan import Plan
from shardline.hdf5._table import Link, quoted

# libhdf5's flag for giving a copied dataset a named type that is there already. h5py lacks it.
_MERGE_TYPES = 0x40


class Structure:
    def __init__(self, source: Library, target: Any, plans: Mapping[str, Plan]) -> None:
        self._source, self._h5py, self._target, self._plans = source, source.h5py, target, plans
        self._types: dict[Any, Any] = {}

    def copy(self, *, is_rehearsal: bool) -> None:
        """A rehearsal makes the same metadata, and leaves out the datasets' values."""
        entries = list(self._source.walk())
        # A dataset may come before its named type, which waits in this group for its turn.
        waiting = uuid.uuid4().hex
        if types := [path for path, kind in entries if kind == "type"]:
            group = self._target.create_group(waiting)
            for number, path in enumerate(types):
                own = self._source.get(path).id
                self._types[self._source.identity(own)] = copy = own.copy()
                copy.commit(group.id, b"%d" % number)
        for path, kind in entries[1:]:
            name, properties = name_bytes(path), self._link_properties(path)
            if isinstance(kind, Link):
                self._link(name, kind, properties)
            elif kind == "type":
                self._link(name, Link(f"{waiting}/{types.index(path)}", is_hard=True), properties)
            elif kind == "group":
                own = order_of(self._h5py, self._source.get(path), self._h5py.h5p.GROUP_CREATE)
                self._h5py.h5g.create(self._target.id, name, properties, own)
            else:
                self._dataset(self._plans[path], properties, is_rehearsal)
        if types:
            del self._target[waiting]
        for path, kind in entries:
            for key in [] if isinstance(kind, Link) else self._source.attribute_names(path):
                self._attribute(path, key)

    def _link(self, name: bytes, link: Link, properties: Any) -> None:
        links, target = self._target.id.links, name_bytes(link.target)
        if link.is_hard:
            links.create_hard(name, self._target.id, target, properties)
        elif link.file is None:
            links.create_soft(name, target, properties)
        else:
            links.create_external(name, name_bytes(link.file), target, properties)

    def _link_properties(self, path: str) -> Any:
        properties = self._h5py.h5p.create(self._h5py.h5p.LINK_CREATE)
        properties.set_char_encoding(self._source.file.id.links.get_info(name_bytes(path)).cset)
        return properties

    def _type(self, own: Any) -> Any:
        named = self._types.get(self._source.identity(own)) if own.committed() else None
        return own.copy() if named is None else named

    def _dataset(self, plan: Plan, link_properties: Any, is_rehearsal: bool) -> None:
        h5py, name, old = self._h5py, name_bytes(plan.path), self._source.get(plan.path).id
        properties = old.get_create_plist()
        is_small = not plan.stored_bytes or properties.get_layout() == h5py.h5d.COMPACT
        if plan.core.route == "object" and (is_small or not is_rehearsal):
            how = h5py.h5p.create(h5py.h5p.OBJECT_COPY)
            how.set_copy_object(h5py.h5o.COPY_WITHOUT_ATTR_FLAG | _MERGE_TYPES)
            h5py.h5o.copy(self._source.file.id, name, self._target.id, name, how, link_properties)
            return
        if sides := plan.core.new_sides:
            properties.set_chunk(tuple(sides))
        if properties.get_layout() != h5py.h5d.COMPACT:
            properties.set_alloc_time(h5py.h5d.ALLOC_TIME_DEFAULT)
        properties.set_obj_track_times(False)
        filters = filters_of(self._source.get(plan.path))
        if not all(h5py.h5z.filter_avail(number) for number, *_ in filters):
            # libhdf5 takes a filter that it lacks only as an optional one.
            properties.remove_filter(0)
            for number, flags, settings, _ in filters:
                optional = not h5py.h5z.filter_avail(number)
                properties.set_filter(number, flags | optional * h5py.h5z.FLAG_OPTIONAL, settings)
        kind = self._type(old.get_type())
        h5py.h5d.create(self._target.id, name, kind, old.get_space(), properties, link_properties)

    def _attribute(self, path: str, name: str) -> None:
        h5py, what = self._h5py, f"attribute {quoted(name)} of {quoted(path)}"
        with self._source.guard(what):
            old = h5py.h5a.open(self._source.get(path).id, name_bytes(name))
            kind, space, values = old.get_type(), old.get_space(), None
            try:
                dtype = old.dtype
            except (TypeError, ValueError):
                dtype = None
                if any(map(kind.detect_class, (h5py.h5t.VLEN, h5py.h5t.REFERENCE))):
                    raise Error(f"{self._source.url}: h5py cannot copy {what}") from None
            # Bytes go over as they are, unless they are addresses in the file.
            is_converted = dtype is not None and dtype.hasobject
            in_memory = h5py.h5t.py_create(dtype) if is_converted else kind
            if old.shape is not None:
                values = np.zeros(old.shape, dtype if is_converted else f"V{kind.get_size()}")
                old.read(values, mtype=in_memory)
        owner = self._target[name_bytes(path)].id
        new = h5py.h5a.create(owner, name_bytes(name), self._type(kind), space)
        if values is not None and values.size:
            new.write(self.translated(values), mtype=in_memory)

    def translated(self, values: Any) -> Any:
        """With references into the copy."""
        return with_references(self._h5py, values, self._reference)

    def _reference(self, old: Any) -> Any:
        h5r, target = self._h5py.h5r, self._target.id
        if (path := self._source.target_of(old)) is None:
            return type(old)()
        if not isinstance(old, h5r.RegionReference):
            return h5r.create(target, name_bytes(path), h5r.OBJECT)
        region = h5r.get_region(old, self._source.file.id)
        return h5r.create(target, name_bytes(path), h5r.DATASET_REGION, region)


def order_of(h5py: Any, group: Any, kind: Any) -> Any:
    """Creation properties of `kind` that keep the order of links and attributes if `group` does."""
    old, new = group.id.get_create_plist(), h5py.h5p.create(kind)
    new.set_link_creation_order(old.get_link_creation_order())
    new.set_attr_creation_order(old.get_attr_creation_order())
    new.set_obj_track_times(False)
    return new
