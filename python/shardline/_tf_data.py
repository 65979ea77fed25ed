"""Which of a loader's batches a loop has received, where tf.data or Keras reads ahead.

Nothing here imports TensorFlow.
"""

import collections
import functools
import weakref
from typing import Any

from shardline import _callers

_MAX_BATCHES_AHEAD = 4096
# The tf.data stages that give one batch for each that they take, in order.
_ONE_TO_ONE = {
    "_MapDataset",
    "_ParallelMapDataset",
    "_PrefetchDataset",
    "_OptionsDataset",
    "_TakeDataset",
}
_BUFFERING = ("_Prefetch", "_Shuffle", "_Parallel")


class History:
    """A loader's states after the latest batches of one pass over the dataset of `as_dataset`."""

    def __init__(self, dataset: "weakref.ref[Any]") -> None:
        self._dataset = dataset
        self._states: collections.deque[tuple[int, str]] = collections.deque(
            maxlen=_MAX_BATCHES_AHEAD
        )
        self.is_complete = False
        self._loop: _EagerLoop | None = None
        # A Python loop is waiting for its first batch just now.
        for iterator in _callers.find_on_all_threads(
            "iterator_ops", "OwnedIterator._next_internal"
        ):
            stages = self._stages_before(getattr(iterator, "_dataset", None))
            if stages and _buffers(stages):
                self._loop = _EagerLoop.of(iterator, stages)

    def add(self, count: int, state: str) -> None:
        self._states.append((count, state))

    def received_state(self) -> str | None:
        """The state after the last batch that was used. None if that is the loader's own."""
        steps = _callers.find(".trainer", "fit", name="epoch_iterator")
        stages = self._stages_before(
            getattr(getattr(steps, "data_adapter", None), "_dataset", None)
        )
        if stages is not None:
            count = getattr(steps, "_steps_seen", 0)
            if _callers.find(".callback_list", "CallbackList.on_train_batch_begin"):
                count -= steps.steps_per_execution
            has_ended = not _callers.find(".callback_list", "CallbackList.on_train_batch_")
        elif self._loop:
            stages, count, has_ended = self._loop.stages, self._loop.count, self._loop.has_ended
        else:
            return None
        if _ONE_TO_ONE.issuperset(stages):
            return self._after(count) if count > 0 else None
        if _buffers(stages) and not (has_ended and self.is_complete):
            other = next(name for name in stages if name not in _ONE_TO_ONE)
            raise RuntimeError(
                f"batches wait in a tf.data buffer, and after {other.strip('_')} it is unknown "
                "which, so a resume would skip them. Let the loader shuffle, batch, repeat and "
                "prefetch, and add only .map(); or save the state when the pass has ended"
            )
        return None

    def _after(self, count: int) -> str | None:
        states = dict(self._states.copy())
        if states and count < min(states):
            raise RuntimeError(
                f"tf.data has read over {_MAX_BATCHES_AHEAD} batches that have not been used, so "
                "the position is unknown; prefetch fewer"
            )
        return states.get(count)

    def _stages_before(self, dataset: Any) -> list[str] | None:
        """The names of the stages that lead from our dataset to this one, if any do."""
        if dataset is None or dataset is self._dataset():
            return None if dataset is None else []
        for source in dataset._inputs():
            if (stages := self._stages_before(source)) is not None:
                return [*stages, type(dataset).__name__]
        return None


def _buffers(stages: list[str]) -> bool:
    return any(name.startswith(_BUFFERING) for name in stages)


class _EagerLoop:
    """Counts what a tf.data iterator gives, of which it keeps no count itself."""

    def __init__(self, stages: list[str]) -> None:
        self.stages, self.count, self.has_ended = stages, 1, False

    @staticmethod
    def of(iterator: Any, stages: list[str]) -> "_EagerLoop":
        if "_shardline_loop" not in vars(iterator):
            base: type = type(iterator)
            iterator._shardline_loop, iterator.__class__ = _EagerLoop(stages), _counting(base)
        loop: _EagerLoop = iterator._shardline_loop
        return loop


@functools.cache
def _counting(base: Any) -> type:
    def next_internal(iterator: Any) -> Any:
        loop = iterator._shardline_loop
        loop.has_ended = True
        batch = base._next_internal(iterator)
        loop.count, loop.has_ended = loop.count + 1, False
        return batch

    counting: type = type(base)(base.__name__, (base,), {"_next_internal": next_internal})
    return counting


def is_peeking() -> bool:
    """Whether Keras wants a batch only for its shapes. A buffer would make several of that one."""
    return bool(
        _callers.find_on_all_threads(".trainer", "_symbolic_build", "_maybe_symbolic_build")
    )
