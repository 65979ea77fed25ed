"""Opened data, and its subsets, in a form that another process can open again."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from shardline import _native
from shardline._errors import DataError

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from shardline._sources._names import Expanded

Opener = Callable[[bool], tuple[_native.Data, list[str]]]


class Columns:
    """A source whose samples are made of the columns that the fields name: an HDF5 group."""


class Opened:
    """`data` is all that was opened, or the samples `_ids` of it."""

    data: _native.Data
    _whole: _native.Data
    _ids: _native.Ids | None = None

    def select(self, chosen: "NDArray[Any]") -> Self:
        """`chosen` is a mask or uint64, and counts within this subset."""
        subset = object.__new__(type(self))
        vars(subset).update(vars(self), _ids=_native.Ids(chosen, self._ids))
        subset._adopt(self._whole)
        return subset

    def files(self) -> "list[Expanded | None]":
        """The shards that its samples lie in. `None` stands for any other place."""
        return [None]

    def in_whole(self, number: int) -> int:
        return number if self._ids is None else self._ids.get(number)

    def _adopt(self, whole: _native.Data) -> None:
        self._whole = whole
        self.data = whole if self._ids is None else whole.select(self._ids)


class Reopened(Opened):
    """It pickles as its opener, which is told whether the user has had its notices already."""

    def __init__(self, opener: Opener) -> None:
        self._opener = opener
        whole, self.names = opener(False)
        self._adopt(whole)

    def __getstate__(self) -> tuple[Any, ...]:
        return self._opener, self._ids, self._whole.fingerprint()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._opener, self._ids, fingerprint = state
        whole, self.names = self._opener(True)
        if whole.fingerprint() != fingerprint:
            raise DataError("the data has changed since this Dataset was pickled")
        self._adopt(whole)


class Joined(Opened):
    """Several, end to end."""

    def __init__(self, parts: list[Opened], ids: _native.Ids | None = None) -> None:
        self._parts, self._ids = parts, ids
        self._adopt(_native.Data.concat([part.data for part in parts]))

    def files(self) -> "list[Expanded | None]":
        return [own for part in self._parts for own in part.files()]

    def __reduce__(self) -> tuple[Any, ...]:
        return Joined, (self._parts, self._ids)
