"""A loader's open files and memory are bounded, however many sources and threads it has."""

import sys

import pytest
import shardline as sl
from builders import bytes_read, numbered_shards, run_code, tar_shard
from loops import NUMBER, take

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it sets Linux's limits")


@pytest.mark.parametrize("held_by_others", [0, 150])
def test_sources_share_the_descriptors_and_give_them_back(tmp_path, held_by_others):
    numbered_shards(tmp_path, [1] * 100)
    code = f"""
import os, resource, sys, shardline as sl
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
held = [open(os.devnull) for _ in range({held_by_others})]
before = len(os.listdir("/proc/self/fd"))
mix = sl.Mix([sys.argv[1] + "/*.tar"] * 10)
loader = sl.Loader(mix, {{"n": sl.Int("cls")}}, 50, shuffle=True, steps_per_epoch=40)
steps = len(list(loader))
del loader, mix
print(steps, len(os.listdir("/proc/self/fd")) - before)
"""
    assert run_code(code, tmp_path).split() == ["40", "0"]


@pytest.mark.parametrize("options", ['last="pad"', "steps_per_epoch=1"])
def test_batch_that_does_not_fit_is_a_memory_error(tmp_path, options):
    [path] = numbered_shards(tmp_path, [1])
    code = f"""
import resource, sys, shardline as sl
loader = sl.Loader(sys.argv[1], {{"n": sl.Int("cls")}}, 2 * 10**9, threads=1, {options})
resource.setrlimit(resource.RLIMIT_AS, (16 << 30,) * 2)
try:
    next(iter(loader))
except MemoryError:
    print("refused")
"""
    assert run_code(code, path).strip() == "refused"


def test_small_data_is_read_once_by_many_threads(tmp_path):
    path = tar_shard(tmp_path / "a.tar", [{"cls": b"1", "bin": bytes(3000)}] * 3000)
    loader = sl.Loader(path, NUMBER, 256, shuffle=True, threads=32)
    before = bytes_read()
    take(loader, 1)
    assert bytes_read() - before < 1.5 * path.stat().st_size


def test_streams_of_a_mix_share_the_shuffle_buffer(tmp_path):
    path = tar_shard(tmp_path / "a.tar", [{"cls": b"1", "bin": bytes(50_000)}] * 200)
    options = {"shuffle": True, "shuffle_window": 8 << 20, "index": False, "steps_per_epoch": 1}
    loader = sl.Loader(sl.Mix([path] * 8), {"bin": sl.Bytes("bin")}, 8, **options)
    before = bytes_read()
    list(loader)
    assert bytes_read() - before < 16 << 20


def test_mix_of_more_streams_than_may_be_open_is_refused_at_the_start(tmp_path):
    [path] = numbered_shards(tmp_path, [3])
    code = """
import resource, sys, shardline as sl
resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
make = lambda count: sl.Loader(
    sl.Mix([sys.argv[1]] * count), {"n": sl.Int("cls")}, 96, index=False, steps_per_epoch=2
)
print(len(list(make(96))))
try:
    make(97)
except ValueError as error:
    print(error)
"""
    steps, message = run_code(code, path).splitlines()
    assert (steps, "97 streams" in message, "ulimit -n" in message) == ("2", True, True)
