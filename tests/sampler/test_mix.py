"""`Mix`: shares of samples from several sources."""

import gzip
import pickle

import numpy as np
import pytest
import shardline as sl
from builders import numbered_shards, numbered_tfrecords
from hypothesis import given
from hypothesis import strategies as st
from loops import NUMBER, WORLD_SIZES, checkpoint, flat, new_folder, numbers, ranks, resumed, take

SPACING = 1000
KINDS = ["indexed", "dataset", "streamed"]


def source(folder, number, counts, kind="indexed"):
    """A source whose samples count up from `number * SPACING`."""
    compress = gzip.compress if kind == "streamed" else bytes
    first = number * SPACING
    paths = numbered_tfrecords(new_folder(folder), counts, first=first, compress=compress)
    return sl.Dataset(paths) if kind == "dataset" else paths


def from_source(samples, number):
    return [n % SPACING for n in samples if n // SPACING == number]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weights", [[0.7, 0.2, 0.1], [1, 6, 3], [1, 0, 1]], ids=str)
def test_weights_are_shares_of_samples_whatever_the_sizes(tmp_path, kind, weights):
    sources = [source(tmp_path, n, [count], kind) for n, count in enumerate([5, 300, 40])]
    loader = sl.Loader(sl.Mix(sources, weights=weights), NUMBER, batch_size=100, steps_per_epoch=40)
    times = np.bincount(np.array(flat(numbers(loader))) // SPACING, minlength=3)
    assert times / 4000 == pytest.approx(np.divide(weights, sum(weights)), abs=0.03)
    assert (times == 0).tolist() == [weight == 0 for weight in weights]


def test_sources_have_equal_shares_by_default(tmp_path):
    mix = sl.Mix([source(tmp_path, 0, [5]), source(tmp_path, 1, [300])])
    samples = flat(numbers(sl.Loader(mix, NUMBER, batch_size=100, steps_per_epoch=40)))
    assert len(from_source(samples, 0)) / 4000 == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_each_source_gives_all_its_samples_before_any_again(tmp_path, kind, shuffle):
    mix = sl.Mix([source(tmp_path, 0, [4, 7], kind), source(tmp_path, 1, [17])], weights=[2, 1])
    loader = sl.Loader(mix, NUMBER, batch_size=8, steps_per_epoch=5, epochs=6, shuffle=shuffle)
    samples = flat(numbers(loader))
    for number, count in enumerate([11, 17]):
        passes = np.reshape(from_source(samples, number)[: 3 * count], (3, count)).tolist()
        assert list(map(sorted, passes)) == [list(range(count))] * 3
        assert len(set(map(tuple, passes))) == (3 if shuffle else 1)


def test_sources_of_one_size_are_shuffled_independently(tmp_path):
    mix = sl.Mix([source(tmp_path, number, [50]) for number in (0, 1)])
    samples = flat(numbers(sl.Loader(mix, NUMBER, batch_size=50, steps_per_epoch=2, shuffle=True)))
    assert from_source(samples, 0)[:20] != from_source(samples, 1)[:20]


@pytest.mark.parametrize("kind", KINDS)
def test_ranks_share_no_sample_within_a_pass(tmp_path, kind):
    mix = sl.Mix([source(tmp_path, 0, [100] * 3, kind), source(tmp_path, 1, [300])], weights=[3, 2])
    samples = flat(numbers(flat(ranks(mix, 3, batch_size=8, steps_per_epoch=10, shuffle=True))))
    assert len(samples) == len(set(samples)) == 240


def test_formats_mix(tmp_path):
    mix = sl.Mix([numbered_shards(tmp_path, [3]), source(tmp_path, 1, [2])])
    samples = flat(numbers(sl.Loader(mix, NUMBER, batch_size=8, steps_per_epoch=5)))
    assert set(samples) == {0, 1, 2, SPACING, SPACING + 1}


@given(
    kinds=st.lists(st.sampled_from(KINDS), min_size=1, max_size=3),
    world_size=st.integers(1, 3),
    batch_size=st.integers(1, 6),
    shuffle=st.booleans(),
    stop=st.integers(0, 14),
    choose=st.data(),
)
def test_resuming_is_exact_on_any_thread_count(
    scratch, kinds, world_size, batch_size, shuffle, stop, choose
):
    counts = st.lists(st.integers(3, 9), min_size=1, max_size=3)
    sources = [source(scratch, n, choose.draw(counts), kind) for n, kind in enumerate(kinds)]
    mix = sl.Mix(sources, weights=[choose.draw(st.floats(0.1, 1)) for _ in kinds])
    options = {"batch_size": batch_size, "shuffle": shuffle, "steps_per_epoch": 5, "epochs": 3}
    loaders = ranks(mix, world_size, **options)
    loops = list(map(iter, loaders))
    for loop in loops:
        take(loop, stop)
    restarted = resumed(ranks(mix, world_size, threads=3, **options), checkpoint(loaders))
    assert list(map(numbers, restarted)) == list(map(numbers, loops))


@given(world_sizes=st.lists(WORLD_SIZES, min_size=2, max_size=4), stop=st.integers(1, 5))
def test_indexed_sources_repeat_nothing_after_changes_of_world_size(scratch, world_sizes, stop):
    mix = sl.Mix([source(scratch, 0, [200, 111]), source(scratch, 1, [307])], weights=[0.7, 0.3])
    options = {"batch_size": 3, "shuffle": True, "shuffle_window": 2000, "steps_per_epoch": 100}
    seen, state = [], None
    for world_size in world_sizes:
        loaders = ranks(mix, world_size, **options)
        if state is not None:
            resumed(loaders, state)
        seen += flat(flat(numbers(take(loader, stop)) for loader in loaders))
        state = checkpoint(loaders)
    assert len(seen) == len(set(seen))


def test_state_from_other_weights_is_refused(tmp_path):
    sources = [source(tmp_path, number, [9]) for number in (0, 1)]
    loader, other = (
        sl.Loader(sl.Mix(sources, weights=weights), NUMBER, batch_size=2, steps_per_epoch=5)
        for weights in ([1, 1], [1, 2])
    )
    take(loader, 2)
    with pytest.raises(ValueError, match=r"data|weights"):
        other.load_state_dict(loader.state_dict())


def test_loader_over_a_mix_pickles(tmp_path):
    mix = sl.Mix(
        [source(tmp_path, n, [9], kind) for n, kind in enumerate(KINDS)], weights=[1, 2, 3]
    )
    loader = sl.Loader(mix, NUMBER, batch_size=4, steps_per_epoch=9, shuffle=True)
    assert numbers(pickle.loads(pickle.dumps(loader))) == numbers(loader)


def test_steps_per_epoch_is_required(tmp_path):
    with pytest.raises(ValueError, match="steps_per_epoch"):
        sl.Loader(sl.Mix([source(tmp_path, 0, [4])]), NUMBER, batch_size=2)


@pytest.mark.parametrize("kind", KINDS)
def test_source_with_a_share_but_no_samples_raises(tmp_path, kind):
    mix = sl.Mix([source(tmp_path, 0, [4]), source(tmp_path, 1, [0], kind)])
    with pytest.raises((ValueError, sl.DataError)):
        list(sl.Loader(mix, NUMBER, batch_size=8, steps_per_epoch=4))


@pytest.mark.parametrize(
    "weights", [[1], [1, 1, 1], [0, 0], [-1, 2], [float("nan"), 1], [float("inf"), 1]], ids=str
)
def test_wrong_weights_are_refused_at_construction(tmp_path, weights):
    with pytest.raises(ValueError, match="weights"):
        sl.Mix([source(tmp_path, number, [4]) for number in (0, 1)], weights=weights)


def test_no_sources_are_refused():
    with pytest.raises(ValueError, match="source"):
        sl.Mix([])


def test_shuffled_mix_of_many_classes_varies_its_batches():
    classes = sl.Mix([sl.Arrays(cls=np.full(3, n)) for n in range(100)])

    def batches(seed):
        return numbers(sl.Loader(classes, NUMBER, 25, shuffle=True, seed=seed, steps_per_epoch=40))

    assert len({frozenset(batch) for batch in batches(0) + batches(1)}) == 80
    assert np.bincount(flat(batches(0))).tolist() == [10] * 100
