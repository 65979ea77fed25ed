"""How many requests each way of reading makes, and for how many bytes."""

import itertools
import threading
import time

import pytest
import shardline as sl
from builders import TFRECORD, noise, tar_shard, write
from loops import loaded, take

from . import faults
from .data import by_tarfile, loader, noisy_shards, noisy_tar, of_batches, of_samples, read, upload
from .server import HANG, KIB, MIB, Blob, Reply, Server, is_large, shard_bytes, shard_requests
from .stores import LOGGING

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def _large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    paths = noisy_shards(folder, 2, 300, 100 * KIB)
    return {f"/{path.name}": Blob(path.read_bytes()) for path in folder.iterdir()}, paths


@pytest.fixture
def large(_large):
    """A server, the URLs of two indexed shards of 30 MiB on it, and their paths."""
    with Server() as server:
        server.objects = _large[0]
        yield server, [f"{server.url}/{path.name}" for path in _large[1]], _large[1]


def size_of(paths):
    return sum(path.stat().st_size for path in paths)


def sizes(log):
    return sorted(request.size for request in shard_requests(log))


@pytest.mark.parametrize("way", ["reader", "streamed"])
def test_stream_is_fetched_once_in_ranges_of_8_mib(large, way):
    server, urls, paths = large
    assert read(urls, way) == read(paths)
    assert sizes(server.log)[-4:] == [8 * MIB] * 4
    assert len(shard_requests(server.log)) <= 16
    assert shard_bytes(server.log) < 1.01 * size_of(paths)


@pytest.mark.parametrize(
    ("options", "cap"),
    [({}, 8 * MIB), ({"shuffle": True}, 2 * MIB)],
    ids=["in-order", "shuffled"],
)
def test_neighbours_are_merged_up_to_a_cap(large, options, cap):
    server, urls, paths = large
    assert list(of_batches(loader(urls, **options))) == list(of_batches(loader(paths, **options)))
    # A run ends with the sample that passes the size.
    assert cap / 2 < max(sizes(server.log)) < cap + 102 * KIB
    assert len(shard_requests(server.log)) < 100
    assert shard_bytes(server.log) < 1.02 * size_of(paths)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shuffle": True},
        {"shuffle": True, "shuffle_window": 8 * MIB},
        {"shuffle": "global"},
        {"shuffle": True, "steps_per_epoch": 37},
        {"index": False, "steps_per_epoch": 75, "world_size": 2},
    ],
    ids=str,
)
def test_ranks_together_fetch_each_byte_about_once(large, options):
    server, urls, paths = large
    options, seen = {"world_size": 4} | options, set()
    for rank in range(options["world_size"]):
        with loader(urls, rank=rank, **options) as one:
            seen.update(of_batches(one))
    assert len(seen) >= 592
    assert shard_bytes(server.log) <= 1.15 * size_of(paths)


@pytest.mark.parametrize("shuffle", [False, True])
def test_merging_never_passes_16_mib(server, tmp_path, shuffle):
    sizes_in_mib = [1, 6, 15, 1]
    samples = [{"cls": b"%d" % size, "bin": bytes(size * MIB)} for size in sizes_in_mib]
    sl.write_index(path := tar_shard(tmp_path / "a.tar", samples))
    remote = loader(upload(server, tmp_path), shuffle=shuffle)
    assert list(of_batches(remote)) == list(of_batches(loader(path, shuffle=shuffle)))
    assert max(sizes(server.log)) <= 16 * MIB


def test_resuming_fetches_only_what_is_left(large):
    server, urls, paths = large
    local, remote = loader(paths, shuffle=True), loader(urls, shuffle=True)
    take(local, 120)
    remote.load_state_dict(local.state_dict())
    assert len(list(remote)) == 30
    assert shard_bytes(server.log) < 0.3 * size_of(paths)


def test_subset_fetches_only_its_samples(large):
    server, urls, paths = large
    assert loaded(sl.Dataset(urls)[::20]) == list(range(0, 600, 20))
    assert shard_bytes(server.log) < 0.1 * size_of(paths)


def test_many_tiny_samples_are_read_through_and_not_one_by_one(server, tmp_path):
    sl.write_index(paths := TFRECORD.build(tmp_path, [24_000]))
    options = {"shuffle": "global", "rank": 1, "world_size": 4}
    assert loaded(upload(server, tmp_path), **options) == loaded(paths, **options)
    assert len(server.log) < 100


@pytest.mark.parametrize("store", LOGGING, indirect=True)
def test_sample_by_number_is_one_request(store, tmp_path):
    (path,) = noisy_shards(tmp_path, 1, 20, 50 * KIB)
    data = sl.Dataset(upload(store, tmp_path), **store.options)
    expected = by_tarfile(path.read_bytes())
    data[0]
    for number in (13, 2, 19):
        store.back.take_log()
        assert list(of_samples([data[number]])) == [expected[number]]
        (request,) = store.back.log
        assert request.size < 53 * KIB


@pytest.fixture
def bulky(server, tmp_path):
    """Samples with a large field between two small ones."""
    samples = [{"cls": b"%d" % n, "npy": noise(200 * KIB, n), "txt": b"text"} for n in range(20)]
    sl.write_index(tar_shard(tmp_path / "a.tar", samples))
    return upload(server, tmp_path)


@pytest.mark.parametrize(("fields", "requests"), [(["cls"], 1), (["txt"], 1), (["cls", "txt"], 2)])
def test_sample_by_number_leaves_out_a_large_unselected_field(server, bulky, fields, requests):
    data = sl.Dataset(bulky, fields=fields)
    data[0]
    server.take_log()
    whole = {"cls": b"7", "txt": b"text"}
    assert data[7] == {"__key__": "000007", "__url__": bulky[0]} | {f: whole[f] for f in fields}
    assert len(server.log) == requests
    assert shard_bytes(server.log) < 32 * KIB


@pytest.mark.parametrize("shuffle", [False, True])
def test_loader_leaves_out_a_large_unselected_field(server, bulky, shuffle):
    fields = {"n": sl.Int("cls"), "text": sl.Text("none;txt")}
    (batch,) = sl.Loader(bulky, fields, batch_size=20, shuffle=shuffle)
    assert (sorted(batch["n"]), batch["text"]) == (list(range(20)), ["text"] * 20)
    assert shard_bytes(server.log) < 400 * KIB


def test_small_unselected_fields_do_not_split_requests(server, tmp_path):
    noisy_shards(tmp_path, 1, 100, 20 * KIB)
    assert loaded(upload(server, tmp_path)) == list(range(100))
    assert len(shard_requests(server.log)) < 12


def test_connections_are_used_again(server, tmp_path):
    noisy_shards(tmp_path, 1, 40, 10 * KIB)
    data = sl.Dataset(upload(server, tmp_path))
    server.take_log()
    assert len(list(data)) == 40
    assert len({request.client_port for request in server.log}) < 10


def after_the_first_batch(options):
    """Picks the large requests after those for the first batch, which may be sent alone."""
    count = itertools.count()
    return lambda request: is_large(request) and next(count) >= (4 if "shuffle" in options else 1)


class Gate(Server):
    """Once `wanted` is set, holds back the replies that `when` picks until so many are waiting."""

    def __init__(self, when):
        super().__init__()
        self.wanted, self.waiting, self.opened = 0, [], threading.Event()
        self._when = when

    def reply_to(self, request):
        reply = super().reply_to(request)
        if self.wanted and self._when(request):
            self.waiting.append(request)
            if len(self.waiting) >= self.wanted:
                self.opened.set()
            if not self.opened.wait(HANG):
                return Reply(400, b"the other requests did not come")
        return reply


@pytest.mark.parametrize(
    ("options", "wanted"),
    [({"index": False}, 5), ({}, 5), ({"shuffle": True}, 20)],
    ids=["streamed", "in-order", "shuffled"],
)
def test_requests_run_at_once_and_into_the_next_shard(start, large, options, wanted):
    plain, urls, _ = large
    gate = start(Gate(after_the_first_batch(options)))
    gate.objects, gate.wanted = plain.objects, wanted
    urls = [url.replace(plain.url, gate.url) for url in urls]
    assert len(list(loader(urls, timeout=2 * HANG, **options))) == 150
    assert gate.opened.is_set()


def test_two_requests_for_one_sample_run_at_once(start, server, bulky):
    gate = start(Gate(lambda request: True))
    gate.objects = server.objects
    data = sl.Dataset(f"{gate.url}/a.tar", fields=["cls", "txt"], timeout=2 * HANG)
    data[0]
    gate.wanted = 2
    assert data[7]["txt"] == b"text"
    assert gate.opened.is_set()


@pytest.mark.parametrize(
    ("options", "most"),
    # A shard takes four requests, and the 512 MiB after the open one hold 18 shards.
    # Shuffled, each of the first 64 reads takes one request, or two across a gap.
    [({"index": False}, 4 * 19), ({"shuffle": True}, 2 * 64)],
    ids=["streamed", "shuffled"],
)
def test_requests_at_once_are_bounded(large, options, most):
    server, urls, _ = large
    server.inject(faults.before_headers("stall"), when=after_the_first_batch(options))
    with loader(urls * 20, **options) as stuck:
        batches = iter(stuck)
        next(batches)
        assert server.stalled.wait(HANG)
        server.wait_until_quiet()
        assert server.spoiled <= most


@pytest.mark.parametrize("index", [False, True], ids=["streamed", "indexed"])
def test_read_ahead_is_bounded_while_the_consumer_waits(large, index):
    server, urls, _ = large
    with loader(urls * 20, index=index) as idle:
        batches = iter(idle)
        next(batches)
        server.wait_until_quiet()
        assert 16 * MIB < shard_bytes(server.log) < (300 if index else 850) * MIB


def test_read_ahead_is_bounded_where_sizes_are_far_from_their_mean(server, tmp_path):
    heavy = write(tmp_path / "heavy.tar", noisy_tar(17, MIB + 13))
    light = write(tmp_path / "light.tar", noisy_tar(200, 10, first=17))
    sl.write_index([heavy, light])
    upload(server, tmp_path)
    # By the mean size, all 408 MiB of the heavy shards would seem to fit.
    paths = [heavy] * 24 + [light] * 10
    with loader([f"{server.url}/{path.name}" for path in paths]) as idle:
        samples = of_batches(idle)
        first = next(samples)
        server.wait_until_quiet()
        assert 16 * MIB < shard_bytes(server.log) < 300 * MIB
        assert [first, *samples] == read(heavy) * 24 + read(light) * 10


@pytest.mark.parametrize("index", ["auto", True])
def test_where_does_not_fetch_the_members_of_rejected_samples(large, index):
    server, urls, paths = large
    options = {"where": [(sl.Int("cls"), "in", range(0, 600, 10))], "index": index}
    assert list(of_batches(loader(urls, **options))) == list(of_batches(loader(paths, **options)))
    assert shard_bytes(server.log) < size_of(paths) / 5


def test_late_resume_of_a_stream_counts_its_shards_by_their_indexes(server, tmp_path, cache):
    paths = noisy_shards(tmp_path / "data", 32, 4, 20 * KIB)
    upload(server, tmp_path / "data")
    options = {"index": False, "shuffle": True, "steps_per_epoch": 8, "rank": 0, "world_size": 8}
    remote = loader([f"{server.url}/{path.name}" for path in paths], **options)
    local = loader(paths, **options)
    for one in (remote, local):
        one.set_epoch(30)
    assert list(of_batches([next(iter(remote))])) == list(of_batches([next(iter(local))]))
    assert shard_bytes(server.log) < size_of(paths) * 0.75


def test_read_ahead_bounds_what_is_fetched_while_the_consumer_waits(large):
    server, urls, _ = large
    with loader(urls * 20, shuffle=True, read_ahead=8 * MIB) as idle:
        batches = iter(idle)
        next(batches)
        server.wait_until_quiet()
        assert 4 * MIB < shard_bytes(server.log) < 11 * MIB


def test_first_batch_of_the_next_epoch_is_fetched_between_loops(large):
    server, urls, paths = large
    remote, local = loader(urls), loader(paths)
    list(remote)
    first, deadline = shard_bytes(server.log), time.monotonic() + HANG
    while shard_bytes(server.log) == first:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert list(of_batches(remote)) == list(of_batches(local))
    assert shard_bytes(server.log) < 2.05 * size_of(paths)


# By default, the read that fails may begin up to 8 MiB before the end of the good shard.
@pytest.mark.parametrize(("read_ahead", "good"), [(None, 54), (1, 75)])
def test_failed_read_is_raised_when_its_samples_are_due(large, read_ahead, good):
    server, urls, _ = large
    with loader(urls, read_ahead=read_ahead) as failing:
        server.inject(faults.status(404), when=lambda request: request.path.endswith("01.tar"))
        batches = iter(failing)
        take(batches, good)
        with pytest.raises(FileNotFoundError, match=r"01\.tar"):
            list(batches)
