"""Page-locked memory and copies to a device.

The loader refills a buffer as soon as nothing refers to it, and a queued CUDA copy is no
reference. So everything here holds on to host memory until an event shows that it has been read.
"""

import dataclasses
import warnings
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from copy import copy as shallow_copy
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray

Batch = dict[str, Any]
T = TypeVar("T")


def each(kind: type[T], function: Callable[[T], Any], column: Any) -> Any:
    """A column with `function` applied to it, or to what it holds, where that is of this kind."""
    if isinstance(column, list | tuple):
        return getattr(column, "_make", type(column))(each(kind, function, item) for item in column)
    if isinstance(column, MutableMapping):
        changed = shallow_copy(column)
        changed.update({key: each(kind, function, item) for key, item in column.items()})
        return changed
    if dataclasses.is_dataclass(column) and not isinstance(column, type):
        copied = shallow_copy(column)
        for field in dataclasses.fields(column):
            object.__setattr__(
                copied, field.name, each(kind, function, getattr(column, field.name))
            )
        return copied
    return function(column) if isinstance(column, kind) else column


def one_ahead(items: Iterable[T]) -> Iterator[T]:
    """Takes each item before it gives the one before. An error keeps its place in the order."""
    taken: deque[T] = deque()
    try:
        for item in items:
            taken.append(item)
            if len(taken) == 2:
                yield taken.popleft()
    except Exception:
        yield from taken
        raise
    yield from taken


class PinnedMemory:
    """Page-locked buffers, kept from the pool while the user's own copies may be reading them."""

    def __init__(self) -> None:
        self._gpu: int | None = None
        self._returned: deque[NDArray[Any]] = deque()
        self._draining: deque[tuple[torch.cuda.Event, list[NDArray[Any]]]] = deque()

    def __reduce__(self) -> tuple[Any, ...]:
        return PinnedMemory, ()

    def choose_gpu(self, device: torch.device | None) -> None:
        """Called as a loop starts: before then, a launcher may yet fork or pick the device."""
        if not torch.cuda.is_available():
            warnings.warn("there is no CUDA device, so memory is not pinned", stacklevel=3)
        elif device is not None and device.type == "cuda" and device.index is not None:
            self._gpu = device.index
        else:
            self._gpu = torch.cuda.current_device()

    def allocate(self, size: int) -> NDArray[np.uint8]:
        if self._gpu is None:
            return torch.empty(size, dtype=torch.uint8, device="cpu").numpy()
        # A loader thread's current device is 0, where every rank would then create a context.
        with torch.cuda.device(self._gpu):
            return torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True).numpy()

    def lend(self, array: NDArray[Any]) -> NDArray[Any]:
        """A view whose memory comes back here, and not to the pool, once the user is done."""
        if self._gpu is None:
            return array
        view = array.view()
        weakref.finalize(view, self._returned.append, array)
        return view

    def reclaim(self) -> None:
        """Let go of the returned memory that the GPU's current stream has got past."""
        if returned := [self._returned.popleft() for _ in range(len(self._returned))]:
            self._draining.append((torch.cuda.current_stream(self._gpu).record_event(), returned))
        while self._draining and self._draining[0][0].query():  # type: ignore[no-untyped-call]
            self._draining.popleft()


class Copy(NamedTuple):
    batch: Batch
    done: torch.cuda.Event | None


class Transfer:
    """One loop's copies of the named columns to a device, finished in the order they started."""

    def __init__(self, device: torch.device, names: Iterable[str] | None) -> None:
        """Without `names`, a batch can be anything, and every tensor in it is copied."""
        self._names = None if names is None else set(names)
        self._stream: torch.cuda.Stream | None = None
        if device.type == "cuda":
            self._stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
        self._device = device if self._stream is None else self._stream.device
        self._sources: deque[Batch] = deque()

    def start(self, batch: Batch) -> Copy:
        if self._stream is None:
            return Copy(self._map(lambda tensor: tensor.to(self._device), batch), None)
        self._sources.append(batch)
        with torch.cuda.stream(self._stream):
            moved = self._map(lambda tensor: tensor.to(self._device, non_blocking=True), batch)
        return Copy(moved, self._stream.record_event())

    def finish(self, copy: Copy) -> Batch:
        if copy.done is not None:
            # The copy began a step ago, and waits for none of the model's work.
            copy.done.synchronize()
            self._sources.popleft()
            # Otherwise a later copy could take this memory while the model is still reading it.
            consumer = torch.cuda.current_stream(self._device)
            self._map(lambda tensor: tensor.record_stream(consumer), copy.batch)
        return copy.batch

    def wait(self) -> None:
        """Wait for the copies that were never finished, and let go of their sources."""
        if self._stream is not None and self._sources:
            self._stream.synchronize()
            self._sources.clear()

    def _map(self, function: Callable[[torch.Tensor], Any], batch: Batch) -> Any:
        if self._names is None:
            return each(torch.Tensor, function, batch)
        return {
            name: each(torch.Tensor, function, column) if name in self._names else column
            for name, column in batch.items()
        }
