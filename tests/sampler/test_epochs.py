"""Which epoch a loop runs after another was left early."""

import itertools

import pytest
import shardline as sl
from loops import NUMBER, numbers, take


@pytest.fixture
def make(shards_of):
    paths = shards_of(21, 19)
    return lambda **options: sl.Loader(paths, NUMBER, 4, shuffle=True, **options)


def epoch_of(loader, epoch):
    loader.set_epoch(epoch)
    return numbers(loader)


def by_break(loader):
    batches = []
    for batch in loader:
        batches.append(batch)
        if len(batches) == 3:
            break
    return batches


def by_zip(loader):
    return [batch for batch, _ in zip(loader, range(3), strict=False)]


def by_islice(loader):
    return itertools.islice(loader, 3)


@pytest.mark.parametrize("leave", [by_break, by_zip, by_islice])
def test_loop_that_was_left_is_followed_by_the_next_epoch(make, leave):
    loader = make()
    for epoch in range(4):
        assert numbers(leave(loader)) == epoch_of(make(), epoch)[:3]


def test_loop_that_is_still_held_is_followed_by_the_next_epoch(make):
    loader = make()
    held = iter(loader)
    take(held, 2)
    assert numbers(loader) == epoch_of(make(), 1)


def test_set_epoch_repeats_an_epoch_that_was_left(make):
    loader = make()
    take(loader, 3)
    assert epoch_of(loader, 0) == numbers(make())


def test_peek_keeps_the_epoch_whether_set_or_reached(make):
    loader = make()
    loader.set_epoch(5)
    for epoch in (5, 6):
        next(iter(loader))
        assert numbers(loader) == epoch_of(make(), epoch)


def test_peek_keeps_a_loaded_state(make):
    first, second = make(), make()
    take(first, 3)
    second.load_state_dict(first.state_dict())
    next(iter(second))
    assert numbers(second) == numbers(make())[3:]


def test_state_after_a_break_is_that_of_the_last_batch_received(make):
    first, second = make(), make()
    by_break(first)
    second.load_state_dict(first.state_dict())
    assert numbers(second) == numbers(make())[3:]


def test_peeks_in_place_of_a_loop_warn(make):
    loader = make()
    with pytest.warns(UserWarning, match=r"iter\(loader\)"):
        peeks = [next(iter(loader)) for _ in range(11)]
    assert numbers(peeks) == numbers(make())[:1] * 11


def test_epochs_of_one_batch_move_on(shards_of):
    paths = shards_of(9)
    loader, reference = (sl.Loader(paths, NUMBER, 9, shuffle=True, epochs=n) for n in (1, 3))
    assert [numbers(loader)[0] for _ in range(3)] == numbers(reference)
