"""`shardline.torch.DataLoader` after Accelerate's `prepare`, against torch's own after the same."""

import copy
import itertools
import logging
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
    Accelerator(cpu=True)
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
