"""The data set for a DataLoader."""

import operator
from collections.abc import Iterator, Mapping
from typing import Any, Unpack

import torch.distributed
import torch.utils.data

import shardline as sl
from shardline._loader import LoaderOptions, LoaderSources
from shardline.torch._epochs import MOST_WORKERS, Epochs
from shardline.torch._loader import Loader
from shardline.torch._transfer import Batch


class IterableDataset(torch.utils.data.IterableDataset[Batch]):
    """Whole batches of tensors, for `DataLoader(dataset, batch_size=None, num_workers=...)`.

    The arguments are those of `shardline.Loader`. Workers share out the steps and the threads, so
    the batches are the same for any number of them. Each loop over the DataLoader starts a new
    epoch, whether or not the last one ran to its end.
    """

    def __init__(
        self,
        sources: LoaderSources,
        fields: Mapping[str, sl.Field],
        batch_size: int,
        **options: Unpack[LoaderOptions],
    ) -> None:
        if options.keys() & {"device", "pin_memory"}:
            raise TypeError(
                "IterableDataset takes no device or pin_memory: pass pin_memory to the DataLoader,"
                " or use shardline.torch.Loader in its place"
            )
        self._loader = Loader(sources, fields, batch_size, **options)
        self._epochs = Epochs()

    def __iter__(self) -> Iterator[Batch]:
        # Not a generator: a worker must use up its ticket even if it is never asked for a batch.
        info = torch.utils.data.get_worker_info()
        worker, workers, seed = (
            (info.id, info.num_workers, info.seed - info.id) if info else (0, 1, 0)
        )
        if workers > MOST_WORKERS:
            raise ValueError(f"num_workers can be at most {MOST_WORKERS}, not {workers}")
        rank = self._loader._placement().rank
        if worker == 0:
            epoch = self._epochs.begin(rank, workers, seed, self._loader._options["epochs"] or 1)
        else:
            epoch = self._epochs.join(rank, worker, workers, seed)
        return map(self._loader._tensors, self._loader._worker_loop(worker, workers, epoch))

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

    def __getstate__(self) -> dict[str, Any]:
        self._rank_in_group()  # A spawned worker cannot ask the process group.
        return vars(self)

    def _rank_in_group(self) -> int | None:
        """Fixes the rank, unless there is no process group: the ranks may be yet to start."""
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            return self._loader._placement().rank
        return None
