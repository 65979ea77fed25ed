"""Keeps a DataLoader native after Accelerate has made a plain one of its attributes.

The plain one has no workers, and asks the data set for one batch at a time. To decode ahead, the
data set guesses the next batches from what the sampler will give. A wrong guess costs only time.
"""

import copy
import itertools
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from shardline.torch._drop_in._batches import NativeBatches

BY = "accelerate.data_loader"
_NO_WORKERS = {
    "num_workers": 0,
    "prefetch_factor": None,
    "persistent_workers": False,
    "multiprocessing_context": None,
    "timeout": 0,
}
NAMES = frozenset({"dataset", "batch_sampler", "collate_fn", *_NO_WORKERS})


def attributes(loader: Any) -> dict[str, Any]:
    """Those that differ from the loader's own."""
    folders, way = loader._announced_plan()
    if way != "native":
        return {"dataset": folders} if way == "workers" else {}
    sampler = _Sampler(loader.batch_sampler)
    dataset = _Batches(loader, sampler)
    return {"dataset": dataset, "batch_sampler": sampler, "collate_fn": _same, **_NO_WORKERS}


def _same(batch: Any) -> Any:
    return batch


class _Proxy:
    """Its public attributes are those of the object that it stands for."""

    _own: Any

    def __len__(self) -> int:
        return len(self._own)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._own, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            vars(self)[name] = value
        else:
            setattr(self._own, name, value)


class _Sampler(_Proxy):
    def __init__(self, sampler: Any) -> None:
        self._own, self._passes = sampler, 0
        self._rest: Iterator[Any] = iter(())
        # The lists that it has given since the data set was last asked for a batch.
        self._recent: list[Any] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return _Sampler, (self._own,)

    def __iter__(self) -> Iterator[Any]:
        [self._rest], self._recent = itertools.tee(self._own, 1), []
        self._passes += 1
        for indices in self._rest:
            self._recent.append(list(indices))
            yield indices

    def _guess(self, batch: list[int]) -> Iterator[list[int]]:
        """The batches after this one, if it is of every nth list, or the same part of each."""
        for number, indices in enumerate(self._recent):
            starts = range(0, len(indices), len(batch))
            for start in (at for at in starts if indices[at : at + len(batch)] == batch):
                part = slice(None) if indices == batch else slice(start, start + len(batch))
                upcoming = itertools.islice(copy.copy(self._rest), number, None, len(self._recent))
                return filter(None, (list(one)[part] for one in upcoming))
        return iter(())


class _Batches(_Proxy):
    def __init__(self, loader: Any, sampler: _Sampler) -> None:
        self._own, self._loader, self._sampler = loader.dataset, loader, sampler
        self._pass = -1
        self._batches: NativeBatches | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Batches, (self._loader, self._sampler)

    def __getitem__(self, index: Any) -> Any:
        return self._own[index]

    def __getitems__(self, indices: Sequence[int]) -> Any:
        """The batch, collated."""
        loader, batch = self._loader, list(indices)
        if self._pass != self._sampler._passes:
            self._pass, self._batches = self._sampler._passes, None
            self._folders, self._way = loader._announced_plan()
            # The plain loader has just drawn its own seed from this, so it differs in each epoch.
            generator = loader.generator or torch.default_generator
            self._seed = zlib.crc32(generator.get_state().numpy().tobytes())
        if self._way != "native":
            return loader.collate_fn([self._own[index] for index in batch])
        if self._batches is None or self._batches.upcoming() != self._folders.ids_of(batch):
            self._seed += 1
            self._batches = NativeBatches(
                loader._native(),
                self._folders,
                itertools.chain([batch], self._sampler._guess(batch)),
                loader.collate_fn,
                seed=self._seed,
                pins=loader.pin_memory,
                has_workers=loader.num_workers > 0,
            )
        self._sampler._recent = []
        return next(self._batches)
