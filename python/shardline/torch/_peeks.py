"""Tells a peek from a loop where DataLoader workers read the data set.

Workers read ahead, so only the DataLoader's iterator in the main process knows how many batches
were asked for. It tells its data set nothing, so it is found on the stack when it starts a worker.
"""

import functools
import os
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from shardline import _callers

_STARTS_WORKERS = (
    "_MultiProcessingDataLoaderIter.__init__",
    "_StatefulMultiProcessingDataLoaderIter.__init__",
)

if TYPE_CHECKING:
    _Iterator = Any
else:
    _Iterator = object


def watch() -> None:
    """If a DataLoader is starting a worker for one of our data sets, follows its loops."""
    iterator = _callers.find("dataloader", *_STARTS_WORKERS)
    if iterator is None or isinstance(iterator, _Watched):
        return
    # A subclass with its own __iter__ may run any number of our loops in one of its own.
    method = getattr(type(iterator._dataset), "__iter__", None)
    if getattr(method, "__module__", None) != "shardline.torch._iterable_dataset":
        return
    base: type = type(iterator)
    iterator.__class__, iterator._dataset._is_watched = _watched(base), True
    iterator._loaded_state = _callers.find("dataloader", *_STARTS_WORKERS, name="next_iter_state")


class _Watched(_Iterator):  # type: ignore[misc]
    """Takes a loop's epochs when its second batch is asked for."""

    _loaded_state: dict[str, Any] | None
    _is_peek: bool
    _take_epochs: Callable[[], None]

    def _reset(self, loader: Any, first_iter: bool = False, **options: Any) -> None:
        if not first_iter and self._is_peek and (self._loaded_state or self._dataset._loaded):
            # Persistent workers have read past the loaded state, which new ones get again.
            self._shutdown_workers()
            loader._iterator = loader._get_iterator()
            return
        state = self._loaded_state = self._loaded_state if first_iter else None
        self._data_loader = weakref.ref(loader)
        self._take_epochs, self._is_peek = self._dataset._start_trial(), True
        # StatefulDataLoader replays these by itself.
        self._received = -state["_steps_since_snapshot"] if state else 0
        super()._reset(loader, first_iter, **options)
        if state and state["_iterator_finished"]:  # It goes straight on to the next loop.
            self._end_peek()

    @property
    def _finished(self) -> bool:
        """StatefulDataLoader asks this when it has just forgotten the state that it gave us."""
        if self._is_peek:
            self._offer_state(self._loaded_state)
        return self._has_finished

    @_finished.setter
    def _finished(self, value: bool) -> None:
        self._has_finished = value

    def __next__(self) -> Any:
        if not self._is_peek:
            return super().__next__()
        if self._received > 0:
            self._end_peek()
        try:
            batch = super().__next__()
        except StopIteration:
            self._end_peek()
            raise
        self._received += 1
        # A trainer that counts the steps asks no further.
        if self._received == 1 and self._num_yielded >= self._dataset._steps() > 0:
            self._end_peek()
        return batch

    def _end_peek(self) -> None:
        self._is_peek = False
        self._offer_state(None)
        self._take_epochs()

    def _offer_state(self, state: dict[str, Any] | None) -> None:
        """Sets what StatefulDataLoader's next iterator starts from."""
        loader = self._data_loader()
        if self._loaded_state and loader is not None and loader._iterator is self:
            loader.next_iter_state = state


@functools.cache
def _watched(base: type) -> type:
    return type(base.__name__, (_Watched, base), {})


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=watch)
