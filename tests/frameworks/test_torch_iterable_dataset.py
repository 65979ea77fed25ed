"""shardline.torch.IterableDataset in a DataLoader, against a plain Loader's epochs."""

import copy
import functools
import gzip
import itertools
import json
import multiprocessing
import os
import sys

import pytest
import shardline as sl
import shardline.torch
import torch
from builders import numbered_shards, tar_shard
from golden_jobs import GOLDEN, build_shards
from loops import NUMBER, numbers
from torchdata.stateful_dataloader import StatefulDataLoader

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.fixture
def shards(tmp_path):
    return numbered_shards(tmp_path, [20, 3, 15])


def pair(shards, **options):
    """A data set, and a function that gives what its loop from some epoch must hold."""
    options |= {"batch_size": 4, "shuffle": True}

    def loop(epoch):
        loader = sl.Loader(shards, NUMBER, **options)
        loader.set_epoch(epoch)
        return numbers(loader)

    assert loop(0) != loop(1)
    return shardline.torch.IterableDataset(shards, NUMBER, **options), loop


def data_loader(dataset, workers, start="fork", **options):
    context = start if workers else None
    return torch.utils.data.DataLoader(
        dataset, batch_size=None, num_workers=workers, multiprocessing_context=context, **options
    )


@pytest.mark.parametrize(
    ("workers", "start", "persistent"),
    [
        (0, None, False),
        (1, "fork", False),
        (3, "fork", False),
        (3, "fork", True),
        (2, "spawn", True),
    ],
)
def test_each_loop_is_the_next_epoch_until_one_is_set(shards, workers, start, persistent):
    dataset, loop = pair(shards)
    batches = data_loader(dataset, workers, start, persistent_workers=persistent)
    assert len(batches) == len(loop(0))
    assert [numbers(batches) for _ in range(3)] == [loop(0), loop(1), loop(2)]
    dataset.set_epoch(1)
    assert [numbers(batches) for _ in range(2)] == [loop(1), loop(2)]


def test_workers_spawned_anew_move_on_an_epoch(shards):
    dataset, loop = pair(shards)
    batches = data_loader(dataset, 2, "spawn")
    assert [numbers(batches) for _ in range(2)] == [loop(0), loop(1)]


def test_epochs_move_on_with_one_torch_seed_and_changing_worker_counts(shards):
    dataset, loop = pair(shards)
    for epoch, workers in enumerate([3, 3, 2, 0, 3, 1, 2, 2, 3, 3]):
        torch.manual_seed(0)
        assert numbers(data_loader(dataset, workers)) == loop(epoch)


def hold_back(event, late, worker):
    if worker == late:
        event.wait()


def test_a_worker_that_starts_after_a_later_loop_has_run_joins_its_own(shards):
    dataset, loop = pair(shards)
    event = multiprocessing.get_context("fork").Event()
    late = data_loader(dataset, 2, worker_init_fn=functools.partial(hold_back, event, 1))
    first = iter(late)
    head = numbers([next(first)])
    dataset.set_epoch(1)
    second = numbers(data_loader(dataset, 2))
    event.set()
    assert (head + numbers(first), second) == (loop(0), loop(1))


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (3, False), (3, True)])
def test_a_break_ends_the_epoch(shards, workers, persistent):
    dataset, loop = pair(shards)
    batches = data_loader(dataset, workers, persistent_workers=persistent)
    assert numbers(itertools.islice(batches, 2)) == loop(0)[:2]
    assert numbers(batches) == loop(1)


WORKERS = [(0, None, False), (2, "fork", False), (2, "fork", True)]


def peek(batches):
    return numbers([next(iter(batches))])


@pytest.mark.parametrize(("workers", "start", "persistent"), [*WORKERS, (1, "spawn", True)])
def test_a_peek_keeps_the_epoch_whether_set_or_reached(shards, workers, start, persistent):
    dataset, loop = pair(shards)
    batches = data_loader(dataset, workers, start, persistent_workers=persistent)
    dataset.set_epoch(5)
    iter(batches)
    assert peek(batches) == peek(batches) == loop(5)[:1]
    assert numbers(batches) == loop(5)
    assert peek(batches) == loop(6)[:1]
    assert numbers(batches) == loop(6)


@pytest.mark.parametrize(("workers", "start", "persistent"), WORKERS)
def test_a_peek_keeps_a_state_loaded_into_the_data_set(shards, workers, start, persistent):
    (saved, loop), (dataset, _) = pair(shards), pair(shards)
    saved.set_epoch(5)
    list(itertools.islice(saved, 3))
    dataset.load_state_dict(saved.state_dict())
    batches = data_loader(dataset, workers, start, persistent_workers=persistent)
    assert peek(batches) == peek(batches) == loop(5)[3:4]
    assert [numbers(batches) for _ in range(2)] == [loop(5)[3:], loop(6)]


@pytest.mark.filterwarnings("ignore:.*set_vital.*")
@pytest.mark.parametrize(
    "options",
    [
        {"num_workers": 0},
        {"num_workers": 2},
        {"num_workers": 2, "persistent_workers": True},
        {"num_workers": 2, "snapshot_every_n_steps": 5},
    ],
    ids=str,
)
def test_a_peek_keeps_a_state_loaded_into_a_stateful_data_loader(shards, options):
    (first, loop), (second, _) = pair(shards), pair(shards)
    saved, batches = (StatefulDataLoader(one, None, **options) for one in (first, second))
    first.set_epoch(5)
    list(itertools.islice(saved, 7))
    batches.load_state_dict(saved.state_dict())
    iter(batches)
    assert peek(batches) == peek(batches) == loop(5)[7:8]
    assert [numbers(batches) for _ in range(2)] == [loop(5)[7:], loop(6)]
    saved.load_state_dict(batches.state_dict())
    for epoch in (7, 8):
        assert peek(saved) == loop(epoch)[:1]
        assert numbers(saved) == loop(epoch)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_peek_in_the_first_step_of_a_loop_does_not_repeat_its_epoch(shards, workers):
    dataset, loop = pair(shards)
    outer = iter(data_loader(dataset, workers))
    first = numbers([next(outer)])
    peek(data_loader(dataset, workers))
    assert [first + numbers(outer), numbers(data_loader(dataset, workers))] == [loop(0), loop(1)]


@pytest.mark.parametrize("workers", [0, 2])
def test_an_epoch_of_one_step_is_no_peek(shards, workers):
    dataset, loop = pair(shards, steps_per_epoch=1)
    batches = data_loader(dataset, workers)
    assert [peek(batches) for _ in range(3)] == [loop(0), loop(1), loop(2)]


class Twice(torch.utils.data.IterableDataset):
    def __init__(self, inner):
        self.inner = inner

    def __iter__(self):
        return itertools.chain.from_iterable([self.inner] * 2)


def test_each_loop_of_a_data_set_around_ours_is_an_epoch(shards):
    dataset, loop = pair(shards)
    assert numbers(data_loader(dataset, 1)) == loop(0)
    assert numbers(data_loader(Twice(dataset), 1)) == loop(1) + loop(2)


def test_an_epoch_that_is_set_during_a_loop_is_the_next(shards):
    dataset, loop = pair(shards)
    for _ in dataset:
        dataset.set_epoch(7)
    assert numbers(dataset) == loop(7)


@pytest.mark.parametrize(
    "options",
    [
        {"epochs": 2},
        {"steps_per_epoch": 2},
        {"steps_per_epoch": 7, "epochs": 2},
        {"rank": 1, "world_size": 2, "last": "pad"},
    ],
    ids=str,
)
@pytest.mark.parametrize("compress", [bytes, gzip.compress], ids=["indexed", "streamed"])
def test_workers_follow_the_order_options(tmp_path, options, compress):
    if compress is not bytes and "rank" in options:
        options = options | {"steps_per_epoch": 4}
    dataset, loop = pair(numbered_shards(tmp_path, [20, 3, 15], compress=compress), **options)
    batches = data_loader(dataset, 3)
    assert [numbers(batches) for _ in range(2)] == [loop(0), loop(options.get("epochs", 1))]


def test_a_copy_counts_epochs_on_its_own(shards):
    dataset, loop = pair(shards)
    dataset.set_epoch(4)
    batches = data_loader(copy.deepcopy(dataset), 2)
    assert [numbers(batches) for _ in range(2)] == [loop(4), loop(5)]
    assert numbers(dataset) == loop(4)


def test_batches_from_workers_stay_intact_and_give_their_buffers_back(tmp_path):
    samples = [{"bin": bytes([n]) * 1000} for n in range(200)]
    fields = {"x": sl.Packed("bin", "uint8", 1000, dtype="bfloat16")}
    dataset = shardline.torch.IterableDataset(tar_shard(tmp_path / "a.tar", samples), fields, 1)

    def with_stats(batch):
        return batch["x"], dataset._loader.stats()["buffers_allocated"]

    tensors, buffers = zip(*data_loader(dataset, 2, collate_fn=with_stats), strict=True)
    expected = torch.arange(200, dtype=torch.bfloat16)[:, None].expand(-1, 1000)
    torch.testing.assert_close(torch.cat(tensors), expected, rtol=0, atol=0)
    assert 0 < max(buffers) < 30


if sys.platform == "linux":

    def test_workers_share_the_threads(shards):
        def started(threads):
            """How many threads the first of three workers has, before it sends anything."""
            dataset = shardline.torch.IterableDataset(
                shards, NUMBER, 4, threads=threads, epochs=None
            )
            batches = data_loader(dataset, 3, collate_fn=lambda _: os.listdir("/proc/self/task"))
            return len(next(iter(batches)))

        assert started(12) - started(3) == 3


def test_ranks_forked_from_one_process_count_their_own_epochs(shards, monkeypatch):
    dataset = shardline.torch.IterableDataset(shards, NUMBER, 4, shuffle=True)
    dataset.set_epoch(2)
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank in (0, 1):
        monkeypatch.setenv("RANK", str(rank))
        process = context.Process(target=lambda: results.put(numbers(data_loader(dataset, 2))))
        process.start()
        process.join()
        assert process.exitcode == 0
        _, loop = pair(shards, rank=rank, world_size=2)
        assert results.get() == loop(2)


def test_device_options_are_refused(shards):
    with pytest.raises(TypeError, match="pass pin_memory to the DataLoader"):
        shardline.torch.IterableDataset(shards, NUMBER, 4, pin_memory=True)


@pytest.mark.filterwarnings("ignore:.*set_vital.*")
@pytest.mark.parametrize("sets_epoch", [False, True])
@pytest.mark.parametrize("workers", [0, 2])
def test_stateful_data_loader_resumes_exactly_at_every_step(shards_of, workers, sets_epoch):
    paths = shards_of(7, 5)

    def train(first_epoch=0, state=None):
        dataset = shardline.torch.IterableDataset(paths, NUMBER, 4, shuffle=True)
        batches = StatefulDataLoader(dataset, batch_size=None, num_workers=workers)
        if state:
            batches.load_state_dict(state)
        for epoch in range(first_epoch, 3):
            if sets_epoch:
                dataset.set_epoch(epoch)
            for batch in batches:
                yield epoch, batch["n"].tolist(), copy.deepcopy(batches.state_dict())

    whole = list(train())
    reference = sl.Loader(paths, NUMBER, 4, shuffle=True, epochs=3)
    assert [batch for _, batch, _ in whole] == numbers(reference)
    for step, (epoch, _, state) in enumerate(whole[:7], 1):
        assert [found[:2] for found in train(epoch, state)] == [one[:2] for one in whole[step:]]


def test_golden_state_is_saved_as_before_and_resumes_with_the_same_keys(tmp_path):
    golden = json.loads((GOLDEN / "data-set-state-1" / "windows.json").read_text())
    shards = build_shards(tmp_path)
    saved, resumed = (
        shardline.torch.IterableDataset(shards, {"key": sl.Key()}, 6, shuffle=True)
        for _ in range(2)
    )
    saved.set_epoch(2)
    list(itertools.islice(saved, 30))
    latest = golden["state"]["loader"] | {"order_version": 2}
    assert saved.state_dict() == golden["state"] | {"loader": latest}
    resumed.load_state_dict(golden["state"])
    assert [batch["key"] for batch in itertools.islice(resumed, 4)] == golden["keys"]
