"""`batch_sampler=`, and data sets joined with `+`."""

import itertools
import json
import pickle
import random
import threading
from pathlib import Path

import numpy as np
import pytest
import shardline as sl
from builders import jpeg, numbered_shards, tar_shard, write
from hypothesis import given
from hypothesis import strategies as st

DATA = sl.Arrays(n=np.arange(50))
FIELDS = {"n": sl.Int("n")}


class Shuffled:
    """Its lists follow from the epoch, unless it has no seed."""

    def __init__(self, seed=0):
        self.seed, self.epoch, self.threads = seed, None, set()

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __len__(self):
        return 10

    def __iter__(self):
        rng = random.Random(None if self.seed is None else self.seed + self.epoch)
        order = rng.sample(range(50), 50)
        for start in range(0, 50, 5):
            self.threads.add(threading.get_ident())
            yield order[start : start + 5]


def lists_of(batches):
    return [batch["n"].tolist() for batch in batches]


@given(st.lists(st.lists(st.integers(-50, 49), min_size=1, max_size=70), min_size=1), st.data())
def test_batches_are_the_lists(lists, data):
    options = {"threads": data.draw(st.integers(1, 4)), "epochs": 2, "rank": 1, "world_size": 3}
    loader = sl.Loader(DATA, FIELDS, batch_sampler=lists, **options)
    assert lists_of(loader) == [[n % 50 for n in one] for one in lists] * 2
    assert len(loader) == 2 * len(lists)


def test_sampler_gets_each_epoch_and_runs_on_the_consumers_thread():
    loader = sl.Loader(DATA, FIELDS, batch_sampler=(sampler := Shuffled()))
    assert lists_of(loader) != lists_of(loader)
    assert (sampler.epoch, sampler.threads) == (1, {threading.get_ident()})


def test_an_epoch_that_is_set_on_the_sampler_holds():
    loader = sl.Loader(DATA, FIELDS, batch_sampler=(sampler := Shuffled()))
    sampler.set_epoch(7)
    expected = list(sampler)
    assert lists_of(loader) == expected != lists_of(loader)
    assert sampler.epoch == 8


def test_endless_sampler_is_taken_as_it_is_needed():
    loader = sl.Loader(DATA, FIELDS, batch_sampler=([n % 50] for n in itertools.count()))
    assert lists_of(itertools.islice(loader, 120))[-1] == [19]
    with pytest.raises(ValueError, match="used up"):
        list(loader)


@pytest.mark.parametrize("steps", [1, 7, 10, 13])
def test_resume(steps):
    first, second = (sl.Loader(DATA, FIELDS, batch_sampler=Shuffled(), epochs=2) for _ in range(2))
    batches = iter(first)
    list(itertools.islice(batches, steps))
    second.load_state_dict(state := first.state_dict())
    assert second.state_dict() == state
    assert lists_of(second) == lists_of(batches)


def test_resume_refuses_a_sampler_that_does_not_repeat_itself():
    first, second = (sl.Loader(DATA, FIELDS, batch_sampler=Shuffled(None)) for _ in range(2))
    list(itertools.islice(first, 3))
    second.load_state_dict(first.state_dict())
    with pytest.raises(ValueError, match="other lists"):
        list(second)
    with pytest.raises(ValueError, match="saved with batch_sampler"):
        sl.Loader(DATA, FIELDS, 5).load_state_dict(first.state_dict())


def test_a_sample_that_comes_twice_gets_two_crops(tmp_path):
    shard = tar_shard(tmp_path / "a.tar", [{"jpg": jpeg(60, 60)}])
    image = sl.Image("jpg", size=8, crop=sl.RandomResizedCrop())
    loader = sl.Loader(shard, {"image": image}, batch_sampler=[[0, 0], [0]])
    assert len({one.tobytes() for batch in loader for one in batch["image"]}) == 3


def test_bad_samples_are_skipped():
    data = sl.Arrays(n=["1", "?", "3"])
    loader = sl.Loader(data, FIELDS, batch_sampler=[[0, 1, 2]], on_error="skip")
    with pytest.warns(sl.DataWarning):
        assert lists_of(loader) == [[1, 3]]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"batch_sampler": [[50]]}, IndexError, "out of range"),
        ({"batch_sampler": [[1], []]}, ValueError, "empty list"),
        ({"batch_sampler": [1, 2]}, TypeError, "lists of indices"),
        ({"batch_sampler": [[1]], "batch_size": 1}, TypeError, "either"),
        ({}, TypeError, "either"),
        ({"batch_sampler": [[1]], "shuffle": True}, ValueError, "shuffle="),
        ({"batch_sampler": [[1]], "last": "pad"}, ValueError, "last="),
        ({"batch_sampler": [[1]], "where": [(sl.Int("n"), ">", 1)]}, ValueError, "indexed"),
    ],
)
def test_mistakes(options, error, message):
    with pytest.raises(error, match=message):
        list(sl.Loader(DATA, FIELDS, **options))


def test_joined_data_sets_are_their_samples_end_to_end(tmp_path):
    shards = sl.Dataset(numbered_shards(tmp_path, [3, 2]))
    parts = [shards, sl.Arrays(cls=[10, 11, 12])[1:], shards[:0], shards[::-2]]
    joined = parts[0] + parts[1] + parts[2] + parts[3]
    expected = [int(sample["cls"]) for part in parts for sample in part]
    for data, wanted in [(joined, expected), (joined[3:8] + shards, expected[3:8] + expected[:5])]:
        for copy in (data, pickle.loads(pickle.dumps(data))):
            assert [int(sample["cls"]) for sample in copy] == wanted
            assert copy.column(sl.Int("cls")).tolist() == wanted
    shuffled = sl.Loader(joined, {"n": sl.Int("cls")}, 4, shuffle=True)
    assert sorted(itertools.chain(*lists_of(shuffled))) == sorted(expected)


def test_folders_that_number_classes_differently_are_not_joined(tmp_path):
    for name in ("a/cat", "a/dog", "b/dog", "b/eel"):
        write(tmp_path / name / "0.jpg", jpeg(8, 8))
    with pytest.raises(ValueError, match="classes"):
        sl.Folder(tmp_path / "a") + sl.Folder(tmp_path / "b")
    a, b = (sl.Folder(tmp_path / name, classes=["cat", "dog", "eel"]) for name in "ab")
    assert (a + b).column(sl.Int("cls")).tolist() == [0, 1, 1, 2]
    assert (a + b).classes == ["cat", "dog", "eel"]


def test_a_stored_state_resumes():
    lists = [[4, 2], [7], [1, 0]]
    state = json.loads((Path(__file__).parents[1] / "golden/lists-state-2/lists.json").read_text())
    loader = sl.Loader(DATA, FIELDS, batch_sampler=lists)
    loader.load_state_dict(state)
    assert lists_of(loader) == lists[2:]
