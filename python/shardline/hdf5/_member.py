"""What groups and datasets share: a name and attributes."""

from collections.abc import Iterator, Mapping
from typing import Any

from shardline.hdf5._catalog import Catalog
from shardline.hdf5._table import quoted


class Member:
    """As it is, a named datatype."""

    def __init__(self, catalog: Catalog, name: str, path: str) -> None:
        # `path` is where `name` leads, through any soft links.
        self._catalog, self._name, self._path = catalog, name, path

    @property
    def name(self) -> str:
        """Its path from the root."""
        return self._name

    @property
    def attrs(self) -> Mapping[str, Any]:
        """Its attributes, as h5py gives them. A reference is a path, and an empty one is None."""
        return _Attributes(self._catalog, self._path)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Member) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[Catalog, str]:
        return self._catalog, self._path

    def __repr__(self) -> str:
        return f"<HDF5 type {quoted(self._name)}>"


class _Attributes(Mapping[str, Any]):
    def __init__(self, catalog: Catalog, path: str) -> None:
        self._catalog, self._path = catalog, path
        self._names = catalog.attribute_names(path)

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            raise KeyError(f"{quoted(self._path)} has no attribute {name!r}")
        return self._catalog.attribute(self._path, name)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"<attributes {list(self._names)}>"
