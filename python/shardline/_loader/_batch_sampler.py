"""The user's own lists of indices, as a loader's steps."""

import itertools
import operator
import zlib
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

# So many samples are listed ahead, which lets their reads start early.
_SAMPLES_AHEAD = 1024
_LIKELY_BATCH_SIZE = 32
# More steps than a loop can be ahead of its consumer.
_STEPS_KEPT = 1 << 14


class BatchSampler:
    """Lists are taken on the consumer's thread, so a sampler may use global random numbers."""

    def __init__(self, lists: Iterable[Iterable[int]], epochs: int | None) -> None:
        if not isinstance(lists, Iterable):
            raise TypeError(f"batch_sampler must give lists of indices, and {lists!r} does not")
        self._lists, self._epochs, self._has_begun = lists, epochs, False
        self.batch_size: int = getattr(lists, "batch_size", None) or _LIKELY_BATCH_SIZE
        self.lists_ahead = _SAMPLES_AHEAD // self.batch_size
        # By epoch and step, the checksum of the epoch's lists before that step.
        self._checksums: OrderedDict[tuple[int, int], int] = OrderedDict()
        self._loaded: dict[tuple[int, int], str] = {}
        own = (lists, getattr(lists, "sampler", None))
        self._with_epochs: Any = next((one for one in own if hasattr(one, "set_epoch")), None)
        self._epoch_set = 0

    def chosen_epoch(self) -> int | None:
        """The epoch that the user has set on the sampler itself, since the loader last did."""
        epoch = getattr(self._with_epochs, "epoch", None)
        return epoch if isinstance(epoch, int) and 0 <= epoch != self._epoch_set else None

    def steps(self) -> int:
        if self._epochs is None:
            raise TypeError("a loader with epochs=None has no length")
        return len(self._lists) * self._epochs  # type: ignore[arg-type]

    def saved(self, rank: int, epoch: int, step: int) -> str:
        """What tells whether a resumed sampler repeats the lists that came before this position."""
        if (checksum := self._checksums.get((epoch, step))) is not None:
            return f"{rank}:{checksum}"
        return self._loaded.get((epoch, step), "")

    def load(self, epoch: int, step: int, saved: str) -> None:
        self._loaded = {(epoch, step): saved}
        self._checksums.clear()

    def loop(self, rank: int, first_epoch: int, epoch: int, step: int) -> Iterator[Any]:
        """From this position on, each step's indices and whether they end an epoch."""
        end = None if self._epochs is None else max(first_epoch + self._epochs, epoch + 1)
        for own in itertools.count(epoch) if end is None else range(epoch, end):
            lists = self._epoch(own)
            if own == epoch and step:
                self._skip(lists, step, rank, epoch)
            current = next(lists, [])
            for following in lists:
                yield current, False
                current = following
            yield current, True

    def _epoch(self, epoch: int) -> Iterator[list[int]]:
        if isinstance(self._lists, Iterator) and self._has_begun:
            raise ValueError("batch_sampler is an iterator, and so is used up; pass a list")
        self._has_begun = True
        if self._with_epochs is not None:
            self._with_epochs.set_epoch(epoch)
            self._epoch_set = epoch
        checksum = 0
        for step, given in enumerate(self._lists, 1):
            indices = _indices(given)
            checksum = zlib.crc32(np.array(indices, "<i8").tobytes(), checksum)
            self._checksums[epoch, step] = checksum
            if len(self._checksums) > _STEPS_KEPT:
                self._checksums.popitem(last=False)
            yield indices

    def _skip(self, lists: Iterator[list[int]], steps: int, rank: int, epoch: int) -> None:
        if sum(1 for _ in itertools.islice(lists, steps)) < steps:
            raise ValueError("batch_sampler ends before the step that the state names")
        loaded = self._loaded.get((epoch, steps), "")
        if loaded.startswith(f"{rank}:") and loaded != self.saved(rank, epoch, steps):
            raise ValueError(
                "batch_sampler gives other lists than it did before the state was saved; to "
                "resume within an epoch, its lists must follow from set_epoch()"
            )


def _indices(given: Any) -> list[int]:
    try:
        indices = given.tolist() if hasattr(given, "tolist") else given
        indices = [operator.index(index) for index in indices]
    except TypeError:
        raise TypeError(f"batch_sampler must give lists of indices, not {given!r:.80}") from None
    if not indices:
        raise ValueError("batch_sampler gave an empty list")
    return indices
