"""A loader as the DataLoader that the Trainer expects."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from shardline.torch import Loader


class Batches:
    def __init__(self, loader: Loader, to_inputs: Callable[[Any], Any]) -> None:
        self.loader, self._to_inputs = loader, to_inputs
        self.is_resumed = False
        self.batches_to_skip = 0
        # The Trainer counts a stream's epochs anew after a resume.
        self._epoch_offset = 0

    def __len__(self) -> int:
        return self.loader._steps()

    def __iter__(self) -> Iterator[Any]:
        skipped, self.batches_to_skip = self.batches_to_skip, 0
        return map(self._to_inputs, itertools.islice(self.loader, skipped, None))

    def set_epoch(self, epoch: int) -> None:
        epoch *= self.loader._options["epochs"] or 1
        if self.is_resumed:
            self._epoch_offset, self.is_resumed = self.loader._ready().upcoming()[0] - epoch, False
        self.loader.set_epoch(epoch + self._epoch_offset)
