"""The races of writers, and the check of what they wrote."""

import tarfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benches.checks import WrongOutput
from benches.corpora import Digits, Sample
from benches.job import Job
from benches.race import Contender, Race, Target
from benches.shards import Format
from benches.workload import Section, Settings

SAMPLES = 20_000
NOTE = (
    "One thread hands the writer samples that are in memory. A pass makes a new file, and ends "
    "when that is on the disk."
)


def members(path: Path | str) -> Iterator[tuple[str, bytes]]:
    """Each member's name and bytes, by Python's `tarfile`."""
    with tarfile.open(path) as archive:
        for member in archive:
            file = archive.extractfile(member)
            yield member.name, file.read() if file else b""


def stored_samples(job: Job) -> list[Sample]:
    stored = (member for path in job.paths for member in members(path))
    values = ((name, data) for name, data in stored if not name.endswith(".cls"))
    return [
        Sample(name.partition(".")[0], data, label)
        for (name, data), label in zip(values, job.labels, strict=True)
    ]


@dataclass(frozen=True)
class Written:
    """A file in which `tarfile` or TensorFlow finds the job's samples, in order."""

    format: Format

    def __call__(self, job: Job, items: Iterable[Iterable[Any]]) -> int:
        [[path]] = items
        if self.format == "tar":
            is_right = list(members(path)) == [one for tar in job.paths for one in members(tar)]
        else:
            is_right = list(_examples(path)) == [
                {Digits.feature: [data], "label": [label]} for _, data, label in stored_samples(job)
            ]
        if not is_right:
            raise WrongOutput("the file does not hold the samples that were written")
        return job.samples


def _examples(path: Path) -> Iterator[dict[str, list[bytes | int]]]:
    import tensorflow as tf

    for records in tf.data.TFRecordDataset(str(path)).batch(SAMPLES).as_numpy_iterator():
        for record in records:
            features = tf.train.Example.FromString(record).features.feature
            yield {
                name: [*feature.bytes_list.value, *feature.int64_list.value]
                for name, feature in features.items()
            }


class WritingRace(Race):
    def run(self, settings: Settings) -> Section:
        section = super().run(settings)
        return replace(section, header=["Writer", *section.header[1:]])


WRITE_TAR = WritingRace(
    "Write a tar of small samples",
    f"{NOTE} Both get bytes, and webdataset's encoder is off.",
    lambda _: Digits(SAMPLES),
    lambda _: 1,
    Written("tar"),
    (
        Contender("shardline", "shardline TarWriter", "writers:shardline_tar", ("shardline",)),
        Contender(
            "webdataset",
            "webdataset TarWriter",
            "writers:webdataset_tar",
            ("webdataset",),
            max_rounds=2,
        ),
    ),
    (Target(10),),
)

WRITE_EXAMPLES = WritingRace(
    "Write Examples",
    f"{NOTE} shardline gets dicts. TensorFlow's tutorial builds new messages for each sample; "
    "its faster row replaces the values in one message, which needs features that never change.",
    lambda _: Digits(SAMPLES),
    lambda _: 1,
    Written("tfrecord"),
    (
        Contender(
            "shardline",
            "shardline TFRecordWriter",
            "writers:shardline_examples",
            ("shardline", "tensorflow"),
        ),
        Contender(
            "tensorflow-reused",
            "TensorFlow, one message reused",
            "writers:tensorflow_reused_example",
            ("tensorflow",),
            max_rounds=3,
        ),
        Contender(
            "tensorflow",
            "TensorFlow, as usually written",
            "writers:tensorflow_examples",
            ("tensorflow",),
            max_rounds=2,
        ),
    ),
    (Target(5, against=("tensorflow-reused",)), Target(5, against=("tensorflow",))),
)
