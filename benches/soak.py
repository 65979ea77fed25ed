"""Keeps one process loading for a long time, and tells whether what it holds stays flat."""

import argparse
import contextlib
import gzip
import itertools
import json
import os
import shlex
import statistics
import sys
import tarfile
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import shardline as sl

from benches import report
from benches.contenders.ours import image_field
from benches.corpora import Digits, Photos
from benches.gauges import memory_status, open_descriptors
from benches.job import MNIST_PIXELS
from benches.shards import shards
from benches.workload import Section, progress, verdict

MB = 1e6
PARTS = 5
MAX_GROWTH = 10 * MB
THREADS = 2
PHOTO_SHARDS = 4
# A pool may take one more buffer late in a run, so a batch must be well under MAX_GROWTH.
PHOTO_BATCH = 8
SMALL_SAMPLES = 2_000
SMALL_BATCH = 100
OPENED_PER_ROUND = 10


class Reading(NamedTuple):
    seconds: float
    own: int
    mapped: int
    threads: int
    descriptors: int
    children: int


class Chores:
    """The ways in which a long job uses the library. Each checks what it is given."""

    def __init__(self, photos: Photos, folder: Path) -> None:
        digits = Digits(SMALL_SAMPLES)
        self._photos = [shard.path for shard in shards(photos, "tar", PHOTO_SHARDS)]
        (tar,), (records,) = shards(digits, "tar", 1), shards(digits, "tfrecord", 1)
        self._tar, self._records, self._labels = tar.path, records.path, sorted(tar.labels)
        compressed = folder / "whole.tar.gz"
        compressed.write_bytes(gzip.compress(Path(tar.path).read_bytes(), 1))
        self._pipe = f"pipe:cat {shlex.quote(str(compressed))}"
        self._corrupt = folder / "corrupt.tar"
        self._corrupt.write_bytes(_corruption(Path(tar.path)))
        self._endless = iter(self._images(train=True, shuffle=True, epochs=None))
        self.batches = self.loaders = self._rounds = 0

    def round(self) -> None:
        self._rounds += 1
        self._train()
        self._stream()
        self._skip_corruption()
        self._open_and_drop()
        self._break_early()
        self._resume()
        self._read()

    def _train(self) -> None:
        _expect("batches of an endless loop", len(self._labels_of(self._endless, 24)), 24)

    def _stream(self) -> None:
        batches = self._labels_of(self._small(self._pipe, shuffle=True))
        _expect("labels from a pipe", sorted(itertools.chain(*batches)), self._labels)

    def _skip_corruption(self) -> None:
        for index in (True, False):
            with _warned():
                loader = self._small(self._corrupt, index=index, on_error="skip", max_errors=10)
                kept = sum(map(len, self._labels_of(loader)))
            _expect("samples of a corrupt shard", kept, SMALL_SAMPLES - 2)

    def _open_and_drop(self) -> None:
        for source in [self._tar, self._pipe] * (OPENED_PER_ROUND // 2):
            self._small(source)

    def _break_early(self) -> None:
        self.loaders += 1
        photos = self._images(train=False, shuffle="global", seed=self._rounds)
        for loader in (photos, self._small(self._pipe)):
            _expect("batches before a break", len(self._labels_of(loader, 1)), 1)

    def _resume(self) -> None:
        for source in (self._tar, self._pipe):
            first, second = (self._small(source, shuffle=True) for _ in range(2))
            loop = iter(first)
            self._labels_of(loop, 7)
            second.load_state_dict(json.loads(json.dumps(first.state_dict())))
            _expect("batches after a resume", self._labels_of(second), self._labels_of(loop))

    def _read(self) -> None:
        data = sl.Dataset(self._tar)
        for samples in (sl.read_tar(self._tar), sl.read_tar(self._pipe), data):
            labels = sorted(int(bytes(sample["cls"])) for sample in samples)
            _expect("labels from a tar", labels, self._labels)
        examples = map(sl.parse_example, sl.read_tfrecord(self._records, io="read"))
        labels = sorted(int(example["label"][0]) for example in examples)
        _expect("labels from a TFRecord file", labels, self._labels)

    def _images(self, *, train: bool, **options: Any) -> sl.Loader:
        fields = {"image": image_field(train=train), "label": sl.Int("cls")}
        return sl.Loader(self._photos, fields, PHOTO_BATCH, threads=THREADS, **options)

    def _small(self, source: str | Path, **options: Any) -> sl.Loader:
        self.loaders += 1
        fields = {
            "pixels": sl.Packed("raw", "uint8", (MNIST_PIXELS,)),
            "label": sl.Int("cls"),
            "key": sl.Key(),
        }
        return sl.Loader(source, fields, SMALL_BATCH, threads=THREADS, seed=self._rounds, **options)

    def _labels_of(self, loop: Iterable[dict[str, Any]], most: int | None = None) -> list[Any]:
        labels = [batch["label"].tolist() for batch in itertools.islice(loop, most)]
        self.batches += len(labels)
        return labels


def _corruption(path: Path) -> bytes:
    """The shard with one bad header and one label that is no number, which cost a sample each."""
    data = bytearray(path.read_bytes())
    with tarfile.open(path) as archive:
        labels = [member for member in archive if member.name.endswith(".cls")]
    data[labels[100].offset_data - tarfile.BLOCKSIZE + 148] ^= 1
    data[labels[200].offset_data] = ord("x")
    return bytes(data)


@contextlib.contextmanager
def _warned() -> Iterator[None]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    _expect("warnings", {warning.category for warning in caught}, {sl.DataWarning})


def _expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise RuntimeError(f"wrong {what}: {found!r:.200} instead of {wanted!r:.200}")


def watch(work: Callable[[], None], seconds: float) -> list[Reading]:
    """Repeat `work`, with a reading after each time."""
    readings: list[Reading] = []
    start = time.monotonic()
    while (before := time.monotonic() - start) < seconds:
        work()
        status, now = memory_status(), time.monotonic() - start
        reading = Reading(
            now,
            status["RssAnon"] + status["RssShmem"],
            status["RssFile"],
            len(os.listdir("/proc/self/task")),
            open_descriptors(),
            len(psutil.Process().children()),
        )
        readings.append(reading)
        if now // 60 > before // 60:
            progress(f"  {now / 60:.0f} min: {reading.own / MB:,.1f} MB")
    return readings


def judge(readings: Sequence[Reading], work: str) -> Section:
    length = readings[-1].seconds
    parts: list[list[Reading]] = [[] for _ in range(PARTS)]
    for reading in readings:
        parts[min(int(reading.seconds / length * PARTS), PARTS - 1)].append(reading)
    if not all(parts):
        raise ValueError(f"{len(readings)} rounds are too few to judge; raise --minutes")
    medians = [Reading(*map(statistics.median_low, zip(*part, strict=True))) for part in parts]
    rows = [
        [
            f"{number + 1}{'' if number else ' (warm-up)'}",
            f"{len(part):,}",
            *(f"{n / MB:,.1f} MB" for n in (mid.own, max(r.own for r in part), mid.mapped)),
            *map(str, (mid.threads, mid.descriptors, mid.children)),
        ]
        for number, (part, mid) in enumerate(zip(parts, medians, strict=True))
    ]
    warm = readings[len(parts[0]) :]
    slope = statistics.linear_regression([r.seconds for r in warm], [r.own for r in warm]).slope
    growth = slope * (length - warm[0].seconds)
    early, late = medians[1], medians[-1]
    flat = growth <= MAX_GROWTH
    steady = (
        late.threads <= early.threads
        and late.descriptors <= early.descriptors
        and late.children <= early.children
    )
    outcome = (
        f"After the warm-up, the least-squares slope of own memory is {slope * 60 / MB:+,.3f} MB a "
        f"minute, or {growth / MB:+,.1f} MB in all. At most {MAX_GROWTH / MB:.0f} MB: "
        f"{verdict(flat)}. No more threads, descriptors or child processes in the last fifth than "
        f"in the second: {verdict(steady)}."
    )
    method = (
        "A reading follows each round, and figures are medians but for the peak. Own memory is "
        "the whole process's resident anonymous and shared memory; mapped files are page cache."
    )
    header = ["Fifth", "Rounds", "Own memory", "Peak", "Mapped files"]
    header += ["Threads", "Descriptors", "Children"]
    return Section("Soak", header, rows, [outcome, work, method])


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benches.soak", description=__doc__)
    add = parser.add_argument
    add("--photos", type=Path, required=True, metavar="DIR", help="a folder of JPEG photos")
    add("--minutes", type=float, default=30, metavar="N", help="default: %(default)s")
    arguments = parser.parse_args()
    if sys.platform != "linux":
        parser.error("the soak reads /proc, so it runs on Linux only")
    if not arguments.minutes > 0:
        parser.error("--minutes must be above 0")
    try:
        photos = Photos(arguments.photos)
    except ValueError as error:
        parser.error(str(error))

    with tempfile.TemporaryDirectory() as folder:
        chores = Chores(photos, Path(folder))
        readings = watch(chores.round, 60 * arguments.minutes)
    work = (
        f"`python -m benches.soak --photos DIR --minutes {arguments.minutes:g}`: "
        f"{chores.batches:,} batches and {chores.loaders:,} short-lived loaders in one process, "
        f"on {THREADS} threads each. One shuffled, endless loader of photos lives throughout. "
        "Each round takes batches from it, streams a gzip shard through `pipe:`, skips the bad "
        "samples of a shard with and without an index, drops unused loaders, breaks out of loops, "
        "resumes from `state_dict()`, and runs both readers and a `Dataset`."
    )
    try:
        body = report.render(judge(readings, work))
    except ValueError as error:
        parser.error(str(error))
    print(body)
    return 0


if __name__ == "__main__":
    sys.exit(main())
