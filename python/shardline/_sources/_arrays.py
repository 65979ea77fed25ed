"""The rows of arrays as samples."""

import mmap
import operator
from collections.abc import Mapping, Sequence
from typing import Any, SupportsIndex

import numpy as np

from shardline import _native
from shardline._objects import as_array, is_numeric, simplify
from shardline._options import name_bytes
from shardline._sources._dataset import Dataset
from shardline._sources._subsets import Reopened


class Arrays(Dataset):
    """A `Dataset` in which each row of some equally long arrays is a sample, and each a field.

    Arrays of numbers, memory maps and strided views included, are not copied, and must not be
    changed while a loader runs. Other columns may hold strings, encoded images, or arrays of uneven
    length. None counts as missing. `data[i]` is a dict of each column's row.

    Args:
        table: A DataFrame, a structured array, or a dict of columns.
        columns: More columns, by name.
    """

    def __init__(self, table: Any = None, /, **columns: Any) -> None:
        named = {**_columns_of(table), **columns}
        self._columns = _Columns({name: _column(name, one) for name, one in named.items()})
        self._opened = Reopened(self._columns)

    def __getitems__(self, indices: Sequence[SupportsIndex]) -> list[Any]:
        numbers, columns = range(len(self)), self._columns.by_name.items()
        rows = (self._opened.in_whole(numbers[operator.index(index)]) for index in indices)
        return [{name: column[row] for name, column in columns} for row in rows]


class _Columns:
    def __init__(self, by_name: dict[str, Any]) -> None:
        self.by_name = by_name

    def __call__(self, is_again: bool) -> tuple[_native.Data, list[str]]:
        columns = [
            (name_bytes(name), column if isinstance(column, list) else _view(column))
            for name, column in self.by_name.items()
        ]
        return _native.open_arrays(columns, simplify), []

    def __getstate__(self) -> dict[str, Any]:
        return {"by_name": {name: _for_pickle(column) for name, column in self.by_name.items()}}


def _view(array: Any) -> tuple[Any, str, tuple[int, ...], tuple[int, ...], int]:
    """The bytes that hold its elements, its dtype, shape and strides, and its offset in those."""
    array = np.asarray(array, array.dtype.newbyteorder("="))
    if not (array.ndim and array.size):
        return np.empty(0, np.uint8), array.dtype.name, array.shape, array.strides, 0
    spans = [(length - 1) * by for length, by in zip(array.shape, array.strides, strict=True)]
    lowest = array[tuple(slice(-1, None) if span < 0 else slice(1) for span in spans)]
    first, size = lowest.reshape(1).view(np.uint8), sum(map(abs, spans)) + array.itemsize
    memory = np.lib.stride_tricks.as_strided(first, (size,), (1,), writeable=False)
    return memory, array.dtype.name, array.shape, array.strides, -sum(min(own, 0) for own in spans)


class _Reduced:
    def __init__(self, *reduced: Any) -> None:
        self._reduced = reduced

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced


def _for_pickle(column: Any) -> Any:
    """A memory map as its file, and a sliding view as its memory, where NumPy would copy rows."""
    if isinstance(column, list):
        return column
    is_whole = isinstance(column, np.memmap) and isinstance(column.base, mmap.mmap)
    if is_whole and column.filename and column.mode != "c" and column.flags.c_contiguous:
        return _Reduced(
            np.memmap, (column.filename, column.dtype, "r", column.offset, column.shape)
        )
    memory, _, shape, strides, offset = _view(column)
    if memory.size < column.nbytes:
        return _Reduced(
            np.ndarray, (shape, column.dtype.newbyteorder("="), memory, offset, strides)
        )
    return column


def _columns_of(table: Any) -> dict[str, Any]:
    if table is None:
        return {}
    if isinstance(table, Mapping):
        return {str(name): column for name, column in table.items()}
    names = getattr(table, "column_names", None) or getattr(table, "columns", None)
    names = table.dtype.names if isinstance(table, np.ndarray) else names
    if names is None:
        raise TypeError(
            "table must be a DataFrame or a dict; arrays need names, as in sl.Arrays(x=x, y=y)"
        )
    if len(set(names)) < len(names):
        raise ValueError(f"two columns have the same name: {list(names)}")
    return {str(name): table[name] for name in names}


def _column(name: str, given: Any) -> Any:
    """An array of numbers, or a list."""
    if isinstance(given, str | bytes) or not hasattr(given, "__len__"):
        raise TypeError(f"{name!r} must be an array or a list, with a row for each sample")
    if isinstance(given, list | tuple):
        kinds = set(map(type, given))
        return np.array(given) if kinds == {int, float} else list(given)
    if hasattr(given, "isna") and not is_numeric(getattr(given, "dtype", None)):
        if given.ndim == 1:
            # pandas marks a missing string with NaN, and would make floats of integers with gaps.
            return given.astype(object).where(given.notna(), None).tolist()
        given = given.to_numpy()
    if isinstance(given, np.ma.MaskedArray):
        raise TypeError(f"{name!r} is a masked array; pass {name}.filled(...) or {name}.tolist()")
    array = given if isinstance(given, np.memmap) else as_array(given)
    if array.dtype.kind in "mMV" and not is_numeric(array.dtype):
        raise TypeError(f"{name!r} has dtype {array.dtype}; make numbers or strings of it")
    return array if is_numeric(array.dtype) else array.tolist()
