"""A sampler's lists of indices, between their being taken and their batches being given."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator

from shardline.torch._drop_in._folders import Folders


class Lists:
    """A sampler may draw random numbers as it ends, which decides its next order.

    So the last of its `count` lists is not taken early for the sake of reading ahead.
    """

    def __init__(self, folders: Folders, lists: Iterator[Iterable[int]], count: int | None) -> None:
        self._folders, self._lists, self._count = folders, lists, count
        # Each is a list's ids, or what was raised in its place.
        self._pending: deque[list[int] | Exception] = deque()
        self._given = 0

    def take(self, ahead: int) -> bool:
        """Whether there are so many that have not been given, after taking those that lack."""
        while len(self._pending) < ahead:
            try:
                self._pending.append(self._folders.ids_of(next(self._lists)))
            except StopIteration:
                return False
            except Exception as error:
                self._pending.append(error)
        return True

    def peek(self) -> list[int] | None:
        """The next ids, unless something else comes next."""
        upcoming = self._pending[0] if self.take(1) else None
        return upcoming if isinstance(upcoming, list) and upcoming else None

    def pop(self) -> list[int]:
        if not self.take(1):
            raise StopIteration
        self._given += 1
        if isinstance(ids := self._pending.popleft(), Exception):
            raise ids
        return ids

    def ahead(self) -> Iterator[list[int]]:
        """The upcoming ids, for as long as the native loader can have them."""
        for number in itertools.count(self._given):
            place = number - self._given
            is_held_back = self._count in (number, number + 1) and place >= len(self._pending)
            ids = None if is_held_back or not self.take(place + 1) else self._pending[place]
            if not isinstance(ids, list) or not ids:
                return
            yield ids
