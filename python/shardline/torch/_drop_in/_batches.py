"""A DataLoader's batches from the native loader."""

import contextlib
import functools
import itertools
import operator
import random
import sys
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar

import numpy as np
import torch
from torch.utils.data import default_collate

import shardline as sl
from shardline import _native
from shardline._loader._peers import Loop
from shardline._sources._subsets import Reopened
from shardline.torch._drop_in._compile import PillowImage
from shardline.torch._drop_in._folders import Folders, Part
from shardline.torch._drop_in._lists import Lists
from shardline.torch._loader import Loader


class _Files(sl.Dataset):
    def __init__(self, paths: list[Any]) -> None:
        self._opened = Reopened(lambda _: _native.open_paths(paths))


class _Sampler:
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
        self._lock = threading.Lock()
        self._made_for: Any = None
        self.loader: _Images | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return NativeLoader, ()

    def prepare(self, folders: Folders, pins: bool, batch_size: int) -> tuple[_Images, _Sampler]:
        parts = [[sample[0] for sample in part.samples] for part in folders.parts]
        lenient = bool(getattr(sys.modules.get("PIL.ImageFile"), "LOAD_TRUNCATED_IMAGES", False))
        field = PillowImage("data", **folders.transform.draft.options, lenient=lenient)
        with self._lock:
            if self.loader is None or self._made_for != (repr(field), pins, parts):
                data = functools.reduce(operator.add, map(_Files, parts))
                self._sampler = sampler = _Sampler(batch_size)
                self.loader = _Images(
                    data, {"image": field}, batch_sampler=sampler, pin_memory=pins, world_size=1
                )
                self._made_for = (repr(field), pins, parts)
            return self.loader, self._sampler

    def loop(
        self, loader: _Images, sampler: _Sampler, seed: int, lists: Iterator[list[int]]
    ) -> Iterator[Any]:
        with self._lock:
            sampler.upcoming = [lists]
            loader.set_epoch(seed % 2**31)  # Nothing but the crops follows from it.
            batches = iter(loader)
            return itertools.chain(iter([next(batches)]), batches)


class NativeBatches:
    """One pass over some lists of indices. As with torch, it goes on after an error."""

    def __init__(
        self,
        loader: Any,
        folders: Folders,
        lists: Iterator[Iterable[int]],
        *,
        count: int | None,
        seed: tuple[int, ...],
    ) -> None:
        """`loader` is the DataLoader, and `count` the number of lists, where that matters."""
        self._native: NativeLoader = loader._native()
        self._pins = bool(loader.pin_memory and torch.cuda.is_available())
        self._collate: Callable[[list[Any]], Any] = loader.collate_fn
        self._has_workers = loader.num_workers > 0
        self._folders, self._seed = folders, zlib.crc32(repr(seed).encode())
        self.lists = Lists(folders, lists, count)
        self._prepared: tuple[_Images, _Sampler] | None = None
        self._loop: Iterator[Any] = iter(())

    def __next__(self) -> Any:
        self._seed += 1
        try:
            batch = self._decoded()
        except (sl.ReadError, FileNotFoundError):
            batch = None  # The data set decides what a file that cannot be read means.
        places = [self._folders.locate(id) for id in self.lists.pop()]
        runs_users_code = (
            batch is None
            or not batch["__mask__"].all()
            or self._collate is not default_collate
            or any(part.dataset.target_transform for part in self._folders.parts)
        )
        if not (self._has_workers and runs_users_code):
            return self._collated(places, batch)
        with _own_random_numbers(self._seed):
            return self._collated(places, batch)

    def _decoded(self) -> Any:
        """The next list's images, from the loop that is running or else a new one."""
        if not (ids := self.lists.peek()):
            return None
        if (batch := next(self._loop, None)) is not None:
            return batch
        self._prepared = self._prepared or self._native.prepare(self._folders, self._pins, len(ids))
        self._loop = self._native.loop(*self._prepared, self._seed, self.lists.ahead())
        return next(self._loop)

    def _collated(self, places: list[tuple[Part, int]], batch: Any) -> Any:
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
        wrapped = self._folders.transform.wrapped
        return self._collate(list(zip(map(wrapped, images), targets, strict=True)))


@contextlib.contextmanager
def _own_random_numbers(seed: int) -> Iterator[None]:
    """What would run in a worker must not move the main process's generators, which shuffle."""
    states = torch.default_generator.get_state(), np.random.get_state(), random.getstate()
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed % 2**32)
    random.seed(seed)
    try:
        yield
    finally:
        torch.default_generator.set_state(states[0])
        np.random.set_state(states[1])
        random.setstate(states[2])
