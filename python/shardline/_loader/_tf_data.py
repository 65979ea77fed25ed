"""Which of a loader's batches a loop has received, where tf.data or Keras reads ahead.

Nothing here imports TensorFlow.
"""

import collections
import functools
import gc
import weakref
from typing import Any

from shardline import _callers

_MAX_BATCHES_AHEAD = 4096
# The tf.data stages that give one batch for each that they take, in order.
_ONE_TO_ONE = {
    "AssertCardinality", "CopyToDevice", "Map", "Options", "ParallelMap", "Prefetch", "Repeat",
    "Take", "Zip",
}  # fmt: skip
_BUFFERING = ("Prefetch", "Shuffle", "Parallel")
# TensorFlow's iterators over a dataset, and what each adds to its stages.
_ITERATORS = {"OwnedIterator": [], "_SingleWorkerOwnedDatasetIterator": ["Prefetch"]}


class History:
    """The loader's states after the latest batches that went towards one iterator."""

    def __init__(self, iterator: object, stages: list[str]) -> None:
        self.iterator, self.stages = weakref.ref(iterator), stages
        self.produced = 0
        self.has_ended_pass = False
        # A snapshot of the loader from before the first of them.
        self.before = ""
        self._states: collections.deque[tuple[int, str]] = collections.deque(
            maxlen=_MAX_BATCHES_AHEAD
        )

    def received(self) -> tuple[int, bool]:
        """How many elements the consumer has had, and whether it is between two loops."""
        raise NotImplementedError

    def is_peek(self) -> bool:
        """Whether the consumer has only had a look, however many batches a buffer took."""
        return False

    def add(self, state: str) -> None:
        self.produced += 1
        self._states.append((self.produced, state))

    def received_state(self) -> str | None:
        """The state after the last batch that was used. None if that is the loader's own."""
        (count, is_between_loops), states = self.received(), dict(self._states.copy())
        others = [name for name in self.stages if name not in _ONE_TO_ONE]
        if not others or (set(others) == {"Shuffle"} and count == self.produced):
            if states and 0 < count < min(states):
                raise RuntimeError(
                    f"tf.data has read over {_MAX_BATCHES_AHEAD} batches that have not been used, "
                    "so the position is unknown; prefetch fewer"
                )
            return states.get(count)
        if _buffers(self.stages) and not (is_between_loops and self.has_ended_pass):
            raise RuntimeError(
                f"batches wait in a tf.data buffer, and after its {others[0]} stage it is unknown "
                "which, so a resume would skip them. Let the loader shuffle, filter and batch, and "
                "add only .map() and .prefetch(); or save the state when the data has run out"
            )
        return None


class _KerasFit(History):
    def __init__(self, steps: Any, stages: list[str], batches_per_step: int) -> None:
        super().__init__(_iterator_of(steps), stages)
        self._steps, self._last_count = weakref.ref(steps), 0
        self._batches_per_step = batches_per_step
        weakref.finalize(steps, _KerasFit._keep_count, weakref.ref(self), vars(steps))

    @staticmethod
    def _keep_count(reference: "weakref.ref[_KerasFit]", attributes: dict[str, Any]) -> None:
        if this := reference():
            this._last_count = attributes["_steps_seen"]

    def received(self) -> tuple[int, bool]:
        if (steps := self._steps()) is None:
            return self._last_count * self._batches_per_step, True
        count = steps._steps_seen
        if _callers.find(".callback_list", "CallbackList.on_train_batch_begin"):
            count -= steps.steps_per_execution
        is_in_loop = _callers.find(".callback_list", "CallbackList.on_train_batch_")
        return count * self._batches_per_step, not is_in_loop


def _iterator_of(steps: Any) -> object:
    """Keras keeps none for data of unknown length."""
    return steps if steps._current_iterator is None else steps._current_iterator


class _PythonLoop(History):
    """Counts what a tf.data iterator gives, of which it keeps no count itself."""

    def __init__(self, iterator: Any, stages: list[str]) -> None:
        super().__init__(iterator, stages)
        # It is waiting for its first element just now.
        self.count, self.has_ended = 1, False
        base: type = type(iterator)
        iterator._shardline_loop, iterator.__class__ = self, _counting(base)

    def received(self) -> tuple[int, bool]:
        return self.count, self.has_ended

    def is_peek(self) -> bool:
        return self.count == 1 < self.produced and not self.has_ended


class _Uncounted(History):
    """An iterator with a buffer, whose elements are taken where Python does not see it."""

    def received_state(self) -> None:
        if not self.has_ended_pass:
            raise RuntimeError(
                "batches wait in a tf.data buffer, and those that a tf.function or a distributed "
                "iterator takes cannot be counted, so a resume would skip some. Use Keras's fit or "
                "a Python for loop over the dataset; or save the state at the end of an epoch"
            )


@functools.cache
def _counting(base: Any) -> type:
    def next_internal(iterator: Any) -> Any:
        loop = iterator._shardline_loop
        loop.has_ended = True  # unless an element comes
        element = base._next_internal(iterator)
        loop.count, loop.has_ended = loop.count + 1, False
        return element

    counting: type = type(base)(base.__name__, (base,), {"_next_internal": next_internal})
    return counting


def history_of_pass(dataset: Any, latest: History | None) -> History | None:
    """For a pass over our dataset that begins. None if nothing is known to read ahead."""
    repeating = latest.iterator() if latest and "Repeat" in latest.stages else None
    for steps in _callers.find_on_all_threads(".trainer", "fit", name="epoch_iterator"):
        given = getattr(getattr(steps, "data_adapter", None), "_dataset", None)
        for part, batches_per_step in _undistributed(given):
            if (stages := _stages(dataset, part)) is not None:
                is_same = _iterator_of(steps) is repeating
                return latest if is_same else _KerasFit(steps, stages, batches_per_step)
    for iterator in _callers.find_on_all_threads("iterator_ops", "OwnedIterator._next_internal"):
        stages = _stages(dataset, getattr(iterator, "_dataset", None))
        if stages is not None and not hasattr(iterator, "_shardline_loop"):
            return _PythonLoop(iterator, stages) if _buffers(stages) else None
    return _find_uncounted(dataset) if repeating is None else latest


def _find_uncounted(dataset: Any) -> History | None:
    """No stack shows these iterators, so all objects are searched, in about 0.1 s."""
    for iterator in gc.get_objects():
        if (added := _ITERATORS.get(type(iterator).__name__)) is not None:
            stages = _stages(dataset, getattr(iterator, "_dataset", None))
            is_counted = hasattr(iterator, "_shardline_loop")
            if stages is not None and not is_counted and _buffers(stages + added):
                return _Uncounted(iterator, stages)
    return None


def _undistributed(dataset: Any) -> list[tuple[Any, int]]:
    """The datasets in a distributed one, each with the elements that one step takes of it."""
    if hasattr(dataset, "_original_dataset"):
        return [(dataset._original_dataset, 1)]
    if not hasattr(dataset, "_input_workers"):
        return [(dataset, 1)]
    replicas = dataset._input_workers.compute_devices_for_worker
    return [(part, len(replicas(number))) for number, part in enumerate(dataset._datasets)]


def _stages(ours: Any, dataset: Any) -> list[str] | None:
    """The names of the stages that lead from our dataset to another, if any do."""
    if dataset is None or dataset is ours:
        return None if dataset is None else []
    for source in dataset._inputs():
        if (stages := _stages(ours, source)) is not None:
            return [*stages, type(dataset).__name__.strip("_").removesuffix("Dataset")]
    return None


def _buffers(stages: list[str]) -> bool:
    return any(name.startswith(_BUFFERING) for name in stages)


def is_peeking() -> bool:
    """Whether Keras wants a batch only for its shapes. A buffer would make several of that one."""
    builders = "_symbolic_build", "_maybe_symbolic_build"
    return bool(_callers.find_on_all_threads(".trainer", *builders))
