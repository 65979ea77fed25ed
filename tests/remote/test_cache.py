"""The cache of fetched bytes on disk."""

import contextlib
import gzip
import os
import random
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import shardline as sl
from builders import files_in, flip_byte, run_code, write
from loops import NUMBER, flat, numbers

from . import faults
from .data import (
    WAYS,
    by_tarfile,
    loader,
    noisy_shards,
    noisy_tar,
    of_batches,
    of_samples,
    read,
    upload,
)
from .server import HANG, KIB, MIB, Server, is_large, shard_bytes
from .stores import LOGGING

pytestmark = pytest.mark.slow

SHARD = noisy_tar(50, 100 * KIB)
SAMPLES = by_tarfile(SHARD)
LOOK_UP = 64 * KIB
"""More than it takes to learn a shard's version and to check its index."""

READ = """
import sys, zlib
import shardline as sl

folder, limit, *urls = sys.argv[1:]
samples = sl.read_tar(urls, cache_dir=folder, cache_size=int(limit))
print([(int(bytes(sample["cls"])), zlib.crc32(sample["bin"])) for sample in samples])
"""


@pytest.fixture
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("bytes") / "made on demand"


def size_of(folder):
    return sum(path.stat().st_size for path in files_in(folder))


def fetched(server, url, way="reader", expected=SAMPLES, **options):
    """The bytes that one read takes from the server."""
    server.take_log()
    assert read(url, way, **options) == expected
    return shard_bytes(server.log)


@pytest.mark.parametrize("store", LOGGING, indirect=True)
def test_second_read_is_served_from_the_cache(store, folder):
    data = noisy_tar(12, 60 * KIB)
    url, expected = store.put("a.tar", data), by_tarfile(data)
    assert read(url, cache_dir=folder, **store.options) == expected
    assert size_of(folder) >= len(data)
    for way in WAYS:
        assert fetched(store.back, url, way, expected, cache_dir=folder, **store.options) < LOOK_UP


@pytest.mark.parametrize(
    "options",
    [{}, {"shuffle": True}, {"shuffle": "global"}, {"index": False, "shuffle": True}],
    ids=str,
)
def test_later_epochs_fetch_nothing(server, tmp_path, folder, options):
    paths = noisy_shards(tmp_path, 3, 50, 100 * KIB)
    remote = loader(upload(server, tmp_path), cache_dir=folder, **options)
    local = loader(paths, **options)
    for epoch in range(3):
        assert list(of_batches(remote)) == list(of_batches(local))
        assert bool(server.take_log()) == (epoch == 0)


def test_later_epochs_of_some_fields_fetch_nothing(server, tmp_path, folder):
    noisy_shards(tmp_path, 1, 50, 100 * KIB)
    urls = upload(server, tmp_path)
    labels = sl.Loader(urls, NUMBER, batch_size=7, shuffle=True, cache_dir=folder)
    for epoch in range(2):
        assert sorted(flat(numbers(labels))) == list(range(50))
        assert bool(server.take_log()) == (epoch == 0)
    assert read(urls, cache_dir=folder) == SAMPLES


def test_compressed_shard_and_server_without_ranges_are_kept(server, folder):
    url = server.put("a.tar", gzip.compress(SHARD, 1))
    server.honours_ranges = False
    stream = loader(url, index=False, cache_dir=folder)
    for epoch in range(2):
        assert list(of_batches(stream)) == SAMPLES
        assert bool(server.take_log()) == (epoch == 0)


@pytest.mark.parametrize("way", ["reader", "indexed"])
def test_what_came_before_an_outage_is_not_taken_for_the_whole(server, tmp_path, folder, way):
    sl.write_index(write(tmp_path / "a.tar", SHARD))
    (url,) = upload(server, tmp_path)
    server.inject(faults.in_body("close", after=1_000_001), times=1, when=is_large)
    server.inject(faults.status(503), when=is_large)
    with pytest.raises(sl.ReadError):
        read(url, way, retries=1, cache_dir=folder)
    server.heal()
    server.inject(faults.in_body("close", after=1_234_567), times=2, when=is_large)
    fetched(server, url, way, cache_dir=folder)
    assert fetched(server, url, way, cache_dir=folder) < LOOK_UP


def test_cut_reply_that_ends_with_its_connection_is_not_kept_as_whole(server, folder):
    server.honours_ranges, server.framing = False, "close"
    url = server.put("a.tar", SHARD)
    cut = faults.in_body("close", after=1_000_000)
    server.inject(cut, when=lambda request: "Range" not in request.headers)
    with pytest.warns(sl.DataWarning):
        assert read(url, cache_dir=folder, on_error="skip") == SAMPLES[:9]
    server.heal()
    assert read(url, cache_dir=folder) == SAMPLES


def test_shard_replaced_when_partly_cached_is_never_a_mixture(server, tmp_path, folder):
    sl.write_index(write(tmp_path / "a.tar", SHARD))
    data = sl.Dataset(upload(server, tmp_path), cache_dir=folder)
    data[0]
    url = server.put("a.tar", other := noisy_tar(50, 100 * KIB, seed=1))
    assert read(url, cache_dir=folder) == by_tarfile(other)
    assert list(of_samples([data[0]])) == SAMPLES[:1]
    with pytest.raises(sl.ReadError):
        data[30]


def test_new_process_asks_only_for_the_version(server, folder):
    url = server.put("a.tar", SHARD)
    fetched(server, url, cache_dir=folder)
    server.take_log()
    assert run_code(READ, folder, 2**30, url) == f"{SAMPLES}\n"
    (request,) = server.log
    assert request.size < LOOK_UP


@pytest.mark.parametrize("way", ["reader", "dataset"])
@pytest.mark.parametrize("validators", [["ETag"], ["Last-Modified"], []], ids=str)
def test_new_version_is_fetched(server, folder, validators, way):
    server.validators = validators
    fetched(server, url := server.put("a.tar", SHARD), way, cache_dir=folder)
    assert (size_of(folder) > LOOK_UP) == bool(validators)
    server.put("a.tar", other := flip_byte(SHARD, 1_000_000))
    assert read(url, way, cache_dir=folder) == by_tarfile(other) != SAMPLES


def test_key_is_the_whole_url(start, folder):
    servers = [start(Server()) for _ in range(2)]
    versions = [noisy_tar(12, 60 * KIB, seed=seed) for seed in range(4)]
    places = [
        (0, "a.tar", "?v=1"),
        (0, "a.tar", "?v=2"),
        (0, "b/a.tar", "?v=1"),
        (1, "a.tar", "?v=1"),
    ]
    for (number, name, query), data in zip(places, versions, strict=True):
        servers[number].headers_of = lambda blob: {"ETag": '"always the same"'}
        url = servers[number].put(name, data) + query
        assert read(url, cache_dir=folder) == by_tarfile(data)


def test_same_name_at_another_endpoint_is_another_shard(store_of, folder):
    for seed in range(2):
        store, data = store_of("s3-stand-in"), noisy_tar(12, 60 * KIB, seed=seed)
        store.back.headers_of = lambda blob: {"ETag": '"always the same"'}
        assert read(store.put("a.tar", data), cache_dir=folder, **store.options) == by_tarfile(data)


def test_limit_evicts_what_was_used_longest_ago_and_no_other_file(server, folder):
    others = [write(folder / name, b"mine") for name in ("notes.txt", "ab/cdef0123", "0" * 32)]
    for path in others:
        os.utime(path, (1, 1))
    a, b, c = (server.put(f"{name}.tar", SHARD) for name in "abc")
    options = {"cache_dir": folder, "cache_size": 13 * MIB}
    for url in (a, b, a, c):
        fetched(server, url, **options)
        # An hour passes, since a cache may note the times of use coarsely.
        for path in set(files_in(folder)) - set(others):
            os.utime(path, (path.stat().st_atime - 3600, path.stat().st_mtime - 3600))
    assert size_of(folder) <= 13 * MIB
    assert fetched(server, a, **options) < LOOK_UP
    assert fetched(server, c, **options) < LOOK_UP
    assert fetched(server, b, **options) > LOOK_UP
    assert [path.read_bytes() for path in others] == [b"mine"] * 3


@pytest.mark.parametrize("limit", [1000, 6 * MIB])
def test_data_larger_than_the_cache(server, folder, limit):
    urls = [server.put(f"{number}.tar", SHARD) for number in range(4)]
    for way in ("reader", "indexed"):
        assert read(urls, way, cache_dir=folder, cache_size=limit) == SAMPLES * 4
        assert size_of(folder) <= limit


CORRUPTION = {
    "flipped": lambda data: flip_byte(data, random.Random(0).randrange(len(data))),
    "cut": lambda data: data[: len(data) // 2],
    "emptied": lambda data: b"",
    "zeroed": lambda data: bytes(len(data)),
    "rotated": lambda data: data[len(data) // 2 :] + data[: len(data) // 2],
}


@pytest.mark.parametrize("way", ["reader", "indexed"])
@pytest.mark.parametrize("corruption", CORRUPTION)
def test_corrupt_file_is_fetched_again_and_mended(server, folder, corruption, way):
    fetched(server, url := server.put("a.tar", SHARD), way, cache_dir=folder)
    for path in files_in(folder):
        if data := path.read_bytes():
            path.write_bytes(CORRUPTION[corruption](data))
    fetched(server, url, way, cache_dir=folder)
    assert fetched(server, url, way, cache_dir=folder) < LOOK_UP


def test_file_under_another_files_name_is_not_believed(server, folder):
    data = noisy_tar(17, MIB + 13)
    fetched(server, url := server.put("a.tar", data), expected=by_tarfile(data), cache_dir=folder)
    first, second = sorted(files_in(folder), key=lambda path: -path.stat().st_size)[:2]
    second.write_bytes(first.read_bytes())
    assert fetched(server, url, expected=by_tarfile(data), cache_dir=folder) > MIB


def test_folder_may_be_deleted_while_it_is_in_use(server, folder):
    remote = loader(server.put("a.tar", SHARD), index=True, cache_dir=folder)
    assert list(of_batches(remote)) == SAMPLES
    shutil.rmtree(folder)
    assert list(of_batches(remote)) == SAMPLES


def test_folder_that_cannot_be_made_is_named_at_construction(server, tmp_path):
    file = write(tmp_path / "a-file", b"")
    with pytest.raises((OSError, ValueError), match="a-file"):
        sl.read_tar(server.put("a.tar", SHARD), cache_dir=file / "cache")


@pytest.mark.parametrize("limit", [2**30, 9 * MIB], ids=["roomy", "evicting"])
def test_processes_share_a_folder(server, folder, limit):
    shards = [noisy_tar(50, 100 * KIB, seed=seed) for seed in range(4)]
    urls = [server.put(f"{number}.tar", data) for number, data in enumerate(shards)]
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(run_code, READ, folder, limit, *urls * 2) for _ in range(3)]
    expected = by_tarfile(*shards)
    assert [run.result() for run in runs] == [f"{expected * 2}\n"] * 3
    again = fetched(server, urls, expected=expected, cache_dir=folder, cache_size=limit)
    assert size_of(folder) <= limit
    assert (again < 4 * LOOK_UP) == (limit == 2**30)


@pytest.mark.parametrize("written", [1, 9 * MIB])
def test_cache_is_whole_after_a_kill(server, folder, written):
    data = noisy_tar(17, MIB + 13)
    urls = [server.put(f"{number}.tar", data) for number in range(3)]
    server.inject(faults.in_body("stall"), when=lambda r: r.path == "/2.tar" and r.start > MIB)
    command = [sys.executable, "-c", READ, folder, str(2**30), *urls]
    with subprocess.Popen(command) as victim:
        deadline = time.monotonic() + HANG
        while victim.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(FileNotFoundError):
                if size_of(folder) >= written:
                    break
            time.sleep(0.001)
        victim.kill()
    assert victim.returncode == -9
    assert size_of(folder) > 0
    server.heal()
    expected = by_tarfile(data) * 3
    fetched(server, urls, expected=expected, cache_dir=folder)
    assert fetched(server, urls, expected=expected, cache_dir=folder) < 3 * LOOK_UP
