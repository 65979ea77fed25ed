"""The workloads that measure a remote epoch's bytes, first batch, memory and failures."""

import hashlib
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import median
from typing import NamedTuple

from benches.bucket import LARGE, SERVER_NOTE, SMALL, Bucket, bucket, empty_index_cache, job_at
from benches.checks import WrongOutput
from benches.gauges import memory_status
from benches.job import BATCH, Job
from benches.process import in_fresh_process
from benches.slow_server import Traffic, serving
from benches.workload import LinuxWorkload, Section, Settings, progress, verdict

MB = 1e6
MIB = 2**20
GIB = 2**30
MODES = {"Indexed": True, "Streamed": False}

RANKS = 4
MAX_FETCHED = 1.15

FIRST_BATCH = 256
FIRST_BATCH_SECONDS = 3
FIRST_BATCH_ROUNDS = 3

MAX_MEMORY = 1.5 * GIB
STEP_SECONDS = 0.04
STALL_SECONDS = 2.0

FAILING = 0.2
FAILING_SHARDS = 16


class RemoteBytes(LinuxWorkload):
    title = f"Bytes that {RANKS} shuffled ranks fetch"

    def measure(self, settings: Settings) -> Section:
        with bucket(settings, LARGE) as large, bucket(settings, SMALL) as small:
            rows = [self._row(large, GIB), self._row(large, GIB // 4), self._row(small, GIB)]
        note = (
            f"One epoch of indexed photo shards, with {RANKS} ranks at once, each in a fresh "
            "process, checked to give each sample once. The photos are not decoded. Every body "
            f"that the server sent is counted, index files too. {SERVER_NOTE}"
        )
        header = ["Shards", "Window", "Fetched", "Requests", "Server CPU", "Ratio", "Target"]
        return Section(self.title, header, rows, [note])

    def _row(self, data: Bucket, window: int) -> list[str]:
        with (
            empty_index_cache(),
            serving(data.folder) as server,
            ProcessPoolExecutor(RANKS, multiprocessing.get_context("spawn")) as pool,
        ):
            epoch = partial(_keys_of_rank, job_at(data.job, server.url), window)
            keys = [key for keys in pool.map(epoch, range(RANKS)) for key in keys]
            traffic = server.traffic()
        if sorted(map(int, keys)) != list(range(data.job.samples)):
            raise WrongOutput("the ranks do not give each sample once")
        ratio = traffic.body_bytes / data.size
        return [
            *(f"{size / MB:,.0f} MB" for size in (data.size, window, traffic.body_bytes)),
            f"{traffic.requests:,}",
            _cpu(traffic),
            f"{ratio:.3f}x",
            f"at most {MAX_FETCHED}x: {verdict(ratio <= MAX_FETCHED)}",
        ]


def _keys_of_rank(job: Job, window: int, rank: int) -> list[str]:
    import shardline as sl

    fields = {"key": sl.Key(), "image": sl.Bytes("jpg"), "label": sl.Int("cls")}
    with sl.Loader(
        job.paths, fields, BATCH, shuffle=True, shuffle_window=window, rank=rank, world_size=RANKS
    ) as loader:
        return [key for batch in loader for key in batch["key"]]


class Start(NamedTuple):
    constructed: float
    first_batch: float


class RemoteStart(LinuxWorkload):
    title = "The first shuffled batch over HTTP"

    def measure(self, settings: Settings) -> Section:
        rounds = min(settings.rounds, FIRST_BATCH_ROUNDS)
        with bucket(settings, LARGE) as data:
            rows = [[name, *self._cells(data, indexed, rounds)] for name, indexed in MODES.items()]
        note = (
            f"From `Loader(...)` to the first batch of {FIRST_BATCH} of the train workload, over "
            f"{LARGE} shards of {data.size / MB:,.0f} MB in all. The median of {rounds} fresh "
            "processes, each with an empty index cache; index files lie beside the shards. "
            f"{SERVER_NOTE}"
        )
        header = ["Data", "Constructed", "First batch", "Range", "Server CPU", "Target"]
        return Section(self.title, header, rows, [note])

    def _cells(self, data: Bucket, indexed: bool, rounds: int) -> list[str]:
        starts = []
        with serving(data.folder) as server:
            for _ in range(rounds):
                with empty_index_cache():
                    starts.append(in_fresh_process(_start, job_at(data.job, server.url), indexed))
            cpu_seconds = server.traffic().cpu_seconds / rounds
        times = [start.first_batch for start in starts]
        return [
            f"{median(start.constructed for start in starts):.2f} s",
            f"{median(times):.2f} s",
            f"{min(times):.2f} to {max(times):.2f}",
            f"{cpu_seconds:.2f} s",
            f"within {FIRST_BATCH_SECONDS} s: {verdict(median(times) <= FIRST_BATCH_SECONDS)}",
        ]


def _start(job: Job, indexed: bool) -> Start:
    import shardline as sl

    from benches.contenders.ours import image_field

    fields = {"image": image_field(train=True), "label": sl.Int("cls")}
    start = time.perf_counter()
    with sl.Loader(
        job.paths, fields, FIRST_BATCH, shuffle=True, index=indexed, threads=job.threads
    ) as loader:
        constructed = time.perf_counter() - start
        batches = iter(loader)
        next(batches)
        return Start(constructed, time.perf_counter() - start)


class RemoteMemory(LinuxWorkload):
    title = "Memory of a rank over HTTP"

    def measure(self, settings: Settings) -> Section:
        with bucket(settings, LARGE) as large, bucket(settings, SMALL) as small:
            rows = [
                self._row(large, "Indexed", slow=False),
                self._row(large, "Indexed", slow=True),
                self._row(small, "Streamed", slow=True),
            ]
        note = (
            "One shuffled epoch of the train workload in a fresh process, with the default window: "
            "1 GiB indexed, 256 MiB streamed. The peak is the kernel's high-water mark for the "
            "whole process, with Python and the batches. The slow consumer stalls for "
            f"{STALL_SECONDS:g} s after its first batch, and takes {STEP_SECONDS * 1000:.0f} ms "
            f"over each of the others. {SERVER_NOTE}"
        )
        header = ["Data", "Shards", "Consumer", "Peak resident", "Server CPU", "Target"]
        return Section(self.title, header, rows, [note])

    def _row(self, data: Bucket, mode: str, *, slow: bool) -> list[str]:
        consumer = "slow" if slow else "fast"
        progress(f"  {mode}, {consumer} consumer")
        with serving(data.folder) as server:
            peak = in_fresh_process(_peak, job_at(data.job, server.url), MODES[mode], slow)
            traffic = server.traffic()
        return [
            mode,
            f"{data.size / MIB:,.0f} MiB",
            consumer,
            f"{peak / MIB:,.0f} MiB",
            _cpu(traffic),
            f"under {MAX_MEMORY / MIB:,.0f} MiB: {verdict(peak < MAX_MEMORY)}",
        ]


def _peak(job: Job, indexed: bool, slow: bool) -> int:
    from benches.contenders.ours import image_loader

    labels = []
    for step, batch in enumerate(image_loader(job, train=True, index=indexed)):
        labels += batch["label"].tolist()
        if slow:
            time.sleep(STEP_SECONDS if step else STALL_SECONDS)
    if sorted(labels) != sorted(job.labels):
        raise WrongOutput("the labels are not those that were written")
    return memory_status()["VmHWM"]


class Epoch(NamedTuple):
    digest: str
    rate: float


class RemoteFaults(LinuxWorkload):
    title = f"With one request in {1 / FAILING:.0f} failing"

    def measure(self, settings: Settings) -> Section:
        rows, identical = [], []
        with bucket(settings, FAILING_SHARDS) as data:
            for name, indexed in MODES.items():
                local = in_fresh_process(_hashed_epoch, job_at(data.job, data.folder), indexed)
                with serving(data.folder, failing=FAILING) as server:
                    remote = in_fresh_process(_hashed_epoch, job_at(data.job, server.url), indexed)
                    traffic = server.traffic()
                identical.append(remote.digest == local.digest)
                rows.append(
                    [
                        name,
                        f"{traffic.faults:,} of {traffic.requests:,}",
                        f"{traffic.body_bytes / data.size:.2f}x",
                        f"{remote.rate:,.0f}",
                        f"{local.rate:,.0f}",
                        _cpu(traffic),
                        f"identical: {verdict(identical[-1])}",
                    ]
                )
        note = (
            f"One shuffled epoch of the train workload over {data.size / MB:,.0f} MB of shards. A "
            "request that fails gets a 503, a reset, or a body cut at a random byte, by a seeded "
            "draw. The SHA-256 of all batches is compared with that of a local epoch. Both rates "
            f"include the hashing, and start at the first `next()`. {SERVER_NOTE}"
        )
        header = ["Data", "Failed", "Fetched", "Samples/s", "Local", "Server CPU", "Target"]
        return Section(self.title, header, rows, [note], failed=not all(identical))


def _hashed_epoch(job: Job, indexed: bool) -> Epoch:
    from benches.contenders.ours import image_loader

    loader = image_loader(job, train=True, index=indexed)
    digest, samples = hashlib.sha256(), 0
    start = time.perf_counter()
    for batch in loader:
        digest.update(batch["image"])
        digest.update(batch["label"])
        samples += len(batch["label"])
    seconds = time.perf_counter() - start
    if samples != job.samples:
        raise WrongOutput(f"samples: got {samples}, expected {job.samples}")
    return Epoch(digest.hexdigest(), samples / seconds)


def _cpu(traffic: Traffic) -> str:
    return f"{traffic.cpu_seconds:.2f} s"
