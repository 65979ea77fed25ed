"""`last="uneven"`, and a list of functions as the source."""

import pickle
import threading
from functools import partial

import pytest
import shardline as sl
from builders import numbered_tfrecords
from hypothesis import given
from hypothesis import strategies as st
from loops import NUMBER, WORLD_SIZES, flat, new_folder, numbers, ranks, take

pytestmark = pytest.mark.filterwarnings("ignore::shardline.DataWarning", "ignore:the epoch has no")


@given(
    counts=st.lists(st.integers(1, 12), min_size=1, max_size=6),
    bad=st.sets(st.integers(0, 30), max_size=8),
    world_size=WORLD_SIZES,
    batch_size=st.integers(1, 5),
    way=st.sampled_from([{}, {"index": False}, {"where": [(sl.Key(), "!=", "")]}]),
    shuffle=st.booleans(),
)
def test_every_good_sample_comes_once(scratch, counts, bad, world_size, batch_size, way, shuffle):
    paths = numbered_tfrecords(new_folder(scratch), counts, bad=bad)
    options = way | {"shuffle": shuffle, "on_error": "skip", "max_errors": 1.0, "last": "uneven"}
    steps = flat(map(numbers, ranks(paths, world_size, batch_size=batch_size, **options)))
    assert all(1 <= len(step) <= batch_size for step in steps)
    assert sorted(flat(steps)) == [n for n in range(sum(counts)) if n not in bad]


def test_each_rank_has_its_own_length(tmp_path):
    loaders = ranks(numbered_tfrecords(tmp_path, [7]), 3, batch_size=2, last="uneven")
    assert (
        [len(loader) for loader in loaders]
        == [len(list(loader)) for loader in loaders]
        == [2, 1, 1]
    )


@pytest.mark.parametrize("index", [True, False])
def test_state_of_the_longest_rank_resumes_on_all(tmp_path, index):
    paths = numbered_tfrecords(tmp_path, [5, 4] if index else [9, 1])
    options = {"batch_size": 2, "last": "uneven", "index": index}
    loaders, fresh = ranks(paths, 2, **options), ranks(paths, 2, **options)
    seen = numbers(take(loaders[0], 2)) + numbers(loaders[1])
    for loader in fresh:
        loader.load_state_dict(loaders[0].state_dict())
    assert sorted(flat(seen + flat(map(numbers, fresh)))) == list(range(9 if index else 10))


def test_it_is_refused_with_a_fixed_length_and_advised_without(shards_of):
    with pytest.raises(ValueError, match=r"uneven.*steps_per_epoch"):
        sl.Loader(shards_of(4), NUMBER, 2, last="uneven", steps_per_epoch=2)
    with pytest.raises(ValueError, match='last="uneven"'):
        sl.Loader(shards_of(4), NUMBER, 2, index=False, rank=0, world_size=2)


class Shard:
    def __init__(self, number, barrier=None):
        self.number, self.barrier, self.calls = number, barrier, 0

    def __call__(self):
        self.calls += 1
        if self.barrier:
            self.barrier.wait(60)
        return ({"cls": 10 * self.number + n} for n in range(10))


@pytest.mark.parametrize("shuffle", [False, True])
def test_functions_are_dealt_to_the_ranks(shuffle):
    shards = [Shard(n) for n in range(5)]
    loaders = ranks(shards, 2, batch_size=4, last="uneven", shuffle=shuffle)
    assert sorted(flat(flat(map(numbers, loaders)))) == list(range(50))
    assert [shard.calls for shard in shards] == [1] * 5


@pytest.mark.parametrize("shuffle", [False, True])
def test_functions_run_in_parallel_and_their_keys_differ(shuffle):
    barrier = threading.Barrier(4)
    shards = [Shard(n, barrier) for n in range(4)]
    [batch] = sl.Loader(shards, NUMBER | {"key": sl.Key()}, 40, threads=4, shuffle=shuffle)
    assert batch["key"] == [f"{n // 10}/{n % 10}" for n in batch["n"]]
    assert (sorted(batch["n"]) if shuffle else list(batch["n"])) == list(range(40))


def test_functions_resume_pickle_and_mix():
    def make(count=3):
        mix = sl.Mix([[Shard(n) for n in range(count)], Shard(9)])
        return sl.Loader(mix, NUMBER, 4, shuffle=True, steps_per_epoch=12)

    whole, first, second = numbers(make()), make(), pickle.loads(pickle.dumps(make()))
    take(first, 5)
    second.load_state_dict(first.state_dict())
    assert numbers(second) == whole[5:]
    with pytest.raises(ValueError, match="other data"):
        make(2).load_state_dict(first.state_dict())


def test_functions_beside_other_sources_are_refused():
    with pytest.raises(TypeError, match="Mix"):
        sl.Loader([Shard(0), "a.tar"], NUMBER, 2)


@pytest.mark.parametrize("index", [True, False])
def test_rank_whose_only_sample_is_bad_gives_no_batch(tmp_path, index):
    paths = numbered_tfrecords(tmp_path, [1, 1], bad=[1])
    loaders = ranks(paths, 2, batch_size=2, last="uneven", on_error="skip", index=index)
    assert [numbers(loader) for loader in loaders] == [[[0]], []]


def test_replacements_are_refused(tmp_path):
    with pytest.raises(ValueError, match="a replacement is a repeat"):
        sl.Loader(numbered_tfrecords(tmp_path, [4]), NUMBER, 2, last="uneven", on_error="replace")


@pytest.mark.parametrize("way", [{"index": False}, {"last": "uneven"}], ids=str)
def test_endless_loop_over_nothing_but_bad_samples_raises(tmp_path, way):
    paths = numbered_tfrecords(tmp_path, [6], bad=range(6))
    loader = sl.Loader(paths, NUMBER, 2, epochs=None, on_error="skip", max_errors=1.0, **way)
    with pytest.raises(sl.DataError, match=r"6 of the 6 .* no batch to give"):
        next(iter(loader))


def ten_from(start):
    return ({"cls": n} for n in range(start, start + 10))


@pytest.mark.parametrize(
    "bind",
    [
        lambda n: partial(ten_from, n),
        lambda n: lambda: ten_from(n),
        lambda n: lambda n=n: ten_from(n),
    ],
    ids=["partial", "closure", "default"],
)
def test_state_is_refused_by_the_same_functions_in_another_order(bind):
    def loader(starts):
        return sl.Loader([bind(start) for start in starts], NUMBER, 10)

    first, again = loader([0, 10, 20]), loader([0, 10, 20])
    take(first, 1)
    again.load_state_dict(first.state_dict())
    assert flat(numbers(again)) == list(range(10, 30))
    with pytest.raises(ValueError, match="other data"):
        loader([20, 10, 0]).load_state_dict(first.state_dict())
