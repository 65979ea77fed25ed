"""Keeps a DataLoader native after Accelerate has made a plain one of its attributes.

The plain one has no workers, and asks the data set for one batch at a time. To decode ahead, the
data set guesses the next batches from what the sampler will give. A wrong guess costs only time.
"""

import copy
import functools
import itertools
import weakref
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from shardline import _callers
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
    _, mode = loader._announced_plan()
    if mode == "torch":
        return {}
    if mode == "workers":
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
        self._given = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return _Sampler, (self._own, self._on_pass)

    def __iter__(self) -> Iterator[Any]:
        self._on_pass()
        [self._rest], self._given = itertools.tee(_with_error(self._own), 1), 0
        for indices in self._rest:
            if isinstance(indices, Exception):
                raise indices
            self._given += 1
            yield indices


def _with_error(sampler: Any) -> Iterator[Any]:
    """Its lists and then what it raises, so that a guess cannot swallow that."""
    try:
        yield from sampler
    except Exception as error:
        yield error


class _Guess:
    """A batch sampler of the batch that is asked for, and of this rank's part of those to come."""

    def __init__(self, batch: list[int], sampler: _Sampler, shard: Any) -> None:
        """`shard` is Accelerate's sampler that deals the lists to the ranks, if there is one."""
        self._sampler, self._given = sampler._own, sampler._given
        # This is the data-parallel rank, which peers that get the same batches share.
        self.rank: int = getattr(shard, "process_index", 0)
        self._splits = getattr(shard, "split_batches", False)
        self._step: int = 1 if self._splits else getattr(shard, "num_processes", 1)
        lists = itertools.chain([batch], self._parts(copy.copy(sampler._rest), len(batch)))
        self._lists, self.expected = itertools.tee(lists)

    def __iter__(self) -> Iterator[list[int]]:
        return self._lists

    def __len__(self) -> int:
        return 1 + len(range(self._given, len(self._sampler), self._step))

    def _parts(self, rest: Iterator[Any], size: int) -> Iterator[list[int]]:
        rest = itertools.takewhile(lambda indices: not isinstance(indices, Exception), rest)
        while group := list(itertools.islice(rest, self._step)):
            if self._splits:
                yield list(group[0])[self.rank * size :][:size]
            else:
                yield from map(list, group[self.rank :][:1])


class _Batches(DatasetProxy):
    def __init__(self, loader: Any) -> None:
        self._own, self._loader = loader.dataset, loader
        self._sampler = _Sampler(loader.batch_sampler, self._begin_pass)
        # By the plain DataLoader, since `skip_first_batches` makes another.
        self._base_seeds: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._base_seed, self._guesses = 0, 0
        self._shard: Any = None
        self._expected: Iterator[list[int]] = iter(())
        self._batches: Iterator[Any] = iter(())

    def __reduce__(self) -> tuple[Any, ...]:
        return _Batches, (self._loader,)

    def __getitem__(self, index: Any) -> Any:
        return self._own[index]

    def __getitems__(self, indices: Sequence[int]) -> "_Samples":
        return _Samples(self, list(indices))

    def _begin_pass(self) -> None:
        prepared = _callers.find(BY, "DataLoaderShard", "DataLoaderDispatcher")
        plain = getattr(prepared, "base_dataloader", self)
        if plain not in self._base_seeds or not self._loader.persistent_workers:
            self._base_seeds[plain] = self._draw_base_seed(plain)
        self._base_seed, self._expected = self._base_seeds[plain], iter(())
        self._shard = _callers.find(BY, "BatchSamplerShard")
        self._loader._announced_plan()

    def _draw_base_seed(self, plain: Any) -> int:
        generator = self._loader.generator
        if _callers.find(BY, "DataLoaderDispatcher") is not None:
            # It was built without a generator, so its first pass has drawn from torch's own.
            if plain.generator is None:
                plain.generator = torch.Generator()
                return torch.initial_seed()
            generator = None
        return int(torch.empty((), dtype=torch.int64).random_(generator=generator))

    def _batch(self, indices: list[int]) -> Any:
        if next(self._expected, None) != indices:
            self._guesses += 1
            guess = _Guess(indices, self._sampler, self._shard)
            seed = zlib.crc32(repr((self._base_seed, self._guesses, guess.rank)).encode())
            generator = torch.Generator().manual_seed(seed)
            twin = self._loader._twin(
                batch_sampler=guess, generator=generator, persistent_workers=False
            )
            self._expected, self._batches = itertools.islice(guess.expected, 1, None), iter(twin)
        return next(self._batches)


class _Samples(Sequence[Any]):
    """`_collate` gets their batch from the loader. Any other function gets the data set's own."""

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
