"""The order of indexed data: each sample once, equal steps, and how well it is shuffled."""

import itertools
import warnings

import numpy as np
import pytest
import shardline as sl
from builders import bytes_read, numbered_shards, numbered_tfrecords, tar_shard
from hypothesis import assume, given
from hypothesis import strategies as st
from loops import (
    LASTS,
    NUMBER,
    RECORD_BYTES,
    WORLD_SIZES,
    data_sets,
    exactly,
    flat,
    numbers,
    ranks,
    steps_for,
    take,
    unmasked,
)


@pytest.mark.parametrize("last", LASTS)
@given(data=data_sets(), world_size=WORLD_SIZES, choose=st.data())
def test_each_sample_once_in_equal_steps(scratch, last, data, world_size, choose):
    batch_size = choose.draw(data.batch_sizes)
    steps = steps_for(data.total, world_size, batch_size, last)
    assume(steps)
    options = data.options | {"batch_size": batch_size, "last": last}
    loaders = ranks(data.write(scratch), world_size, **options)
    for _epoch in range(2):
        given_to = [list(loader) for loader in loaders]
        assert {*map(len, given_to), *map(len, loaders)} == {steps}
        sizes = {len(batch["n"]) for batch in flat(given_to)}
        assert sizes <= (set(range(1, batch_size + 1)) if last == "short" else {batch_size})
        assert set(flat(numbers(flat(given_to)))) <= set(range(data.total))
        seen = flat(unmasked(flat(given_to)))
        expected = steps * world_size * batch_size if last == "drop" else data.total
        assert len(seen) == len(set(seen)) == expected


@pytest.mark.filterwarnings("ignore::shardline.DataWarning")
@pytest.mark.parametrize("on_error", ["skip", "replace"])
@given(data=data_sets(), world_size=WORLD_SIZES, last=st.sampled_from(LASTS), choose=st.data())
def test_bad_samples_change_no_step_count_and_move_no_good_sample(
    scratch, on_error, data, world_size, last, choose
):
    batch_size = choose.draw(data.batch_sizes)
    assume(data.total > 3 and steps_for(data.total, world_size, batch_size, last))
    bad = choose.draw(st.sets(st.integers(0, data.total - 1), min_size=1, max_size=data.total // 4))
    options = data.options | {"batch_size": batch_size, "last": last}
    options |= {"on_error": on_error, "max_errors": 10**6}
    whole = [list(loader) for loader in ranks(data.write(scratch), world_size, **options)]
    corrupt = [
        list(loader) for loader in ranks(data.write(scratch, bad=bad), world_size, **options)
    ]
    assert list(map(len, corrupt)) == list(map(len, whole))
    for planned, batch in zip(flat(whole), flat(corrupt), strict=True):
        is_good = ~np.isin(planned["n"], list(bad))
        good = [n for n in flat(unmasked([planned])) if n not in bad]
        assert len(batch["n"]) > 0
        assert bad.isdisjoint(batch["n"].tolist())
        if on_error == "replace":
            assert batch["n"][is_good].tolist() == planned["n"][is_good].tolist()
        if last == "pad" or (on_error == "skip" and good):
            assert unmasked([batch]) == [good]


@pytest.mark.parametrize(("samples", "world_size", "batch_size"), [(3, 4, 8), (5, 2, 1), (1, 2, 1)])
def test_tail_that_cannot_be_spread_is_refused_at_construction(
    tmp_path, samples, world_size, batch_size
):
    paths = numbered_shards(tmp_path, [samples])
    for rank in range(world_size):
        with pytest.raises(ValueError, match="last="):
            sl.Loader(paths, NUMBER, batch_size=batch_size, rank=rank, world_size=world_size)


def test_tail_of_one_sample_is_spread_so_that_no_batch_is_empty(tmp_path):
    loaders = ranks(numbered_shards(tmp_path, [17]), 4, batch_size=4)
    batches = [numbers(loader) for loader in loaders]
    assert list(map(len, batches)) == [2] * 4
    assert all(flat(batches))
    assert flat(flat(batches)) == list(range(17))


def test_rank_without_a_sample_of_its_own_gets_a_masked_batch(tmp_path):
    loaders = ranks(numbered_shards(tmp_path, [2]), 3, batch_size=2, last="pad")
    batches = flat(loaders)
    assert [batch["n"].shape for batch in batches] == [(2,)] * 3
    assert sorted(unmasked(batches)) == [[], [0], [1]]


def test_unshuffled_ranks_get_contiguous_runs(tmp_path):
    loaders = ranks(numbered_shards(tmp_path, [2, 0, 19, 3]), 3, batch_size=3)
    assert [flat(numbers(loader)) for loader in loaders] == [
        list(range(start, start + 8)) for start in (0, 8, 16)
    ]


def test_drop_leaves_out_other_samples_in_each_shuffled_epoch(tmp_path):
    loaders = ranks(numbered_shards(tmp_path, [23]), 2, batch_size=4, shuffle=True, last="drop")
    epochs = [set(flat(numbers(flat(loaders)))) for _ in range(12)]
    assert set().union(*epochs) == set(range(23))


@given(data=data_sets(), world_size=WORLD_SIZES, epoch=st.integers(0, 9), choose=st.data())
def test_planned_ids_are_the_samples_that_arrive(scratch, data, world_size, epoch, choose):
    batch_size = choose.draw(data.batch_sizes)
    assume(steps_for(data.total, world_size, batch_size, "short"))
    loader = ranks(data.write(scratch), world_size, batch_size=batch_size, **data.options)[-1]
    planned = [list(loader._ready().planned_ids(epoch, step)) for step in range(len(loader))]
    loader.set_epoch(epoch)
    assert numbers(loader) == planned


# Blocks and windows

TOTAL, WINDOW = 24_000, 2_048
WINDOWED = {"shuffle": True, "shuffle_window": WINDOW * RECORD_BYTES}


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return numbered_tfrecords(tmp_path_factory.mktemp("large"), [TOTAL // 8] * 8)


def epoch_of(loader):
    return np.concatenate([batch["n"] for batch in loader])


def runs_in(samples):
    """How many runs of neighbours the samples form, and so how many reads they need."""
    return 1 + np.count_nonzero(np.diff(np.sort(samples)) != 1)


def test_window_is_read_in_runs_and_given_in_no_order(large):
    order = epoch_of(sl.Loader(large, NUMBER, batch_size=500, **WINDOWED))
    assert runs_in(order[: 3 * WINDOW]) < 3 * WINDOW / 4
    assert np.mean(np.abs(np.diff(order)) == 1) < 0.01


def test_every_batch_draws_on_all_shards(large):
    for batch in sl.Loader(large, NUMBER, batch_size=500, **WINDOWED):
        assert len(np.unique(batch["n"] // (TOTAL // 8))) == 8


def test_ranks_get_whole_blocks_and_other_ones_in_each_epoch(large):
    for loader in ranks(large, 3, batch_size=500, **WINDOWED):
        first, second = epoch_of(loader), epoch_of(loader)
        assert runs_in(first) < len(first) / 6
        assert 0.25 < np.isin(first, second).mean() < 0.42


@pytest.mark.parametrize(
    "options",
    [WINDOWED | {"shuffle": "global"}, WINDOWED | {"shuffle_window": TOTAL * RECORD_BYTES}],
    ids=["global", "data-fits-the-window"],
)
def test_full_permutation_keeps_no_neighbours_together(large, options):
    loader, *_ = ranks(large, 4, batch_size=500, **options)
    order = epoch_of(loader)
    # In a random quarter of the samples, three in four lack their predecessor.
    assert runs_in(order) / len(order) == pytest.approx(0.75, abs=0.03)
    assert abs(np.corrcoef(order, np.arange(len(order)))[0, 1]) < 0.06


def test_order_does_not_depend_on_threads_prefetch_or_batch_size(large):
    one, *others = (
        epoch_of(sl.Loader(large, NUMBER, rank=1, world_size=2, **WINDOWED, **options)).tolist()
        for options in [
            {"batch_size": 500, "threads": 1, "prefetch": 1},
            {"batch_size": 500, "threads": 7, "prefetch": 5},
            {"batch_size": 333},
        ]
    )
    assert others == [one, one]


def test_ranks_together_fetch_each_byte_about_once(tmp_path):
    paths = [tar_shard(tmp_path / name, [{"bin": bytes(40_000)}] * 70) for name in "abc"]
    options = {"batch_size": 8, "shuffle": True, "shuffle_window": 10**6, "world_size": 4}
    loaders = [sl.Loader(paths, {"bin": sl.Bytes("bin")}, rank=r, **options) for r in range(4)]
    before = bytes_read()
    delivered = sum(len(value) for batch in flat(loaders) for value in batch["bin"])
    assert delivered == 210 * 40_000 <= bytes_read() - before < 1.15 * delivered


@pytest.mark.parametrize("window", [0, -1, 1.5, "1GB"])
def test_wrong_window_is_refused_by_name(large, window):
    with pytest.raises((TypeError, ValueError), match="shuffle_window"):
        sl.Loader(large, NUMBER, batch_size=4, shuffle=True, shuffle_window=window)


# Epochs


def test_unshuffled_loop_after_a_break_starts_again_without_a_warning(tmp_path):
    loader = sl.Loader(numbered_shards(tmp_path, [6]), NUMBER, batch_size=2)
    take(loader, 1)
    with warnings.catch_warnings(action="error"):
        assert flat(numbers(loader)) == list(range(6))


def test_set_epoch_after_a_break_moves_on_without_a_warning(tmp_path):
    paths = numbered_shards(tmp_path, [20])
    loader, straight = (sl.Loader(paths, NUMBER, batch_size=4, shuffle=True) for _ in range(2))
    take(loader, 1)
    loader.set_epoch(1)
    list(straight)
    with warnings.catch_warnings(action="error"):
        assert exactly(loader) == exactly(straight)


def test_no_batch_spans_two_epochs_on_any_rank(tmp_path):
    loaders = ranks(numbered_shards(tmp_path, [11]), 2, batch_size=4, shuffle=True, epochs=3)
    steps = list(zip(*map(numbers, loaders), strict=True))
    epochs = [flat(flat(steps[start : start + 2])) for start in (0, 2, 4)]
    assert list(map(sorted, epochs)) == [list(range(11))] * 3
    assert all(a != b for a, b in itertools.combinations(epochs, 2))
