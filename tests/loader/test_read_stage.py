"""What a loader reads ahead: from slow storage, between loops, and of very large samples."""

import gzip
import re
import shlex
import threading
import time

import numpy as np
import pytest
import shardline as sl
from builders import bytes_read, jpeg, noise, numbered_shards, run_code, tar_shard, write
from loops import NUMBER, exactly, flat, numbers, take
from storage.test_mounts import mounted

pytestmark = pytest.mark.filterwarnings("ignore::shardline.DataWarning")

HANG = 60


def wait_for(condition):
    deadline = time.monotonic() + HANG
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def padded(folder, count, *, first=0, bad=()):
    samples = [
        {"cls": b"?" if n in bad else b"%d" % n, "bin": noise(20_000, n)}
        for n in range(first, first + count)
    ]
    return tar_shard(folder / "a.tar", samples)


def megabytes_read_ahead(loader):
    return float(re.search(r"([\d.]+) MB in read-ahead", loader.report())[1])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shuffle": True, "on_error": "replace"},
        {"shuffle": "global", "read_ahead": 1},
        {"shuffle": True, "read_ahead": 400_000, "steps_per_epoch": 30},
    ],
    ids=str,
)
def test_slow_mount_is_read_ahead_within_the_budget_and_gives_the_same_batches(tmp_path, options):
    path, options = padded(tmp_path / "data", 120, bad={7}), {"on_error": "skip"} | options
    local = sl.Loader(path, NUMBER, 5, threads=2, **options)
    with (
        mounted(path.parent, "--read-rate=8M") as mount,
        sl.Loader(mount / path.name, NUMBER, 5, threads=2, **options) as slow,
    ):
        assert [exactly(slow), exactly(slow)] == [exactly(local), exactly(local)]
        assert megabytes_read_ahead(slow) <= options.get("read_ahead", 3e6) / 1e6 + 0.11


def test_next_epoch_of_a_stream_is_read_between_loops_and_is_the_same(tmp_path):
    path, options = padded(tmp_path, 100), {"shuffle": True, "index": False}
    where = [(sl.Int("cls"), "<", 90)]
    expected = numbers(sl.Loader(path, NUMBER, 10, epochs=2, where=where, **options))
    loader = sl.Loader(path, NUMBER, 10, where=where, **options)
    first, before = numbers(loader), bytes_read()
    wait_for(lambda: bytes_read() - before >= path.stat().st_size // 30)
    assert loader.stats()["filtered"] == 10
    assert first + numbers(loader) == expected
    assert loader.stats()["filtered"] == 20


@pytest.fixture
def prefetched(tmp_path):
    """A loader that has read all of its second epoch, and its shard."""
    path = padded(tmp_path, 100)
    write(path, gzip.compress(path.read_bytes(), 1))
    with sl.Loader(path, NUMBER, 10, shuffle=True) as loader:
        list(loader)
        before = bytes_read()
        wait_for(lambda: bytes_read() - before >= path.stat().st_size)
        yield loader, path


def test_shard_that_is_rewritten_between_loops_is_read_again(prefetched):
    loader, path = prefetched
    padded(path.parent, 20, first=500)
    assert sorted(flat(numbers(loader))) == list(range(500, 520))


def test_set_epoch_discards_what_was_read_ahead(prefetched):
    loader, path = prefetched
    other = sl.Loader(path, NUMBER, 10, shuffle=True)
    loader.set_epoch(5)
    other.set_epoch(5)
    assert numbers(loader) == numbers(other)


def test_loader_that_is_closed_between_loops_leaves_no_thread(tmp_path):
    code = """
import os, sys, time, shardline as sl
count, deadline = lambda: len(os.listdir("/proc/self/task")), time.monotonic() + 60
loader = sl.Loader(sys.argv[1] + "/*.tar", {"n": sl.Int("cls")}, 2, shuffle=True, index=False)
before = count()
list(loader)
assert count() > before
loader.close()
while count() > before:
    assert time.monotonic() < deadline
"""
    bytes_read()  # Only Linux has /proc.
    numbered_shards(tmp_path, [3] * 4)
    run_code(code, tmp_path)


def test_nothing_of_the_users_runs_between_loops(tmp_path):
    calls, [path] = [], numbered_shards(tmp_path, [4])
    log = write(tmp_path / "log", b"")

    def samples():
        calls.append("samples")
        return [{"cls": 1}]

    command = f"pipe:echo ran >> {shlex.quote(str(log))}; cat {shlex.quote(str(path))}"
    applied = {"n": sl.Int("cls", apply=lambda value, rng: calls.append("apply") or value)}
    loaders = [
        sl.Loader(command, NUMBER, 2, shuffle=True),
        sl.Loader([samples, samples], NUMBER, 2, shuffle=True),
        sl.Loader(path, applied, 2, shuffle=True, index=False),
        sl.Loader(padded(tmp_path, 100), NUMBER, 2, shuffle=True, index=False),
    ]
    for loader in loaders:
        list(loader)
    # The last loader's reads show that the others have had their chance.
    seen, before = (list(calls), log.read_text()), bytes_read()
    wait_for(lambda: bytes_read() - before >= 50_000)
    assert (calls, log.read_text()) == seen


def test_iterables_that_go_on_from_loop_to_loop_pause_and_miss_nothing():
    def shard(first):
        return lambda: ({"cls": n} for n in range(first, first + 3000))

    sources = [shard(first) for first in range(0, 12_000, 3000)]
    loader = sl.Loader(sources, NUMBER, 100, steps_per_epoch=3, threads=3)
    assert flat(batch for _ in range(40) for batch in numbers(loader)) == list(range(12_000))


@pytest.fixture(scope="module")
def large_photos(scratch):
    """Each takes 1 MB, of which a batch of 160 is too much to hold."""
    photos = [jpeg(48, 64, seed=n) + bytes(1_000_000) for n in range(9)]
    photos[4] = photos[4][:300] + bytes(1_000_000)
    samples = [
        {"jpg": photo, "json": b"[%s]" % b",".join([b"1"] * n)} for n, photo in enumerate(photos)
    ]
    return tar_shard(scratch / "large" / "a.tar", samples)


@pytest.mark.parametrize("last", ["short", "drop", "pad"])
def test_large_samples_give_the_batches_of_small_ones(large_photos, last):
    fields = {
        "image": sl.Image("jpg", size=16, crop=sl.RandomResizedCrop()),
        "key": sl.Key(),
        "ones": sl.Int("json", path=[], ragged=True),
        "count": sl.Json("json", apply=lambda ones, rng: len(ones) + rng.random()),
    }
    options = {"index": False, "on_error": "skip", "max_errors": 1.0}

    def samples(batch_size, **more):
        found = []
        for batch in sl.Loader([large_photos] * 20, fields, batch_size, **options, **more):
            values = (batch["image"], batch["key"], np.diff(batch["ones"][1]), batch["count"])
            rows = [(image.tobytes(), *rest) for image, *rest in zip(*values, strict=True)]
            found += rows[: batch["__mask__"].sum()] if "__mask__" in batch else rows
        return found

    expected = samples(4)
    assert len(expected) == 160
    assert samples(153, last=last) == expected[: 136 if last == "drop" else None]


def test_exception_for_a_large_sample_is_raised(large_photos):
    once = threading.Lock()

    def fail(pixels, rng):
        return 1 / 0 if once.acquire(blocking=False) else pixels

    fields = {"image": sl.Image("jpg", size=16, apply=fail)}
    loader = sl.Loader([large_photos] * 20, fields, 160, index=False, on_error="skip")
    with pytest.raises(ZeroDivisionError):
        take(loader, 1)


def test_no_batch_of_large_samples_is_held_in_memory(large_photos):
    code = """
import sys, shardline as sl
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) >> 10
options = dict(index=False, on_error="skip", max_errors=1.0, threads=2, last="drop")
loader = sl.Loader([sys.argv[1]] * 70, {"x": sl.Image("jpg", size=16)}, 300, **options)
before = peak()
print(len(list(loader)), peak() - before)
"""
    bytes_read()  # Only Linux has /proc.
    steps, megabytes = map(int, run_code(code, large_photos).split())
    assert (steps, megabytes < 100) == (2, True)
