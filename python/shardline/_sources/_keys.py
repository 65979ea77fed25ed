"""The numbers of samples, by their keys."""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from shardline import _native
from shardline._options import name_bytes
from shardline._sources._subsets import Opened


class KeyIndex:
    """It holds hashes. A record is found by its `__key__` feature, or by its file and offset."""

    def __init__(self, data: _native.Data) -> None:
        keys, identities = data.key_hashes()
        self._count = len(keys)
        self._all = np.concatenate([keys, identities]) if len(identities) else keys
        self._order: Any = None

    def _places(self, keys: Sequence[str]) -> tuple[Any, Any]:
        """Where the hashes of each key begin and end, in sorted order."""
        if self._order is None:
            self._order = np.argsort(self._all, kind="stable")
        hashes = _native.hash_keys([name_bytes(key) for key in keys])
        first = np.searchsorted(self._all, hashes, "left", self._order)
        return first, np.searchsorted(self._all, hashes, "right", self._order)

    def has(self, key: str) -> bool:
        first, end = self._places([key])
        return bool(end[0] > first[0])

    def find(self, keys: Sequence[str]) -> Any:
        first, end = self._places(keys)
        if len(absent := np.flatnonzero(first == end)):
            others = f", nor {len(absent) - 1:,} of the other keys" if len(absent) > 1 else ""
            raise KeyError(f"no sample has the key {keys[absent[0]]!r}{others}")
        for place in np.flatnonzero(end - first > 1).tolist():
            numbers = np.unique(self._order[first[place] : end[place]] % self._count).tolist()
            if len(numbers) > 1:
                raise ValueError(
                    f"{len(numbers)} samples have the key {keys[place]!r}, such as {numbers[0]} "
                    f"and {numbers[1]}; choose by number, as with column(sl.Key())"
                )
        return self._order[first] % max(self._count, 1)


_known: "weakref.WeakKeyDictionary[Opened, KeyIndex]" = weakref.WeakKeyDictionary()


def index_of(opened: Opened) -> KeyIndex:
    """The first call reads every sample's key."""
    if (index := _known.get(opened)) is None:
        index = _known[opened] = KeyIndex(opened.data)
    return index
