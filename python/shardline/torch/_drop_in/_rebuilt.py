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


def obstacle() -> str:
    """The option of the running `prepare` with which only torch's own workers behave as they do."""
    names = ("use_stateful_dataloader", "dispatch_batches")
    return next((n for n in names if _callers.find(BY, "prepare_data_loader", name=n)), "")


def attributes(loader: Any, option: str) -> dict[str, Any]:
    """Those that differ from the loader's own."""
    _, mode = loader._announced_plan(option and f"Accelerate has {option}=True")
    if mode == "torch":
        return {}
    if mode == "workers":
        compiled = CompiledDataset(loader.dataset)
        return {"dataset": compiled, "batch_sampler": _Sampler(loader.batch_sampler, compiled)}
    dataset = _Batches(loader)
    return _NO_WORKERS | {
        "dataset": dataset,
        "batch_sampler": _Sampler(loader.batch_sampler, dataset),
        "collate_fn": functools.partial(_collate, loader.collate_fn),
        # The data set draws from the real one, as often as torch's workers would have.
        "generator": torch.Generator(),
    }


class _Sampler(Proxy):
    """Tells the data set when a pass begins."""

    def __init__(self, sampler: Any, dataset: "CompiledDataset | _Batches") -> None:
        self._own, self._dataset = sampler, dataset

    def __reduce__(self) -> tuple[Any, ...]:
        return _Sampler, (self._own, self._dataset)

    def __iter__(self) -> Iterator[Any]:
        if isinstance(self._dataset, _Batches):
            return self._dataset._begin_pass(self._own)
        self._dataset._forget()
        lists: Iterator[Any] = iter(self._own)
        return lists


def _with_error(lists: Iterator[Any]) -> Iterator[Any]:
    """Copies of its lists and then what it raises, so that a guess cannot swallow that."""
    try:
        yield from map(list, lists)
    except Exception as error:
        yield error


class _Pass:
    """One iteration of the sampler, and the batches that are being decoded for it."""

    def __init__(self, sampler: Any, lists: Iterator[Any], seed: tuple[int, ...]) -> None:
        self.sampler, self.seed = sampler, seed
        [self.rest], self.given = itertools.tee(_with_error(lists), 1), 0
        # Accelerate's sampler that deals the lists to the ranks, if there is one.
        self.shard = _callers.find(BY, "BatchSamplerShard")
        self.guesses = 0
        self.expected: Iterator[list[int]] = iter(())
        self.batches: Iterator[Any] = iter(())

    def stop(self) -> None:
        self.expected, self.batches = iter(()), iter(())


class _Guess:
    """A batch sampler of the batch that is asked for, and of this rank's part of those to come."""

    def __init__(self, batch: list[int], own: _Pass) -> None:
        self._sampler, self._given, shard = own.sampler, own.given, own.shard
        # This is the data-parallel rank, which peers that get the same batches share.
        self.rank: int = getattr(shard, "process_index", 0)
        self._splits = getattr(shard, "split_batches", False)
        self._step: int = 1 if self._splits else getattr(shard, "num_processes", 1)
        lists = itertools.chain([batch], self._parts(copy.copy(own.rest), len(batch)))
        self._lists, self.expected = itertools.tee(lists)

    def __iter__(self) -> Iterator[list[int]]:
        return self._lists

    def __len__(self) -> int:
        return 1 + len(range(self._given, len(self._sampler), self._step))

    def _parts(self, rest: Iterator[Any], size: int) -> Iterator[list[int]]:
        rest = itertools.takewhile(lambda indices: not isinstance(indices, Exception), rest)
        while group := list(itertools.islice(rest, self._step)):
            if self._splits:
                yield group[0][self.rank * size :][:size]
            else:
                # Copies, since Accelerate pads the last list in place.
                yield from map(list, group[self.rank :][:1])


class _Batches(DatasetProxy):
    def __init__(self, loader: Any) -> None:
        self._own, self._loader = loader.dataset, loader
        # Of persistent workers, by the plain DataLoader, since `skip_first_batches` makes another:
        # the base seed, and the passes since.
        self._seeds: weakref.WeakKeyDictionary[Any, tuple[int, int]] = weakref.WeakKeyDictionary()
        self._pass = _Pass((), iter(()), ())

    def __reduce__(self) -> tuple[Any, ...]:
        return _Batches, (self._loader,)

    def __getitem__(self, index: Any) -> Any:
        return self._own[index]

    def __getitems__(self, indices: Sequence[int]) -> "_Samples":
        return _Samples(self, list(indices))

    def _begin_pass(self, sampler: Any) -> Iterator[list[int]]:
        """Calls `iter` and draws as torch would, since a sampler may draw in its `__iter__`."""
        loader = self._loader
        plain = getattr(_callers.find(BY, "DataLoaderShard"), "base_dataloader", self)
        is_lazy = _callers.find(BY, "BatchSamplerShard", "SkipBatchSampler") is not None
        lists = None
        if loader.persistent_workers and plain in self._seeds:
            base_seed, passes = self._seeds[plain]
        else:
            lists = None if is_lazy else iter(sampler)
            number = torch.empty((), dtype=torch.int64).random_(generator=loader.generator)
            base_seed, passes = int(number), 0
        if lists is None or loader.num_workers:
            lists = iter(sampler)
        self._seeds[plain] = base_seed, passes + 1
        loader._announced_plan()
        return self._lists(_Pass(sampler, lists, (base_seed, passes)))

    def _lists(self, own: _Pass) -> Iterator[list[int]]:
        for indices in own.rest:
            if isinstance(indices, Exception):
                raise indices
            own.given, self._pass = own.given + 1, own
            try:
                yield indices
            except GeneratorExit:
                own.stop()
                raise

    def _batch(self, indices: list[int]) -> Any:
        own = self._pass
        if next(own.expected, None) != indices:
            own.guesses += 1
            guess = _Guess(indices, own)
            seed = zlib.crc32(repr((own.seed, own.guesses, guess.rank)).encode())
            generator = torch.Generator().manual_seed(seed)
            twin = self._loader._twin(
                batch_sampler=guess, generator=generator, persistent_workers=False, in_order=True
            )
            next(guess.expected)
            own.expected, own.batches = guess.expected, iter(twin)
        batch = next(own.batches)
        if next(copy.copy(own.expected), None) is None:
            own.stop()
        return batch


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
