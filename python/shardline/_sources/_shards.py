"""Opened shards, in a form that another process can open again."""

from collections.abc import Iterable
from typing import Any

from shardline import _native
from shardline._errors import DataError
from shardline._sources._names import Expanded
from shardline._sources._subsets import Opened


class Shards(Opened):
    """A data set, or with `ids` a subset of one. It pickles as its files, not their contents."""

    def __init__(
        self, sources: Expanded, index: bool | str | None, *, accepts_corruption: bool | None = None
    ) -> None:
        """Corruption that indexing finds is settled now if `accepts_corruption` is given."""
        self.sources = sources
        self._whole = self.data = _native.Data(sources.native, index)
        # A copy in another process must be of the same kind, and repeats no notice.
        self._index = (index or True) if self.data.is_indexed() else False
        self._is_settled = accepts_corruption is not None
        if accepts_corruption is not None:
            self._whole = self.data = self._whole.settled(accepts_corruption, quiet=False)

    def files(self) -> list[Expanded | None]:
        return [self.sources]

    def __getstate__(self) -> tuple[Any, ...]:
        fingerprint = self._whole.fingerprint() if self._is_settled else None
        return self.sources, self._index, self._ids, fingerprint

    def __setstate__(self, state: Iterable[Any]) -> None:
        self.sources, self._index, self._ids, fingerprint = state
        self._whole = _native.Data(self.sources.native, self._index)
        self._is_settled = fingerprint is not None
        if self._is_settled:
            if self._whole.fingerprint() != fingerprint:
                raise DataError("the shards have changed since this Dataset was pickled")
            self._whole = self._whole.settled(True, quiet=True)
        self._adopt(self._whole)
