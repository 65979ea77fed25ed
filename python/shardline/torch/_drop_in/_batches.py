"""A DataLoader's batches from the native loader."""

import contextlib
import functools
import itertools
import operator
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar

import torch
from torch.utils.data import default_collate

import shardline as sl
from shardline import _native
from shardline._loader._peers import Loop
from shardline._sources._subsets import Reopened
from shardline.torch._drop_in._compile import PillowImage
from shardline.torch._drop_in._folders import Folders
from shardline.torch._loader import Loader


class _Files(sl.Dataset):
    def __init__(self, samples: list[tuple[Any, Any]]) -> None:
        self._opened = Reopened(lambda _: _native.open_paths([path for path, _ in samples]))


class _Lists:
    """A batch sampler that gives the next loop whatever was put here."""

    def __init__(self, batch_size: int) -> None:
        self.batch_size = batch_size
        self.upcoming: list[Iterator[list[int]]] = []

    def __iter__(self) -> Iterator[list[int]]:
        return self.upcoming.pop()


class _Images(Loader):
    """No trainer is to notice it, and a bad image is left to the data set."""

    _core_options: ClassVar[dict[str, Any]] = {"masks_failures": True, "lists_ahead": 4}

    def _presenting(self, loop: Loop) -> Any:
        tensors = functools.partial(self._tensors, lender=self._lender())
        return contextlib.nullcontext(map(tensors, loop))


class NativeLoader:
    """Lasts from epoch to epoch with its buffers, for as long as files and transform stay."""

    def __init__(self) -> None:
        self._made_for: Any = None
        self.loader: _Images | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return NativeLoader, ()

    def loop(
        self, folders: Folders, pins: bool, seed: int, first: list[int], rest: Iterator[list[int]]
    ) -> Iterator[Any]:
        """Batches of these ids. Its first must be taken before another loop is made."""
        transform, parts = folders.native_parts()
        lenient = bool(getattr(sys.modules.get("PIL.ImageFile"), "LOAD_TRUNCATED_IMAGES", False))
        field = PillowImage("data", **transform.draft.options, lenient=lenient)
        if self.loader is None or self._made_for != (repr(field), pins, parts):
            self._lists = _Lists(len(first))
            data = functools.reduce(operator.add, map(_Files, parts))
            self.loader = _Images(
                data, {"image": field}, batch_sampler=self._lists, pin_memory=pins, world_size=1
            )
            self._made_for = (repr(field), pins, parts)
        self._lists.upcoming = [itertools.chain([first], rest)]
        self.loader.set_epoch(seed % 2**31)  # Nothing but the crops follows from it.
        return iter(self.loader)


class NativeBatches:
    """One pass over some lists of indices. As with torch, it goes on after an error."""

    def __init__(
        self,
        native: NativeLoader,
        folders: Folders,
        lists: Iterator[Iterable[int]],
        collate: Callable[[list[Any]], Any],
        *,
        seed: int,
        pins: bool,
        has_workers: bool,
    ) -> None:
        self._start = functools.partial(native.loop, folders, pins and torch.cuda.is_available())
        self._folders, self._collate = folders, collate
        self._seed, self._has_workers = seed, has_workers
        # The ids of the batches that have been taken from `lists`, and not given yet.
        self._pending: deque[list[int]] = deque()
        # It must not refer to `self`, or an abandoned loop would run until it is collected.
        self._lists = map(functools.partial(_take, folders, self._pending), lists)
        self._loop: Iterator[Any] | None = None

    def upcoming(self) -> list[int] | None:
        """The ids of the next batch."""
        return self._pending[0] if self._pending else next(self._lists, None)

    def __next__(self) -> Any:
        if self._loop is None:
            if (first := self.upcoming()) is None:
                raise StopIteration
            rest = itertools.chain(list(self._pending)[1:], self._lists)
            self._loop = self._start(self._seed, first, rest)
        loop, self._loop, batch = self._loop, None, None
        # The data set decides what a file that cannot be read means.
        with contextlib.suppress(sl.ReadError, FileNotFoundError):
            batch, self._loop = next(loop), loop
        self._seed += 1
        with _own_random_numbers(self._seed) if self._has_workers else contextlib.nullcontext():
            return self._collated(self._pending.popleft(), batch)

    def _collated(self, ids: list[int], batch: Any) -> Any:
        places = [self._folders.locate(id) for id in ids]
        if batch is None:
            return self._collate([part.get(index) for part, index in places])
        images, targets = batch["image"], []
        for at, is_good in enumerate(batch["__mask__"].tolist()):
            part, index = places[at]
            if is_good:
                targets.append(part.target(index))
            else:
                images[at], target = part.dataset[index]
                targets.append(target)
        if self._collate is default_collate and isinstance(images, torch.Tensor):
            return [images, default_collate(targets)]
        transform = places[0][0].transform
        assert transform
        return self._collate(list(zip(map(transform.wrapped, images), targets, strict=True)))


def _take(folders: Folders, pending: deque[list[int]], indices: Iterable[int]) -> list[int]:
    if not (ids := folders.ids_of(indices)):
        raise ValueError("batch_sampler gave an empty list")
    pending.append(ids)
    return ids


@contextlib.contextmanager
def _own_random_numbers(seed: int) -> Iterator[None]:
    """What would run in a worker must not move the main process's generator, which shuffles."""
    generator = torch.default_generator
    state = generator.get_state()
    generator.manual_seed(seed)
    try:
        yield
    finally:
        generator.set_state(state)
