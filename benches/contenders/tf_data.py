"""tf.data on TFRecord shards.

For photos it decodes only the crop, for eval too, with its default fast inverse DCT, and its
bilinear resize does not antialias. Its iterators are made, and their graphs optimized, before
the clock starts. Parallel stages may give their results in any order, and have a fixed number of
threads, which is faster than autotuning.
"""

from operator import itemgetter
from typing import Any

import tensorflow as tf

from benches.contenders.common import single
from benches.job import (
    BATCH,
    CSV_BATCH,
    CSV_COLUMNS,
    FLOAT_FEATURES,
    ID_FEATURES,
    MEAN,
    MNIST_BATCH,
    MNIST_EPOCHS,
    RAGGED_BATCH,
    RESIZE,
    SIZE,
    STD,
    Job,
    Reader,
)

RECORDS_PER_CALL = 16
SHUFFLE_BUFFER = 256  # Nothing is decoded while it fills, and a pass is short.
SMALL_SHUFFLE_BUFFER = 10_000


def images(job: Job, *, train: bool) -> Reader:
    _use_threads(job)
    scale = tf.constant([1 / (255 * std) for std in STD], shape=(3, 1, 1))
    bias = tf.constant([-mean / std for mean, std in zip(MEAN, STD, strict=True)], shape=(3, 1, 1))

    def decode(record: Any) -> tuple[Any, Any]:
        example = tf.io.parse_single_example(record, _features("image"))
        shape = tf.io.extract_jpeg_shape(example["image"])
        window = _random_window(shape) if train else _centre_window(shape)
        crop = tf.io.decode_and_crop_jpeg(example["image"], window, channels=3)
        crop = tf.image.resize(crop, [SIZE, SIZE])
        if train:
            crop = tf.image.random_flip_left_right(crop)
        return tf.transpose(crop, [2, 0, 1]) * scale + bias, example["label"]

    dataset = tf.data.TFRecordDataset(job.paths)
    if train:
        dataset = dataset.shuffle(SHUFFLE_BUFFER)
    dataset = dataset.map(decode, num_parallel_calls=job.threads)
    return Reader(_tuned(dataset.batch(BATCH, drop_remainder=True).prefetch(2)).as_numpy_iterator)


def records(job: Job) -> Reader:
    _use_threads(job)
    return Reader(_tuned(tf.data.TFRecordDataset(job.paths)).as_numpy_iterator, single)


def records_batched(job: Job) -> Reader:
    """Pays Python's cost of a call once a batch; each record still comes as its own `bytes`."""
    _use_threads(job)
    dataset = tf.data.Dataset.from_tensor_slices(job.paths).interleave(
        lambda path: tf.data.TFRecordDataset(path, buffer_size=0).batch(RECORDS_PER_CALL),
        cycle_length=job.threads,
        num_parallel_calls=job.threads,
    )
    return Reader(_tuned(dataset).as_numpy_iterator, list)


def mnist(job: Job) -> Reader:
    """As the tutorials have it: one Example at a time, then shuffle, repeat and batch."""
    _use_threads(job)
    dataset = tf.data.TFRecordDataset(job.paths).map(
        lambda record: _digits(tf.io.parse_single_example(record, _features("image_raw")))
    )
    dataset = dataset.shuffle(SMALL_SHUFFLE_BUFFER).repeat(MNIST_EPOCHS).batch(MNIST_BATCH)
    return Reader(_tuned(dataset).as_numpy_iterator)


def mnist_batched(job: Job) -> Reader:
    """Batches the records first, so that parsing and scaling run once a batch, in parallel."""
    _use_threads(job)
    dataset = tf.data.TFRecordDataset(job.paths).shuffle(SMALL_SHUFFLE_BUFFER).repeat(MNIST_EPOCHS)
    dataset = dataset.batch(MNIST_BATCH).map(
        lambda batch: _digits(tf.io.parse_example(batch, _features("image_raw"))),
        num_parallel_calls=job.threads,
    )
    return Reader(_tuned(dataset.prefetch(2)).as_numpy_iterator)


def ragged(job: Job, *, sparse: bool) -> Reader:
    """Batches the records first, and gives each feature's parts as plain tensors."""
    _use_threads(job)
    kind = tf.io.VarLenFeature if sparse else tf.io.RaggedFeature
    lists = {name: kind(tf.int64) for name in ID_FEATURES}
    lists |= {name: kind(tf.float32) for name in FLOAT_FEATURES}

    def parse(records: Any) -> tuple[Any, ...]:
        batch = tf.io.parse_example(records, lists | {"label": tf.io.FixedLenFeature([], tf.int64)})
        parts = ((x.values, x.indices if sparse else x.row_splits) for x in map(batch.get, lists))
        return batch["label"], *parts

    def with_offsets(item: tuple[Any, ...]) -> list[Any]:
        labels, *parts = item
        starts = range(len(labels) + 1)
        return [labels, *((values, where[:, 0].searchsorted(starts)) for values, where in parts)]

    dataset = tf.data.TFRecordDataset(job.paths).shuffle(SMALL_SHUFFLE_BUFFER).batch(RAGGED_BATCH)
    dataset = dataset.map(parse, num_parallel_calls=job.threads).prefetch(2)
    return Reader(_tuned(dataset).as_numpy_iterator, with_offsets if sparse else tuple)


def table(job: Job) -> Reader:
    _use_threads(job)
    dtypes = {int: tf.int64, float: tf.float32, str: tf.string}
    dataset = tf.data.experimental.make_csv_dataset(
        job.paths,
        CSV_BATCH,
        column_defaults=[dtypes[kind] for kind in CSV_COLUMNS.values()],
        num_epochs=1,
        prefetch_buffer_size=2,
        num_parallel_reads=job.threads,
        sloppy=True,
    )
    return Reader(_tuned(dataset).as_numpy_iterator, itemgetter(*CSV_COLUMNS))


def _use_threads(job: Job) -> None:
    tf.config.set_visible_devices([], "GPU")
    tf.config.threading.set_inter_op_parallelism_threads(job.threads)
    tf.config.threading.set_intra_op_parallelism_threads(1)


def _tuned(dataset: Any) -> Any:
    options = tf.data.Options()
    options.deterministic = False
    options.autotune.enabled = False
    options.experimental_warm_start = False  # It would prefetch before the clock starts.
    return dataset.with_options(options)


def _features(name: str) -> dict[str, Any]:
    return {
        name: tf.io.FixedLenFeature([], tf.string),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }


def _digits(example: dict[str, Any]) -> tuple[Any, Any]:
    pixels = tf.io.decode_raw(example["image_raw"], tf.uint8)
    return tf.cast(pixels, tf.float32) * (1 / 255) - 0.5, example["label"]


def _random_window(shape: Any) -> Any:
    corner, extent, _ = tf.image.sample_distorted_bounding_box(
        shape,
        tf.zeros([1, 0, 4]),
        min_object_covered=0,
        aspect_ratio_range=(3 / 4, 4 / 3),
        area_range=(0.08, 1),
        max_attempts=10,
        use_image_if_no_bounding_boxes=True,
    )
    return tf.concat([corner[:2], extent[:2]], 0)


def _centre_window(shape: Any) -> Any:
    side = tf.maximum(1, tf.minimum(shape[0], shape[1]) * SIZE // RESIZE)
    return tf.stack([(shape[0] - side) // 2, (shape[1] - side) // 2, side, side])
