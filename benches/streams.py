"""The workload that times shuffled streams and `where=` beside indexed data."""

import gzip
import shlex
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any, NamedTuple

from benches.checks import WrongOutput
from benches.job import BATCH, Job
from benches.shards import shards
from benches.workload import Section, Settings, verdict

if TYPE_CHECKING:
    import shardline as sl

SHARDS = 8


class Pass(NamedTuple):
    seconds: float
    busy_cores: float
    serial_microseconds: float


class Streams:
    def run(self, settings: Settings) -> Section:
        import shardline as sl

        from benches.contenders.ours import image_field

        job = Job(shards(settings.photos, "tar", SHARDS), settings.cores)
        labels: dict[str, sl.Field] = {"label": sl.Int("cls")}
        train = {"image": image_field(train=True), **labels}
        tenth = sorted(job.labels)[job.samples // 10]
        passing = [label for label in job.labels if label < tenth]

        def case(
            sources: list[str], fields: dict[str, sl.Field], expected: list[int], **options: Any
        ) -> Callable[[], Pass]:
            options |= {"shuffle": True, "threads": job.threads}
            return lambda: _timed(sl.Loader(sources, fields, BATCH, **options), expected)

        with tempfile.TemporaryDirectory(prefix="shardline-bench-") as folder:
            zipped = [_gzipped(Path(path), Path(folder)) for path in job.paths]
            pipes = [f"pipe:sleep 1; cat {shlex.quote(path)}" for path in job.paths]
            cases = {
                "indexed": case(job.paths, train, job.labels),
                "plain": case(job.paths, train, job.labels, index=False),
                "gzip": case(zipped, train, job.labels),
                "labels": case(zipped, labels, job.labels),
                "pipes": case(pipes, labels, job.labels),
                "where": case(job.paths, train, passing, where=[(sl.Int("cls"), "<", tenth)]),
            }
            rounds = [
                {name: run() for name, run in cases.items()} for _ in range(1 + settings.rounds)
            ][1:]

        def of_indexed(name: str) -> float:
            return median(one["indexed"].seconds / one[name].seconds for one in rounds)

        plain, inflated = of_indexed("plain"), of_indexed("gzip")
        busy = median(one["labels"].busy_cores for one in rounds)
        waited = median(one["pipes"].seconds for one in rounds)
        filtered = len(passing) / median(one["where"].seconds for one in rounds)
        rows = [
            [
                "Plain shards, train transform",
                f"{plain:.2f}x indexed",
                f"0.9x: {verdict(plain >= 0.9)}",
            ],
            [
                "gzip shards, train transform",
                f"{inflated:.2f}x indexed",
                f"0.7x: {verdict(inflated >= 0.7)}",
            ],
            ["gzip shards, labels only", f"{busy:.2f} cores busy", f"1.7: {verdict(busy >= 1.7)}"],
            [
                f"{SHARDS} pipes that each wait a second",
                f"{waited:.2f} s",
                f"3 s: {verdict(waited <= 3)}",
            ],
            ["`where=` that a tenth pass, train transform", f"{filtered:,.0f} samples/s", ""],
        ]
        for name in ("indexed", "plain", "gzip"):
            serial = median(one[name].serial_microseconds for one in rounds)
            label = f"Serial CPU time for each photo, {name}"
            rows.append([label, f"{serial:.1f} µs", f"5 µs: {verdict(serial < 5)}"])
        note = (
            f"One shuffled epoch of a new loader, whose labels are checked; the median of "
            f"{settings.rounds} rounds. Data: {settings.photos.description}; {job.samples:,} "
            f"samples in {SHARDS} shards. Cores: {settings.cores}."
        )
        return Section("Shuffled streams", ["Case", "Measured", "Target"], rows, [note])


def _gzipped(path: Path, folder: Path) -> str:
    copy = folder / f"{path.name}.gz"
    copy.write_bytes(gzip.compress(path.read_bytes(), 6))
    return str(copy)


def _timed(loader: "sl.Loader", expected: list[int]) -> Pass:
    with loader:
        start, cpu_start = time.perf_counter(), time.process_time()
        found = [label for batch in loader for label in batch["label"].tolist()]
        seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    if sorted(found) != sorted(expected):
        raise WrongOutput("the epoch does not have each label once")
    return Pass(seconds, cpu_seconds / seconds, 1e6 * loader.stats()["serial_seconds"] / len(found))
