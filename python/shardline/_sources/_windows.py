"""Runs of neighbouring samples, as samples."""

from typing import TYPE_CHECKING, Any

import numpy as np

from shardline import _native
from shardline._sources._subsets import Opened

if TYPE_CHECKING:
    from shardline._sources._names import Expanded


class Windowed(Opened):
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
        return Windowed, (self._rows, self.geometry, self._ids)


def stacked(rows: list[Any]) -> Any:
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
