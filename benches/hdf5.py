"""The workloads that read HDF5 beside h5py, from a disk and from a slow server."""

import functools
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benches import slow_server
from benches.process import in_fresh_process
from benches.shards import cache_dir
from benches.workload import Section, Settings, verdict

KIB, MIB = 2**10, 2**20
SHAPE = (256, 512, 512)
LOCAL_CHUNKS = {"h5py's choice, 64 KiB": True, "4 MiB": (4, 512, 512)}
LOCAL_TARGET = 4

DATASETS, SIDE = 200, 512
NAMES = [f"group{n // 20}/field{n}" for n in range(DATASETS)]
WANTED = NAMES[3::10]
SLICE = np.s_[200:300]
REMOTE_TARGET, MAX_REQUESTS = 5, 2
FSSPEC: dict[str, dict[str, Any]] = {
    "defaults": {},
    "blocks of 256 KiB": {"cache_type": "blockcache", "block_size": 256 * KIB},
    "blocks of 1 MiB": {"cache_type": "blockcache", "block_size": MIB},
}

Read = Callable[[], list[Any]]


def _field(seed: int, shape: tuple[int, ...]) -> Any:
    """Waves and noise around 280, like temperatures, in steps of 1/128."""
    rng = np.random.default_rng(seed)
    y, x = np.ogrid[: shape[-2], : shape[-1]]
    waves = 280 + 20 * np.sin(y / 70 + seed) * np.cos(x / 45)
    noise = rng.standard_normal(shape, np.float32) / 4
    return np.round((waves.astype("f4") + noise) * 128) / 128


def _cached(name: str, write: Callable[[Path], object]) -> Path:
    path = cache_dir() / "hdf5" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write(partial := path.with_suffix(".partial"))
        partial.replace(path)
    return path


def _alternate(reads: Mapping[str, Read], rounds: int) -> dict[str, list[float]]:
    """Seconds for each round, after one that checks that all give the same values."""
    first, *others = reads.values()
    wanted = first()
    for read in others:
        if not all(np.array_equal(*pair) for pair in zip(read(), wanted, strict=True)):
            raise ValueError("the readers do not agree")
    seconds: dict[str, list[float]] = {label: [] for label in reads}
    for number in range(rounds):
        for label in reversed(list(reads)) if number % 2 else reads:
            start = time.perf_counter()
            result = reads[label]()
            seconds[label].append(time.perf_counter() - start)
            del result
    return seconds


def _ratio(theirs: list[float], ours: list[float]) -> float:
    return median(a / b for a, b in zip(theirs, ours, strict=True))


class LocalHdf5:
    def run(self, settings: Settings) -> Section:
        rows = [
            [label, *in_fresh_process(_local, number, settings)]
            for number, label in enumerate(LOCAL_CHUNKS)
        ]
        return Section(
            "HDF5: a local array",
            ["Chunks", "On disk", "h5py", "shardline, 1 thread", "shardline", "Ratio", "Target"],
            rows,
            [
                "Opening a file in the page cache, and reading 256 MiB of float32 with shuffle and "
                "gzip level 4 into a new array. The values are a smooth field with noise. The file "
                f"has no stored table, so h5py lists its chunks. Cores: {settings.cores}."
            ],
        )


def _local(number: int, settings: Settings) -> list[str]:
    import h5py
    from shardline import hdf5

    def write(path: Path) -> None:
        with h5py.File(path, "w") as file:
            options = {"chunks": [*LOCAL_CHUNKS.values()][number], "shuffle": True}
            file.create_dataset("a", data=_field(0, SHAPE), compression="gzip", **options)

    def read(opener: Callable[..., Any], **options: int) -> list[Any]:
        with opener(path, **options) as file:
            return [file["a"][...]]

    path = _cached(f"array-{number}.h5", write)
    reads = {
        "h5py": functools.partial(read, h5py.File),
        "one": functools.partial(read, hdf5.open, threads=1),
        "all": functools.partial(read, hdf5.open, threads=settings.cores),
    }
    seconds = _alternate(reads, settings.rounds)
    ratio = _ratio(seconds["h5py"], seconds["all"])
    return [
        f"{path.stat().st_size / MIB:.0f} MiB",
        *(f"{median(own) * 1000:,.0f} ms" for own in seconds.values()),
        f"{ratio:.2f}x",
        f"{LOCAL_TARGET}x: {verdict(ratio >= LOCAL_TARGET)}",
    ]


class RemoteHdf5:
    def run(self, settings: Settings) -> Section:
        original, optimized = in_fresh_process(_remote_files)
        with slow_server.serving(str(original.parent)) as server:
            rows, opening = _remote(server, original.name, optimized.name, settings.rounds)
        return Section(
            "HDF5: slices over HTTP",
            ["Reader", "File", "Time", "Requests", "Fetched", "Ratio", "Target"],
            rows,
            [
                f"Opening a file of {DATASETS} datasets, and reading 100 rows of each of "
                f"{len(WANTED)}. Each is {SIDE} x {SIDE} float32 with shuffle and gzip, in h5py's "
                "choice of chunks in the original, and in one chunk in the optimized copy. A "
                "request waits 30 ms, and a connection carries 50 MB/s. Ratio is that row's time "
                "over the first row's. h5py holds a global lock, so threads do not help it.",
                f"Requests to open the optimized file and list all its datasets: {opening}. "
                f"Target, at most {MAX_REQUESTS}: {verdict(opening <= MAX_REQUESTS)}.",
            ],
        )


def _remote_files() -> tuple[Path, Path]:
    import h5py
    from shardline import hdf5

    def write(path: Path) -> None:
        with h5py.File(path, "w") as file:
            for seed, name in enumerate(NAMES):
                values = _field(seed, (SIDE, SIDE))
                dataset = file.create_dataset(name, data=values, compression="gzip", shuffle=True)
                dataset.attrs["units"] = "K"

    original = _cached("many.h5", write)
    hdf5.optimize(original, optimized := original.with_name("optimized.h5"), overwrite=True)
    return original, optimized


def _remote(
    server: slow_server.Server, original: str, optimized: str, rounds: int
) -> tuple[list[list[str]], int]:
    import fsspec
    import h5py
    from shardline import hdf5

    def ours(name: str, at_once: bool) -> list[Any]:
        with hdf5.open(f"{server.url}/{name}") as file:
            if at_once:
                return list(file.read(dict.fromkeys(WANTED, SLICE)).values())
            return [file[path][SLICE] for path in WANTED]

    def theirs(name: str, options: dict[str, Any]) -> list[Any]:
        paging = {"page_buf_size": 16 * MIB} if name == optimized else {}
        remote = fsspec.filesystem("http").open(f"{server.url}/{name}", **options)
        with remote, h5py.File(remote, **paging) as file:
            return [file[path][SLICE] for path in WANTED]

    reads: dict[str, Read] = {
        "shardline, `file.read`|optimized": functools.partial(ours, optimized, True),
        "shardline, one by one|optimized": functools.partial(ours, optimized, False),
        "shardline, `file.read`|original": functools.partial(ours, original, True),
    }
    for kind, name in ("original", original), ("optimized", optimized):
        for label, options in FSSPEC.items():
            reads[f"h5py, fsspec with {label}|{kind}"] = functools.partial(theirs, name, options)
    traffic = {}

    def counted(label: str) -> list[Any]:
        before, result, after = server.traffic(), reads[label](), server.traffic()
        fetched = (after.body_bytes - before.body_bytes) / MIB
        traffic[label] = [str(after.requests - before.requests), f"{fetched:.0f} MiB"]
        return result

    seconds = _alternate({one: functools.partial(counted, one) for one in reads}, min(rounds, 3))
    ratios = {label: _ratio(own, next(iter(seconds.values()))) for label, own in seconds.items()}
    rival = min(
        (one for one in reads if "h5py" in one and "|original" in one), key=ratios.__getitem__
    )
    target = f"{REMOTE_TARGET}x: {verdict(ratios[rival] >= REMOTE_TARGET)}"
    rows = [
        [
            *label.split("|"),
            f"{median(own):.2f} s",
            *traffic[label],
            f"{ratios[label]:.2f}x",
            target if label == rival else "",
        ]
        for label, own in seconds.items()
    ]
    before = server.traffic().requests
    if len(hdf5.open(f"{server.url}/{optimized}").datasets()) != DATASETS:
        raise ValueError("datasets are missing")
    return rows, server.traffic().requests - before
