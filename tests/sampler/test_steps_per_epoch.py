"""Epochs of a fixed length, which carry on through indexed data."""

from collections import Counter

import pytest
import shardline as sl
from builders import numbered_shards
from hypothesis import assume, given
from hypothesis import strategies as st
from loops import (
    LASTS,
    NUMBER,
    WORLD_SIZES,
    checkpoint,
    data_sets,
    exactly,
    flat,
    numbers,
    ranks,
    resumed,
    take,
)

STEPS = st.integers(1, 7)


def assert_evenly_cycled(seen, total):
    """No sample has come twice more than another, so no pass began before the last had ended."""
    times = Counter(seen)
    assert set(times) <= set(range(total))
    assert max(times.values()) - min(times[n] for n in range(total)) <= 1


def test_epochs_carry_on_and_cycle(tmp_path):
    loader = sl.Loader(numbered_shards(tmp_path, [3, 4]), NUMBER, batch_size=2, steps_per_epoch=2)
    assert [numbers(loader) for _ in range(3)] == [
        [[0, 1], [2, 3]],
        [[4, 5], [6, 0]],
        [[1, 2], [3, 4]],
    ]


@given(data=data_sets(), world_size=WORLD_SIZES, steps=STEPS, choose=st.data())
def test_batches_are_full_and_passes_follow_on_one_another(
    scratch, data, world_size, steps, choose
):
    batch_size = choose.draw(data.batch_sizes)
    options = data.options | {"batch_size": batch_size, "steps_per_epoch": steps}
    loaders, seen = ranks(data.write(scratch), world_size, **options), []
    for _epoch in range(3):
        given_to = [numbers(loader) for loader in loaders]
        assert {*map(len, given_to), *map(len, loaders)} == {steps}
        assert set(map(len, flat(given_to))) == {batch_size}
        seen += flat(flat(given_to))
        assert_evenly_cycled(seen, data.total)


@given(data=data_sets(), world_size=WORLD_SIZES, steps=STEPS, choose=st.data())
def test_resuming_is_exact(scratch, data, world_size, steps, choose):
    options = data.options | {"batch_size": choose.draw(data.batch_sizes), "epochs": 3}
    paths, stop = data.write(scratch), choose.draw(st.integers(0, 3 * steps - 1))
    loaders, restarted = (ranks(paths, world_size, steps_per_epoch=steps, **options) for _ in "ab")
    loops = list(map(iter, loaders))
    for loop in loops:
        take(loop, stop)
    resumed(restarted, checkpoint(loaders))
    assert list(map(exactly, restarted)) == list(map(exactly, loops))


@given(data=data_sets(), steps=STEPS, changes=st.integers(1, 3), choose=st.data())
def test_passes_stay_whole_through_changes_of_world_size(scratch, data, steps, changes, choose):
    assume(data.total > 1)
    paths, seen, state = data.write(scratch), [], None
    for _ in range(changes + 1):
        options = data.options | {"batch_size": choose.draw(data.batch_sizes), "epochs": None}
        loaders = ranks(paths, choose.draw(WORLD_SIZES), steps_per_epoch=steps, **options)
        if state is not None:
            resumed(loaders, state)
        stop = choose.draw(st.integers(1, 9))
        seen += flat(flat(numbers(take(loader, stop)) for loader in loaders))
        assert_evenly_cycled(seen, data.total)
        state = checkpoint(loaders)


def test_each_pass_is_shuffled_anew(tmp_path):
    paths = numbered_shards(tmp_path, [20])
    loader = sl.Loader(paths, NUMBER, batch_size=20, shuffle=True, steps_per_epoch=3)
    assert len({tuple(batch) for batch in numbers(loader) + numbers(loader)}) == 6


def test_set_epoch_goes_to_where_that_epoch_begins(tmp_path):
    paths = numbered_shards(tmp_path, [11, 12])
    options = {"batch_size": 3, "shuffle": True, "steps_per_epoch": 5, "rank": 1, "world_size": 2}
    loader = sl.Loader(paths, NUMBER, **options)
    whole = numbers(sl.Loader(paths, NUMBER, epochs=4, **options))
    for epoch in (3, 1):
        loader.set_epoch(epoch)
        assert numbers(loader) == whole[5 * epoch : 5 * epoch + 5]


@pytest.mark.parametrize("last", LASTS)
def test_len_is_steps_times_epochs_and_nothing_is_padded(tmp_path, last):
    paths = numbered_shards(tmp_path, [3])
    loader = sl.Loader(paths, NUMBER, batch_size=4, steps_per_epoch=5, epochs=2, last=last)
    batches = list(loader)
    assert len(loader) == len(batches) == 10
    assert flat(numbers(batches)) == [n % 3 for n in range(40)]
    assert all(batch["__mask__"].all() for batch in batches if last == "pad")


def test_no_samples_to_cycle_raises(tmp_path):
    with pytest.raises((ValueError, sl.DataError)):
        list(sl.Loader(numbered_shards(tmp_path, [0]), NUMBER, batch_size=2, steps_per_epoch=2))


@pytest.mark.parametrize("steps", [0, -1, 1.5, "3"])
def test_wrong_value_is_refused_by_name(tmp_path, steps):
    with pytest.raises((TypeError, ValueError), match="steps_per_epoch"):
        sl.Loader(numbered_shards(tmp_path, [4]), NUMBER, batch_size=2, steps_per_epoch=steps)
