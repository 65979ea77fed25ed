"""`Loader.stats()`."""

import itertools
import os

import pytest
import shardline as sl
from builders import jpeg, numbered_shards, run_code, tar_shard
from loops import NUMBER, TRAINING, numbers


def test_stats_count_what_was_delivered_not_what_was_prefetched(shards_of):
    loader = sl.Loader(shards_of(100), NUMBER, batch_size=4, threads=3, prefetch=8)
    assert (loader.stats()["samples"], loader.stats()["batches"]) == (0, 0)
    numbers(itertools.islice(loader, 2))
    expected = {"samples": 8, "batches": 2, "skipped": 0, "threads": 3}
    assert loader.stats().items() >= expected.items()


def test_stats_account_for_each_stage_and_survive_closing(tmp_path):
    shard = tar_shard(tmp_path / "a.tar", [{"jpg": jpeg(200, 200), "cls": b"0"}] * 10)
    with sl.Loader(shard, TRAINING, batch_size=4, epochs=2) as loader:
        list(loader)
    stats = loader.stats()
    assert (stats["samples"], stats["batches"]) == (20, 6)
    for stage in ("read", "decode", "resize", "wait"):
        assert stats[f"{stage}_seconds"] > 0, stage


def test_threads_default_to_the_cores_that_the_process_may_use(tmp_path):
    code = """
        import os, sys
        import shardline as sl

        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(sl.Loader(sys.argv[1], {"key": sl.Key()}, batch_size=1).stats()["threads"])
    """
    if not hasattr(os, "sched_setaffinity"):
        pytest.skip("this system has no processor affinity")
    assert run_code(code, *numbered_shards(tmp_path, [1])) == "1\n"
