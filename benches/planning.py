"""The workload that measures how a rank starts on a billion samples."""

import time
from statistics import median
from typing import NamedTuple

from benches.checks import WrongOutput
from benches.gauges import memory_status
from benches.hollow import hollow_shards
from benches.process import in_fresh_process
from benches.workload import LinuxWorkload, Section, Settings, verdict

SHARDS = 100_000
PER_SHARD = 10_000
RANKS = 1024
BATCH = 256
LIMIT_SECONDS = 2
LIMIT_MB = 200
REPEATS = 101


class Start(NamedTuple):
    seconds: float
    megabytes: float
    first_step_seconds: float
    last_step_seconds: float


class Planning(LinuxWorkload):
    title = "Planning a billion samples"

    def measure(self, settings: Settings) -> Section:
        with hollow_shards([PER_SHARD] * SHARDS) as pattern:
            starts = [in_fresh_process(_start, pattern) for _ in range(settings.rounds)]
        seconds, megabytes, first, last = map(median, zip(*starts, strict=True))
        rows = [
            [
                "From `Loader(...)` to the first step's plan",
                f"{seconds:.2f} s",
                f"under {LIMIT_SECONDS} s: {verdict(seconds < LIMIT_SECONDS)}",
            ],
            [
                "Peak rise in resident memory",
                f"{megabytes:.0f} MB",
                f"under {LIMIT_MB} MB: {verdict(megabytes < LIMIT_MB)}",
            ],
            ["Planning the first step", f"{first * 1e6:.0f} µs", ""],
            ["Planning the last full step", f"{last * 1e6:.0f} µs", ""],
        ]
        note = (
            f"The last of {RANKS:,} ranks, shuffled, with batches of {BATCH}, over {SHARDS:,} "
            f"shards of {PER_SHARD:,} samples. The shards are sparse local files with a manifest, "
            "and their metadata is in the kernel's cache; no sample is read. The median of "
            f"{len(starts)} fresh processes."
        )
        return Section(self.title, ["For one rank", "Cost", "Target"], rows, [note])


def _start(pattern: str) -> Start:
    import shardline as sl

    resident = memory_status()["VmRSS"]
    start = time.perf_counter()
    loader = sl.Loader(
        pattern, {"key": sl.Key()}, BATCH, shuffle=True, rank=RANKS - 1, world_size=RANKS
    )
    planned = loader._ready().planned_ids(0, 0)
    seconds = time.perf_counter() - start
    megabytes = (memory_status()["VmHWM"] - resident) / 1e6
    if (len(planned), len(loader)) != (BATCH, -(-SHARDS * PER_SHARD // (RANKS * BATCH))):
        raise WrongOutput(f"{len(loader)} steps of {len(planned)} do not cover the data")

    def time_step(step: int) -> float:
        start = time.perf_counter()
        loader._ready().planned_ids(0, step)
        return time.perf_counter() - start

    pairs = [(time_step(0), time_step(len(loader) - 2)) for _ in range(REPEATS)]
    return Start(seconds, megabytes, *map(median, zip(*pairs, strict=True)))
