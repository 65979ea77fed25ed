"""A shuffled stream reads several shards at once, and finds its place by their counts."""

import collections
import gzip
import io
import shlex
import sys

import pytest
import shardline as sl
from builders import bytes_read, numbered_shards, tar_bytes, tar_shard, write
from hypothesis import given, settings
from hypothesis import strategies as st
from loops import NUMBER, flat, new_folder, numbers, take

pytestmark = pytest.mark.filterwarnings("ignore:shuffle_window", "ignore::shardline.DataWarning")

OPEN_SHARDS = 16


def in_turn(shards):
    """A model of the order: a shard that ends gives its turn to the next."""
    waiting, opened = collections.deque(map(iter, shards)), collections.deque()
    while waiting or opened:
        shard = (waiting if waiting and len(opened) < OPEN_SHARDS else opened).popleft()
        if (sample := next(shard, None)) is not None:
            opened.append(shard)
            yield sample


@settings(max_examples=25)
@given(st.lists(st.integers(1, 6), min_size=1, max_size=40), st.integers(0, 99))
def test_samples_come_from_16_shards_in_turn(scratch, counts, seed):
    paths = numbered_shards(new_folder(scratch), counts, compress=gzip.compress)
    firsts = {sum(counts[:n]): count for n, count in enumerate(counts)}
    # This buffer holds one sample, and so changes nothing.
    found = flat(numbers(sl.Loader(paths, NUMBER, 7, shuffle=True, shuffle_window=1, seed=seed)))
    assert sorted(found) == list(range(sum(counts)))
    assert found == list(in_turn(range(n, n + firsts[n]) for n in found if n in firsts))


@settings(max_examples=25)
@given(st.data())
def test_resume_is_exact_in_a_shuffled_mix_with_bad_samples(scratch, data):
    counts = st.lists(st.integers(3, 9), min_size=1, max_size=20)
    sources = [
        numbered_shards(new_folder(scratch), data.draw(counts), bad={2, 11}, compress=compress)
        for compress in data.draw(
            st.lists(st.sampled_from([bytes, gzip.compress]), min_size=1, max_size=3)
        )
    ]
    mix = sl.Mix(sources, weights=[data.draw(st.integers(1, 9)) for _ in sources])
    options = {"shuffle": True, "shuffle_window": 20_000, "steps_per_epoch": 5, "epochs": None}
    options |= {"on_error": "replace", "max_errors": 1.0}
    first, second = (sl.Loader(mix, NUMBER, 6, threads=n, **options) for n in (1, 3))
    batches = iter(first)
    take(batches, data.draw(st.integers(0, 60)))
    second.load_state_dict(first.state_dict())
    assert numbers(take(second, 8)) == numbers(take(batches, 8))


def test_pipes_run_at_the_same_time(tmp_path):
    # Each gives its shard only once all have started. The deadline only ends a hang.
    script = write(
        tmp_path / "wait.py",
        b"import pathlib, sys, time\n"
        b"shard, deadline = pathlib.Path(sys.argv[1]), time.monotonic() + 60\n"
        b"shard.with_suffix('.started').touch()\n"
        b"while len(list(shard.parent.glob('*.started'))) < 4:\n"
        b"    assert time.monotonic() < deadline\n"
        b"    time.sleep(0.01)\n"
        b"sys.stdout.buffer.write(shard.read_bytes())\n",
    )
    paths = numbered_shards(tmp_path, [3] * 4)
    pipes = [f"pipe:{shlex.join(map(str, [sys.executable, script, path]))}" for path in paths]
    loader = sl.Loader(pipes, NUMBER, 4, shuffle=True, threads=1)
    assert sorted(flat(numbers(loader))) == list(range(12))


def test_stream_that_goes_on_from_loop_to_loop_misses_nothing(tmp_path):
    paths = [
        tar_shard(
            tmp_path / f"{n}.tar",
            [{"cls": b"%d" % (n * 100 + m), "bin": bytes(50_000)} for m in range(100)],
        )
        for n in range(3)
    ]
    options = {"shuffle": True, "shuffle_window": 200_000, "index": False, "steps_per_epoch": 3}
    loader = sl.Loader(paths, NUMBER, 10, **options)
    assert sorted(flat(batch for _ in range(10) for batch in numbers(loader))) == list(range(300))


def late_resume(paths, **options):
    """A loader that is resumed after 30 passes of one of 8 ranks, and its next batches."""
    options |= {"shuffle": True, "index": False, "steps_per_epoch": 8, "epochs": None}
    first, second = (sl.Loader(paths, NUMBER, 4, rank=1, world_size=8, **options) for _ in range(2))
    batches = iter(first)
    take(batches, 30 * 8)
    second.load_state_dict(first.state_dict())
    return second, numbers(take(batches, 3))


@pytest.fixture
def padded_shards(tmp_path):
    samples = [{"cls": b"%d" % n, "bin": bytes(3000)} for n in range(256)]
    return [tar_shard(tmp_path / f"{n}.tar", samples[n::64]) for n in range(64)]


@pytest.mark.parametrize(("is_cached", "max_passes"), [(True, 3), (False, 8 + 4)])
def test_late_resume_reads_few_passes(tmp_path, monkeypatch, padded_shards, is_cached, max_passes):
    loader, expected = late_resume(padded_shards)
    if not is_cached:
        monkeypatch.setenv("SHARDLINE_CACHE_DIR", str(tmp_path / "other"))
    before = bytes_read()
    assert numbers(take(loader, 3)) == expected
    assert bytes_read() - before < max_passes * 8 * padded_shards[0].stat().st_size


def test_counts_are_not_taken_from_other_conditions_or_older_shards(padded_shards):
    def check(bound):
        loader, expected = late_resume(padded_shards, where=[(sl.Int("cls"), ">=", bound)])
        assert numbers(take(loader, 3)) == expected

    check(0)
    check(100)
    for path in padded_shards[::2]:
        tar_shard(path, [{"cls": b"999", "bin": bytes(3000)}] * 4)
    check(100)


def test_whole_batches_of_bad_samples_are_replaced_from_other_shards(tmp_path):
    paths = numbered_shards(tmp_path, [40] * 3, bad=range(40, 80))
    options = {"index": False, "steps_per_epoch": 30, "on_error": "skip", "max_errors": 0.5}
    batches = numbers(sl.Loader(paths, NUMBER, 4, **options))
    assert len(batches) == 30
    assert set(flat(batches)) == {*range(40), *range(80, 120)}


def test_file_objects_are_not_read_for_replacements():
    bad, good = (tar_bytes((f"{n}.cls", value) for n in range(40)) for value in (b"?", b"1"))
    sources = [io.BytesIO(bad), later := io.BytesIO(good)]
    loader = sl.Loader(sources, NUMBER, 4, steps_per_epoch=1, on_error="skip", max_errors=1.0)
    with pytest.raises(sl.DataError, match="no good sample"):
        list(loader)
    assert later.tell() == 0


def test_one_compressed_shard_among_plain_ones_is_named(tmp_path):
    *plain, last = numbered_shards(tmp_path, [2] * 3)
    odd = write(last.with_suffix(".tar.gz"), gzip.compress(last.read_bytes()))
    with pytest.warns(UserWarning, match=r"shard-2\.tar\.gz is compressed, unlike others"):
        sl.Loader([*plain, odd], NUMBER, 2)


def test_count_of_an_older_shard_in_the_memory_cache_is_not_stored(tmp_path):
    def write(count):
        tar_shard(tmp_path / "a.tar", [{"cls": b"%d" % n} for n in range(count)])

    def loader(**options):
        return sl.Loader(tmp_path / "a.tar", NUMBER, 5, steps_per_epoch=30, index=False, **options)

    write(100)
    with loader(cache="memory") as first:
        list(first)
        write(67)
        take(first, 4)
        list(first)
    late = loader()
    late.set_epoch(1)
    assert numbers(take(late, 1)) == [list(range(150 % 67, 150 % 67 + 5))]
