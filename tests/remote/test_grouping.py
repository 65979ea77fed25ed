"""What buckets, budgets and weights cost in requests."""

import numpy as np
import pytest
import shardline as sl
from builders import jpeg, tar_shard

from .data import upload
from .server import KIB, MIB, shard_bytes, shard_requests

COUNT, SAMPLE_BYTES = 2000, 16 * KIB
SHAPES = [(16, 8), (8, 8), (8, 16)]


@pytest.fixture
def urls(server, tmp_path):
    images = [jpeg(*own).ljust(SAMPLE_BYTES, b"\0") for own in SHAPES]
    draws = np.random.default_rng(0).integers(1, 100, COUNT)
    samples = [{"jpg": images[n % 3], "cls": b"%d" % n} for n in draws]
    sl.write_index([tar_shard(tmp_path / "0.tar", samples)])
    return upload(server, tmp_path)


def requests_of(server, urls, size, **options):
    """Of two ranks, with the bytes that they fetch and the last one's report."""
    fields, log = {"x": sl.Image("jpg", size=size)}, []
    for rank in range(2):
        with sl.Loader(urls, fields, 16, shuffle=True, rank=rank, world_size=2, **options) as own:
            server.take_log()
            assert abs(sum(len(batch["x"]) for batch in own) - COUNT // 2) <= len(SHAPES)
            log += server.take_log()
            report = own.report()
    return len(shard_requests(log)), shard_bytes(log), report


@pytest.mark.parametrize("kind", ["buckets", "budget"])
def test_reads_stay_large(server, urls, kind):
    window = {"shuffle_window": 24 * MIB}
    plain = requests_of(server, urls, 8, **window)
    if kind == "buckets":
        own = requests_of(server, urls, sl.Buckets(SHAPES), **window)
    else:
        own = requests_of(server, urls, 8, batch_by=sl.Budget(sl.Int("cls"), 500), **window)
    assert own[0] < 1.3 * plain[0] < COUNT / 3
    assert own[1] < 1.05 * plain[1]


def test_the_report_says_what_weights_cost(server, urls):
    assert "a request of its own" in requests_of(server, urls, 8, weights=np.ones(COUNT))[2]
