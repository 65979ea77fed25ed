"""h5py over the core's cached reads. It follows no link and opens no other file."""

import contextlib
import io
import math
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from shardline import _native
from shardline._errors import DataError, Error
from shardline._options import name_bytes
from shardline.hdf5._attributes import Unreadable
from shardline.hdf5._selection import Axis, count_of
from shardline.hdf5._table import Kind, Link, join, quoted

# libhdf5 takes about 6 KB for each chunk of a selection.
_MAX_CHUNKS = 4096


def import_h5py() -> Any:
    """None if it is not installed."""
    try:
        import h5py
    except ImportError:
        return None
    return h5py if h5py.version.version_tuple[:2] >= (3, 13) else None


def require_h5py(why: str) -> Any:
    if (h5py := import_h5py()) is None:
        raise Error(f"{why}, which needs h5py 3.13 or newer: pip install h5py")
    return h5py


class Reads(io.RawIOBase):
    """A file object for h5py."""

    def __init__(self, native: _native.Hdf5File, size: int) -> None:
        self._native, self._size, self._at = native, size, 0
        # libhdf5 would turn it into an error of its own.
        self.failure: BaseException | None = None
        # The start and end of each read, if it is a list.
        self.log: list[tuple[int, int]] | None = None

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._native.read(self._at, len(buffer), True)
        except BaseException as error:
            self.failure = error
            raise
        if self.log is not None:
            self.log.append((self._at, self._at + len(data)))
        memoryview(buffer).cast("B")[: len(data)] = data
        self._at += len(data)
        return len(data)


class Library:
    """Paths that it is given hold only hard links."""

    def __init__(self, h5py: Any, url: str, reads: Reads | None, file: Any = None) -> None:
        """It opens `reads`, or else takes `file`."""
        self.h5py, self.url, self._reads = h5py, url, reads
        with self.guard("its metadata"):
            self.file = h5py.File(reads, "r") if file is None else file
        # At exit too, since libhdf5 would otherwise call the file object after Python has gone.
        self.close = weakref.finalize(self, self.file.close)
        self._paths: dict[Any, str] | None = None

    @contextlib.contextmanager
    def guard(self, what: str) -> Iterator[None]:
        """Makes a `DataError` of what h5py raises."""
        try:
            yield
        except (Error, MemoryError):
            raise
        except Exception as error:
            if self._reads is not None and (failure := self._reads.failure):
                self._reads.failure = None
                raise failure from None
            cause = _native.printable(str(error).encode(errors="replace").decode())
            message = f"{self.url}: {what} cannot be read: {cause}"
            raise DataError(message, self.url) from error

    def get(self, path: str) -> Any:
        return self.file[name_bytes(path)]

    def members(self, group: str) -> list[str]:
        with self.guard(f"group {quoted(group)}"):
            return [_text(name) for name in self.get(group).id]

    def kind(self, group: str, name: str) -> Kind | None:
        h5py = self.h5py
        with self.guard(quoted(join(group, name))):
            parent, own = self.get(group).id, name_bytes(name)
            if b"\0" in own or not parent.links.exists(own):
                return None
            link = parent.links.get_info(own).type
            if link == h5py.h5l.TYPE_SOFT:
                return Link(_text(parent.links.get_val(own)))
            if link != h5py.h5l.TYPE_HARD:
                file, target = parent.links.get_val(own)
                return Link(_text(target), _text(file))
            kind = h5py.h5g.get_objinfo(parent, own).type
            if kind == h5py.h5g.GROUP:
                return "group"
            return "dataset" if kind == h5py.h5g.DATASET else "type"

    def identity(self, object_id: Any) -> Any:
        return self.h5py.h5g.get_objinfo(object_id).objno

    def walk(self, top: str = "/") -> Iterator[tuple[str, Kind]]:
        """Each path, a group before its members. An object's second name is a link to its first."""
        first: dict[Any, str] = {}
        waiting: list[tuple[str, Kind]] = [(top, "group")]
        while waiting:
            path, kind = waiting.pop()
            if not isinstance(kind, Link):
                with self.guard(quoted(path)):
                    identity = self.h5py.h5g.get_objinfo(self.file.id, name_bytes(path)).objno
                if first.setdefault(identity, path) != path:
                    kind = Link(first[identity], is_hard=True)
            yield path, kind
            if kind == "group":
                for name in reversed(self.members(path)):
                    if "/" in name or not (own := self.kind(path, name)):
                        raise DataError(f"{self.url}: group {quoted(path)} is corrupt", self.url)
                    waiting.append((join(path, name), own))

    def path_of(self, object_id: Any) -> str | None:
        if self._paths is None:
            paths = (path for path, kind in self.walk() if not isinstance(kind, Link))
            self._paths = {self.identity(self.get(path).id): path for path in paths}
        return self._paths.get(self.identity(object_id))

    def target_of(self, reference: Any) -> str | None:
        """None if it is null, or if its object is gone."""
        try:
            target = self.h5py.h5r.dereference(reference, self.file.id) if reference else None
        except (KeyError, ValueError, RuntimeError):
            if self._reads is not None and self._reads.failure:
                raise
            return None
        return None if target is None else self.path_of(target)

    def attribute_names(self, path: str) -> list[str]:
        with self.guard(f"the attributes of {quoted(path)}"):
            return [_text(name) for name in self.get(path).attrs]

    def attribute(self, path: str, name: str) -> Any:
        with self.guard(f"attribute {quoted(name)} of {quoted(path)}"):
            attributes = self.get(path).attrs
            try:
                _ = attributes.get_id(name_bytes(name)).dtype
            except (TypeError, ValueError) as error:
                return Unreadable(str(error))
            value = attributes[name_bytes(name)]
            is_empty = isinstance(value, self.h5py.Empty)
            return None if is_empty else with_references(self.h5py, value, self.target_of)

    def read(self, path: str, axes: list[Axis]) -> "np.ndarray[Any, Any]":
        """All combinations of the indices, which h5py wants rising, and in at most one list."""
        with self.guard(f"dataset {quoted(path)}"):
            dataset, counts = self.get(path), [*map(count_of, axes)]
            if 0 in counts:
                return np.empty(counts, dataset.dtype)
            if split := halves(axes, dataset.chunks):
                parts = [self.read(path, own) for own in split[1:]]
                return np.concatenate(parts, split[0], dtype=parts[0].dtype)
            key: list[Any] = []
            orders: list[Any] = []
            for axis in axes:
                if isinstance(axis, tuple):
                    start, step, count = axis
                    low, high = sorted((start, start + step * (count - 1)))
                    key.append(slice(low, high + 1, abs(step)))
                    orders.append(slice(None, None, 1 if step > 0 else -1))
                elif all(isinstance(item, slice) for item in key):
                    rising, order = np.unique(axis.astype(np.int64), return_inverse=True)
                    key.append(rising)
                    orders.append(order)
                else:
                    key.append(slice(int(axis.min()), int(axis.max()) + 1))
                    orders.append((axis - axis.min()).astype(np.int64))
            block = dataset[tuple(key) or ...]
            if not isinstance(block, np.ndarray) or (not key and block.dtype != dataset.dtype.base):
                item, block = block, np.empty((), dataset.dtype)
                block[()] = item
            for number, order in enumerate(orders):
                block = block[(*[slice(None)] * number, order)]
            return with_references(self.h5py, block, self.target_of)  # type: ignore[no-any-return]


def halves(
    axes: list[Axis], sides: tuple[int, ...] | None
) -> tuple[int, list[Axis], list[Axis]] | None:
    """An axis, and the selection cut in two along it, if it has too many chunks for one call."""

    def chunks_along(axis: Axis, side: int) -> int:
        if isinstance(axis, tuple):
            return min(axis[2], abs(axis[1]) * axis[2] // side + 1)
        return len(axis) if axis is first_list else int(axis.max() - axis.min()) // side + 1

    first_list = next((axis for axis in axes if not isinstance(axis, tuple)), None)
    counts = [*map(chunks_along, axes, sides or ())]
    if math.prod(counts) <= _MAX_CHUNKS:
        return None
    own = axes[at := counts.index(max(counts))]
    half, parts = count_of(own) // 2, list[Axis]()
    if isinstance(own, tuple):
        start, step, count = own
        parts += [(start, step, half), (start + step * half, step, count - half)]
    else:
        parts += [own[:half], own[half:]]
    return at, [*axes[:at], parts[0], *axes[at + 1 :]], [*axes[:at], parts[1], *axes[at + 1 :]]


def _text(name: str | bytes) -> str:
    return name if isinstance(name, str) else name.decode(errors="surrogateescape")


def has_references(dtype: "np.dtype[Any]") -> bool:
    marks: Any = dtype.base.metadata or {}
    if isinstance(inner := marks.get("vlen"), np.dtype):
        return has_references(inner)
    return "ref" in marks or any(has_references(dtype.base[n]) for n in dtype.base.names or ())


def with_references(h5py: Any, value: Any, change: Callable[[Any], Any]) -> Any:
    """Puts what `change` makes of each reference in its place."""

    def changed(value: Any) -> Any:
        if isinstance(value, h5py.Reference):
            return change(value)
        if not (isinstance(value, np.ndarray | np.void) and value.dtype.hasobject):
            return value
        array = np.array(value)
        for name in array.dtype.names or ():
            array[name] = changed(array[name])
        for index in () if array.dtype.names else np.ndindex(array.shape):
            array[index] = changed(array[index])
        return array if isinstance(value, np.ndarray) else array[()]

    is_array = isinstance(value, np.ndarray | np.void)
    # One vlen element, given alone, has lost the mark of its type.
    if is_array and value.dtype.metadata and not has_references(value.dtype):
        return value
    return changed(value)
