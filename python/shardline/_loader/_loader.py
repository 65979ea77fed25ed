"""The Loader."""

import atexit
import contextlib
import json
import operator
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal, Self, cast

from shardline import _callers, _dtypes, _native
from shardline._errors import Error, log, warn_of_usage
from shardline._fields import _where
from shardline._fields._array import Array
from shardline._fields._field import Field, in_windows, outputs_of
from shardline._loader import _accelerate, _ranks, _store, _tf_data
from shardline._loader._batch_sampler import BatchSampler
from shardline._loader._functions import Batch, Functions
from shardline._loader._grouping import Budget, Weights, grouping_of
from shardline._loader._peers import CheckedLoop, Loop, Peers
from shardline._options import encode, seed_of
from shardline._sources._dataset import Dataset, window_of
from shardline._sources._index import Index, mode_of
from shardline._sources._iterables import Dicts
from shardline._sources._mix import Mix
from shardline._sources._names import Sources
from shardline._sources._opening import open_source
from shardline._sources._remote import (
    RETRIES,
    TIMEOUT,
    CacheDir,
    Remote,
    RemoteOptions,
    StorageOptions,
)
from shardline._sources._subsets import Columns
from shardline._suggest import hint, suggests_keywords

MEMORY_CACHE_SIZE = 4 << 30

LoaderSources = Sources | Dataset | Mix | Dicts | Columns


class LoaderOptions(RemoteOptions, total=False):
    """`Loader`'s keywords, so that editors know them where an adapter hands them on."""

    batch_by: Budget | None
    weights: Weights | None
    shuffle: bool | Literal["global"]
    seed: int
    shuffle_window: int | None
    epochs: int | None
    steps_per_epoch: int | None
    last: Literal["short", "drop", "pad", "uneven"]
    rank: int | None
    world_size: int | None
    threads: int | None
    prefetch: int
    read_ahead: int | None
    index: Index
    on_error: Literal["raise", "skip", "replace"]
    max_errors: float | None
    where: Sequence[_where.Condition] | None
    map: Callable[..., Any] | None
    cache: Literal["memory"] | None
    memory_cache_size: int


_live: "weakref.WeakSet[Loader]" = weakref.WeakSet()


class Loader:
    """Batches from shards or other sources, as dicts of NumPy arrays and lists.

    A batch's memory is reused only after it, and every view or tensor over it, is gone.

    Args:
        sources: Shards or HDF5 files as for `read_tar`, whose format is detected; an open
            HDF5 group; a `Dataset` or a `Mix`; or an iterable of dicts, or a function that gives
            one for each pass, or a list of such functions, of which each is a shard.
        fields: For each key of a batch, what to put there.
        batch_size: Samples in a batch, on each rank.
        batch_sampler: In place of `batch_size` and `shuffle`, an iterable of lists of indices,
            which are this rank's batches. It is iterated once in each epoch, after its
            `set_epoch` or that of its `sampler`.
        batch_by: A `Budget`, under which `batch_size` is the most that a batch may have.
        weights: One for each sample. An epoch then draws as many samples as there are, in random
            order, and each as often as its share of the weights says.
        shuffle: True shuffles blocks of all shards, and samples within a window of blocks.
            "global" is a full permutation.
        seed: With the epoch, decides the order and every random draw.
        shuffle_window: The window in bytes: 1 GiB by default, or 256 MiB for streamed data.
        epochs: Epochs in one `for` loop; None is endless.
        steps_per_epoch: Makes epochs this many full batches, which carry on through the data.
        last: An epoch's last batch is "short", or is dropped ("drop"), or is filled with repeats
            ("pad"), in which case every batch has a boolean `__mask__`. "uneven" is for evaluation:
            every sample comes once, and ranks may differ in their number of batches.
        rank: With `world_size`, this process's place in the job. By default they are found at
            first use, from torch.distributed, JAX, RANK and WORLD_SIZE, or TF_CONFIG. For data that
            is already split, or that one rank reads alone, pass `rank=0, world_size=1`.
        threads: By default, the cores that this process may use, shared among this host's ranks.
        prefetch: Batches prepared ahead of the consumer.
        read_ahead: The bytes that may be read ahead of those batches, from URLs or a slow disk. By
            default up to 128 MiB, plus the shuffle window for indexed URLs.
        index: "auto" indexes uncompressed files, and URLs that have index files, and streams the
            rest. True refuses to stream, False streams tar and TFRecord files, and a path or URL
            names the folder of index files.
        on_error: A bad sample raises, or is left out ("skip"), or gives its place to another
            ("replace").
        max_errors: A count or a fraction of bad samples in one epoch, past which they raise.
        where: Conditions such as `[(sl.Int("json", path="width"), ">=", 512)]`, which a sample must
            all meet before any of it is decoded. The data is then streamed.
        map: A function of each batch, or of `(batch, rng)`, whose result takes the batch's place.
            It runs ahead of the consumer, on the loader's threads.
        cache: "memory" keeps what does not change between epochs: the pixels of crops that are not
            random, and otherwise the stored values.
        memory_cache_size: The most bytes that it keeps.
        storage_options: With `timeout`, `retries`, `cache_dir` and `cache_size`, for URLs, as for
            `read_tar`. A `Dataset` keeps its own.
    """

    _bfloat16_as_bits = False
    _core_options: ClassVar[dict[str, Any]] = {}
    # The data-parallel peers, where they are not the whole job.
    _group: _ranks.Group | None = None
    _peers: Peers | None = None
    # Of the latest loop, if it fed tf.data.
    _history: _tf_data.History | None = None
    # Lightning's fetcher and where its loop starts, while it holds a batch and has used none.
    _primed: "tuple[weakref.ref[Any], tuple[int, ...]] | None" = None

    @suggests_keywords
    def __init__(
        self,
        sources: LoaderSources,
        fields: Mapping[str, Field],
        batch_size: int | None = None,
        *,
        batch_sampler: Iterable[Iterable[int]] | None = None,
        batch_by: Budget | None = None,
        weights: Weights | None = None,
        shuffle: bool | Literal["global"] = False,
        seed: int = 0,
        shuffle_window: int | None = None,
        epochs: int | None = 1,
        steps_per_epoch: int | None = None,
        last: Literal["short", "drop", "pad", "uneven"] = "short",
        rank: int | None = None,
        world_size: int | None = None,
        threads: int | None = None,
        prefetch: int = 2,
        read_ahead: int | None = None,
        index: Index = "auto",
        on_error: Literal["raise", "skip", "replace"] = "raise",
        max_errors: float | None = None,
        where: Sequence[_where.Condition] | None = None,
        map: Callable[..., Any] | None = None,
        cache: Literal["memory"] | None = None,
        memory_cache_size: int = MEMORY_CACHE_SIZE,
        storage_options: StorageOptions = None,
        timeout: float = TIMEOUT,
        retries: int = RETRIES,
        cache_dir: CacheDir = None,
        cache_size: int | None = None,
    ) -> None:
        if shuffle not in (False, True, "global"):
            advice = hint(str(shuffle), ["global"])
            raise ValueError(f'shuffle must be False, True or "global", not {shuffle!r}{advice}')
        if (batch_size is None) == (batch_sampler is None):
            raise TypeError("a Loader takes either batch_size or batch_sampler=")
        if weights is not None and batch_sampler is None:
            shuffle = "global"
        self._lists = None if batch_sampler is None else BatchSampler(batch_sampler, epochs)
        if isinstance(sources, Mix) and self._lists:
            raise ValueError("batch_sampler= takes no Mix; join Datasets with a + b")
        if isinstance(sources, Mix) and steps_per_epoch is None:
            raise ValueError("a Mix has no end of its own; pass steps_per_epoch=")
        if cache not in (None, "memory"):
            raise ValueError(
                f'cache must be "memory" or None, not {cache!r}; a folder is cache_dir='
            )
        if cache and cache_size is not None and cache_dir is None:
            raise ValueError(
                'cache_size is for cache_dir=; cache="memory" takes memory_cache_size='
            )
        if cache and memory_cache_size is None:
            raise TypeError("memory_cache_size must be a number of bytes, not None")
        self._options: dict[str, Any] = {
            "batch_size": self._lists.batch_size if self._lists else batch_size,
            "lists_ahead": self._lists.lists_ahead if self._lists else None,
            "shuffle": "global" if shuffle == "global" else "window" if shuffle else "none",
            "shuffle_window": shuffle_window,
            "seed": seed_of(seed),
            "epochs": epochs,
            "steps_per_epoch": steps_per_epoch,
            "last": last,
            "threads": threads,
            "prefetch": prefetch,
            "read_ahead": read_ahead,
            "uses_index": index is not False,
            "on_error": on_error,
            "max_errors": max_errors,
            "memory_cache_size": memory_cache_size if cache else None,
        }
        _native.Loader.check_options(encode(self._options))
        window = window_of(sources.sources if isinstance(sources, Mix) else [sources])
        if window and (where or cache):
            raise ValueError(
                "windows take neither where= nor cache=; choose among them with select()"
            )
        outputs = outputs_of(fields := in_windows(fields, window))
        self._fields, self._where, self._map = dict(fields), _where.checked(where), map
        self._functions = Functions(self._fields, map, self._converter())
        dtypes = (getattr(field, "dtype", None) for field in fields.values())
        if not self._bfloat16_as_bits and any(_dtypes.is_bfloat16(dtype) for dtype in dtypes):
            _dtypes.bfloat16()
        given = _ranks.checked(rank, world_size)
        # Filtered shards have the order of a stream, whether or not they have indexes.
        mode = mode_of(False if self._where and index == "auto" else index)
        mix = sources if isinstance(sources, Mix) else Mix([sources])
        remote = Remote(storage_options, timeout, retries, cache_dir, cache_size)
        lists = (part for part in mix.sources if isinstance(part, list))
        remote.admit([mode, *(source for part in lists for source in part)])
        outputs += [output for output, _ in _where.for_core(self._where)]
        grouping = grouping_of(fields, batch_by, weights, window)
        outputs += grouping.outputs() if grouping else []
        arrays = any(isinstance(field, Array) for field in fields.values())
        for source in mix.sources if map is None else ():
            if isinstance(source, Dataset):
                source._check_fields(self._fields.values())
        self._shards = [open_source(one, outputs, mode, remote, arrays) for one in mix.sources]
        self._weights = mix.weights
        is_streamed = self._where or not all(shards.data.is_indexed() for shards in self._shards)
        if shuffle and is_streamed and shuffle_window and shuffle_window < 2**16:
            warn_of_usage(
                f"shuffle_window is in bytes, and {shuffle_window} hardly shuffles a stream"
            )
        self._closed = False
        self._finds_ranks = given is None
        self._place = given and _ranks.place(*given, threads)
        if grouping:
            cores = (self._place or _ranks.place(0, 1, threads)).threads
            known = [] if self._where or self._lists else [own.data for own in self._shards]
            grouping = grouping.measured(known, on_error != "raise", cores)
        self._grouping = grouping
        # Until the ranks are known, this one checks the arguments and has empty statistics.
        self._core = self._build(self._place or _ranks.place(0, 1, threads))
        log("info", self._core.describe_data())
        if self._place:
            self._log_place("as given")
        self._predates_group = not _ranks.torch_distributed()
        self._meet_peers()
        _live.add(self)

    def __iter__(self) -> Iterator[Any]:
        # A generator, so that a loop takes its epoch at its first batch and not at iter().
        # Lightning's fetcher asks for a batch in its own __iter__ if it is going to stay one ahead.
        fetcher = _callers.find("loops.fetchers", "_PrefetchDataFetcher.__iter__")
        is_late = fetcher is not None
        self._primed = (weakref.ref(fetcher), self._ready().upcoming()[:3]) if is_late else None
        del fetcher
        confirms = is_late or self._looks_ahead()
        loop = self._loop(confirms=confirms)
        with self._presenting(loop) as batches:
            if not confirms:
                yield from batches
                return
            for number, batch in enumerate(batches):
                if number or not is_late:
                    self._primed = None
                    loop.confirm()
                yield batch
                del batch
            self._primed = None
            if is_late:
                loop.confirm()
            loop.confirm()

    def __len__(self) -> int:
        """The steps of one whole loop: of the one that runs, or else of the next."""
        return self._steps()

    def __bool__(self) -> bool:
        return True

    @suggests_keywords
    def set_epoch(self, epoch: int) -> None:
        """Make the next loop start with this epoch. A loaded state is not rewound by it."""
        if not 0 <= operator.index(epoch) < 2**32:
            raise ValueError(f"epoch must be from 0 to 2**32 - 1, not {epoch}")
        self._leave_tf_data()
        self._ready().set_epoch(epoch)
        fetcher = self._primed and self._primed[0]()
        if self._primed and fetcher is not None and self._primed[1] != self._core.upcoming()[:3]:
            iter(fetcher)  # Lightning sets the epoch after it has fetched the first batch.

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch received: small, JSON-safe, and good for every rank."""
        saved = self._history.received_state() if self._history else None
        state: dict[str, Any] = json.loads(saved or self._ready().save_state(False))
        if self._lists:
            rank = self._placement().rank
            state["batch_sampler"] = self._lists.saved(rank, state["epoch"], state["step"])
        return state

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Make the next loop go on from a saved position.

        Indexed data resumes on any world size and batch size. Raises ValueError if the state is of
        other data, of another seed or shuffle, or of a stream on another world size.
        """
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"state_dict must be a dict, not {type(state_dict).__name__}")
        if "version" in state_dict and ("batch_sampler" in state_dict) != bool(self._lists):
            raise ValueError(f"the state was saved with{'out' * bool(self._lists)} batch_sampler=")
        self._ready().load_state(encode(state_dict))
        if self._lists:
            self._lists.load(state_dict["epoch"], state_dict["step"], state_dict["batch_sampler"])
        self._history = None

    def stats(self) -> dict[str, float]:
        """Counts and seconds so far. A stage's seconds are summed over all threads."""
        return self._core.stats()

    def report(self) -> str:
        """A few lines to print: what sets the pace, how the data is read, and what to try."""
        return self._core.report()

    def close(self) -> None:
        """Stop the threads and free the idle buffers. Batches already received stay valid."""
        self._closed = True
        self._core.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Loader of {list(self._fields)} in batches of {self._options['batch_size']}>"

    def __getstate__(self) -> dict[str, Any]:
        snapshot = self._place and self._core.snapshot()
        return {**vars(self), "_core": snapshot, "_primed": None, "_history": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._core = self._build(self._place or _ranks.place(0, 1, self._options["threads"]))
        if state["_core"]:
            self._core.restore(state["_core"])
        _live.add(self)

    # For the framework adapters.

    def _steps(self) -> int:
        return self._lists.steps() if self._lists else self._ready().steps()

    def _allocator(self) -> Callable[[int], Any] | None:
        """A function that gives so many writable bytes, aligned to 64, for the pools."""
        return None

    def _converter(self) -> Callable[[Batch], Batch] | None:
        """A function that makes of a batch what `map` is given."""
        return None

    def _looks_ahead(self) -> bool:
        """Whether `_presenting` takes batches from the loop before they are asked for."""
        return False

    def _presenting(self, loop: Loop) -> contextlib.AbstractContextManager[Iterator[Any]]:
        """The loop's batches as the user gets them."""
        return contextlib.nullcontext(loop)

    def _loop(self, *, confirms: bool = False) -> Loop:
        """With `confirms`, a batch counts as received only at the loop's `confirm()`."""
        _ranks.check_not_in_worker()
        return self._begin(0, 1, confirms, compares=True)

    def _begin(self, first: int, every: int, confirms: bool, *, compares: bool) -> Loop:
        """A loop over some of the steps, with that share of the threads."""
        _accelerate.check_not_sharded_again(self._placement().world_size)
        if self._finds_ranks and self._group is None:
            _accelerate.check_all_ranks_are_data_parallel()
        for loader in list(_live) if compares else ():
            loader._meet_peers()
        self._leave_tf_data()
        core, peers, fields = self._core, self._peers, sorted(self._fields)
        if self._lists and (chosen := self._lists.chosen_epoch()) is not None:
            core.set_epoch(chosen)
        first_epoch, epoch, step, _ = core.upcoming()
        rank = self._placement().rank
        lists = self._lists.loop(rank, first_epoch, epoch, step) if self._lists else None
        loop = core.begin(first, every, confirms, lists)
        if peers is None or not compares:
            return loop
        varies = self._options["shuffle"] != "none" or self._options["steps_per_epoch"]
        start = f"epoch {epoch}, step {step}" if varies else f"step {step}"
        peers.announce()
        return CheckedLoop(
            loop,
            peers,
            lambda with_start: peers.compare(
                fields, start if with_start else None, core.stream_heads()
            ),
            start,
            self._predates_group,
        )

    def _leave_tf_data(self) -> None:
        history, self._history = self._history, None
        if history and history.is_peek():
            self._core.restore(history.before)

    def _meet_peers(self) -> None:
        """Tells the other ranks of this loader, once there is a store and if ranks are found."""
        if not self._finds_ranks or self._closed or not (address := _store.address()):
            return
        rank, world_size = _ranks.detect()
        group = self._group or _ranks.Group(tuple(range(world_size)), rank)
        if self._peers is None or (self._peers.group, self._peers.address) != (group, address):
            self._peers = None
            # Data that cannot be read is for its own loop to report.
            with contextlib.suppress(Error, OSError):
                if len(group.members) > 1:
                    self._peers = Peers(group, address, self._core)
                    self._peers.announce()

    def _placement(self) -> _ranks.Placement:
        """The ranks and threads. Those that were found follow a launch that comes later."""
        if self._place is None:
            self._move_to(self._group.ranks() if self._group else _ranks.detect())
        elif self._finds_ranks and self._group is None:
            ranks = _ranks.announced()
            if ranks and ranks != self._place[:2]:
                self._move_to(ranks)
        return cast(_ranks.Placement, self._place)

    def _move_to(self, ranks: tuple[int, int]) -> None:
        old, place = self._core, _ranks.place(*ranks, self._options["threads"])
        core = self._build(place)
        first_epoch, _, step, is_loaded = old.upcoming()
        if is_loaded or step:
            core.load_state(old.save_state(True))
        core.set_epoch(first_epoch)
        if self._core is old:  # unless another thread was first
            self._core, self._place = core, place
            self._log_place("as found")

    def _log_place(self, how: str) -> None:
        rank, world_size, threads = cast(_ranks.Placement, self._place)
        log("info", f"This is rank {rank} of {world_size}, {how}, with threads={threads}.")

    def _ready(self) -> _native.Loader:
        self._placement()
        return self._core

    def _build(self, place: _ranks.Placement) -> _native.Loader:
        core = _native.Loader(
            [
                (shards.data, weight)
                for shards, weight in zip(self._shards, self._weights, strict=True)
            ],
            self._functions.outputs(),
            encode({**self._options, **self._core_options, "threads": place.threads}),
            (place.rank, place.world_size),
            conditions=_where.for_core(self._where),
            grouping=self._grouping and self._grouping.for_core(),
            finish=self._functions.for_core(),
            allocator=self._allocator(),
            bfloat16_as_bits=self._bfloat16_as_bits,
        )
        if self._closed:
            core.close()
        return core


@atexit.register
def _close_all() -> None:
    """Ends commands, and threads that might call into an interpreter that is shutting down."""
    try:
        _native.prepare_exit()
    finally:
        for loader in list(_live):
            with contextlib.suppress(Error, AttributeError):
                loader.close()
