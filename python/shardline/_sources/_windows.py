"""Runs of neighbouring samples, as samples."""

import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np

from shardline import _native
from shardline._fields._field import Field
from shardline._sources._dataset import Dataset
from shardline._sources._subsets import Opened

if TYPE_CHECKING:
    from shardline._sources._names import Expanded


class _Opened(Opened):
    def __init__(
        self, rows: Opened, geometry: tuple[int, int, int], ids: _native.Ids | None = None
    ) -> None:
        self._rows, self.geometry, self._ids = rows, geometry, ids
        self._adopt(rows.data.windows(*geometry))

    def files(self) -> "list[Expanded | None]":
        return self._rows.files()

    def rows_of(self, number: int) -> range:
        first, (size, _, dilation) = self._whole.first_row(self.in_whole(number)), self.geometry
        return range(first, first + size * dilation, dilation)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Opened, (self._rows, self.geometry, self._ids)


class Windows(Dataset):
    _opened: _Opened

    def __init__(self, rows: Dataset, **geometry: int) -> None:
        for name, number in geometry.items():
            if not isinstance(number, SupportsIndex):
                raise TypeError(f"{name} must be an integer, not {number!r}")
            if not 1 <= number < 2**31:
                raise ValueError(f"{name} must be from 1 to 2**31 - 1, not {number}")
        size, step, dilation = map(operator.index, geometry.values())
        self._rows, self._window, self._on_error = rows, size, rows._on_error
        self._opened = _Opened(rows._opened, (size, step, dilation))
        self._overlaps = step <= (size - 1) * dilation
        vars(self).update({n: getattr(rows, n) for n in ("classes", "names") if hasattr(rows, n)})

    def __getitems__(self, indices: Sequence[SupportsIndex]) -> list[Any]:
        numbers = range(len(self))
        return [
            _stacked(self._rows.__getitems__(self._opened.rows_of(numbers[n]))) for n in indices
        ]

    def __repr__(self) -> str:
        return f"<Dataset of {len(self):,} windows of {self._window}>"

    def _check_fields(self, fields: Iterable[Field]) -> None:
        self._rows._check_fields(fields)


def _stacked(rows: list[Any]) -> Any:
    """Numbers and arrays of one shape become an array, and other values a list."""
    if not isinstance(rows[0], dict):
        return rows
    window = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        values = [row.get(name) for row in rows]
        is_numbers = all(
            isinstance(own, int | float | np.number | np.bool_ | np.ndarray) for own in values
        )
        is_even = is_numbers and len({*map(np.shape, values)}) == 1
        window[name] = (
            values[0] if name in ("__key__", "__url__") else np.stack(values) if is_even else values
        )
    return window
