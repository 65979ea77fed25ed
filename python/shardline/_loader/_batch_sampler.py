"""The user's own lists of indices, as a loader's steps."""

import itertools
import operator
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

# So many samples are listed ahead, which lets their reads start early.
_SAMPLES_AHEAD = 1024
_LIKELY_BATCH_SIZE = 32


class BatchSampler:
    """Lists are taken on the consumer's thread, so a sampler may use global random numbers."""

    def __init__(self, lists: Iterable[Iterable[int]], epochs: int | None) -> None:
        if not isinstance(lists, Iterable):
            raise TypeError(f"batch_sampler must give lists of indices, and {lists!r} does not")
        self._lists, self._epochs, self._has_begun = lists, epochs, False
        self.batch_size: int = getattr(lists, "batch_size", None) or _LIKELY_BATCH_SIZE
        self.lists_ahead = _SAMPLES_AHEAD // self.batch_size
        # For recent epochs, the checksum of their lists up to each step.
        self._checksums: dict[int, list[int]] = {}
        self._loaded = ""

    def steps(self) -> int:
        if self._epochs is None:
            raise TypeError("a loader with epochs=None has no length")
        return len(self._lists) * self._epochs  # type: ignore[arg-type]

    def saved(self, rank: int, epoch: int, step: int) -> str:
        """What tells whether a resumed sampler repeats the lists that came before this position."""
        checksums = self._checksums.get(epoch, [])
        if 0 < step < len(checksums):
            return f"{rank}:{checksums[step]}"
        return self._loaded if step else ""

    def load(self, saved: str) -> None:
        self._loaded, self._checksums = saved, {}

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
        for sampler in (self._lists, getattr(self._lists, "sampler", None)):
            if set_epoch := getattr(sampler, "set_epoch", None):
                set_epoch(epoch)
                break
        checksums = [0]
        recent = list(self._checksums.items())[-_SAMPLES_AHEAD:]
        self._checksums = dict(recent) | {epoch: checksums}
        for given in self._lists:
            indices = _indices(given)
            checksums.append(zlib.crc32(np.array(indices, "<i8").tobytes(), checksums[-1]))
            yield indices

    def _skip(self, lists: Iterator[list[int]], steps: int, rank: int, epoch: int) -> None:
        if sum(1 for _ in itertools.islice(lists, steps)) < steps:
            raise ValueError("batch_sampler ends before the step that the state names")
        if self._loaded.startswith(f"{rank}:") and self._loaded != self.saved(rank, epoch, steps):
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
