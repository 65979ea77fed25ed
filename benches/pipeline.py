"""The workload that times the loader on a slow mount, and on far more threads than cores."""

import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median
from unittest import mock

from benches.checks import WrongOutput
from benches.corpora import Digits
from benches.job import BATCH, MNIST_BATCH, MNIST_PIXELS, Job
from benches.process import in_fresh_process
from benches.shards import shards
from benches.workload import LinuxWorkload, Section, Settings, verdict

SHARDS = 8
MANY_THREADS = 128
PHOTO_EPOCHS = 3
DIGITS_EACH = 7500
DIGIT_EPOCHS = 20


class Pipeline(LinuxWorkload):
    title = "A slow mount, and many threads"

    def measure(self, settings: Settings) -> Section:
        photos = Job(shards(settings.photos, "tar", SHARDS), settings.cores)
        rows = []
        with tempfile.TemporaryDirectory(prefix="shardline-bench-") as folder:
            library, source = Path(folder, "slow.so"), Path(__file__).with_name("slow_mount.c")
            subprocess.run(["cc", "-shared", "-fPIC", "-O2", "-o", library, source], check=True)
            for name, shuffle, index in [
                ("indexed, shuffled", True, True),
                ("indexed, in order", False, True),
                ("streamed, shuffled", True, False),
            ]:
                ratios = []
                for _ in range(settings.rounds):
                    local = in_fresh_process(_photo_seconds, photos, shuffle, index)
                    with mock.patch.dict(os.environ, LD_PRELOAD=str(library)):
                        ratios.append(
                            local / in_fresh_process(_photo_seconds, photos, shuffle, index)
                        )
                ratio = median(ratios)
                rows.append(
                    [
                        f"Slow mount, {name}",
                        f"{ratio:.2f}x local",
                        f"0.85x: {verdict(ratio >= 0.85)}",
                    ]
                )
        digits = shards(Digits(DIGITS_EACH), "tar", SHARDS)
        cost = median(
            _digit_cpu_seconds(Job(digits, MANY_THREADS)) / _digit_cpu_seconds(Job(digits, 2))
            for _ in range(settings.rounds)
        )
        label = f"CPU time for small samples, {MANY_THREADS} threads"
        rows.append([label, f"{cost:.2f}x that of 2", f"1.3x: {verdict(cost <= 1.3)}"])
        note = (
            "The slow mount is a preloaded library that adds 2 ms to each open, stat and read of a "
            f"shard. The time is that of a new loader's first {PHOTO_EPOCHS} epochs of the train "
            "workload, with its start, over "
            f"{photos.samples:,} photos each. The small samples have {MNIST_PIXELS} bytes, and are "
            f"shuffled into batches of {MNIST_BATCH:,}. Medians of {settings.rounds} alternating "
            f"rounds. Cores: {settings.cores}."
        )
        return Section(self.title, ["Case", "Measured", "Target"], rows, [note])


def _photo_seconds(job: Job, shuffle: bool, index: bool) -> float:
    import shardline as sl

    from benches.contenders.ours import image_field

    fields = {"image": image_field(train=True), "label": sl.Int("cls")}
    with sl.Loader(
        job.paths,
        fields,
        BATCH,
        shuffle=shuffle,
        index=index,
        epochs=PHOTO_EPOCHS,
        threads=job.threads,
    ) as loader:
        start = time.perf_counter()
        labels = [label for batch in loader for label in batch["label"].tolist()]
        seconds = time.perf_counter() - start
    if sorted(labels) != sorted([*job.labels] * PHOTO_EPOCHS):
        raise WrongOutput("the epochs do not have each label once")
    return seconds


def _digit_cpu_seconds(job: Job) -> float:
    import shardline as sl

    fields = {"image": sl.Packed("raw", "uint8", MNIST_PIXELS), "label": sl.Int("cls")}
    with sl.Loader(
        job.paths, fields, MNIST_BATCH, shuffle=True, epochs=DIGIT_EPOCHS, threads=job.threads
    ) as loader:
        start = time.process_time()
        total = sum(int(batch["label"].sum()) for batch in loader)
        seconds = time.process_time() - start
    if total != DIGIT_EPOCHS * sum(job.labels):
        raise WrongOutput("the labels are not those that were written")
    return seconds
