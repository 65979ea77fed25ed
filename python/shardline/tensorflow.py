"""A Loader as a `tf.data.Dataset`."""

import itertools
import reprlib
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

import shardline as sl
from shardline._fields._field import REQUIRED, Output, outputs_of
from shardline._loader import _tf_data
from shardline._objects import as_array
from shardline._options import as_list, name_bytes

__all__ = ["as_dataset"]

# The cardinality of a resumed stream. `list(dataset)` reserves a pointer for each.
_MAX_STEPS = 2**25


def as_dataset(loader: sl.Loader) -> tf.data.Dataset:
    """The loader's batches, as dicts of tensors. Each pass over it is one loop over the loader.

    `Text`, `Bytes` and `Key` become strings. An `Image` with no size, and a field with
    `ragged=True`, become ragged tensors. The batch size is static where every batch is full. An
    `Array`, a padded field, and the results of `apply` and `map`, take their type and rank from
    the first batch, which this call reads without moving the loader on.
    """
    if not isinstance(loader, sl.Loader):
        raise TypeError(f"as_dataset takes a shardline.Loader, not {type(loader).__name__}")
    specs = _specs(loader)
    steps = _cardinality(loader)
    passes = _Passes(loader, steps)
    dataset = tf.data.Dataset.from_generator(
        lambda: (_converted(batch, specs) for batch in passes), output_signature=specs
    )
    if loader._options["epochs"] is None:
        dataset = dataset.apply(
            tf.data.experimental.assert_cardinality(tf.data.INFINITE_CARDINALITY)
        )
    elif steps is not None:
        # Unlike an asserted cardinality, this one lets a resumed pass be shorter.
        dataset = dataset.repeat().take(steps)
    options = tf.data.Options()
    # The loader has split the data among the ranks already.
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    # It prefetches too, and a buffer that tf.data adds by itself cannot be seen from Python.
    options.experimental_optimization.inject_prefetch = False
    options.experimental_optimization.map_parallelization = False
    # Keras makes iterators that it never uses, and they must not start a loop.
    options.experimental_warm_start = False
    dataset = dataset.with_options(options)
    passes.dataset = weakref.ref(dataset)
    return dataset


def _cardinality(loader: sl.Loader) -> int | None:
    """Without one, Keras takes the first pass for the length of every epoch."""
    try:
        return len(loader)
    except TypeError:
        return _MAX_STEPS if loader._options["epochs"] and _starts_midway(loader) else None


def _starts_midway(loader: sl.Loader) -> bool:
    first_epoch, epoch, step, _ = loader._ready().upcoming()
    return (epoch, step) != (first_epoch, 0)


class _Passes:
    """The loader's loops, with an empty one after each that is short, which ends `repeat()`."""

    dataset: "weakref.ref[tf.data.Dataset]"

    def __init__(self, loader: sl.Loader, steps: int | None) -> None:
        self._loader, self._steps, self._was_short = loader, steps, False

    def __iter__(self) -> Iterator[Any]:
        if self._was_short:
            self._was_short = False
            return
        if _tf_data.is_peeking():
            yield from _peeked(self._loader)
            return
        loader = self._loader
        history = _tf_data.history_of_pass(self.dataset(), loader._history)
        if history and history is loader._history:
            loader._history = None  # It goes on, so it was no peek.
        loader._leave_tf_data()
        if self._steps is None and loader._options["epochs"] and _starts_midway(loader):
            raise ValueError(
                "Keras would cut every epoch of this stream to the length of the resumed one; call "
                "load_state_dict() before as_dataset()"
            )
        if history:
            history.before = history.before or loader._ready().snapshot()
        batches, count = iter(loader), 0
        for count, batch in enumerate(batches, 1):
            # `take` asks no further, and a loop that is left after one batch counts as a peek.
            if count == self._steps and next(batches, None) is not None:
                raise ValueError(f"a resumed stream needs steps_per_epoch= past {count} steps")
            if history:
                history.add(loader._ready().save_state(False))
                history.has_ended_pass, loader._history = count == self._steps, history
            yield batch
        if history:
            history.has_ended_pass = True
        self._was_short = self._steps is not None and 0 < count < self._steps


def _peeked(loader: sl.Loader) -> Iterator[Any]:
    """Batches that leave the loader where it is."""
    core = loader._ready()
    before, loop = core.snapshot(), loader._loop(confirms=True)
    first = list(itertools.islice(loop, 1))
    if not first:  # It was resumed at the very end of an epoch.
        loop = loader._loop(confirms=True)
        core.restore(before)
    return itertools.chain(first, loop)


def _specs(loader: sl.Loader) -> Any:
    options, fields = loader._options, loader._fields
    ends_short = options["last"] in ("short", "uneven") and options["steps_per_epoch"] is None
    ends_short |= bool(loader._grouping and "budget" in loader._grouping.rule)
    size = None if ends_short or options["on_error"] == "skip" else options["batch_size"]
    learned = [
        output.name
        for output in outputs_of(fields)
        if isinstance(field := fields[output.name], sl.Array | sl.Shape)
        or field._apply_to_column()
        or output.joining
        or (field.like and field._holds == "text")
        or (output.parts and not output.field.layout())
    ]
    first = next(_peeked(loader), None) if learned or loader._map else {}
    if first is None:
        raise ValueError(f"the loader has no batch from which to learn the types of {learned}")
    if loader._map:
        return _learned(tuple(first) if isinstance(first, list) else first, None)
    specs = {
        output.name: _learned_column(first[output.name], size)
        if output.name in learned
        else _spec(output, fields[output.name], size)
        for output in outputs_of(fields)
    }
    if options["last"] == "pad":
        specs["__mask__"] = tf.TensorSpec([size], tf.bool)
    return specs


def _learned_column(column: Any, size: int | None) -> Any:
    if isinstance(column, dict):
        return {key: _learned_column(own, size) for key, own in column.items()}
    if not isinstance(column, tuple):
        return _learned(column, size)
    values = _learned(column[0], None)
    return tf.RaggedTensorSpec([size, *values.shape], values.dtype, ragged_rank=1)


def _learned(value: Any, size: int | None) -> Any:
    """The specs of values like this one."""
    if isinstance(value, Mapping):
        return {key: _learned(item, size) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(_learned(item, None) for item in value)
    if isinstance(value, list) and not value:
        return tf.TensorSpec([size], tf.string)
    if isinstance(value, list) and all(
        isinstance(item, np.ndarray) and item.ndim for item in value
    ):
        rank = value[0].ndim
        return tf.RaggedTensorSpec([size, *[None] * rank], value[0].dtype, ragged_rank=rank)
    try:
        tensor = tf.convert_to_tensor(value)
    except ValueError as error:
        raise TypeError(
            f"{reprlib.repr(value)} has no tensor type; apply= and map= must give arrays, strings, "
            "lists of either, or dicts and tuples of those"
        ) from error
    return tf.TensorSpec([size, *[None] * tensor.ndim][: tensor.ndim], tensor.dtype)


def _spec(output: Output, field: sl.Field, size: int | None) -> tf.TypeSpec:
    name = output.name
    if layout := output.field.layout():
        return tf.TensorSpec([size, *layout[1]], layout[0])
    if layout := output.field.bucket_layout():
        return tf.TensorSpec([size, *(side or None for side in layout[1])], layout[0])
    is_list = getattr(field, "ragged", False) or getattr(field, "frames", None)
    if is_list and field._holds == "numbers" and not output.field.row_layout():
        raise TypeError(f"{name!r}: a list of images needs a size here")
    if is_list or output.field.row_layout():
        dtype, row = output.field.row_layout() or ("string", [])
        return tf.RaggedTensorSpec([size, None, *row], dtype, ragged_rank=1)
    if isinstance(field, sl.Boxes):
        raise TypeError(f"{name!r}: Boxes give a list of dicts; pad them to arrays in map=")
    if field._holds not in ("text", "bytes") and not isinstance(field, sl.Image | sl.Mask):
        raise TypeError(
            f"{name!r}: {field!r} has no tensor type; take single values out of JSON with"
            " sl.Int, sl.Float or sl.Text and path="
        )
    shape = as_list(getattr(field, "shape", ()))
    if field.default is not REQUIRED and not shape and not isinstance(field.default, str | bytes):
        raise TypeError(f"{name!r}: default={field.default!r} must be a string or bytes here")
    if not isinstance(field, sl.Image | sl.Mask):
        return tf.TensorSpec([size, *shape], tf.string)
    dtype = field._options()["dtype"]
    if isinstance(field, sl.Mask):
        return tf.RaggedTensorSpec([size, None, None], dtype, ragged_rank=2)
    if field.layout == "CHW":
        return tf.RaggedTensorSpec([size, None, None, None], dtype, ragged_rank=3)
    return tf.RaggedTensorSpec([size, None, None, len(field.mode)], dtype, ragged_rank=2)


def _converted(value: Any, spec: Any) -> Any:
    if isinstance(spec, dict):
        return {key: _converted(value[key], item) for key, item in spec.items()}
    if isinstance(spec, tuple):
        return tuple(map(_converted, value, spec))
    if not isinstance(spec, tf.RaggedTensorSpec):
        return _typed(value, spec.dtype)
    if not isinstance(value, tuple):
        return _ragged([_typed(array, spec.dtype) for array in value], spec.ragged_rank)
    return tf.RaggedTensor.from_row_splits(
        tf.constant(_typed(value[0], spec.dtype), spec.dtype), value[1], validate=False
    )


def _typed(values: Any, dtype: tf.DType) -> Any:
    """TensorFlow itself would cut floats to the integers that the first batch had."""
    if dtype == tf.string:
        return _strings(values)
    array, wanted = as_array(values), np.dtype(dtype.as_numpy_dtype)
    if array.dtype == wanted:
        return array
    cast = array.astype(wanted)
    if not dtype.is_floating and not np.array_equal(cast, array):
        raise TypeError(f"a batch has {array.dtype} values, where the first had {wanted}")
    return cast


def _strings(strings: Any) -> NDArray[Any]:
    """As objects, since NumPy's own strings lose their trailing zero bytes."""
    array = np.array(strings, object)
    encoded = [name_bytes(x) if isinstance(x, str) else x for x in array.flat]
    return np.array(encoded, object).reshape(array.shape)


def _ragged(arrays: list[NDArray[Any]], ragged_rank: int) -> tf.RaggedTensor:
    shapes = np.array([array.shape for array in arrays], np.int64)
    lengths = [
        np.repeat(shapes[:, axis], shapes[:, :axis].prod(axis=1)) for axis in range(ragged_rank)
    ]
    values = np.concatenate([array.reshape(-1, *array.shape[ragged_rank:]) for array in arrays])
    return tf.RaggedTensor.from_nested_row_lengths(values, lengths, validate=False)
