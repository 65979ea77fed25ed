"""The data of the remote workloads: photo shards in one folder, with their index files."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

from benches.job import Job
from benches.shards import cache_dir, shards
from benches.slow_server import BYTES_PER_SECOND, HOST, LATENCY_SECONDS
from benches.workload import Settings

# At ImageNet's 110 kB a photo: 2.6 GB, over twice the default shuffle window, and 0.9 GB.
LARGE = 88
SMALL = 32

SERVER_NOTE = (
    f"The server, on loopback and on the same cores, adds {LATENCY_SECONDS * 1000:.0f} ms to each "
    f"request and sends at most {BYTES_PER_SECOND / 1e6:.0f} MB/s on a connection, without TLS."
)
APART_NOTE = "The server is the same, but has one core to itself, and the loader has the others."


@dataclass(frozen=True)
class Bucket:
    folder: str
    job: Job
    size: int
    """The bytes of all shards."""


@contextlib.contextmanager
def bucket(settings: Settings, count: int) -> Iterator[Bucket]:
    """Links to the cache's shards, so that no other workload finds index files beside its own.

    Processes started within the block have an index cache of their own, and bypass any proxy.
    """
    import shardline as sl

    job = Job(shards(settings.photos, "tar", count), settings.cores)
    with (
        tempfile.TemporaryDirectory(prefix="bucket-", dir=cache_dir()) as folder,
        mock.patch.dict(os.environ, NO_PROXY=HOST, no_proxy=HOST),
        empty_index_cache(),
    ):
        links = job_at(job, folder).paths
        for path, link in zip(job.paths, links, strict=True):
            os.link(path, link)
        sl.write_index(links)
        yield Bucket(folder, job, sum(Path(link).stat().st_size for link in links))


@contextlib.contextmanager
def empty_index_cache() -> Iterator[None]:
    with (
        tempfile.TemporaryDirectory(prefix="shardline-bench-") as folder,
        mock.patch.dict(os.environ, SHARDLINE_CACHE_DIR=folder),
    ):
        yield


def job_at(job: Job, place: str) -> Job:
    """The same shards in another folder, or under a URL."""
    moved = [replace(shard, path=f"{place}/{Path(shard.path).name}") for shard in job.shards]
    return replace(job, shards=moved)
