"""Opened data, and its subsets, in a form that another process can open again."""

from collections.abc import Callable, Sequence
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

    def folders(self) -> list[str]:
        """Those in which any new file may become a sample."""
        return []

    def in_whole(self, number: int) -> int:
        return number if self._ids is None else self._ids.get(number)

    def _adopt(self, whole: _native.Data) -> None:
        self._whole = whole
        self.data = whole if self._ids is None else whole.select(self._ids)


class Reopened(Opened):
    """It pickles as its opener, which is told whether the user has had its notices already."""

    def __init__(
        self, opener: Opener, files: "Sequence[Expanded]" = (), folders: Sequence[str] = ()
    ) -> None:
        self._opener, self._places = opener, (list(files), list(folders))
        whole, self.names = opener(False)
        self._adopt(whole)

    def files(self) -> "list[Expanded | None]":
        # Its options, too, decide what the samples are.
        return [*self._places[0], None]

    def folders(self) -> list[str]:
        return self._places[1]

    def __getstate__(self) -> tuple[Any, ...]:
        return self._opener, self._places, self._ids, self._whole.fingerprint()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._opener, self._places, self._ids, fingerprint = state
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

    def folders(self) -> list[str]:
        return [own for part in self._parts for own in part.folders()]

    def __reduce__(self) -> tuple[Any, ...]:
        return Joined, (self._parts, self._ids)
