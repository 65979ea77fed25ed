"""The races over Parquet files, and what reading them fetches and holds."""

import itertools
import os
import tempfile
import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, get_args

import numpy as np

from benches.bucket import APART_NOTE, SERVER_NOTE, empty_index_cache
from benches.checks import Views, WrongOutput
from benches.corpora import Sample
from benches.gauges import memory_status
from benches.job import BATCH, NUMERIC_BATCH, NUMERIC_COLUMNS, SIZE, TOKEN_BATCH, TOKENS, Job
from benches.process import in_fresh_process
from benches.race import Contender, Race, Target
from benches.shards import Layout, cache_dir, shards
from benches.slow_server import HOST, serving
from benches.workload import LinuxWorkload, Section, Settings, verdict

LAYOUTS: dict[Layout, str] = {
    "dictionary.parquet": "row groups of 100 in a snappy dictionary",
    "snappy.parquet": "snappy pages with an index",
    "plain.parquet": "plain pages with an index",
}
MIB = 1 << 20
WINDOW = 48 * MIB


def datasets_contender(label: str, layout: Layout, *, streams: bool) -> Contender:
    return Contender(
        "datasets",
        label,
        "parquet:hugging_face",
        ("datasets", "torchvision"),
        layout,
        {"streams": streams},
        {"HF_HUB_OFFLINE": "1", "HF_HOME": str(cache_dir() / "huggingface")},
        max_rounds=2,
    )


def _images(layout: Layout) -> Race:
    peers = (
        datasets_contender(f"`datasets`, {label}", layout, streams=streams)
        for label, streams in [("from its cache", False), ("streaming", True)]
    )
    ours, window = ("shardline",), dict[str, object](window=WINDOW)
    return Race(
        f"Parquet: {LAYOUTS[layout]}",
        f"The train transform, shuffled, in batches of {BATCH}. The shuffle window holds "
        f"{WINDOW // MIB} MiB, a small part of the data as in most training, so every pass reads "
        "and decompresses the files again. A new loader, with the default window, also pays for "
        "the first use of the memory that it fills. `datasets` runs in one persistent DataLoader "
        "worker for each core, from which batches come as uint8.",
        lambda settings: settings.photos,
        lambda settings: 4 * settings.cores,
        Views(((BATCH, 3, SIZE, SIZE),)),
        (
            Contender("shardline", "shardline, Parquet", "parquet:images", ours, layout, window),
            Contender("anew", "the same, in a new loader", "parquet:images_anew", ours, layout),
            Contender("tar", "shardline, tar", "parquet:images", ours, options=window),
            *peers,
        ),
        (Target(0.85, ("tar",)), Target(5, ("datasets",))),
    )


IMAGES = {f"parquet-{layout.partition('.')[0]}": _images(layout) for layout in LAYOUTS}


@dataclass
class Numbers:
    """Rows of `width` numbers of the dtype `member`, whose first is the label."""

    cache_key: str
    description: str
    member: str
    feature: str
    width: int
    rows: int

    def samples(self, shard: int) -> Iterator[Sample]:
        rng, shape = np.random.default_rng(shard), (self.rows, self.width)
        values = rng.zipf(1.2, shape) % 50_000 if self.feature else rng.normal(size=shape)
        values[:, 0] = labels = np.arange(self.rows) + shard * self.rows
        for label, row in zip(labels.tolist(), values.astype(self.member), strict=True):
            yield Sample("", row.tobytes(), label)


def _check_numbers(job: Job, items: Iterable[Iterable[Any]]) -> int:
    seen: list[int] = []
    for labels, first, *_ in items:
        if not np.array_equal(first.reshape(len(labels), -1)[:, 0], labels):
            raise WrongOutput("the values are not those of their rows")
        seen += labels.tolist()
    if sorted(seen) != job.labels:
        raise WrongOutput("the labels are not those that were written")
    return len(seen)


def _numbers(title: str, corpus: Numbers, batch: int) -> Race:
    options: dict[str, object] = {"batch": batch, "tokens": bool(corpus.feature)}
    return Race(
        title,
        f"NumPy batches of {batch:,} rows, from files with pyarrow's default settings, read anew "
        "in every pass. shardline shuffles all rows; `iter_batches` reads in order.",
        lambda _: corpus,
        lambda settings: 2 * settings.cores,
        _check_numbers,
        (
            Contender(
                "shardline", "shardline", "parquet:ours", ("shardline",), "table.parquet", options
            ),
            *(
                Contender(
                    "pyarrow",
                    f"pyarrow, use_threads={threads}",
                    "parquet:theirs",
                    ("pyarrow",),
                    "table.parquet",
                    options | {"use_threads": threads},
                )
                for threads in (True, False)
            ),
        ),
        (Target(1),),
    )


TOKEN_LISTS = _numbers(
    "Parquet: token lists",
    Numbers("tokens-1", f"lists of {TOKENS:,} int32 tokens", "int32", "tokens", TOKENS, 8192),
    TOKEN_BATCH,
)
COLUMNS = _numbers(
    "Parquet: numeric columns",
    Numbers(
        "columns-1",
        f"{NUMERIC_COLUMNS} float32 columns and an int64 label",
        "float32",
        "",
        NUMERIC_COLUMNS,
        300_000,
    ),
    NUMERIC_BATCH,
)


def _epochs(paths: list[str], threads: int, options: dict[str, Any]) -> tuple[list[float], int]:
    """The seconds of each, the construction included, and what all add to the peak memory."""
    from benches.contenders.parquet import image_loader

    before, times = memory_status()["VmHWM"], [time.perf_counter()]
    with image_loader(paths, threads, **options) as loader:
        batches = iter(loader)
        for _ in range(epochs := options.get("epochs", 1)):
            deque(itertools.islice(batches, len(loader) // epochs), maxlen=0)
            times.append(time.perf_counter())
        return np.diff(times).tolist(), memory_status()["VmHWM"] - before


class Remote(LinuxWorkload):
    title = "Parquet over HTTP"
    # The last epoch has no next one to read ahead, so it would flatter remote data.
    SHARDS, EPOCHS = 48, 3

    def measure(self, settings: Settings) -> Section:
        os.environ.update(NO_PROXY=HOST, no_proxy=HOST)
        rows, cores = [], os.sched_getaffinity(0)
        ours = cores - {max(cores)} or cores
        try:
            for layout in get_args(Layout):
                rows.append(self._row(settings, layout, {max(cores)}, ours))
        finally:
            os.sched_setaffinity(0, cores)
        notes = [
            "The first two of three shuffled epochs of the train transform in a new process, over "
            f"{self.SHARDS} files of 256 photos whose footers are not cached. The first includes "
            "the construction, and filling the first shuffle window. Medians of "
            f"{settings.rounds} alternating rounds.",
            f"{SERVER_NOTE} {APART_NOTE}",
        ]
        header = ["Layout", "Local samples/s", "Remote over local, first epoch", "Second epoch"]
        header += ["Fetched over stored", "Target"]
        return Section(self.title, header, rows, notes)

    def _row(
        self, settings: Settings, layout: Layout, theirs: set[int], ours: set[int]
    ) -> list[str]:
        job = Job(shards(settings.photos, layout, self.SHARDS), len(ours))
        os.sched_setaffinity(0, theirs)
        with serving(str(Path(job.paths[0]).parent)) as server:
            os.sched_setaffinity(0, ours)
            urls, seconds = [f"{server.url}/{Path(path).name}" for path in job.paths], []
            for names in [job.paths, urls] * settings.rounds:
                with empty_index_cache():
                    options = {"epochs": self.EPOCHS}
                    seconds.append(in_fresh_process(_epochs, names, job.threads, options)[0])
            fetched = server.traffic().body_bytes / settings.rounds / self.EPOCHS
        first, second, _ = np.median(np.divide(seconds[::2], seconds[1::2]), axis=0)
        share = fetched / sum(map(os.path.getsize, job.paths))
        targets = f"0.9 in the second: {verdict(second >= 0.9)}; 1.1: {verdict(share <= 1.1)}"
        rate = job.samples / median(local[1] for local in seconds[::2])
        return [
            LAYOUTS[layout],
            f"{rate:,.0f}",
            *(f"{x:.2f}" for x in (first, second, share)),
            targets,
        ]


def _write_one_group(sources: list[str], path: str, options: dict[str, Any]) -> None:
    import pyarrow.parquet as pq

    pq.write_table(pq.read_table(sources), path, **options)


class Memory(LinuxWorkload):
    title = "Parquet: memory with a row group of 1 GB"
    WINDOW, AHEAD = 256 * MIB, 128 * MIB

    def measure(self, settings: Settings) -> Section:
        os.environ.update(NO_PROXY=HOST, no_proxy=HOST)
        sources = Job(shards(settings.photos, "plain.parquet", 36), settings.cores).paths
        options, rows = {"shuffle_window": self.WINDOW, "read_ahead": self.AHEAD}, []
        idle = in_fresh_process(_epochs, sources[:1], settings.cores, options)[1]
        for has_index in (True, False):
            with tempfile.TemporaryDirectory(dir=cache_dir()) as folder:
                writing = {"write_page_index": has_index, "write_batch_size": 8}
                in_fresh_process(_write_one_group, sources, f"{folder}/a.parquet", writing)
                with serving(folder) as server, empty_index_cache():
                    for place, base in [("local", folder), ("HTTP", server.url)]:
                        paths = [f"{base}/a.parquet"]
                        [seconds], peak = in_fresh_process(_epochs, paths, settings.cores, options)
                        met = verdict(peak - idle <= self.WINDOW + self.AHEAD)
                        cells = [f"{(peak - idle) / MIB:,.0f}", f"{seconds:.1f}", met]
                        rows.append([place, "yes" if has_index else "no", *cells])
        note = (
            f"The peak memory of one shuffled epoch with `shuffle_window` at {self.WINDOW // MIB} "
            f"MiB and `read_ahead` at {self.AHEAD // MIB} MiB, beyond the {idle / MIB:,.0f} MiB of "
            "the same loader over 256 photos. The pages are snappy, of about 1 MB."
        )
        header = ["Place", "Page index", "MiB", "Seconds", "Within the two"]
        return Section(self.title, header, rows, [note])
