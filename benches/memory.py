"""The workload that measures the loader's own memory, on some data and on ten times as much."""

import multiprocessing
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benches.job import BATCH, SIZE, Job
from benches.shards import shards
from benches.workload import Section, Settings, progress, verdict

MB = 1e6
BATCH_BYTES = BATCH * (3 * SIZE * SIZE * 4 + 8)
PREFETCH = 2
ALLOWANCE = 100 * MB
SAME_WITHIN = 0.05
SHARD_COUNTS = (4, 40)
STALL_SECONDS = 1.0
SAMPLE_SECONDS = 0.005


class Usage(NamedTuple):
    own: int
    mapped: int


class Memory:
    def run(self, settings: Settings) -> Section:
        title = "The loader's own memory"
        if sys.platform != "linux":
            return Section(title, [], [], ["Measured on Linux only."])
        limit = (PREFETCH + 2) * BATCH_BYTES + ALLOWANCE
        rows = []
        peaks: list[Usage] = []
        for count in SHARD_COUNTS:
            job = Job(shards(settings.photos, "tar", count), settings.cores)
            progress(f"  {job.samples:,} samples")
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                peak = pool.submit(_peak_of_one_epoch, job).result()
            target = f"under {limit / MB:,.0f} MB: {verdict(peak.own <= limit)}"
            if peaks:
                same = peak.own <= peaks[0].own * (1 + SAME_WITHIN)
                target += f"; at most {SAME_WITHIN:.0%} over the first row: {verdict(same)}"
            peaks.append(peak)
            rows.append([f"{job.samples:,}", *(f"{n / MB:,.0f} MB" for n in peak), target])
        note = (
            f"One epoch of the train workload on {settings.cores} threads in a fresh process, with "
            "a consumer that stalls so that the prefetch queue fills. Own memory is the peak rise "
            "in resident anonymous and shared memory; the limit is prefetch + 2 = "
            f"{PREFETCH + 2} batches of {BATCH_BYTES / MB:.1f} MB, plus {ALLOWANCE / MB:.0f} MB. "
            "Mapped files are page cache, which `top` counts but the kernel takes back at will."
        )
        return Section(title, ["Samples", "Own memory", "Mapped files", "Target"], rows, [note])


def _peak_of_one_epoch(job: Job) -> Usage:
    from benches.contenders.ours import image_loader

    before = peak = _usage()
    done = threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(SAMPLE_SECONDS):
            now = _usage()
            peak = Usage(max(peak.own, now.own), max(peak.mapped, now.mapped))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        for step, _batch in enumerate(image_loader(job, train=True, prefetch=PREFETCH)):
            if step in (2, 3):
                time.sleep(STALL_SECONDS)
    finally:
        done.set()
        watcher.join()
    return Usage(peak.own - before.own, peak.mapped - before.mapped)


def _usage() -> Usage:
    lines = (line.split() for line in Path("/proc/self/status").read_text().splitlines())
    resident = {words[0]: int(words[1]) * 1024 for words in lines if words[0].startswith("Rss")}
    return Usage(resident["RssAnon:"] + resident["RssShmem:"], resident["RssFile:"])
