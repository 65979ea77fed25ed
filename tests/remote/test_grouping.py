"""What buckets, budgets and weights cost in requests."""

import numpy as np
import pytest
import shardline as sl
from builders import jpeg, tar_bytes, tar_shard, write
from written import written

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


def large_photos():
    """Wide and tall ones, two with their size behind much metadata."""
    comment = b"\xff\xfe\xff\xff" + bytes(0xFFFD)
    plain = [jpeg(8, 16), jpeg(16, 8)]
    photos = plain * 9 + [own[:2] + comment * n + own[2:] for n, own in enumerate(plain, 1)]
    return [own.ljust(MIB + 37 * n, b"\0") for n, own in enumerate(photos)]


def assert_reads_headers(log_of, data):
    fields = {"x": sl.Image("jpg", size=sl.Buckets(SHAPES)), "size": sl.ImageSize("jpg")}
    log_of()
    loader = sl.Loader(data, fields, 20)
    assert sum(own.size for own in log_of()) < 2 * MIB
    batches = list(loader)
    assert [len(own["x"]) for own in batches] == [10, 10]
    assert all((own["size"] == own["x"].shape[1:3]).all() for own in batches)


@pytest.mark.parametrize("hidden", [0, 3000])
def test_only_the_headers_of_large_photos_are_fetched(server, tmp_path, hidden):
    members = [
        member
        for n, photo in enumerate(large_photos())
        for member in [(f"._{n}.jpg", bytes(hidden))] * bool(hidden)
        + [(f"{'k' * 4 * n}{n}.jpg", photo), (f"{'k' * 4 * n}{n}.txt", b"a")]
    ]
    sl.write_index([write(tmp_path / "0.tar", tar_bytes(members))])
    assert_reads_headers(server.take_log, upload(server, tmp_path))


def test_only_the_headers_of_a_folders_large_photos_are_fetched(store_of):
    store = store_of("s3-stand-in")
    for number, photo in enumerate(large_photos()):
        store.put(f"photos/a/{number}.jpg", photo)
    assert_reads_headers(store.take_log, sl.Folder(store.url("photos/"), **store.options))


def test_machines_share_sizes_through_an_index_folder_that_is_named(
    store_of, tmp_path, monkeypatch
):
    store, samples = store_of("s3-stand-in"), [{"jpg": own} for own in large_photos()]
    writer = sl.TarWriter(store.url("data/0.tar"), index=True, **store.options)
    written(writer, [own | {"__key__": str(n)} for n, own in enumerate(samples)])

    def requests_on(machine, **options):
        monkeypatch.setenv("SHARDLINE_CACHE_DIR", str(tmp_path / machine))
        store.take_log()
        fields = {"x": sl.Image("jpg", size=sl.Buckets(SHAPES))}
        assert len(sl.Loader(store.url("data/0.tar"), fields, 20, **options, **store.options)) == 2
        log = store.take_log()
        return sum(own.path.endswith(".tar") for own in log), sum(
            own.method == "PUT" for own in log
        )

    reads, writes = requests_on("a")
    assert (reads > 20, writes) == (True, 0)
    assert requests_on("a", index=store.url("data/"))[1] == 1
    assert requests_on("b")[0] < 10


@pytest.mark.parametrize("kind", ["s3-stand-in", "gs", "az"])
def test_a_folders_listing_tells_whether_its_cached_sizes_hold(store_of, kind):
    store, fields = store_of(kind), {"x": sl.Image("jpg", size=sl.Buckets(SHAPES))}
    for shape in SHAPES[::2]:
        for number in range(30):
            store.put(f"photos/a/{number}.jpg", jpeg(*shape).ljust(2000, b"\0"))
        [batch] = sl.Loader(sl.Folder(store.url("photos/"), **store.options), fields, 30)
        assert batch["x"].shape[1:3] == shape
    data = sl.Folder(store.url("photos/"), **store.options)
    store.take_log()
    assert len(sl.Loader(data, fields, 30)) == 1
    assert not store.take_log()
