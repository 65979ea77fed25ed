"""The workloads of `transform` over a `Dataset`: a reshuffle, near and far, and a large plan."""

import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

from benches.bucket import LARGE, SERVER_NOTE, SMALL, bucket, job_at
from benches.checks import WrongOutput
from benches.gauges import memory_status
from benches.hollow import hollow_shards
from benches.process import in_fresh_process
from benches.shards import cache_dir
from benches.slow_server import serving
from benches.workload import LinuxWorkload, Section, Settings, verdict

PLANNED_SHARDS = PER_SHARD = 10_000


def _shuffle(paths: list[str], destination: str, step: int = 1) -> tuple[float, int]:
    """Of every `step`th sample. Gives the seconds, and the rise in peak memory."""
    import shardline as sl

    resident, start = memory_status()["VmRSS"], time.perf_counter()
    data = sl.Dataset(paths)[::step]
    done = sl.transform(data, destination, shuffle=True, shards=len(paths) // step)
    seconds = time.perf_counter() - start
    if done["samples"] != len(data):
        raise WrongOutput(f"{done['samples']} of {len(data)} samples were written")
    return seconds, memory_status()["VmHWM"] - resident


def _copy(paths: list[str], folder: str) -> tuple[float, float]:
    """The seconds until `cp` ends, and until its copies are on the disk."""
    start = time.perf_counter()
    subprocess.run(["cp", "--reflink=never", *paths, folder], check=True)
    copied = time.perf_counter()
    os.sync()
    return copied - start, time.perf_counter() - start


class Reshuffle(LinuxWorkload):
    title = "Reshuffling photo shards"

    def measure(self, settings: Settings) -> Section:
        rows = [self._row(settings, count) for count in (SMALL, LARGE)]
        header = ["GB", "MB/s", "Over `cp`", "Over `cp` and `sync`", "Memory, MB", "Target"]
        note = (
            "`transform(shuffle=True)` from indexed tars in the page cache to as many on the same "
            "disk. It waits until each shard is on the disk, which `cp` does not. The memory is "
            f"the rise of the peak in a new process. Medians of {settings.rounds} "
            "alternating rounds."
        )
        return Section(self.title, header, rows, [note])

    def _row(self, settings: Settings, count: int) -> list[str]:
        rounds = []
        with bucket(settings, count) as data:
            paths = job_at(data.job, data.folder).paths
            for _ in range(settings.rounds):
                os.sync()
                with tempfile.TemporaryDirectory(dir=cache_dir()) as folder:
                    copied, synced = _copy(paths, folder)
                os.sync()
                with tempfile.TemporaryDirectory(dir=cache_dir()) as folder:
                    seconds, peak = in_fresh_process(_shuffle, paths, folder)
                rounds.append((data.size / seconds, copied / seconds, synced / seconds, peak))
        rate, over_cp, over_sync, peak = map(median, zip(*rounds, strict=True))
        cells = [
            f"{data.size / 1e9:.1f}",
            f"{rate / 1e6:,.0f}",
            f"{over_cp:.2f}",
            f"{over_sync:.2f}",
        ]
        return [*cells, f"{peak / 1e6:.0f}", f"0.5 of `cp`: {verdict(over_cp >= 0.5)}"]


class RemoteReshuffle(LinuxWorkload):
    title = "Reshuffling over HTTP"

    def measure(self, settings: Settings) -> Section:
        rows = []
        with bucket(settings, SMALL) as data, serving(data.folder) as server:
            for step in (1, 2, 8):
                before, urls = server.traffic(), job_at(data.job, server.url).paths
                name = f"{server.url}/out-{step}-%02d.tar"
                seconds, peak = in_fresh_process(_shuffle, urls, name, step)
                after = server.traffic()
                size = sum(
                    own.stat().st_size for own in Path(data.folder).glob(f"out-{step}-*.tar")
                )
                share = (after.body_bytes - before.body_bytes) / size
                cells = [f"1/{step}" if step > 1 else "All", f"{size / seconds / 1e6:,.0f}"]
                cells += [f"{after.requests - before.requests:,}", f"{peak / 1e6:.0f}"]
                rows.append([*cells, f"{share:.2f}", f"1.1: {verdict(share <= 1.1)}"])
        header = ["Selected", "MB/s", "Requests", "Memory, MB", "Fetched over written", "Target"]
        note = (
            f"`transform(shuffle=True)` from {data.size / 1e9:.1f} GB of indexed tars on a server "
            f"back to it, once each. {SERVER_NOTE} A shard is one upload, as slow."
        )
        return Section(self.title, header, rows, [note])


def _plan(pattern: str, step: int) -> tuple[float, int]:
    """Lists the samples of every output shard, as the driver does for Ray's tasks."""
    import shardline as sl
    from shardline._export._transform import job_of

    resident, start = memory_status()["VmRSS"], time.perf_counter()
    data = sl.Dataset(pattern)
    if step > 1:
        mask = np.zeros(len(data), bool)
        mask[::step] = True
        data = data.select(mask)
    with tempfile.TemporaryDirectory() as folder:
        options = {"shuffle": True, "shards": PLANNED_SHARDS, "format": "tar"}
        begun = job_of(data, folder, None, options).core.begin_parts()
        assert begun
        parts = begun[0]
        shards = parts.cut(parts.left()[0], np.empty(0, np.uint64))
        total = sum(int(parts.ids(*shard[-2:]).sum()) for shard in shards)
    if (len(shards), total) != (PLANNED_SHARDS, len(data) * (len(data) - 1) // 2):
        raise WrongOutput("the shards do not hold each sample once")
    return time.perf_counter() - start, memory_status()["VmHWM"] - resident


class LargePlan(LinuxWorkload):
    title = "Planning a reshuffle of 100 million samples"

    def measure(self, settings: Settings) -> Section:
        rows = []
        for label, step in [("All of the data", 1), ("Half of 200 million, by a mask", 2)]:
            with hollow_shards([PER_SHARD] * PLANNED_SHARDS * step) as pattern:
                plans = [in_fresh_process(_plan, pattern, step) for _ in range(settings.rounds)]
            seconds, peak = map(median, zip(*plans, strict=True))
            target = f"30 s and 1 GB: {verdict(seconds < 30 and peak < 1e9)}"
            rows.append([label, f"{seconds:.1f}", f"{peak / 1e6:,.0f}", target])
        note = (
            f"From `Dataset(...)` until the samples of each of {PLANNED_SHARDS:,} output shards "
            "have been listed, on one thread. The sources are sparse local files with a manifest, "
            f"and no sample is read. Medians of {settings.rounds} new processes."
        )
        return Section(self.title, ["Samples", "Seconds", "Memory, MB", "Target"], rows, [note])
