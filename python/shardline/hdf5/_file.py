"""Files and their groups."""

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from shardline import _native
from shardline._errors import Error
from shardline._sources._names import Source
from shardline._sources._remote import RETRIES, TIMEOUT, CacheDir, Remote, StorageOptions
from shardline._sources._subsets import Columns
from shardline._suggest import hint, suggests_keywords
from shardline.hdf5._catalog import Catalog
from shardline.hdf5._dataset import Dataset
from shardline.hdf5._member import Member
from shardline.hdf5._options import CHUNK_CACHE_SIZE, Allow, Options, Table
from shardline.hdf5._table import Link, join, quoted

_READS_AT_ONCE = 32


class Group(Member, Columns, Mapping[str, Any]):
    """Datasets and groups by name or path. As a `Loader`'s source, it gives its datasets' rows."""

    def __getitem__(self, name: str) -> Any:
        if not isinstance(name, str):
            raise TypeError(f"a group's members are named by strings, not {type(name).__name__}")
        catalog, whole = self._catalog, name if name.startswith("/") else join(self.name, name)
        catalog.check_open()
        if (found := catalog.resolve(self._path, name)) is None:
            group, _, last = name.rpartition("/")
            path, kind = catalog.resolve(self._path, group or name[: name.startswith("/")]) or "??"
            members = catalog.members(path) if kind == "group" else []
            advice = "; it is a link that leads nowhere" if last in members else hint(last, members)
            raise KeyError(f"{catalog.url} has no {whole!r}{advice}")
        path, kind = found
        if isinstance(kind, Link):
            raise Error(
                f"{catalog.url}: {quoted(path)} is an external link, to {quoted(kind.target)} in "
                f"{quoted(kind.file or '')}; open that file if you trust it"
            )
        return {"group": Group, "dataset": Dataset, "type": Member}[kind](catalog, whole, path)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._catalog.resolve(self._path, name) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self._catalog.members(self._path))

    def __len__(self) -> int:
        return len(self._catalog.members(self._path))

    def __bool__(self) -> bool:
        return True

    def datasets(self) -> dict[str, Dataset]:
        """All datasets in and below it, by their paths from here. No link is followed."""
        start = len(join(self._path, ""))
        return {path[start:]: self[path[start:]] for path in self._catalog.datasets(self._path)}

    def read(self, selections: Mapping[str, Any] | Iterable[str]) -> dict[str, Any]:
        """Several datasets at once, whole or each by its index, so that their requests overlap."""
        if not isinstance(selections, Mapping):
            selections = dict.fromkeys(
                [selections] if isinstance(selections, str) else selections, ...
            )
        datasets = {name: self[name] for name in selections}
        for name in (name for name, one in datasets.items() if not isinstance(one, Dataset)):
            raise TypeError(f"{name!r} is not a dataset")
        arrays: list[Any] = []
        _native.in_order(
            lambda name: datasets[name][selections[name]], datasets, _READS_AT_ONCE, arrays.append
        )
        return dict(zip(datasets, arrays, strict=True))

    def __repr__(self) -> str:
        return f"<HDF5 group {quoted(self.name)} in {self._catalog.url!r}>"


class File(Group):
    """The root group of a file, from `open`. It can be pickled, and shared by threads."""

    def __init__(self, catalog: Catalog, *details: object, **options: object) -> None:
        if not isinstance(catalog, Catalog):
            raise TypeError("use shardline.hdf5.open(source) to open a file")
        if not catalog.origin:
            catalog.library()  # So that a file that h5py cannot read fails now.
        super().__init__(catalog, "/", "/")

    def stats(self) -> dict[str, int]:
        """`chunks_decoded` counts the chunks that have passed through filters so far."""
        return {"chunks_decoded": self._catalog.native.chunks_decoded()}

    def close(self) -> None:
        """Free the chunk cache. Arrays already read stay valid."""
        self._catalog.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<HDF5 file {self._catalog.url!r}>"


@suggests_keywords
def open(
    source: Source,
    *,
    threads: int | None = None,
    table: Table = "auto",
    allow: Allow = (),
    chunk_cache_size: int = CHUNK_CACHE_SIZE,
    storage_options: StorageOptions = None,
    timeout: float = TIMEOUT,
    retries: int = RETRIES,
    cache_dir: CacheDir = None,
    cache_size: int | None = None,
) -> File:
    """Open an HDF5 or netCDF-4 file for reading.

    Args:
        source: A path, URL, pipe or file object; or the file's `.dmrpp`.
        threads: How many decode chunks; by default one for each core.
        table: Where the chunks' places come from. "auto" looks in the file, then for
            `NAME.dmrpp`, and then asks h5py. False always asks h5py. Or a DMR++ file's path or URL.
        allow: URLs and folders under which a DMR++ table may name other files.
        chunk_cache_size: The most bytes of decoded chunks that are kept.
        storage_options: With `timeout`, `retries`, `cache_dir` and `cache_size`, for URLs, as for
            `read_tar`.
    """
    remote = Remote(storage_options, timeout, retries, cache_dir, cache_size)
    options = Options.checked(remote, table, allow, chunk_cache_size)
    return File(Catalog(options.one_file(source), options, checked_threads(threads)))


def checked_threads(threads: int | None) -> int | None:
    if threads is not None and not 1 <= operator.index(threads) <= 4096:
        raise ValueError(f"threads must be from 1 to 4096, not {threads}")
    return threads
