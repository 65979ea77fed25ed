"""The workload that loads thousands of shards with few file descriptors."""

import resource
import tempfile
import time
from statistics import median
from typing import NamedTuple

from benches.checks import WrongOutput
from benches.corpora import Digits
from benches.gauges import open_descriptors, watching
from benches.job import MNIST_PIXELS, Job
from benches.process import in_fresh_process
from benches.shards import shards
from benches.workload import LinuxWorkload, Section, Settings

SHARDS = 5000
PER_SHARD = 20
DESCRIPTORS = 256
BATCH = 250


class Run(NamedTuple):
    start_seconds: float
    epoch_seconds: float
    descriptors: int


class ManyShards(LinuxWorkload):
    title = f"{SHARDS:,} shards under `ulimit -n {DESCRIPTORS}`"

    def measure(self, settings: Settings) -> Section:
        corpus = Digits(PER_SHARD)
        job = Job(shards(corpus, "tar", SHARDS), settings.cores)
        rounds = [_three_starts(job) for _ in range(settings.rounds)]
        names = ["No index yet", "Index files", "Index files and a manifest"]
        rows = [
            [
                name,
                f"{median(run.start_seconds for run in runs):.2f} s",
                f"{job.samples / median(run.epoch_seconds for run in runs):,.0f}",
                str(max(run.descriptors for run in runs)),
            ]
            for name, *runs in zip(names, *rounds, strict=True)
        ]
        note = (
            "One shuffled epoch in a fresh process under that limit, checked to give each sample "
            f"once. Data: {corpus.description}, {PER_SHARD} to a shard, in the page cache. Times "
            f"are medians of {settings.rounds} rounds."
        )
        header = ["Starting with", "Start-up", "Samples/s", "Most descriptors seen open"]
        return Section(self.title, header, rows, [note])


def _three_starts(job: Job) -> list[Run]:
    import shardline as sl

    with tempfile.TemporaryDirectory(prefix="shardline-bench-") as folder:
        scanned, indexed = (in_fresh_process(_one_epoch, job, folder) for _ in range(2))
        sl.write_index(job.paths, folder=folder)
        return [scanned, indexed, in_fresh_process(_one_epoch, job, folder)]


def _one_epoch(job: Job, folder: str) -> Run:
    import shardline as sl

    resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS, DESCRIPTORS))
    fields = {"key": sl.Key(), "image": sl.Packed("raw", "uint8", (MNIST_PIXELS,))}
    with watching(open_descriptors) as readings:
        start = time.perf_counter()
        loader = sl.Loader(
            job.paths, fields, BATCH, shuffle=True, index=folder, threads=job.threads
        )
        ready = time.perf_counter()
        keys = [key for batch in loader for key in batch["key"]]
        end = time.perf_counter()
    if sorted(map(int, keys)) != list(range(job.samples)):
        raise WrongOutput("the epoch does not give each sample once")
    return Run(ready - start, end - ready, max(readings))
