"""What an open file holds: from its stored table where that tells, and otherwise from h5py."""

import contextlib
import json
import threading
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from shardline import _native
from shardline._errors import DataError, Error, warn_of_corruption
from shardline._sources._names import Expanded
from shardline.hdf5 import _attributes, _describe
from shardline.hdf5._library import Library, Reads, import_h5py, require_h5py
from shardline.hdf5._options import Options
from shardline.hdf5._selection import Axis
from shardline.hdf5._table import (
    Attribute,
    Kind,
    Link,
    Variable,
    dtype_from_json,
    escaped,
    join,
    quoted,
    unescaped,
)

# As in libhdf5.
_MAX_LINKS = 16


class _Node(NamedTuple):
    """An entry of the stored table, which the core knows by its number."""

    number: int
    kind: Kind
    variable: Any
    attributes: list[Attribute]


class Catalog:
    def __init__(
        self, source: Expanded, options: Options, threads: int | None, *, may_fall_back: bool = True
    ) -> None:
        self.source, self.options, self.threads = source, options, threads
        self.native = _native.Hdf5File(
            source.native, options.table, options.allowed, options.cache_bytes
        )
        known = json.loads(self.native.describe())
        self.url: str = known["url"]
        self.size: int = known["size"]
        self.user_block: int = known["user_block"]
        self._is_remote: bool = known["is_remote"]
        # Where the stored table is from. It is empty if there is none.
        self.origin: dict[str, Any] = known["origin"] or {}
        if self.origin.get("is_current") is False:
            cause = "the file does not have its chunks where the table says"
            if not (may_fall_back and options.table is True and import_h5py()):
                raise self._mismatch(cause)
            message = f"{self.url}: its DMR++ table is refused, and h5py is asked: {cause}"
            warn_of_corruption(DataError(message, self.url))
            self.origin, known["nodes"] = {}, []
        self._is_sealed = self.origin.get("is_sealed", False)
        self._nodes: dict[str, _Node] = {}
        self._members: dict[str, list[str]] = {}
        for number, node in enumerate(known["nodes"]):
            self._add(number, node)
        self.reads = Reads(self.native, self.size)
        self._library: Library | None = None
        self._arrays: dict[str, _native.Hdf5Array | str] = {}
        self._variables: dict[str, Variable] = {}
        self._attributes: dict[str, dict[str, Any]] = {}
        self._opening = threading.Lock()
        self._is_closed = False

    def _add(self, number: int, node: dict[str, Any]) -> None:
        if (path := unescaped(node["path"])) in self._nodes:
            raise DataError(f"{self.url}: its table has {quoted(path)} twice", self.url)
        [(kind, details)] = node["kind"].items()
        if kind == "link":
            file = details["file"] and unescaped(details["file"])
            kind = Link(unescaped(details["target"]), file, details["is_hard"])
        self._nodes[path] = _Node(number, kind, details, node["attributes"])
        group, _, name = path.rpartition("/")
        self._members.setdefault(group or "/", []).extend([name] if name else [])

    def __reduce__(self) -> tuple[Any, ...]:
        return Catalog, (self.source, self.options, self.threads)

    def close(self) -> None:
        self._is_closed = True
        self.native.clear_cache()
        if self._library is not None:
            self._library.close()

    def check_open(self) -> None:
        if self._is_closed:
            raise ValueError(f"{self.url} has been closed")

    def library(self, why: str = "it has no stored table") -> Library:
        self.check_open()
        with self._opening:
            if self._library is None:
                self._library = Library(require_h5py(f"{self.url}: {why}"), self.url, self.reads)
            return self._library

    def members(self, group: str) -> list[str]:
        if group in self._nodes:
            return self._members.get(group, [])
        return self.library().members(group)

    def datasets(self, group: str) -> Iterator[str]:
        if group not in self._nodes:
            return (path for path, kind in self.library().walk(group) if kind == "dataset")
        return self._stored_datasets(group)

    def _stored_datasets(self, top: str) -> Iterator[str]:
        """As `Library.walk` finds them: each object once, and through hard links only."""
        seen, waiting = set[str](), [(top, top)]
        while waiting:
            name, path = waiting.pop()
            kind = self._nodes[path].kind
            path = kind.target if isinstance(kind, Link) and kind.is_hard else path
            if path in self._nodes and path not in seen:
                seen.add(path)
                yield from [name] if self._nodes[path].kind == "dataset" else []
                below = reversed(self._members.get(path, []))
                waiting += [(join(name, one), join(path, one)) for one in below]

    def resolve(self, group: str, name: str, *, in_table: bool = True) -> tuple[str, Kind] | None:
        """Follows soft links, to a path without any. It ends at a link that leads out."""
        path, waiting, links = group, [name], 0
        kind: Kind = "group"
        while waiting:
            name = waiting.pop()
            if "/" in name:
                path, kind = ("/", "group") if name.startswith("/") else (path, kind)
                waiting.extend(reversed(name.split("/")))
            elif name not in ("", "."):
                found = self._kind(path, name, in_table) if kind == "group" else None
                if found is None or (isinstance(found, Link) and links == _MAX_LINKS):
                    return None
                if not isinstance(found, Link):
                    path, kind = join(path, name), found
                elif found.file is None:
                    waiting.append(found.target)
                    links += 1
                else:
                    return join(path, name), found
        return path, kind

    def _kind(self, group: str, name: str, in_table: bool) -> Kind | None:
        if in_table and join(group, name) in self._nodes:
            return self._nodes[join(group, name)].kind
        if in_table and group in self._nodes:
            # Other tools leave out of their tables what they cannot describe.
            if self._is_sealed or not import_h5py():
                return None
            if self.resolve("/", group, in_table=False) != (group, "group"):
                return None
        return self.library().kind(group, name)

    def attribute_names(self, path: str) -> Mapping[str, Any]:
        """Each with its entry in the stored table, if there is one."""
        if path not in self._attributes:
            self._attributes[path] = (
                {unescaped(one["name"]): one for one in self._nodes[path].attributes}
                if path in self._nodes
                else dict.fromkeys(self.library().attribute_names(path))
            )
        return self._attributes[path]

    def attribute(self, path: str, name: str) -> Any:
        what = f"attribute {quoted(name)} of {quoted(path)}"
        if path in self._nodes:
            with self.reading_table(what):
                value = _attributes.decode(self.attribute_names(path)[name])
        else:
            value = self.library().attribute(path, name)
        if isinstance(value, _attributes.Unreadable):
            raise Error(f"{self.url}: {what} has a type that NumPy lacks")
        return value

    @contextlib.contextmanager
    def reading_table(self, what: str) -> Iterator[None]:
        try:
            yield
        except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError) as error:
            cause = f"its table does not describe {what} soundly; pass table=False to use h5py"
            raise DataError(f"{self.url}: {cause}", self.url) from error

    def variable(self, path: str) -> Variable:
        if path not in self._variables:
            if path not in self._nodes:
                own = _describe.variable(self.library(), path)
            else:
                own = self._nodes[path].variable
                if own["obstacle"] and not self._is_sealed and import_h5py():
                    own = _describe.variable(self.library(), self._in_file(path))
            self._variables[path] = own
        return self._variables[path]

    def array(self, path: str) -> _native.Hdf5Array | str:
        """The core's reader of a dataset, or else what keeps the core from reading it."""
        self.check_open()
        if path not in self._arrays:
            # Threads must share one, or they would not share its cached chunks.
            self._arrays.setdefault(path, self._new_array(path, self.variable(path)))
        return self._arrays[path]

    def rows(self, path: str) -> _native.Hdf5Array | str:
        """Like `array`, and for values of variable length too."""
        if not isinstance(array := self.array(path), str) or "variable-length" not in array:
            return array
        library, real = self.library(), self._in_file(path)
        own = _describe.as_references(library, real, _describe.variable(library, real))
        return self._array_from_library(real, own) if own else array

    def _new_array(self, path: str, own: Variable) -> _native.Hdf5Array | str:
        if own["obstacle"]:
            return own["obstacle"]
        if path not in self._nodes or self._nodes[path].variable is not own:
            return self._array_from_library(self._in_file(path), own)
        self._compare_with_file(path, array := self.native.stored_array(self._nodes[path].number))
        return array

    def _array_from_library(self, path: str, own: Variable) -> _native.Hdf5Array | str:
        whole = _describe.placed(self.library(), path, own)
        return whole["obstacle"] or self.native.array(escaped(path), json.dumps(whole))

    def _compare_with_file(self, path: str, array: _native.Hdf5Array) -> None:
        """Another tool's table has no seal. A remote file is asked only if nothing else tells."""
        has_checksum = {"deflate", "fletcher32", "zstd"} & set(self.variable(path)["filters"])
        is_likely = has_checksum or self.origin["is_current"]
        if self._is_sealed or (self._is_remote and is_likely) or not import_h5py():
            return
        real = self._in_file(path)
        theirs = _describe.variable(self.library(), real)
        own = self._array_from_library(real, theirs)
        if isinstance(own, str):
            return
        with self.reading_table(f"the type of {quoted(path)}"):
            ours, true = (dtype_from_json(one["dtype"]) for one in (self.variable(path), theirs))
        # DAP4 has only bytes for booleans and characters.
        is_same_type = ours == true or (ours.itemsize == 1 and true.kind in "bS")
        if not (is_same_type and array.agrees_with(own)):
            raise self._mismatch(f"dataset {quoted(path)} is stored in another way")

    def _in_file(self, path: str) -> str:
        """Where h5py has a dataset that the table names."""
        if path not in self._nodes:
            return path
        real, kind = self.resolve("/", path, in_table=False) or (path, None)
        if kind != "dataset":
            raise self._mismatch(f"the file has no dataset {quoted(path)}")
        return real

    def _mismatch(self, cause: str) -> DataError:
        return DataError(
            f"{self.url}: the DMR++ table does not match its file: {cause}"
            + _native.term(
                "; pass table=False to read the file through h5py, or make its table anew", ""
            ),
            self.url,
        )

    def read_through_library(
        self, path: str, obstacle: str, axes: list[Axis]
    ) -> "np.ndarray[Any, Any]":
        why = f"dataset {quoted(path)} has {_native.printable(obstacle)}"
        library, real = self.library(why), self._in_file(path)
        own = _describe.variable(library, real)
        if own["shape"] != self.variable(path)["shape"]:
            raise self._mismatch(f"dataset {quoted(path)} has another shape")
        if own["obstacle"] in _describe.ELSEWHERE:
            raise Error(f"{self.url}: dataset {quoted(path)} has {own['obstacle']}; use h5py")
        if own["dtype"] is None:
            raise Error(f"{self.url}: {why}")
        if missing := _describe.missing_filter(library, real):
            advice = "which libhdf5 lacks here; `pip install hdf5plugin` has the common ones"
            raise Error(f"{self.url}: dataset {quoted(path)} has the filter {missing}, {advice}")
        return library.read(real, axes)
