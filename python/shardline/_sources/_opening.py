"""Opens one of a loader's sources as what it is."""

from collections.abc import Sequence
from typing import Any

from shardline import _native
from shardline._fields._field import Output
from shardline._sources._dataset import Dataset
from shardline._sources._iterables import Stream
from shardline._sources._names import Expanded
from shardline._sources._remote import Remote
from shardline._sources._shards import Shards
from shardline._sources._subsets import Columns, Opened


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
    if isinstance(files, Expanded) and (
        _native.table_format(files.native) or not _native.is_hdf5(files.native, wants_arrays)
    ):
        return Shards(files, index)
    from shardline.hdf5._rows import for_loader  # Most programs never need it.

    return for_loader(files, outputs, remote)
