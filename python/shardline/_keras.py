"""Which of a loader's batches Keras has trained on, where tf.data or Keras reads ahead."""

import collections
import weakref
from typing import Any

from shardline import _callers

_MOST_BATCHES_AHEAD = 4096
# The tf.data stages that give one batch for each that they take, in order.
_ONE_TO_ONE = {"_MapDataset", "_ParallelMapDataset", "_PrefetchDataset", "_OptionsDataset"}

_histories: "weakref.WeakKeyDictionary[Any, History]" = weakref.WeakKeyDictionary()


class History:
    """A loader's states after the latest batches of one pass over a tf.data dataset."""

    def __init__(self, loader: object) -> None:
        self.loader = loader
        self._states: collections.deque[tuple[int, str]] = collections.deque(
            maxlen=_MOST_BATCHES_AHEAD
        )

    def attach(self, dataset: Any) -> None:
        _histories[dataset] = self

    def add(self, count: int, state: str) -> None:
        if count == 1:
            self._states.clear()
        self._states.append((count, state))

    def after(self, count: int) -> str | None:
        states = dict(self._states.copy())
        if states and count < min(states):
            raise RuntimeError(
                f"tf.data has read over {_MOST_BATCHES_AHEAD} batches that Keras has not trained "
                "on, so the position is unknown; prefetch fewer"
            )
        return states.get(count)


def is_peeking() -> bool:
    """Whether Keras wants a batch only for its shapes. A buffer would make several of that one."""
    return _callers.runs_on_any_thread(".trainer", "_symbolic_build", "_maybe_symbolic_build")


def trained_state(loader: object) -> str | None:
    """Within a callback of the `fit` that this loader feeds, the state after the last step."""
    if not _histories:
        return None
    steps = _callers.find(".trainer", "fit", name="epoch_iterator")
    dataset = getattr(getattr(steps, "data_adapter", None), "_dataset", None)
    while type(dataset).__name__ in _ONE_TO_ONE and dataset not in _histories:
        dataset = getattr(dataset, "_input_dataset", None)
    history = None if dataset is None else _histories.get(dataset)
    if history is None or history.loader is not loader:
        return None
    count = getattr(steps, "_steps_seen", 0)
    if _callers.find(".callback_list", "CallbackList.on_train_batch_begin"):
        count -= steps.steps_per_execution
    return history.after(count) if count > 0 else None
