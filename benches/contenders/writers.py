"""Writers. A pass writes the job's samples from memory to a new file, and gives that file's path.

Each gets its values in the form that suits it best, made before the clock starts.
"""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from benches.contenders.common import single
from benches.corpora import Digits
from benches.job import Job, Reader
from benches.shards import cache_dir
from benches.writing import stored_samples


def shardline_tar(job: Job) -> Reader:
    import shardline as sl

    samples = _tar_samples(job)

    def write(path: Path) -> None:
        with sl.TarWriter(path) as writer:
            for sample in samples:
                writer.write(sample)

    return _passes(write, "tar")


def webdataset_tar(job: Job) -> Reader:
    """With no encoder, and a fixed time in the headers."""
    import webdataset

    samples = _tar_samples(job)

    def write(path: Path) -> None:
        with (
            path.open("wb", buffering=1 << 20) as file,
            webdataset.TarWriter(file, encoder=False, mtime=0) as writer,
        ):
            for sample in samples:
                writer.write(sample)
        _sync(path)

    return _passes(write, "tar")


def shardline_examples(job: Job) -> Reader:
    import shardline as sl

    samples = [{Digits.feature: data, "label": label} for _, data, label in stored_samples(job)]

    def write(path: Path) -> None:
        with sl.TFRecordWriter(path) as writer:
            for sample in samples:
                writer.write(sample)

    return _passes(write, "tfrecord")


def tensorflow_examples(job: Job) -> Reader:
    """As in TensorFlow's tutorial: new messages for each sample."""
    import tensorflow as tf

    samples, train = stored_samples(job), tf.train

    def write(path: Path) -> None:
        with tf.io.TFRecordWriter(str(path)) as writer:
            for _, data, label in samples:
                feature = {
                    Digits.feature: train.Feature(bytes_list=train.BytesList(value=[data])),
                    "label": train.Feature(int64_list=train.Int64List(value=[label])),
                }
                example = train.Example(features=train.Features(feature=feature))
                writer.write(example.SerializeToString())
        _sync(path)

    return _passes(write, "tfrecord")


def tensorflow_reused_example(job: Job) -> Reader:
    """One message, whose two values are replaced for each sample."""
    import tensorflow as tf

    samples = stored_samples(job)

    def write(path: Path) -> None:
        example = tf.train.Example()
        images = example.features.feature[Digits.feature].bytes_list.value
        labels = example.features.feature["label"].int64_list.value
        images.append(b"")
        labels.append(0)
        with tf.io.TFRecordWriter(str(path)) as writer:
            for _, images[0], labels[0] in samples:
                writer.write(example.SerializeToString())
        _sync(path)

    return _passes(write, "tfrecord")


def _tar_samples(job: Job) -> list[dict[str, str | bytes]]:
    return [
        {"__key__": key, Digits.member: data, "cls": b"%d" % label}
        for key, data, label in stored_samples(job)
    ]


def _sync(path: Path) -> None:
    """shardline's writers end with the shard on the disk, so the others do too."""
    with path.open("rb") as file:
        os.fsync(file.fileno())


def _passes(write: Callable[[Path], None], suffix: str) -> Reader:
    path = cache_dir() / f"written.{suffix}"

    def one_pass() -> Iterator[Path]:
        write(path)
        yield path

    def begin() -> Iterator[Path]:
        path.unlink(missing_ok=True)
        return one_pass()

    return Reader(begin, single)
