"""Where Lightning resumes, which it does not tell a DataLoader's data set."""

from typing import NamedTuple

from shardline import _callers


class Resume(NamedTuple):
    # It loads no DataLoader's state from a checkpoint of an epoch's end.
    epoch: int
    # It never asks for a batch beyond the length, and would count the empty rest of the saved loop
    # as a whole epoch.
    is_past_last_batch: bool


def resume() -> Resume | None:
    """While Lightning sets up its training data. A forked worker sees its parent's frames."""
    if (fit := _callers.find("loops.fit_loop", "setup_data")) is None:
        return None
    return Resume(fit.epoch_progress.current.processed, fit.epoch_loop.batch_progress.is_last_batch)
