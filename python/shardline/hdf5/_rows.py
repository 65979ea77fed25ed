"""The rows of datasets as samples."""

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex, cast

from shardline import _native
from shardline._errors import DataError
from shardline._fields._field import Output
from shardline._options import name_bytes
from shardline._sources import _dataset
from shardline._sources._names import Expanded, Sources, listed
from shardline._sources._remote import RETRIES, TIMEOUT, CacheDir, Remote, StorageOptions
from shardline._sources._subsets import Reopened
from shardline._suggest import suggests_keywords
from shardline.hdf5._catalog import Catalog
from shardline.hdf5._dataset import Dataset
from shardline.hdf5._file import File, Group
from shardline.hdf5._netcdf import Packing, full_shapes, packing
from shardline.hdf5._options import CHUNK_CACHE_SIZE, Allow, Options, Table
from shardline.hdf5._table import quoted

_FILES_AT_ONCE = 16


class Rows(_dataset.Dataset):
    """A `shardline.Dataset` in which each row of some equally long HDF5 datasets is a sample.

    A `Loader` takes HDF5 files as they are; this is for `select`, `split`, `column` and the
    options of `open`. `rows[i]` is a dict of each dataset's row.

    Args:
        sources: Files as for `read_tar`, whose rows follow each other; or open files or groups.
        names: The datasets' paths, which are the fields' names.
        decode_cf: True applies each file's own `scale_factor`, `add_offset` and `_Unsigned`, and
            makes NaN of `_FillValue` and `missing_value`, as xarray does. False gives the stored
            numbers. By default a packed variable is an error.
        table: With the other options, as for `open`. Open files keep their own.
    """

    _opened: Reopened

    @suggests_keywords
    def __init__(
        self,
        sources: Sources | Group | Iterable[Group],
        names: str | Iterable[str],
        *,
        decode_cf: bool | None = None,
        table: Table = "auto",
        allow: Allow = (),
        chunk_cache_size: int = CHUNK_CACHE_SIZE,
        storage_options: StorageOptions = None,
        timeout: float = TIMEOUT,
        retries: int = RETRIES,
        cache_dir: CacheDir = None,
        cache_size: int | None = None,
    ) -> None:
        if not isinstance(decode_cf, bool | None):
            raise TypeError(f"decode_cf must be True or False, not {decode_cf!r}")
        remote = Remote(storage_options, timeout, retries, cache_dir, cache_size)
        options = Options.checked(remote, table, allow, chunk_cache_size)
        # A group has `read`, and so counts as one source.
        given: list[Any] = listed(cast(Sources, sources))
        is_open = given and all(isinstance(one, Group) for one in given)
        files = given if is_open else options.expand(given).each()
        columns = [[name] for name in ([names] if isinstance(names, str) else names)]
        self._opened = Reopened(
            functools.partial(_open, files, options, decode_cf, columns, []),
            [] if is_open else files,
        )

    def __getitems__(self, indices: Sequence[SupportsIndex]) -> list[Any]:
        names, numbers = self._opened.names, [operator.index(index) for index in indices]
        rows = self._opened.data.values(numbers, [name_bytes(name) for name in names])
        return [dict(zip(names, row, strict=True)) for row in rows]


def for_loader(
    source: Expanded | Sequence[Group], outputs: Sequence[Output], remote: Remote
) -> Reopened:
    """The rows of the datasets that `outputs` name."""
    required, optional = list[list[str]](), list[list[str]]()
    for output in (own for whole in outputs for own in whole.readers()):
        names = [name.decode(errors="surrogateescape") for name in output.sources]
        (required if output.fallback == "none" else optional).extend([names] if names else [])
    files = source.each() if isinstance(source, Expanded) else source
    options = Options(remote) if isinstance(source, Expanded) else source[0]._catalog.options
    return Reopened(functools.partial(_open, files, options, None, required, optional))


def _open(
    files: Sequence[Expanded | Group],
    options: Options,
    decode_cf: bool | None,
    required: list[list[str]],
    optional: list[list[str]],
    is_again: bool,
) -> tuple[_native.Data, list[str]]:
    """Each column has alternatives, of which the first file decides."""

    def opened(file: Expanded | Group) -> Group:
        return file if isinstance(file, Group) else File(Catalog(file, options, None))

    first = opened(files[0])
    found = [next((n for n in names if n in first), names[0]) for names in required]
    for names in optional:
        found += [name for name in names if name in first][:1]
    chosen = list(dict.fromkeys(found))
    arrays = [_arrays(first, chosen, decode_cf)]
    _native.in_order(
        lambda file: _arrays(opened(file), chosen, decode_cf),
        files[1:],
        _FILES_AT_ONCE,
        arrays.append,
    )
    encoded = [*map(name_bytes, chosen)]
    return _native.open_hdf5_rows(encoded, arrays, options.cache_bytes, decode_cf), chosen


def _arrays(
    group: Group, names: list[str], decode_cf: bool | None
) -> list[tuple[_native.Hdf5Array, Packing]]:
    file, members = group._catalog, [_dataset_in(group, name) for name in names]
    paths, arrays = [own._path for own in members], [own._rows() for own in members]
    if decode_cf is False:
        return [(array, Packing()) for array in arrays]
    for number, shape in enumerate(full_shapes(file, paths) if decode_cf else []):
        if tuple(shape) != members[number].shape:
            arrays[number] = arrays[number].extended(shape)
    packings = (packing(file, path, is_asked=bool(decode_cf)) for path in paths)
    return list(zip(arrays, packings, strict=True))


def _dataset_in(group: Group, name: str) -> Dataset:
    url = group._catalog.url
    try:
        member = group[name]
    except KeyError as error:
        raise DataError(error.args[0], url) from None
    if not isinstance(member, Dataset):
        raise DataError(f"{url}: {quoted(member.name)} is not a dataset", url)
    return member
