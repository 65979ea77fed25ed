"""Opens one of a loader's sources as what it is."""

import posixpath
import re
from collections.abc import Sequence
from typing import Any

from shardline import _native
from shardline._dataset import Dataset
from shardline._field import Output
from shardline._iterables import Stream
from shardline._remote import Remote
from shardline._shards import Shards
from shardline._sources import Expanded
from shardline._subsets import Columns, Opened

_HDF5_NAME = re.compile(r"\.(h5(ad)?|hdf5?|he5|nc4?|nxs|mat|dmrpp)$", re.IGNORECASE)


def open_source(
    source: Dataset | Stream | list[Any],
    outputs: Sequence[Output],
    index: bool | str | None,
    remote: Remote,
    wants_arrays: bool,
) -> Opened:
    if isinstance(source, Dataset):
        return source._opened
    if isinstance(source, Stream):
        return source
    is_open = source and all(isinstance(one, Columns) for one in source)
    files = source if is_open else Expanded(source, remote)
    if isinstance(files, Expanded) and not _is_hdf5(files, wants_arrays):
        return Shards(files, index)
    from shardline.hdf5._rows import for_loader  # Most programs never need it.

    return for_loader(files, outputs, remote)


def _is_hdf5(sources: Expanded, wants_arrays: bool) -> bool:
    """Looking into a remote file costs a request, so there must be some sign of it."""
    name = sources.first_name.partition("?")[0]
    if "://" in name and not (
        _HDF5_NAME.search(name)
        or (wants_arrays and not _native.format_in(posixpath.basename(name)))
    ):
        return False
    return _native.is_hdf5(sources.native)
