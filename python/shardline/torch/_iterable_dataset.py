"""The data set for a DataLoader."""

import dataclasses
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Unpack

import torch.utils.data

import shardline as sl
from shardline._loader import _accelerate, _ranks
from shardline._loader._loader import LoaderOptions, LoaderSources
from shardline.torch import _lightning, _peeks
from shardline.torch._epochs import MAX_WORKERS, Epochs
from shardline.torch._loader import Loader
from shardline.torch._mesh import Mesh
from shardline.torch._transfer import Batch

_STATE_VERSION = 1


@dataclasses.dataclass
class _Share:
    """How far one worker has come in a loop, beside the loader's own state."""

    first_epoch: int
    workers: int = 1
    # The steps of other workers between the loader's position and this one's next step.
    steps_to_skip: int = 0
    is_exhausted: bool = False


class IterableDataset(torch.utils.data.IterableDataset[Batch]):
    """Whole batches of tensors, for `DataLoader(dataset, batch_size=None, num_workers=...)`.

    The arguments are those of `shardline.Loader`, and `mesh` as for `shardline.torch.Loader`.
    Workers share out the steps and the threads, so the batches are the same for any number of them.
    Each loop over the DataLoader starts a new epoch, whether or not the last one ran to its end.
    A peek at one batch changes nothing.
    """

    def __init__(
        self,
        sources: LoaderSources,
        fields: Mapping[str, sl.Field],
        batch_size: int,
        *,
        mesh: Mesh | None = None,
        **options: Unpack[LoaderOptions],
    ) -> None:
        if options.keys() & {"device", "pin_memory"}:
            raise TypeError(
                "IterableDataset takes no device or pin_memory: pass pin_memory to the DataLoader,"
                " or use shardline.torch.Loader in its place"
            )
        if "batch_sampler" in options:
            raise TypeError("IterableDataset takes no batch_sampler=; use shardline.torch.Loader")
        self._loader = Loader(sources, fields, batch_size, mesh=mesh, **options)
        self._epochs = Epochs()
        self._share: _Share | None = None
        # What the next loop finishes.
        self._loaded: _Share | None = None
        # Stands for the loops that have begun at this epoch, until one asks for a second batch.
        self._trial: object = None
        # Whether the main process takes the epochs of the workers' loops; see _peeks.py.
        self._is_watched = False
        # The loops that this copy knows of. Any others ran in workers.
        self._loops_known = 0
        self._resume_at_spawn: _lightning.Resume | None = None

    def __iter__(self) -> Iterator[Batch]:
        return self._loop(0)

    def _loop(self, first_worker: int) -> Iterator[Batch]:
        # Not a generator: a worker must use up its ticket even if it is never asked for a batch.
        info = torch.utils.data.get_worker_info()
        worker, workers, seed = (
            (info.id, info.num_workers, info.seed - info.id) if info else (0, 1, 0)
        )
        if workers > MAX_WORKERS:
            raise ValueError(f"num_workers can be at most {MAX_WORKERS}, not {workers}")
        rank = self._loader._placement().rank
        resume = self._resume_at_spawn or _lightning.resume()
        # A data set around this one may run any number of our loops in one of its own.
        is_watched = info is not None and info.dataset is self and self._is_watched
        if worker == 0:
            is_new = not (self._epochs.upcoming(rank) or self._epochs.loops_begun(rank))
            if resume and is_new and not self._loaded:
                self._epochs.set(rank, resume.epoch * self._epochs_per_loop())
            taken = self._epochs_per_loop() if info and not is_watched else 0
            epoch = self._epochs.begin(rank, workers, seed, taken)
        else:
            epoch = self._epochs.join(rank, worker, workers, seed)
        self._loops_known = self._epochs.loops_begun(rank)
        share, loaded = _Share(epoch, workers, (worker - first_worker) % workers), self._loaded
        take_epochs = self._start_trial()
        if info:
            self._trial = self._loaded = None
        if loaded and loaded.first_epoch == epoch:
            if loaded.is_exhausted or (resume and resume.is_past_last_batch):
                take_epochs()
                return self._next_loop(takes_epochs=is_watched and worker == 0)
            if loaded.workers > 1:
                share.steps_to_skip = loaded.steps_to_skip
        self._share = share
        self._loader.set_epoch(epoch)
        loop = self._loader._begin(share.steps_to_skip, workers, False, compares=worker == 0)

        def batches() -> Iterator[Batch]:
            for batch in map(self._loader._tensors, loop):
                share.steps_to_skip = workers - 1
                if loop.ended_epoch():  # A trainer that counts the steps asks no further.
                    take_epochs()
                yield batch
                take_epochs()
            take_epochs()
            share.is_exhausted = info is None

        return batches()

    def _next_loop(self, *, takes_epochs: bool) -> Iterator[Batch]:
        # A generator, since StatefulDataLoader drops the iterator of a loop that had ended.
        if takes_epochs:
            self._epochs.advance(self._loader._placement().rank, self._epochs_per_loop())
        # If it keeps the iterator, it goes on with the worker whose turn it was.
        yield from self._loop(self._steps())

    def _start_trial(self) -> Callable[[], None]:
        """For a loop that begins. Returns what to call once it has proved to be no peek."""
        trial = self._trial = self._trial or object()

        def take_epochs() -> None:
            if self._trial is trial:
                self._trial = self._loaded = None
                self._epochs.advance(self._loader._placement().rank, self._epochs_per_loop())

        return take_epochs

    def _epochs_per_loop(self) -> int:
        return int(self._loader._options["epochs"] or 1)

    def _steps(self) -> int:
        """The length, or 0 if there is none."""
        try:
            return len(self)
        except TypeError:
            return 0

    def state_dict(self) -> dict[str, Any]:
        """This process's position. A `StatefulDataLoader` asks each worker for its own."""
        rank = self._loader._placement().rank
        is_worker = torch.utils.data.get_worker_info() is not None
        if not is_worker and self._loops_known != self._epochs.loops_begun(rank):
            raise RuntimeError(
                "DataLoader workers have read this data set, and it cannot know which of their "
                "batches were received; use torchdata's StatefulDataLoader, and save its state"
            )
        if self._share is None:
            self._loader.set_epoch(self._epochs.upcoming(rank))
        share = self._share or _Share(self._epochs.upcoming(rank))
        return {"version": _STATE_VERSION, "loader": self._loader.state_dict(), **vars(share)}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Make the next loop finish the one that was saved.

        Raises ValueError if the state is of other data or another seed or shuffle, or if workers
        had it and their number, the world size or the batch size has changed.
        """
        names = [field.name for field in dataclasses.fields(_Share)]
        if state_dict.get("version") != _STATE_VERSION or {"loader", *names} - state_dict.keys():
            raise ValueError("this is not the state of an IterableDataset, or is of a newer one")
        share, saved = _Share(*(state_dict[name] for name in names)), state_dict["loader"]
        info = torch.utils.data.get_worker_info()
        if info or share.workers > 1:
            own = self._loader.state_dict() | {"num_workers": info.num_workers if info else 0}
            for name in ("num_workers", "world_size", "batch_size", "last", "steps_per_epoch"):
                if (value := saved.get(name, share.workers)) != own[name]:
                    raise ValueError(
                        f"the state was saved with {name}={value!r}, which DataLoader workers must "
                        "keep; shardline.torch.Loader resumes on any world size and batch size"
                    )
        self._loader.load_state_dict(saved)
        self._share, self._loaded, self._trial = share, share, None
        rank = self._loader._placement().rank
        self._loops_known = self._epochs.loops_begun(rank)
        if info is None or info.id == 0:
            self._epochs.set(rank, share.first_epoch)

    def __len__(self) -> int:
        """The steps of one whole loop, over all of this rank's workers."""
        return len(self._loader)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<IterableDataset over {self._loader!r}>"

    def set_epoch(self, epoch: int) -> None:
        """Make the next loop start with this epoch. It reaches persistent workers too."""
        if not 0 <= operator.index(epoch) < 2**32:
            raise ValueError(f"epoch must be from 0 to 2**32 - 1, not {epoch}")
        self._epochs.set(self._rank_in_group(), epoch)
        self._trial = None
        if self._loader._place:
            # Accelerate's DataLoaders call this on every rank, though one alone may go on to read.
            _accelerate.check_not_sharded_again(self._loader._place.world_size)

    def __getstate__(self) -> dict[str, Any]:
        self._rank_in_group()  # A spawned worker cannot ask the process group.
        _peeks.watch()
        return vars(self) | {"_resume_at_spawn": _lightning.resume()}

    def _rank_in_group(self) -> int | None:
        """Fixes the rank, unless there is no process group: the ranks may be yet to start."""
        if not _ranks.torch_distributed():
            return None
        self._loader._meet_peers()
        return self._loader._placement().rank
