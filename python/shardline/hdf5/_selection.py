"""A NumPy index as indices for each axis, and what is left to do after reading those."""

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

# A start, a step and a count, or the indices themselves.
Axis = tuple[int, int, int] | np.ndarray[Any, Any]


def count_of(axis: Axis) -> int:
    return axis[2] if isinstance(axis, tuple) else len(axis)


def as_axes(spans: list[tuple[int, int]]) -> list[Axis]:
    return [(start, 1, end - start) for start, end in spans]


class Selection:
    def __init__(self, key: Any, shape: tuple[int, ...]) -> None:
        items, self._fields = _split(key)
        taken = sum(_axes_taken(item) for item in items)
        ellipses = sum(item is Ellipsis for item in items)
        if taken > len(shape) or ellipses > 1:
            raise IndexError(f"too many indices for a dataset of shape {shape}")
        self.is_scalar = not ellipses
        self.axes: list[Axis] = []
        # What NumPy would index the block that is read with.
        self._rest: list[Any] = []
        self._shape: list[int] = []
        for item in items + [...] * (1 - ellipses):
            if item is Ellipsis:
                for _ in range(len(shape) - taken):
                    self._add(slice(None), shape)
                self._rest += [...] * (len(shape) == taken)  # It still parts two arrays.
            elif item is None:
                self._rest.append(None)
                self._shape.append(1)
            elif isinstance(item, np.ndarray) and item.dtype == bool:
                if item.shape != shape[len(self.axes) :][: item.ndim]:
                    raise IndexError(f"a mask of shape {item.shape} does not fit shape {shape}")
                for indices in item.nonzero():
                    self._add(indices, shape)
            else:
                self._add(item, shape)
        self._settle_arrays()

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(map(count_of, self.axes))

    @property
    def shape(self) -> tuple[int, ...] | None:
        """That of the result, if it is the block with no element moved."""
        return tuple(self._shape) if self._is_in_place and self._fields is None else None

    def finish(self, block: "NDArray[Any]") -> "NDArray[Any]":
        """`block` has one more axis for each of an array type's."""
        extra = block.shape[len(self.axes) :]
        if self._is_in_place:
            block = block.reshape((*self._shape, *extra))
        else:
            block = block[(*self._rest, *[slice(None)] * len(extra))]
        return block if self._fields is None else block[self._fields]

    def _add(self, item: Any, shape: tuple[int, ...]) -> None:
        length = shape[len(self.axes)]
        if isinstance(item, slice):
            indices = range(length)[item]
            step = indices.step if len(indices) > 1 else 1
            self.axes.append((max(indices.start, 0), step, len(indices)))
            self._rest.append(slice(None))
            self._shape.append(len(indices))
            return
        is_array = isinstance(item, np.ndarray)
        for end in (item,) if not is_array else (item.min(), item.max()) if item.size else ():
            if not -length <= int(end) < length:
                raise IndexError(
                    f"index {end} is out of range for axis {len(self.axes)} of length {length}"
                )
        if is_array:
            self.axes.append((item.astype(np.int64).ravel() % (length or 1)).view(np.uint64))
            self._rest.append(np.arange(item.size).reshape(item.shape))
            self._shape.extend(item.shape)
        else:
            self.axes.append((item % length, 1, 1))
            self._rest.append(0)

    def _settle_arrays(self) -> None:
        """Several arrays pick points, so each axis reads its distinct indices."""
        arrays = [n for n, item in enumerate(self._rest) if isinstance(item, np.ndarray)]
        picks = [n for n, item in enumerate(self._rest) if isinstance(item, np.ndarray | int)]
        is_together = not arrays or picks[-1] - picks[0] < len(picks)
        self._is_in_place = len(arrays) < 2 and is_together
        if len(arrays) > 1:
            lists = [n for n, axis in enumerate(self.axes) if not isinstance(axis, tuple)]
            for at, number in zip(arrays, lists, strict=True):
                self.axes[number], inverse = np.unique(self.axes[number], return_inverse=True)
                self._rest[at] = inverse.reshape(self._rest[at].shape)


def _split(key: Any) -> tuple[list[Any], str | list[str] | None]:
    """The indices, and the fields of a compound type that are named."""
    items = key if isinstance(key, tuple) else (key,)
    if isinstance(key, list) and key and all(isinstance(name, str) for name in key):
        return [], key
    names = [item for item in items if isinstance(item, str)]
    indices = [_index(item) for item in items if not isinstance(item, str)]
    return indices, names[0] if len(names) == 1 else names or None


def _index(item: Any) -> Any:
    if item is None or item is Ellipsis or isinstance(item, slice):
        return item
    if type(item) is int:
        return item
    array = np.asarray(item)
    if array.ndim == 0 and array.dtype.kind in "iu":
        return operator.index(array)
    if array.ndim and (array.dtype.kind in "biu" or not array.size):
        return array
    raise IndexError(f"an index is an integer, slice, ..., None, list or mask, not {item!r:.60}")


def _axes_taken(item: Any) -> int:
    if isinstance(item, np.ndarray) and item.dtype == bool:
        return item.ndim
    return item is not None and item is not Ellipsis
