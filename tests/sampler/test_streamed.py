"""The order of data that cannot seek: the split among ranks, the shuffle, and resuming."""

import functools
import gzip
import shlex

import numpy as np
import pytest
import shardline as sl
from builders import numbered_shards, numbered_tfrecords
from hypothesis import given
from hypothesis import strategies as st
from loops import (
    LASTS,
    NUMBER,
    RECORD_BYTES,
    checkpoint,
    exactly,
    flat,
    numbers,
    ranks,
    resumed,
    take,
)

SHUFFLES = st.sampled_from(
    [{"shuffle": False}, {"shuffle": True}, {"shuffle": True, "shuffle_window": 5 * RECORD_BYTES}]
)


def compressed(folder, counts, **options):
    return numbered_tfrecords(folder, counts, compress=gzip.compress, **options)


@pytest.fixture(params=["compressed", "pipe", "index=False"])
def streamed(request, tmp_path):
    """Makes the loaders of all ranks, over shards that must be streamed for one reason."""

    @functools.cache  # Writing them again would change them under a loader that is reading ahead.
    def shards(*counts):
        return (compressed if request.param == "compressed" else numbered_tfrecords)(
            tmp_path, counts
        )

    def make(counts, world_size, **options):
        paths = shards(*counts)
        if request.param == "compressed":
            return ranks(paths, world_size, **options)
        if request.param == "pipe":
            return ranks([f"pipe:cat {shlex.quote(str(p))}" for p in paths], world_size, **options)
        return ranks(paths, world_size, index=False, **options)

    return make


def test_there_is_no_len_without_steps_per_epoch(streamed):
    with pytest.raises(TypeError, match="steps_per_epoch"):
        len(*streamed([4], 1, batch_size=2))
    assert len(*streamed([4], 1, batch_size=2, steps_per_epoch=7, epochs=2)) == 14


def test_several_ranks_require_steps_per_epoch(streamed):
    with pytest.raises(ValueError, match="steps_per_epoch"):
        streamed([4, 4], 2, batch_size=2)


@pytest.mark.parametrize("shuffle", [False, True])
def test_ranks_split_the_shards(streamed, shuffle):
    loaders = streamed([10] * 6, 3, batch_size=5, steps_per_epoch=4, shuffle=shuffle)
    given_to = [flat(numbers(loader)) for loader in loaders]
    assert sorted(flat(given_to)) == list(range(60))
    assert [len({n // 10 for n in samples}) for samples in given_to] == [2] * 3


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("counts", [[24], [12, 12]], ids=str)
def test_fewer_shards_than_ranks_are_split_by_sample(streamed, counts, shuffle):
    loaders = streamed(counts, 4, batch_size=3, steps_per_epoch=2, shuffle=shuffle)
    assert sorted(flat(numbers(flat(loaders)))) == list(range(24))


def test_epochs_of_fixed_length_carry_on_and_cycle(streamed):
    (loader,) = streamed([3, 4], 1, batch_size=2, steps_per_epoch=2)
    assert flat(flat(numbers(loader) for _ in range(4))) == [n % 7 for n in range(16)]


def test_set_epoch_goes_to_where_that_epoch_begins(streamed):
    options = {"batch_size": 2, "steps_per_epoch": 3, "shuffle": True}
    (loader,) = streamed([5, 6], 1, **options)
    loader.set_epoch(2)
    assert numbers(loader) == numbers(*streamed([5, 6], 1, epochs=3, **options))[6:]


@given(
    counts=st.lists(st.integers(0, 9), min_size=1, max_size=5).filter(lambda c: sum(c) >= 8),
    world_size=st.integers(1, 4),
    batch_size=st.integers(1, 5),
    shuffle=SHUFFLES,
)
def test_uneven_and_empty_shards_give_equal_steps_and_in_time_every_sample(
    scratch, counts, world_size, batch_size, shuffle
):
    steps = 2 * sum(counts)
    options = shuffle | {"batch_size": batch_size, "steps_per_epoch": steps}
    given_to = list(map(numbers, ranks(compressed(scratch, counts), world_size, **options)))
    assert set(map(len, given_to)) == {steps}
    assert set(map(len, flat(given_to))) == {batch_size}
    assert set(flat(flat(given_to))) == set(range(sum(counts)))


def test_shuffle_permutes_the_shards_and_mixes_within_the_buffer(tmp_path):
    paths = compressed(tmp_path, [500] * 8)
    options = {"batch_size": 250, "shuffle": True, "shuffle_window": 100 * RECORD_BYTES}
    loader = sl.Loader(paths, NUMBER, **options)
    epochs = [np.array(flat(numbers(loader))) for _ in range(6)]
    assert len({int(np.median(order[:100])) // 500 for order in epochs}) > 1
    assert np.mean(np.diff(epochs[0]) == 1) < 0.2
    assert sorted(epochs[0]) == list(range(4000))


def test_ranks_get_other_shards_in_each_shuffled_pass(tmp_path):
    options = {"batch_size": 4, "steps_per_epoch": 4, "shuffle": True}
    loader, _ = ranks(compressed(tmp_path, [4] * 8), 2, **options)
    assert len({frozenset(flat(numbers(loader))) for _ in range(5)}) > 1


def test_global_shuffle_is_refused(streamed):
    with pytest.raises(ValueError, match="global"):
        streamed([4], 1, batch_size=2, shuffle="global")


# Resuming


def assert_resumes_exactly(make, stop):
    loaders = make()
    loops = list(map(iter, loaders))
    for loop in loops:
        take(loop, stop)
    restarted = resumed(make(), checkpoint(loaders))
    assert list(map(exactly, restarted)) == list(map(exactly, loops))


@pytest.mark.filterwarnings("ignore::shardline.DataWarning")
@given(
    counts=st.lists(st.integers(0, 12), min_size=1, max_size=4).filter(lambda c: sum(c) >= 5),
    batch_size=st.integers(1, 5),
    shuffle=SHUFFLES,
    last=st.sampled_from(LASTS),
    on_error=st.sampled_from(["raise", "skip", "replace"]),
    choose=st.data(),
)
def test_resuming_one_rank_is_exact(scratch, counts, batch_size, shuffle, last, on_error, choose):
    paths = compressed(scratch, counts, bad=() if on_error == "raise" else {3, 11})
    options = shuffle | {"batch_size": batch_size, "last": last, "on_error": on_error, "epochs": 2}
    stop = choose.draw(st.integers(0, len(numbers(*ranks(paths, 1, **options))) - 1))
    assert_resumes_exactly(lambda: ranks(paths, 1, **options), stop)


@given(
    counts=st.lists(st.integers(4, 12), min_size=1, max_size=5),
    world_size=st.integers(1, 4),
    batch_size=st.integers(1, 5),
    steps=st.integers(1, 7),
    shuffle=SHUFFLES,
    choose=st.data(),
)
def test_resuming_several_ranks_is_exact(
    scratch, counts, world_size, batch_size, steps, shuffle, choose
):
    paths, stop = compressed(scratch, counts), choose.draw(st.integers(0, 3 * steps - 1))
    options = shuffle | {"batch_size": batch_size, "steps_per_epoch": steps, "epochs": 3}
    assert_resumes_exactly(lambda: ranks(paths, world_size, **options), stop)


def test_every_kind_of_stream_resumes(streamed):
    options = {"batch_size": 3, "steps_per_epoch": 6, "shuffle": True}
    assert_resumes_exactly(lambda: streamed([7, 9, 4], 2, **options), 4)


def test_resuming_reads_past_what_was_seen_without_decoding_it(tmp_path):
    paths = numbered_shards(tmp_path, [12], bad=range(8), compress=gzip.compress)
    source = sl.Loader(paths, {"key": sl.Key()}, batch_size=4)
    take(source, 2)
    (loader,) = resumed([sl.Loader(paths, NUMBER, batch_size=4)], checkpoint([source]))
    assert numbers(loader) == [[8, 9, 10, 11]]


def test_resuming_with_another_batch_size_gives_each_remaining_sample_once(streamed):
    (loader,) = streamed([9, 11], 1, batch_size=4, shuffle=True)
    seen = take(loader, 2)
    seen += flat(resumed(streamed([9, 11], 1, batch_size=3, shuffle=True), checkpoint([loader])))
    assert sorted(flat(numbers(seen))) == list(range(20))


def test_state_from_another_world_size_is_refused(tmp_path):
    paths, options = compressed(tmp_path, [6] * 6), {"batch_size": 2, "steps_per_epoch": 5}
    loader, _ = ranks(paths, 2, **options)
    take(loader, 2)
    with pytest.raises(ValueError, match=r"world.size"):
        resumed(ranks(paths, 3, **options), loader.state_dict())


def test_state_from_other_shards_is_refused(tmp_path):
    paths = compressed(tmp_path, [6, 6, 6])
    loader = sl.Loader(paths, NUMBER, batch_size=2)
    take(loader, 2)
    with pytest.raises(ValueError, match="data"):
        sl.Loader(paths[:2], NUMBER, batch_size=2).load_state_dict(loader.state_dict())
