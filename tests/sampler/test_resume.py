"""`state_dict` and `load_state_dict` on indexed data."""

import copy
import gzip
import json
import pickle
import shutil
import warnings

import pytest
import shardline as sl
from builders import jpeg, numbered_shards, numbered_tfrecords, run_code, tar_shard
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
    steps_for,
    take,
    unmasked,
)


@pytest.fixture
def paths(tmp_path):
    return numbered_shards(tmp_path / "data", [13, 0, 27])


def shuffled(sources, **options):
    return sl.Loader(sources, NUMBER, **{"batch_size": 4, "shuffle": True} | options)


def state_after(loader, steps):
    take(loader, steps)
    return checkpoint([loader])


@pytest.mark.filterwarnings("ignore::shardline.DataWarning")
@pytest.mark.parametrize("on_error", ["raise", "skip", "replace"])
@given(data=data_sets(), world_size=WORLD_SIZES, last=st.sampled_from(LASTS), choose=st.data())
def test_resuming_gives_the_very_batches_that_would_have_come(
    scratch, on_error, data, world_size, last, choose
):
    batch_size = choose.draw(data.batch_sizes)
    steps = steps_for(data.total, world_size, batch_size, last)
    assume(steps)
    stop = choose.draw(st.integers(0, 2 * steps - 1))
    paths = data.write(scratch, bad=() if on_error == "raise" else range(3, data.total, 5))
    options = data.options | {"batch_size": batch_size, "last": last, "epochs": 2}
    if on_error != "raise":
        options |= {"on_error": on_error, "max_errors": 10**6}
    loaders = ranks(paths, world_size, **options)
    loops = list(map(iter, loaders))
    for loop in loops:
        take(loop, stop)
    restarted = resumed(ranks(paths, world_size, **options), checkpoint(loaders))
    assert list(map(exactly, restarted)) == list(map(exactly, loops))
    assert checkpoint(restarted) == checkpoint(loaders)


@pytest.mark.parametrize("last", LASTS)
@given(data=data_sets(), changes=st.integers(1, 4), choose=st.data())
def test_each_remaining_sample_comes_once_after_changes_of_world_and_batch_size(
    scratch, last, data, changes, choose
):
    paths, seen, state = data.write(scratch), [], None
    for stage in range(changes + 1):
        left = data.total - len(seen)
        world_size, batch_size = choose.draw(
            st.tuples(WORLD_SIZES, data.batch_sizes).filter(
                lambda sizes, left=left: all(steps_for(n, *sizes, last) for n in (left, data.total))
            )
        )
        steps = steps_for(left, world_size, batch_size, last)
        loaders = ranks(paths, world_size, batch_size=batch_size, last=last, **data.options)
        if state is not None:
            resumed(loaders, state)
        if stage < changes:
            stop = choose.draw(st.integers(min(1, steps - 1), steps - 1))
            given_to = [take(loader, stop) for loader in loaders]
            state = checkpoint(loaders)
        else:
            given_to = [list(loader) for loader in loaders]
            assert set(map(len, given_to)) == {steps}
        assert all(numbers(flat(given_to)))
        seen += flat(unmasked(flat(given_to)))
    dropped = left % (world_size * batch_size) if last == "drop" else 0
    assert len(seen) == len(set(seen)) == data.total - dropped

    fresh = ranks(paths, world_size, batch_size=batch_size, last=last, **data.options)
    fresh[-1].set_epoch(1)
    assert exactly(loaders[-1]) == exactly(fresh[-1])


def test_resuming_is_exact_again_after_a_change_of_world_size(tmp_path):
    paths = numbered_tfrecords(tmp_path, [90, 11])
    options = {"batch_size": 3, "shuffle": True, "shuffle_window": 500}
    before = ranks(paths, 2, **options)
    for loader in before:
        take(loader, 4)
    after = resumed(ranks(paths, 3, **options), checkpoint(before))
    loops = list(map(iter, after))
    for loop in loops:
        take(loop, 2)
    again = resumed(ranks(paths, 3, **options), checkpoint(after))
    assert list(map(numbers, again)) == list(map(numbers, loops))


def test_remainder_that_cannot_be_spread_is_refused_and_names_last(paths):
    state = state_after(shuffled(paths, batch_size=19), 2)
    for loader in ranks(paths, 3, batch_size=4, shuffle=True):
        with pytest.raises(ValueError, match="last="):
            loader.load_state_dict(state)
    padded = resumed(ranks(paths, 3, batch_size=4, shuffle=True, last="pad"), state)
    assert sorted(flat(unmasked(flat(padded)))) == sorted(flat(numbers(shuffled(paths)))[38:])


def test_crops_and_flips_resume_too(tmp_path):
    shard = tar_shard(tmp_path / "a.tar", [{"jpg": jpeg(40, 50)}] * 12)
    fields = {"image": sl.Image("jpg", size=8, crop=sl.RandomResizedCrop(), hflip=0.5)}
    loader, restarted = (sl.Loader(shard, fields, batch_size=3, epochs=2) for _ in range(2))
    loop = iter(loader)
    take(loop, 5)
    restarted.load_state_dict(checkpoint([loader]))
    assert exactly(restarted) == exactly(loop)


def test_ranks_draw_different_crops(tmp_path):
    shard = tar_shard(tmp_path / "a.tar", [{"jpg": jpeg(120, 160)}] * 8)
    fields = {"image": sl.Image("jpg", size=8, crop=sl.RandomResizedCrop())}
    loaders = [sl.Loader(shard, fields, batch_size=4, rank=rank, world_size=2) for rank in (0, 1)]
    assert len({image.tobytes() for batch in flat(loaders) for image in batch["image"]}) == 8


def test_resuming_does_not_decode_what_was_seen(tmp_path):
    paths = numbered_shards(tmp_path, [12], bad=range(8))
    state = state_after(sl.Loader(paths, {"key": sl.Key()}, batch_size=4), 2)
    (loader,) = resumed([sl.Loader(paths, NUMBER, batch_size=4)], state)
    assert numbers(loader) == [[8, 9, 10, 11]]


@pytest.mark.filterwarnings("ignore::shardline.DataWarning")
@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("max_errors", [None, 0.2])
def test_bad_sample_that_the_whole_epoch_allows_does_not_stop_its_remainder(
    tmp_path, index, max_errors
):
    paths = numbered_shards(tmp_path, [21], bad={20})
    options = {"batch_size": 4, "index": index, "on_error": "skip", "max_errors": max_errors}
    loader, restarted = (sl.Loader(paths, NUMBER, **options) for _ in range(2))
    loop = iter(loader)
    take(loop, 5)
    restarted.load_state_dict(checkpoint([loader]))
    assert numbers(loop) == numbers(restarted)


def test_state_counts_what_was_received_not_what_was_prefetched(paths):
    eager, lazy = shuffled(paths, threads=7, prefetch=9), shuffled(paths, threads=1, prefetch=1)
    state = state_after(eager, 3)
    assert state == state_after(lazy, 3)
    assert numbers(*resumed([shuffled(paths)], state)) == numbers(shuffled(paths))[3:]


def test_state_is_small_and_names_no_path(tmp_path):
    paths = numbered_tfrecords(tmp_path, [10] * 200)
    text = json.dumps(state_after(shuffled(paths), 300))
    assert len(text) < 1000
    assert tmp_path.name not in text
    assert "shard-" not in text


def test_state_resumes_in_another_process_on_renamed_copies(paths, tmp_path):
    copies = [shutil.copy(path, tmp_path / name) for path, name in zip(paths, "zya", strict=True)]
    code = """
        import json, sys
        import shardline as sl

        loader = sl.Loader(sys.argv[2:], {"n": sl.Int("cls")}, batch_size=4, shuffle=True)
        loader.load_state_dict(json.loads(sys.argv[1]))
        print([batch["n"].tolist() for batch in loader])
    """
    output = run_code(code, json.dumps(state_after(shuffled(paths), 6)), *copies)
    assert json.loads(output) == numbers(shuffled(paths))[6:]


# Where the next loop starts


def test_state_after_an_epochs_last_batch_starts_the_next_epoch(paths):
    (loader,) = resumed([shuffled(paths)], state_after(shuffled(paths), 10))
    assert numbers(loader) == numbers(shuffled(paths, epochs=2))[10:]


@pytest.mark.parametrize("stop", [0, 4, 10, 14, 29])
def test_state_from_a_loop_of_three_epochs_resumes_to_the_end_of_that_loop(paths, stop):
    whole = numbers(shuffled(paths, epochs=6))
    (loader,) = resumed([shuffled(paths, epochs=3)], state_after(shuffled(paths, epochs=3), stop))
    assert len(loader) == 30
    assert numbers(loader) == whole[stop:30]
    assert numbers(loader) == whole[30:]


def test_endless_loop_resumes(paths):
    whole = numbers(take(shuffled(paths, epochs=None), 45))
    state = state_after(shuffled(paths, epochs=None), 23)
    assert numbers(take(*resumed([shuffled(paths, epochs=None)], state), 22)) == whole[23:]


@pytest.mark.parametrize("iter_comes_first", [False, True])
def test_set_epoch_of_the_saved_epoch_does_not_rewind(paths, iter_comes_first):
    source = shuffled(paths)
    source.set_epoch(5)
    loop = iter(source)
    take(loop, 3)
    (loader,) = resumed([shuffled(paths)], checkpoint([source]))
    rest = iter(loader) if iter_comes_first else loader
    loader.set_epoch(5)
    with warnings.catch_warnings(action="error"):
        assert numbers(rest) == numbers(loop)


def test_set_epoch_of_another_epoch_starts_that_one_whole(paths):
    (loader,) = resumed([shuffled(paths)], state_after(shuffled(paths), 3))
    loader.set_epoch(1)
    assert numbers(loader) == numbers(shuffled(paths, epochs=2))[10:]


def test_state_holds_an_epoch_that_was_set_but_not_begun(paths):
    source = shuffled(paths)
    source.set_epoch(4)
    assert numbers(*resumed([shuffled(paths)], checkpoint([source]))) == numbers(source)


def test_loaded_state_is_saved_again_unchanged_and_is_not_kept_by_reference(paths):
    state = state_after(shuffled(paths), 3)
    handed = copy.deepcopy(state)
    (loader,) = resumed([shuffled(paths)], handed)
    assert handed == state
    handed.clear()
    assert loader.state_dict() == state


def test_state_can_be_loaded_into_the_loader_that_saved_it(paths):
    loader = shuffled(paths)
    state = state_after(loader, 3)
    for _ in range(2):
        loader.load_state_dict(state)
        with warnings.catch_warnings(action="error"):
            assert numbers(loader) == numbers(shuffled(paths))[3:]


def test_pickled_loader_gives_the_same_batches(paths):
    loader = shuffled(paths, seed=7, rank=1, world_size=2, last="pad", epochs=2)
    assert exactly(pickle.loads(pickle.dumps(loader))) == exactly(loader)


def test_pickled_loader_keeps_a_loaded_state(paths):
    (loader,) = resumed([shuffled(paths)], state_after(shuffled(paths), 3))
    assert numbers(pickle.loads(pickle.dumps(loader))) == numbers(shuffled(paths))[3:]


# Refusal


@pytest.mark.parametrize(
    ("options", "named"),
    [({"seed": 1}, "seed"), ({"shuffle": False}, "shuffle"), ({"shuffle_window": 8192}, "shuffle")],
    ids=str,
)
def test_state_from_another_order_is_refused_by_name(paths, options, named):
    with pytest.raises(ValueError, match=named):
        shuffled(paths, **options).load_state_dict(state_after(shuffled(paths), 3))


OTHER_DATA = {
    "one-more-sample": lambda folder: numbered_tfrecords(folder, [20, 21]),
    "cut-elsewhere": lambda folder: numbered_tfrecords(folder, [21, 19]),
    "shards-swapped": lambda folder: numbered_tfrecords(folder, [20, 20])[::-1],
    "same-sizes-other-values": lambda folder: numbered_tfrecords(folder, [20, 20], first=100),
    "streamed": lambda folder: [f"pipe:cat '{numbered_tfrecords(folder, [40])[0]}'"],
}


@pytest.mark.parametrize("other", OTHER_DATA)
def test_state_from_other_data_is_refused(tmp_path, other):
    state = state_after(shuffled(numbered_tfrecords(tmp_path / "a", [20, 20])), 3)
    with pytest.raises(ValueError, match="data"):
        shuffled(OTHER_DATA[other](tmp_path / "b")).load_state_dict(state)


def test_state_of_another_version_is_refused(paths):
    state = state_after(shuffled(paths), 3)
    with pytest.raises(ValueError, match="version"):
        shuffled(paths).load_state_dict(state | {"version": state["version"] + 1})


@pytest.mark.parametrize("state", [None, {}, [], "state", {"epoch": 1}], ids=repr)
def test_what_is_no_state_is_refused_and_changes_nothing(paths, state):
    loader = shuffled(paths)
    with pytest.raises((TypeError, ValueError), match="state"):
        loader.load_state_dict(state)
    assert numbers(loader) == numbers(shuffled(paths))


def with_one_value_changed(node, value):
    """Every copy of a JSON tree in which `value` stands for one of its nodes."""
    yield value
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            for child in with_one_value_changed(node[key], value):
                changed = copy.copy(node)
                changed[key] = child
                yield changed


@pytest.fixture
def state_with_a_history(paths):
    (loader,) = resumed(
        ranks(paths, 2, batch_size=3, shuffle=True)[:1], shuffled(paths).state_dict()
    )
    (loader,) = resumed([shuffled(paths)], state_after(loader, 2))
    return state_after(loader, 2)


@pytest.mark.parametrize("value", [-1, 0.5, 2**64, "?", [[]]], ids=repr)
def test_state_with_any_value_of_a_wrong_kind_is_refused(paths, state_with_a_history, value):
    loader = shuffled(paths)
    for state in with_one_value_changed(state_with_a_history, value):
        with pytest.raises((TypeError, ValueError)):
            loader.load_state_dict(state)


@pytest.mark.parametrize("value", [0, 1, 41, 2**32 - 1, 2**63, 2**64 - 1, None, []], ids=repr)
def test_state_with_any_value_out_of_place_is_refused_or_repeats_nothing(
    paths, state_with_a_history, value
):
    for state in with_one_value_changed(state_with_a_history, value):
        loader = shuffled(paths, threads=1)
        try:
            loader.load_state_dict(state)
        except (TypeError, ValueError):
            continue
        seen = flat(numbers(loader))
        assert len(seen) == len(set(seen)), state


@pytest.mark.parametrize("options", [{}, {"last": "drop"}, {"steps_per_epoch": 2}], ids=str)
def test_loop_with_set_epoch_resumes_exactly_at_every_step(shards_of, options):
    paths = shards_of(7, 5)

    def train(first_epoch=0, state=None):
        loader = shuffled(paths, **options)
        if state:
            loader.load_state_dict(state)
        for epoch in range(first_epoch, 3):
            loader.set_epoch(epoch)
            for batch in loader:
                yield epoch, batch["n"].tolist(), checkpoint([loader])

    whole = list(train())
    for step, (epoch, _, state) in enumerate(whole, 1):
        assert [found[:2] for found in train(epoch, state)] == [one[:2] for one in whole[step:]]


@pytest.mark.parametrize("kind", ["gzip", "pipe"])
def test_state_of_streams_follows_their_content_and_order_and_not_their_place(tmp_path, kind):
    def loader(folder, order, token):
        paths = [tmp_path / folder / f"{name}.tar.gz" for name in order]
        return shuffled(paths if kind == "gzip" else [f"pipe:T={token} cat {p}" for p in paths])

    for number, name in enumerate("ab"):
        samples = [{"cls": b"%d" % n} for n in range(number * 10, number * 10 + 10)]
        shard = tar_shard(tmp_path / "old" / f"{name}.tar.gz", samples, first=number * 10)
        shard.write_bytes(gzip.compress(shard.read_bytes(), compresslevel=0))
    rest = numbers(loader("old", "ab", "first"))[2:]
    state = state_after(loader("old", "ab", "first"), 2)
    (tmp_path / "old").rename(tmp_path / "new")
    assert numbers(*resumed([loader("new", "ab", "second")], state)) == rest
    with pytest.raises(ValueError, match=r"other data|another order"):
        numbers(*resumed([loader("new", "ba", "first")], state))


def test_a_live_loop_does_not_overwrite_a_loaded_state(tmp_path):
    loader = sl.Loader(numbered_shards(tmp_path, [8]), {"n": sl.Int("cls")}, batch_size=2)
    batches = iter(loader)
    next(batches)
    state = loader.state_dict()
    loader.load_state_dict(state)
    next(batches)
    assert loader.state_dict() == state


def test_break_after_a_new_batch_size_restarts_where_that_took_over(tmp_path):
    shards, fields = numbered_shards(tmp_path, [400]), {"n": sl.Int("cls")}
    old, new = (sl.Loader(shards, fields, batch_size=n, steps_per_epoch=10) for n in (4, 16))
    old.set_epoch(2)
    next(iter(old))
    new.load_state_dict(old.state_dict())
    assert [next(iter(new))["n"][0] for _ in range(2)] == [84, 84]
