"""The workloads that measure the loader's own memory: on more data, and with a shuffle."""

import time
from pathlib import Path
from typing import NamedTuple

from benches.gauges import memory_status, watching
from benches.job import BATCH, SIZE, Job
from benches.process import in_fresh_process
from benches.shards import shards
from benches.workload import LinuxWorkload, Section, Settings, progress, verdict

MB = 1e6
BATCH_BYTES = BATCH * (3 * SIZE * SIZE * 4 + 8)
PREFETCH = 2
ALLOWANCE = 100 * MB
SAME_WITHIN = 0.05
SHARD_COUNTS = (4, 40)
STALL_SECONDS = 1.0
WINDOW_BYTES = 2**30
WINDOW_SHARE = 0.05


class Usage(NamedTuple):
    own: int
    mapped: int


class Memory(LinuxWorkload):
    title = "The loader's own memory"

    def measure(self, settings: Settings) -> Section:
        limit = (PREFETCH + 2) * BATCH_BYTES + ALLOWANCE
        rows = []
        peaks: list[Usage] = []
        for count in SHARD_COUNTS:
            job = Job(shards(settings.photos, "tar", count), settings.cores)
            progress(f"  {job.samples:,} samples")
            peak = in_fresh_process(_peak_of_one_epoch, job, True)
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
        return Section(
            self.title, ["Samples", "Own memory", "Mapped files", "Target"], rows, [note]
        )


class WindowMemory(LinuxWorkload):
    title = "Memory of the shuffle window"

    def measure(self, settings: Settings) -> Section:
        job = Job(shards(settings.photos, "tar", SHARD_COUNTS[-1]), settings.cores)
        size = sum(Path(path).stat().st_size for path in job.paths)
        plain, shuffled = (in_fresh_process(_peak_of_one_epoch, job, on) for on in (False, True))
        limit = WINDOW_SHARE * min(size, WINDOW_BYTES)
        met = sum(shuffled) - sum(plain) <= limit
        target = f"at most {limit / MB:,.0f} MB more: {verdict(met)}"
        rows = [
            ["`shuffle=False`", *(f"{n / MB:,.0f} MB" for n in plain), ""],
            ["`shuffle=True`", *(f"{n / MB:,.0f} MB" for n in shuffled), target],
        ]
        note = (
            f"One epoch of the train workload over {size / MB:,.0f} MB of shards, with the default "
            f"window of {WINDOW_BYTES / MB:,.0f} MB. The target is {WINDOW_SHARE:.0%} of the bytes "
            "in the window, in own memory and mapped files together."
        )
        return Section(self.title, ["Order", "Own memory", "Mapped files", "Target"], rows, [note])


def _peak_of_one_epoch(job: Job, shuffle: bool) -> Usage:
    from benches.contenders.ours import image_loader

    before = _usage()
    with watching(_usage) as readings:
        loader = image_loader(job, train=True, shuffle=shuffle, prefetch=PREFETCH)
        for step, _batch in enumerate(loader):
            if step in (2, 3):
                time.sleep(STALL_SECONDS)
    own, mapped = map(max, zip(*readings, strict=True))
    return Usage(own - before.own, mapped - before.mapped)


def _usage() -> Usage:
    status = memory_status()
    return Usage(status["RssAnon"] + status["RssShmem"], status["RssFile"])
