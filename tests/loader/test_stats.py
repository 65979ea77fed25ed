"""`Loader.stats()`, `Loader.report()` and the logger."""

import gzip
import itertools
import logging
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
    for stage in ("read", "decode", "resize", "serial", "wait"):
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


def test_report_tells_how_the_data_is_read_and_why(tmp_path):
    plain = numbered_shards(tmp_path, [3, 4])
    zipped = numbered_shards(tmp_path / "gz", [3], compress=gzip.compress)
    for sources, options, words in [
        (plain, {}, "is indexed, and has 7 samples"),
        (zipped, {}, "shard-0.tar is compressed"),
        (plain, {"index": False}, "streamed, because index=False"),
        (plain, {"where": [(sl.Int("cls"), ">", 0)]}, "streamed, because where="),
        ([{"cls": 1}], {}, "it is an iterable"),
        (sl.Mix([plain, zipped]), {"steps_per_epoch": 2}, "1 of 2 sources are streamed"),
    ]:
        loader = sl.Loader(sources, NUMBER, 2, **options)
        assert words in loader.report()
        assert "No batch" in loader.report()
        list(loader)
        assert words in loader.report()
        assert "Limited by" in loader.report()


def test_report_counts_the_memory_of_batches_and_the_shuffle_buffer(tmp_path):
    shard = tar_shard(tmp_path / "a.tar", [{"bin": bytes(500_000)}] * 4)
    fields = {"x": sl.Packed("bin", "uint8", 500_000, dtype="float32")}
    loader = sl.Loader(shard, fields, 4, shuffle=True, index=False)
    list(loader)
    assert "8.0 MB in batches, 2.0 MB in the shuffle buffer." in loader.report()


def test_logger_tells_of_the_data_the_ranks_and_the_threads(tmp_path, caplog, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with caplog.at_level(logging.INFO, "shardline"):
        list(sl.Loader(numbered_shards(tmp_path, [8]), NUMBER, 2, threads=3))
    assert caplog.messages == [
        "The data is indexed, and has 8 samples.",
        "This is rank 1 of 2, as found, with threads=3.",
    ]
