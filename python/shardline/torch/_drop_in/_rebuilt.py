"""Keeps a DataLoader native after Accelerate has made a plain one of its attributes.

The plain one has no workers, and asks the data set for one batch at a time. To decode ahead, the
data set guesses the next batches from what the sampler will give. A wrong guess costs only time.
"""

import copy
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from shardline import _callers
from shardline.torch._drop_in._batches import NativeBatches
from shardline.torch._drop_in._proxies import CompiledDataset, DatasetProxy, Proxy

BY = "accelerate.data_loader"
_NO_WORKERS = {
    "num_workers": 0,
    "prefetch_factor": None,
    "persistent_workers": False,
    "multiprocessing_context": None,
    "timeout": 0,
}
NAMES = frozenset({"dataset", "batch_sampler", "collate_fn", "generator", *_NO_WORKERS})


def attributes(loader: Any) -> dict[str, Any]:
    """Those that differ from the loader's own."""
    _, way = loader._announced_plan()
    if way == "torch":
        return {}
    if way == "workers":
        compiled = CompiledDataset(loader.dataset)
        return {
            "dataset": compiled,
            "batch_sampler": _Sampler(loader.batch_sampler, compiled._forget),
        }
    dataset = _Batches(loader)
    return _NO_WORKERS | {
        "dataset": dataset,
        "batch_sampler": dataset._sampler,
        "collate_fn": functools.partial(_collate, loader.collate_fn),
        # The data set draws from the real one, as often as torch's workers would have.
        "generator": torch.Generator(),
    }


class _Sampler(Proxy):
    def __init__(self, sampler: Any, on_pass: Callable[[], None]) -> None:
        self._own, self._on_pass = sampler, on_pass
        self._rest: Iterator[Any] = iter(())
        # The lists that it has given since the data set was last asked for a batch.
        self._recent: list[Any] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return _Sampler, (self._own, self._on_pass)

    def __iter__(self) -> Iterator[Any]:
        self._on_pass()
        [self._rest], self._recent = itertools.tee(self._own, 1), []
        for indices in self._rest:
            self._recent.append(list(indices))
            yield indices

    def _guess(self, batch: list[int]) -> Iterator[list[int]]:
        """The batches after this one, if it is of every nth list, or the same part of each."""
        for number, indices in enumerate(self._recent):
            starts = range(0, len(indices), len(batch) or 1)
            for start in (at for at in starts if indices[at : at + len(batch)] == batch):
                part = slice(None) if indices == batch else slice(start, start + len(batch))
                upcoming = itertools.islice(copy.copy(self._rest), number, None, len(self._recent))
                return (list(one)[part] for one in upcoming)
        return iter(())


class _Batches(DatasetProxy):
    def __init__(self, loader: Any) -> None:
        self._own, self._loader = loader.dataset, loader
        self._sampler = _Sampler(loader.batch_sampler, self._begin_pass)
        self._base_seed: int | None = None
        self._way, self._loops = "", 0
        self._batches: NativeBatches | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Batches, (self._loader,)

    def __getitem__(self, index: Any) -> Any:
        return self._own[index]

    def __getitems__(self, indices: Sequence[int]) -> "_Samples":
        return _Samples(self, list(indices))

    def _begin_pass(self) -> None:
        loader = self._loader
        if self._base_seed is None or not loader.persistent_workers:
            seed = torch.empty((), dtype=torch.int64).random_(generator=loader.generator)
            self._base_seed = int(seed)
        (self._folders, self._way), self._batches = loader._announced_plan(), None
        # This is the data-parallel rank, which peers that get the same batches share.
        self._rank = getattr(_callers.find(BY, "BatchSamplerShard"), "process_index", 0)

    def _batch(self, indices: list[int]) -> Any:
        if self._way != "native":
            return self._loader.collate_fn([self._own[index] for index in indices])
        if self._batches is None or self._batches.lists.peek() != self._folders.ids_of(indices):
            self._loops += 1
            lists = itertools.chain([indices], self._sampler._guess(indices))
            seed = (self._base_seed or 0, self._loops, self._rank)
            self._batches = NativeBatches(self._loader, self._folders, lists, count=None, seed=seed)
        self._sampler._recent = []
        return next(self._batches)


class _Samples(Sequence[Any]):
    """`_collate` makes their batch natively. For any other function they are the data set's own."""

    def __init__(self, dataset: _Batches, indices: list[int]) -> None:
        self.dataset, self.indices = dataset, indices

    @functools.cached_property
    def _samples(self) -> list[Any]:
        return [self.dataset[index] for index in self.indices]

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, place: Any) -> Any:
        return self._samples[place]


def _collate(collate: Callable[[Any], Any], samples: Any) -> Any:
    if isinstance(samples, _Samples):
        return samples.dataset._batch(samples.indices)
    return collate(samples)
