"""The rows of arrays as samples."""

import mmap
import operator
from collections.abc import Mapping, Sequence
from typing import Any, SupportsIndex

import numpy as np

from shardline import _native
from shardline._objects import as_array, dense, is_numeric, simplify
from shardline._options import name_bytes
from shardline._sources._dataset import Dataset
from shardline._sources._subsets import Reopened


class Arrays(Dataset):
    """A `Dataset` in which each row of some equally long arrays is a sample, and each a field.

    C-ordered arrays of numbers, such as memory maps, are not copied, and must not be changed while
    a loader runs. Other columns may hold strings, encoded images, or arrays of uneven length. None
    counts as missing. `data[i]` is a dict of each column's row.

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
            (name_bytes(name), column if isinstance(column, list) else dense(column))
            for name, column in self.by_name.items()
        ]
        return _native.open_arrays(columns, simplify), []

    def __getstate__(self) -> dict[str, Any]:
        return {"by_name": {name: _Mapped.of(column) for name, column in self.by_name.items()}}


class _Mapped:
    """Pickles a memory map as its file, where NumPy would pickle its contents."""

    def __init__(self, array: Any) -> None:
        self._array = array

    @staticmethod
    def of(column: Any) -> Any:
        is_whole = isinstance(column, np.memmap) and isinstance(column.base, mmap.mmap)
        is_as_stored = is_whole and column.filename and column.mode != "c"
        return _Mapped(column) if is_as_stored and column.flags.c_contiguous else column

    def __reduce__(self) -> tuple[Any, ...]:
        array = self._array
        return np.memmap, (array.filename, array.dtype, "r", array.offset, array.shape)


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
