"""A Loader as a `tf.data.Dataset`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

import shardline as sl
from shardline._fields import REQUIRED
from shardline._options import name_bytes

__all__ = ["as_dataset"]


def as_dataset(loader: sl.Loader) -> tf.data.Dataset:
    """The loader's batches, as dicts of tensors. Each pass over it is one loop over the loader.

    `Text`, `Bytes` and `Key` become strings, and an `Image` with no size a ragged tensor. The
    batch size is static where every batch is full. An `Array` takes its type and rank from the
    first batch, which this call reads without moving the loader on.
    """
    if not isinstance(loader, sl.Loader):
        raise TypeError(f"as_dataset takes a shardline.Loader, not {type(loader).__name__}")
    specs = _specs(loader)

    def batches() -> Iterator[dict[str, Any]]:
        for batch in loader:
            yield {name: _column(batch[name], spec) for name, spec in specs.items()}

    dataset = tf.data.Dataset.from_generator(batches, output_signature=specs)
    if (steps := _cardinality(loader)) is not None:
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(steps))
    options = tf.data.Options()
    # The loader has split the data among the ranks already.
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    # It prefetches too, and its state would count batches that wait in TensorFlow's buffer.
    options.experimental_optimization.inject_prefetch = False
    return dataset.with_options(options)


def _cardinality(loader: sl.Loader) -> int | None:
    if loader._options["epochs"] is None:
        return int(tf.data.INFINITE_CARDINALITY)
    state, (_, resuming) = loader.state_dict(), loader._ready().save_state()
    if resuming and (state["step"] or state["epochs_done"]):
        return None  # The first pass is shorter than the rest.
    try:
        return len(loader)
    except TypeError:
        return None


def _specs(loader: sl.Loader) -> dict[str, tf.TypeSpec]:
    options = loader._options
    ends_short = options["last"] == "short" and options["steps_per_epoch"] is None
    size = None if ends_short or options["on_error"] == "skip" else options["batch_size"]
    has_arrays = any(isinstance(field, sl.Array) for field in loader._fields.values())
    first = next(loader._loop(ahead=True), {}) if has_arrays else {}
    specs = {
        name: _spec(name, field, size, first.get(name)) for name, field in loader._fields.items()
    }
    if options["last"] == "pad":
        specs["__mask__"] = tf.TensorSpec([size], tf.bool)
    return specs


def _spec(name: str, field: sl.Field, size: int | None, first: Any) -> tf.TypeSpec:
    if layout := field._build().layout():
        dtype, shape = layout
        return tf.TensorSpec([size, *shape], dtype)
    if isinstance(field, sl.Array):
        if first is None:
            raise ValueError(f"the loader has no batch from which to learn the type of {name!r}")
        return tf.TensorSpec([size] + [None] * (first.ndim - 1), first.dtype)
    if not isinstance(field, sl.Image | sl.Text | sl.Bytes | sl.Key):
        raise TypeError(
            f"{name!r}: {field!r} has no tensor type; take single values out of JSON with"
            " sl.Int, sl.Float or sl.Text and path="
        )
    if field.default is not REQUIRED and not isinstance(field.default, str | bytes):
        raise TypeError(f"{name!r}: default={field.default!r} must be a string or bytes here")
    if not isinstance(field, sl.Image):
        return tf.TensorSpec([size], tf.string)
    dtype = field._options()["dtype"]
    if field.layout == "CHW":
        return tf.RaggedTensorSpec([size, None, None, None], dtype, ragged_rank=3)
    return tf.RaggedTensorSpec([size, None, None, len(field.mode)], dtype, ragged_rank=2)


def _column(column: Any, spec: tf.TypeSpec) -> Any:
    if isinstance(spec, tf.RaggedTensorSpec):
        return _ragged(column, spec.ragged_rank)
    if spec.dtype == tf.string:
        # Objects, since NumPy's own strings lose their trailing zero bytes.
        return np.array([name_bytes(x) if isinstance(x, str) else x for x in column], object)
    return column


def _ragged(arrays: list[NDArray[Any]], ragged_rank: int) -> tf.RaggedTensor:
    shapes = np.array([array.shape for array in arrays], np.int64)
    lengths = [
        np.repeat(shapes[:, axis], shapes[:, :axis].prod(axis=1)) for axis in range(ragged_rank)
    ]
    values = np.concatenate([array.reshape(-1, *array.shape[ragged_rank:]) for array in arrays])
    return tf.RaggedTensor.from_nested_row_lengths(values, lengths, validate=False)
