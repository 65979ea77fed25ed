"""How the workers of a DataLoader agree on the epoch.

The main process never calls a data set's `__iter__`, and workers' copies of it die with them. So
the count is in shared memory. Worker 0 alone decides each loop's epoch, and leaves a ticket for
each of its peers, which may come late: even after worker 0 has begun a further loop.
"""

import time
from typing import Any

import torch

MAX_WORKERS = 128
# Loops whose tickets can be waiting at once.
_LOOPS = 8
# Ranks that one process forked or spawned share its memory, so each has a part of its own.
_RANKS = 32
_TIMEOUT_SECONDS = 600


class Epochs:
    def __init__(self) -> None:
        self._next = torch.zeros(_RANKS, dtype=torch.int64, device="cpu")
        self._loops_begun = torch.zeros_like(self._next)
        self._epochs = self._next.new_zeros(_RANKS, _LOOPS)
        self._tickets = self._next.new_zeros(_RANKS, _LOOPS, MAX_WORKERS)
        self._share()

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A spawned process gets the same memory; any other copy counts on its own from here.
        vars(self).update(state)
        self._share()

    def _share(self) -> None:
        for tensor in vars(self).values():
            tensor.share_memory_()

    def set(self, rank: int | None, epoch: int) -> None:
        """Choose the epoch of one rank's next loop, or of every rank's."""
        self._next[slice(None) if rank is None else rank % _RANKS] = epoch

    def advance(self, rank: int, epochs: int) -> None:
        self._next[rank % _RANKS] += epochs

    def upcoming(self, rank: int) -> int:
        return int(self._next[rank % _RANKS])

    def loops_begun(self, rank: int) -> int:
        return int(self._loops_begun[rank % _RANKS])

    def begin(self, rank: int, workers: int, seed: int, epochs: int) -> int:
        """For worker 0: take that many epochs for a loop, and give the first."""
        rank %= _RANKS
        epoch, loop = int(self._next[rank]), int(self._loops_begun[rank]) % _LOOPS
        self._next[rank] += epochs
        self._loops_begun[rank] += 1
        self._tickets[rank, loop] = 0
        self._epochs[rank, loop] = epoch
        self._tickets[rank, loop, 1:workers] = _ticket(workers, seed)
        return epoch

    def join(self, rank: int, worker: int, workers: int, seed: int) -> int:
        """For the others: the epoch of the oldest loop of theirs that they have yet to join."""
        rank %= _RANKS
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            # Read in this order, the count is never behind the tickets.
            tickets = self._tickets[rank, :, worker].tolist()
            begun = int(self._loops_begun[rank])
            for loop in (number % _LOOPS for number in range(begun, begun + _LOOPS)):
                if tickets[loop] == _ticket(workers, seed):
                    self._tickets[rank, loop, worker] = 0
                    return int(self._epochs[rank, loop])
            time.sleep(0.002)
        raise RuntimeError(f"DataLoader worker {worker} waited in vain for worker 0 to start")


def _ticket(workers: int, seed: int) -> int:
    """What tells the workers of one DataLoader from those of another. Never 0."""
    return hash((workers, seed)) | 1
