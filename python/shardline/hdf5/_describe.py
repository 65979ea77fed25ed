"""Makes a table's entries from what h5py knows."""

import base64
import contextlib
import ctypes
import importlib
import math
import operator
from typing import Any

import numpy as np

from shardline._errors import DataError
from shardline.hdf5 import _attributes
from shardline.hdf5._library import Library, has_references
from shardline.hdf5._table import Link, Placed, Variable, dtype_to_json, escaped, quoted

Shape = tuple[int, ...]

# By the numbers that the HDF Group has registered.
FILTERS = {1: "deflate", 2: "shuffle", 3: "fletcher32", 32000: "lzf", 32015: "zstd"}
_OTHER_FILTERS = {4: "szip", 5: "nbit", 6: "scaleoffset", 307: "bzip2", 32001: "blosc"}

_VIRTUAL = "a virtual layout, which takes its values from other datasets"
_EXTERNAL = "external storage, which keeps its values in other files"
ELSEWHERE = (_VIRTUAL, _EXTERNAL)
_STRINGS, _LISTS = "variable-length strings", "a variable-length type"
# What a dataset holds of such a value.
_REFERENCE_BYTES = 16
_PADDINGS = ("null_term", "null_pad", "space_pad")


def filters_of(dataset: Any) -> list[tuple[int, int, tuple[int, ...], bytes]]:
    """The number, flags, settings and name of each."""
    properties = dataset.id.get_create_plist()
    return [properties.get_filter(n) for n in range(properties.get_nfilters())]


def missing_filter(library: Library, path: str) -> str | None:
    """The name of one that libhdf5 lacks, even with hdf5plugin if that is installed."""
    with library.guard(f"dataset {quoted(path)}"):
        filters = filters_of(library.get(path))
    for number, _, _, name in filters:
        if not library.h5py.h5z.filter_avail(number):
            with contextlib.suppress(ImportError):
                importlib.import_module("hdf5plugin")
            if not library.h5py.h5z.filter_avail(number):
                return _filter_name(number, name)
    return None


def variable(library: Library, path: str) -> Variable:
    h5py = library.h5py
    with library.guard(f"dataset {quoted(path)}"):
        dataset = library.get(path)
        kind, properties = dataset.id.get_type(), dataset.id.get_create_plist()
        try:
            dtype = dataset.dtype
        except (TypeError, ValueError):
            dtype = None
        filters, size = filters_of(dataset), kind.get_size()
        names = [_filter_name(number, name) for number, _, _, name in filters]
        unknown = (
            f"the filter {name}"
            for name, (number, _, settings, _) in zip(names, filters, strict=True)
            if number not in FILTERS or (name == "shuffle" and settings[:1] != (size,))
        )
        obstacle = (
            (_VIRTUAL if properties.get_layout() == h5py.h5d.VIRTUAL else None)
            or (_EXTERNAL if properties.get_external_count() else None)
            or ("a null dataspace" if dataset.shape is None else None)
            or _type_obstacle(h5py, kind, dtype)
            or next(unknown, None)
        )
        is_string = kind.get_class() == h5py.h5t.STRING
        return {
            "dtype": None if dtype is None else dtype_to_json(dtype),
            "element_bytes": size,
            "shape": None if dataset.shape is None else list(dataset.shape),
            "chunk_shape": dataset.chunks and list(dataset.chunks),
            "filters": names,
            "fill": None if obstacle else _in_base64(_fill(h5py, dataset, properties)),
            "padding": _PADDINGS[kind.get_strpad()] if is_string else "null_pad",
            "obstacle": obstacle,
        }


def as_references(library: Library, path: str, own: Variable) -> Variable | None:
    """A list of strings or of rows of numbers, each of its own length, as the file holds it."""
    h5py = library.h5py
    with library.guard(f"dataset {quoted(path)}"):
        dataset = library.get(path)
        inner = h5py.check_vlen_dtype(dataset.dtype)
        is_plain = (
            own["obstacle"] in (_STRINGS, _LISTS)
            and dataset.ndim == 1
            and set(own["filters"]) <= set(FILTERS.values())
            and library.file.id.get_create_plist().get_sizes() == (8, 8)
            and dataset.id.get_create_plist().get_layout() != h5py.h5d.COMPACT
        )
    if not is_plain or not (inner in (str, bytes) or np.dtype(inner or object).kind in "biuf"):
        return None
    return own | {
        "dtype": "vlen:" + ("|S" if inner in (str, bytes) else np.dtype(inner).str),
        "element_bytes": _REFERENCE_BYTES,
        "fill": _in_base64(np.zeros(_REFERENCE_BYTES, "u1")),
        "padding": "null_pad",
        "obstacle": None,
    }


def placed(library: Library, path: str, own: Variable) -> Placed:
    """With the place of each chunk, unless only libhdf5 can read them."""
    result: Placed = {**own, "inline": None, "chunks": []}
    if own["obstacle"]:
        return result
    h5py = library.h5py
    with library.guard(f"the chunk index of {quoted(path)}"):
        dataset = library.get(path)
        if dataset.chunks:
            result["chunks"] = chunks_of(library, dataset)
            _mark_unfiltered_edges(h5py, dataset, result)
        elif dataset.id.get_create_plist().get_layout() == h5py.h5d.COMPACT:
            result["inline"] = _in_base64(dataset[...])
        elif size := min(dataset.id.get_storage_size(), dataset.size * own["element_bytes"]):
            result["chunks"] = [(dataset.id.get_offset(), size, 0, ())]
    return result


def chunks_of(library: Library, dataset: Any) -> list[tuple[int, int, int, tuple[int, ...]]]:
    is_relative = library.h5py.version.hdf5_version_tuple < (1, 14, 4)
    base, found = library.file.userblock_size * is_relative, list[Any]()
    dataset.id.chunk_iter(found.append)
    positions = _true_positions(library, dataset, [one.chunk_offset for one in found])
    return [
        (base + at, size, mask, position)
        for position, (_, mask, at, size) in zip(positions, found, strict=True)
    ]


def _true_positions(library: Library, dataset: Any, listed: list[Shape]) -> list[Shape]:
    """With one unlimited axis, the index of HDF5 1.10 counts chunks as if that axis came first.

    libhdf5 forgets this when it lists them, and puts them all in a row along that axis. h5py cannot
    tell the kind of index, so the last of such a row is looked up.
    """
    most, sides = dataset.maxshape, dataset.chunks
    axis = most.index(None) if most.count(None) == 1 else 0
    counts = [-(-length // side) for length, side in zip(most[:axis], sides, strict=False)]
    if math.prod(counts) <= 1 or not listed or any(any(one[:axis]) for one in listed):
        return listed

    def is_stored(position: Shape) -> bool:
        if any(map(operator.ge, position, dataset.shape)):
            return False
        try:
            with library.guard("a chunk"):
                return dataset.id.read_direct_chunk(position) is not None
        except DataError:
            return False

    def mended(position: Shape) -> Shape:
        place, before = position[axis] // sides[axis], list[int]()
        for count, side in zip(reversed(counts), reversed(sides[:axis]), strict=True):
            place, rest = divmod(place, count)
            before.insert(0, rest * side)
        return (*before, place * sides[axis], *position[axis + 1 :])

    if is_stored(last := max(listed)):
        return listed
    if not is_stored(mended(last)):
        raise ValueError(f"it lists a chunk at {last} that cannot be found")
    return [*map(mended, listed)]


def nodes(library: Library) -> list[dict[str, Any]]:
    """The whole table."""
    found = []
    for path, kind in library.walk():
        attributes, details = [], dict[str, Any]()
        if isinstance(kind, Link):
            file = kind.file and escaped(kind.file)
            details["link"] = Link(escaped(kind.target), file, kind.is_hard)._asdict()
        else:
            for key in library.attribute_names(path):
                attributes.append(_attributes.encode(key, library.attribute(path, key)))
            is_dataset = kind == "dataset"
            details[kind] = placed(library, path, variable(library, path)) if is_dataset else {}
        found.append({"path": escaped(path), "kind": details, "attributes": attributes})
    return found


def _filter_name(number: int, stored: bytes) -> str:
    word = "".join(filter(str.isalnum, stored.split(b" ")[0].decode("ascii", "ignore")))
    name = FILTERS.get(number) or _OTHER_FILTERS.get(number)
    return name or f"{word[:20].lower() or 'number'}-{number}"


def _type_obstacle(h5py: Any, kind: Any, dtype: "np.dtype[Any] | None") -> str | None:
    """None if the file holds each element just as NumPy does."""
    h5t, category = h5py.h5t, kind.get_class()
    if dtype is None:
        return "a type that NumPy lacks"
    if category == h5t.STRING:
        return _STRINGS if kind.is_variable_str() else None
    if dtype.hasobject:
        return "references" if has_references(dtype) else _LISTS
    if category == h5t.INTEGER:
        is_plain = kind.get_precision() == 8 * dtype.itemsize == 8 * kind.get_size()
    else:
        is_plain = _is_portable(dtype) and h5t.py_create(dtype, logical=True).equal(kind)
    if is_plain and not dtype.subdtype:
        return None
    names = {
        h5t.COMPOUND: "a compound type whose members need converting",
        h5t.ARRAY: "an array type",
        h5t.BITFIELD: "a bitfield type",
        h5t.OPAQUE: "a tagged opaque type",
    }
    return names.get(category, "a type of number that needs converting")


def _is_portable(dtype: "np.dtype[Any]") -> bool:
    """A long double means something else on each platform."""
    members = (_is_portable(dtype.base[name]) for name in dtype.base.names or ())
    return all(members) and dtype.base.itemsize <= {"f": 8, "c": 16}.get(dtype.base.kind, math.inf)


def _fill(h5py: Any, dataset: Any, properties: Any) -> Any:
    is_set = properties.fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED
    value = np.zeros((), dataset.dtype)
    if is_set and properties.get_fill_time() != h5py.h5d.FILL_TIME_NEVER:
        value[()] = dataset.fillvalue
    return value


def _in_base64(array: Any) -> str:
    return base64.b64encode(array.tobytes()).decode()


def _mark_unfiltered_edges(h5py: Any, dataset: Any, own: Placed) -> None:
    """An option stores chunks at the edge without filters, and their masks do not say so."""
    shape, sides = dataset.shape, dataset.chunks
    whole = math.prod(sides) * own["element_bytes"]
    suspects = [
        number
        for number, (_, size, _, position) in enumerate(own["chunks"] if own["filters"] else ())
        if size == whole and any(map(lambda at, side, end: at + side > end, position, sides, shape))
    ]
    if not suspects:
        return
    options, properties = ctypes.c_uint(), dataset.id.get_create_plist()
    try:  # h5py does not wrap this function.
        ask = ctypes.PyDLL(h5py.h5p.__file__).H5Pget_chunk_opts
        with h5py._objects.phil:
            is_known = ask(ctypes.c_int64(properties.id), ctypes.byref(options)) >= 0
    except (OSError, AttributeError):
        is_known = False
    if not is_known:
        own["obstacle"], own["chunks"] = "chunks at its edge that may be unfiltered", []
    elif options.value & 2:
        for number in suspects:
            offset, size, _, position = own["chunks"][number]
            own["chunks"][number] = (offset, size, (1 << len(own["filters"])) - 1, position)
