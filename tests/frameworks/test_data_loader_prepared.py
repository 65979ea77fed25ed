"""`shardline.torch.DataLoader` after Accelerate's `prepare`, against torch's own after the same."""

import copy
import itertools
import logging
import multiprocessing
import os
import pickle
import random

import PIL.Image
import pytest
import torch
from accelerate import Accelerator
from accelerate.data_loader import prepare_data_loader, skip_first_batches
from shardline.torch import DataLoader
from torchvision import datasets
from torchvision import transforms as T

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*", "ignore:This DataLoader")

NATIVE = [T.RandomCrop(8), T.ToTensor()]


@pytest.fixture(autouse=True)
def _on_the_cpu():
    Accelerator(cpu=True)


def folder(root, count, steps):
    for label in range(count):
        (root / f"{label:02}").mkdir()
        PIL.Image.new("RGB", (12, 12)).save(root / f"{label:02}" / "a.png")
    return datasets.ImageFolder(root, T.Compose(steps))


@pytest.fixture(params=[[], [torch.neg]], ids=["native", "workers"])
def prepared(request, tmp_path):
    return prepare_data_loader(DataLoader(folder(tmp_path, 4, [*NATIVE, *request.param]), 2))


def test_a_copy_of_the_data_set_leaves_the_loader_as_it_is(prepared):
    other = copy.copy(prepared.dataset)
    other.transform = T.Compose([T.CenterCrop(3), T.ToTensor()])
    assert other[0][0].shape == (3, 3, 3)
    assert [images.shape for images, _ in prepared] == [(2, 3, 8, 8)] * 2
    assert len(prepared.dataset + other) == 8


def test_a_prepared_loader_can_be_cloned(prepared):
    assert [labels.tolist() for _, labels in copy.deepcopy(prepared)] == [[0, 1], [2, 3]]
    assert pickle.loads(pickle.dumps(prepared.dataset))[3][1] == 3


def history(kind, data, rng):
    """The labels of some loops that are skipped into and left early, and the next random number."""
    torch.manual_seed(0)
    data.transform = T.Compose(NATIVE)
    ranks = rng.choice([1, 2, 4])
    loader = kind(
        data,
        rng.choice([1, 2]) * ranks,
        shuffle=True,
        drop_last=rng.random() < 0.5,
        generator=rng.choice([None, torch.Generator().manual_seed(1)]),
        num_workers=rng.choice([1, 2]),
        prefetch_factor=1,
        persistent_workers=rng.random() < 0.5,
    )
    options = {
        "num_processes": ranks,
        "process_index": rng.randrange(ranks),
        "split_batches": rng.random() < 0.3,
        "dispatch_batches": ranks == 1 and rng.random() < 0.5,
    }
    loader, seen = prepare_data_loader(loader, put_on_device=True, **options), []
    for _ in range(4):
        if rng.random() < 0.2:
            data.transform = T.Compose([rng.choice([T.RandomPerspective(), T.Pad(0)]), *NATIVE])
        loop = skip_first_batches(loader, 1) if rng.random() < 0.3 else loader
        stop = rng.choice([None, max(1, len(loop) - rng.randrange(7))])
        seen.append([labels.tolist() for _, labels in itertools.islice(loop, stop)])
    return seen, torch.rand(1).item()


@pytest.mark.parametrize("seed", range(12))
def test_the_order_stays_torchs(tmp_path, seed):
    data = folder(tmp_path, 34 - seed % 3, NATIVE)
    expected = history(torch.utils.data.DataLoader, data, random.Random(seed))
    assert history(DataLoader, data, random.Random(seed)) == expected


def in_worker(image):
    return torch.utils.data.get_worker_info() is not None


def test_a_transform_that_stops_being_native_runs_in_workers(tmp_path, caplog):
    loader = prepare_data_loader(DataLoader(folder(tmp_path, 4, NATIVE), 2, num_workers=1))
    assert len(list(loader)) == 2
    loader.dataset.transform = T.Compose([*NATIVE, in_worker])
    with caplog.at_level(logging.WARNING, "shardline"):
        assert [flags.tolist() for flags, _ in loader] == [[True, True]] * 2
    assert ["workers" in record.message for record in caplog.records] == [True]


def test_a_samplers_error_is_not_lost_to_reading_ahead(tmp_path):
    class Failing(list):
        def __iter__(self):
            yield from super().__iter__()
            raise LookupError("no more")

    lists = Failing([[0], [1], [2]])
    loader = DataLoader(folder(tmp_path, 4, NATIVE), batch_sampler=lists, num_workers=2)
    with pytest.raises(LookupError, match="no more"):
        list(prepare_data_loader(loader))


def labels_of(batches, count=None):
    return [labels.tolist() for _, labels in itertools.islice(batches, count)]


def assert_as_with_torch(run):
    outcomes = []
    for kind in (torch.utils.data.DataLoader, DataLoader):
        torch.manual_seed(0)
        outcomes.append((run(kind), torch.rand(1).item()))
    assert outcomes[0] == outcomes[1]


class Counting:
    """It has a state, and uses one list for all batches."""

    def __init__(self):
        self.next = 0

    def __len__(self):
        return 20

    def __iter__(self):
        batch = [0]
        while self.next < 20:
            batch[0], self.next = self.next, self.next + 1
            yield batch
        self.next = 0

    def state_dict(self):
        return {"next": self.next}

    def load_state_dict(self, state):
        self.next = state["next"]


class Eager(list):
    def __iter__(self):
        return iter(torch.randperm(8).view(4, 2).tolist())


def test_a_stateful_loader_resumes_as_torchs_does(tmp_path):
    data = folder(tmp_path, 20, [T.CenterCrop(8), T.ToTensor()])

    def run(kind):
        first, second = (
            prepare_data_loader(kind(data, batch_sampler=Counting()), use_stateful_dataloader=True)
            for _ in range(2)
        )
        head = labels_of(first, 3)
        second.load_state_dict(first.state_dict())
        return head, labels_of(second)

    assert_as_with_torch(run)


def test_a_sampler_may_use_its_list_again(tmp_path):
    loader = prepare_data_loader(DataLoader(folder(tmp_path, 20, NATIVE), batch_sampler=Counting()))
    assert labels_of(loader) == [[number] for number in range(20)]


@pytest.mark.parametrize("more", [[], [torch.neg]], ids=["native", "workers"])
@pytest.mark.parametrize(("workers", "ranks"), [(0, 1), (1, 1), (1, 2)])
def test_a_sampler_may_draw_when_it_is_iterated(tmp_path, more, workers, ranks):
    data = folder(tmp_path, 8, [T.CenterCrop(8), T.ToTensor(), *more])

    def run(kind):
        options = {"num_workers": workers, "persistent_workers": workers > 0}
        loader = kind(data, batch_sampler=Eager(range(4)), **options)
        loader = prepare_data_loader(loader, num_processes=ranks, even_batches=False)
        return [labels_of(one) for one in (loader, loader, skip_first_batches(loader, 1))]

    assert_as_with_torch(run)


def test_crops_follow_torchs_seed(tmp_path):
    data = folder(tmp_path, 4, NATIVE)
    for path, _ in data.samples:
        PIL.Image.effect_noise((40, 40), 60).save(path)
    loader, epochs = prepare_data_loader(DataLoader(data, 4, num_workers=1)), []
    for seed in (5, 5, 6):
        torch.manual_seed(seed)
        epochs += [images for images, _ in loader]
    assert [torch.equal(epochs[0], other) for other in epochs[1:]] == [True, False]


def pid(_):
    return os.getpid()


def test_workers_last_for_one_pass_whatever_else_is_iterated(tmp_path):
    before = set(multiprocessing.active_children())
    loader = prepare_data_loader(DataLoader(folder(tmp_path, 8, NATIVE), num_workers=1))
    loader.dataset.transform, pids = T.Compose([*NATIVE, pid]), set()
    for step, (found, _) in enumerate(loader):
        pids.add(found.item())
        if step == 1:
            next(iter(loader))
    assert len(pids) == 1
    assert set(multiprocessing.active_children()) <= before
