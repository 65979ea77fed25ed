"""`shardline.torch.DataLoader`, against torch's own over the same data set."""

import copy
import itertools
import logging
import os
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import PIL.Image
import pytest
import shardline.torch
import timm.data
import torch
from builders import MEAN, STD, encode, jpeg, pattern, write
from launching import outcomes_of
from torch.utils import data as D
from torchvision import datasets
from torchvision import transforms as T

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*", "ignore:This DataLoader")

EVAL = T.Compose([T.Resize(20), T.CenterCrop(16), T.ToTensor(), T.Normalize(MEAN, STD)])
TRAIN = T.Compose([T.RandomResizedCrop(16), T.RandomHorizontalFlip(), T.ToTensor()])
PARTLY = T.Compose([T.Resize((16, 16)), T.RandomInvert(1), T.ToTensor()])
NATIVE, WORKERS, TORCH = "natively, on threads", "first steps", "torch's own"


@pytest.fixture
def root(tmp_path):
    """Each image is a class, so that a target names its sample."""
    for n in range(23):
        write(tmp_path / "images" / f"{n:02}" / "{0..1}*.jpg", jpeg(30 + n, 50, seed=n))
    return tmp_path / "images"


def assert_close(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(ours, list | tuple):
        for one, other in zip(ours, theirs, strict=True):
            assert_close(one, other)
    elif torch.is_tensor(ours):
        torch.testing.assert_close(ours, theirs, atol=0.04 * ours.is_floating_point(), rtol=0)
    else:
        assert ours == theirs


def alike(dataset, mode, options=dict, use=lambda loader: [list(loader), list(loader)]):
    """Both loaders give the same, and leave torch's generator the same."""
    results = []
    for kind in (D.DataLoader, shardline.torch.DataLoader):
        torch.manual_seed(0)
        loader = kind(dataset, **{"batch_size": 5} | options())
        results.append([use(loader), len(loader), torch.rand(1).item()])
    assert mode in loader.report()
    assert_close(*reversed(results))


def seeded():
    return torch.Generator().manual_seed(3)


def mixing(samples):
    images, targets = D.default_collate(samples)
    return images, targets.tolist(), torch.rand(()).item() < 2


ORDERS = {
    "in order": dict,
    "shuffled": lambda: {"shuffle": True, "drop_last": True},
    "generator": lambda: {"shuffle": True, "generator": seeded()},
    "weighted": lambda: {"sampler": D.WeightedRandomSampler(range(23), 40)},
    "distributed": lambda: {"sampler": D.DistributedSampler(range(23), 3, 1)},
    "tensor of indices": lambda: {"sampler": torch.tensor([3, -1, 3])},
    "lists": lambda: {"batch_sampler": [[1], list(range(20)), np.array([2, 2])], "batch_size": 1},
    "nothing": lambda: {"sampler": []},
    "collate_fn": lambda: {"collate_fn": mixing, "shuffle": True},
}


@pytest.mark.parametrize(
    "workers", [{}, {"num_workers": 1}, {"num_workers": 2, "persistent_workers": True}], ids=str
)
@pytest.mark.parametrize("order", ORDERS)
def test_batches_are_torchs(root, order, workers):
    folder = datasets.ImageFolder(root, EVAL, target_transform=lambda n: 2 * n)
    alike(folder, NATIVE, lambda: ORDERS[order]() | workers)


@pytest.mark.parametrize("batch_size", [2, 6, 23])
@pytest.mark.parametrize("workers", [0, 1])
def test_peeks_and_unfinished_loops_leave_the_order_torchs(root, workers, batch_size):
    def use(loader):
        seen = [next(iter(loader)), list(zip(loader, loader, strict=True)), len(iter(loader))]
        return [*seen, list(itertools.islice(loader, len(loader))), list(loader)]

    options = {"shuffle": True, "num_workers": workers, "batch_size": batch_size}
    alike(datasets.ImageFolder(root, EVAL), NATIVE, lambda: options | {"generator": seeded()}, use)
    alike(datasets.ImageFolder(root, EVAL), NATIVE, lambda: options, use)


def test_collate_fn_does_not_move_the_generators_that_shuffle(root):
    class Sampler:
        def __iter__(self):
            return iter(np.random.permutation(random.sample(range(23), 23)))

        def __len__(self):
            return 23

    def collate(samples):
        return D.default_collate(samples), torch.rand(1) + np.random.rand() + random.random() < 9

    def options():
        random.seed(0)
        np.random.seed(0)
        return {"sampler": Sampler(), "collate_fn": collate, "num_workers": 1}

    alike(datasets.ImageFolder(root, EVAL), NATIVE, options)


def test_loops_on_several_threads_keep_their_own_samples(root):
    loader = shardline.torch.DataLoader(datasets.ImageFolder(root, EVAL), 3, shuffle=True)
    expected = torch.stack([image for image, _ in loader.dataset])
    with ThreadPoolExecutor(4) as threads:
        for batches in threads.map(list, [loader] * 24):
            images, targets = map(torch.cat, zip(*batches, strict=True))
            assert_close(images, expected[targets])


def test_odd_lists_fare_as_with_torch(root):
    options = {"batch_sampler": [[1], [], [2], [99], [3]], "batch_size": 1, "collate_fn": len}
    alike(datasets.ImageFolder(root, EVAL), NATIVE, lambda: options, outcomes)


def test_an_image_smaller_than_its_random_crop_raises_as_with_torch(root):
    crop = T.Compose([T.RandomCrop(31), T.ToTensor()])
    with pytest.raises(ValueError, match="larger than input"):
        list(shardline.torch.DataLoader(datasets.ImageFolder(root, crop), 5))


def set_transforms(_):
    dataset = D.get_worker_info().dataset
    dataset.transform, dataset.target_transform = EVAL, str


def test_worker_init_fn_reaches_the_data_set(root):
    alike(
        folder(root, PARTLY), WORKERS, lambda: {"num_workers": 1, "worker_init_fn": set_transforms}
    )


class Renamed(datasets.ImageFolder):
    def find_classes(self, directory):
        return ["07", "03"], {"07": 0, "03": 1}


class Inverted(datasets.ImageFolder):
    def __getitem__(self, index):
        image, target = super().__getitem__(index)
        return -image, target


def folder(root, transform=EVAL, **options):
    return datasets.ImageFolder(root, transform, **options)


KINDS = {
    "DatasetFolder": (
        NATIVE,
        lambda root: datasets.DatasetFolder(root, datasets.folder.default_loader, ".jpg", EVAL),
    ),
    "timm": (NATIVE, lambda root: timm.data.ImageDataset(str(root), transform=EVAL)),
    "subclass that finds other files": (NATIVE, lambda root: Renamed(root, EVAL)),
    "split": (NATIVE, lambda root: D.random_split(folder(root), [9, 14], seeded())[0]),
    "nested": (
        NATIVE,
        lambda root: D.Subset(D.Subset(folder(root), [5, 1, 9]) + Renamed(root, EVAL), [4, 0, -3]),
    ),
    "compiled": (NATIVE, lambda root: folder(root, shardline.torch.compile_transform(EVAL))),
    "unknown step": (WORKERS, lambda root: folder(root, PARTLY)),
    "two transforms": (WORKERS, lambda root: folder(root) + folder(root, PARTLY)),
    "unknown part": (WORKERS, lambda root: Inverted(root, EVAL) + folder(root)),
    "subclass with other samples": (TORCH, lambda root: Inverted(root, EVAL)),
    "loader": (TORCH, lambda root: folder(root, loader=PIL.Image.open)),
    "unknown first step": (TORCH, lambda root: folder(root, T.Compose([T.Pad(1), EVAL]))),
    "tensors": (TORCH, lambda _: D.Subset(D.TensorDataset(torch.arange(9)), range(7))),
}


@pytest.mark.parametrize("kind", KINDS)
def test_kinds_of_data_set(root, kind, caplog):
    mode, make = KINDS[kind]
    with caplog.at_level(logging.INFO, "shardline"):
        alike(make(root), mode, lambda: {"shuffle": True, "num_workers": 1})
    [said] = [one for one in caplog.records if "DataLoader" in one.message]
    assert mode in said.message
    assert (said.levelno == logging.WARNING) == ("because" in said.message) == (mode != NATIVE)


def test_images_of_their_own_sizes_reach_collate_fn(root):
    alike(
        folder(root, T.Compose([T.Resize(20), T.ToTensor()])), NATIVE, lambda: {"collate_fn": list}
    )


def test_changes_between_epochs_are_followed(root):
    def use(loader):
        dataset = loader.dataset
        dataset.transform, dataset.samples = copy.deepcopy(EVAL), list(dataset.imgs)
        before = list(loader)
        dataset.transform.transforms[1].size = (8, 8)
        dataset.samples = np.array(dataset.samples, object)[::-1]
        return [before, list(loader), list(copy.deepcopy(loader))]

    alike(folder(root), NATIVE, use=use)


def test_crops_follow_torchs_seed_and_differ_by_epoch_and_rank(root, monkeypatch):
    def crops(seed, **options):
        torch.manual_seed(seed)
        loader = shardline.torch.DataLoader(folder(root, TRAIN), 4, sampler=[0] * 4, **options)
        return torch.cat([images for _ in range(2) for images, _ in loader])

    runs = [crops(0), crops(1), crops(2, num_workers=1, persistent_workers=True)]
    assert torch.equal(runs[0], crops(0))
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert len(torch.cat([*runs, crops(0)]).unique(dim=0)) == 32


def outcomes(loader):
    """Each batch, or the kind of error in its place."""
    batches, found = iter(loader), []
    while True:
        try:
            found.append(next(batches))
        except StopIteration:
            return found
        except (OSError, IndexError) as error:
            found.append(type(error))


@pytest.mark.parametrize("loads_truncated", [False, True])
@pytest.mark.parametrize("kind", ["DatasetFolder", "timm", "unknown step"])
def test_irregular_files_fare_as_with_torch(root, monkeypatch, kind, loads_truncated):
    monkeypatch.setattr("PIL.ImageFile.LOAD_TRUNCATED_IMAGES", loads_truncated)
    mode, make = KINDS[kind]
    dataset, paths = make(root), sorted(root.glob("*/*"))
    deep = PIL.Image.fromarray(np.arange(2000, dtype=np.uint16).reshape(40, 50))
    write(paths[0], encode(deep, "PNG"))
    write(paths[1], encode(pattern(30, 30), "TGA"))
    write(paths[2], jpeg(60, 60)[:-200] + b"\xff\xd9")
    write(paths[6], jpeg(60, 60)[:-200])
    write(paths[11], b"<html>")
    os.remove(paths[16])
    alike(dataset, mode, use=outcomes)


def test_pin_memory_is_as_torchs(root, recwarn):
    def use(loader):
        return [[tensor.is_pinned() for tensor in batch] for batch in loader]

    alike(folder(root), NATIVE, lambda: {"pin_memory": True}, use)


def test_timms_recipe_with_mixup_trains(root):
    transform = timm.data.create_transform(
        32, is_training=True, auto_augment="rand-m9-mstd0.5-inc1", re_prob=0.25, re_mode="pixel"
    )
    dataset = timm.data.ImageDataset(str(root), transform=transform)
    loader = shardline.torch.DataLoader(dataset, 4, shuffle=True, drop_last=True, num_workers=2)
    mixup = timm.data.Mixup(mixup_alpha=0.8, cutmix_alpha=1.0, num_classes=23)
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 32 * 32, 23))
    for images, targets in loader:
        images, targets = mixup(images, targets)
        torch.nn.functional.cross_entropy(model(images), targets).backward()
    assert model[1].weight.grad.isfinite().all()
    assert NATIVE in loader.report()


def test_two_ranks_under_lightning_accelerate_and_a_plain_loop(root):
    for name, ranks in outcomes_of("data_loader_job.py", root.parent).items():
        for outcome in ranks:
            assert outcome["ours"] == outcome["torch"], name
            assert outcome["pillow_decodes"] == 0 or name == "accelerate_data_set_used_again", name
            # Each wrong guess of Accelerate's next batch starts another.
            assert outcome["loops"] <= 2 * 4, name
        assert ranks[0]["ours"] != ranks[1]["ours"], name


if torch.cuda.is_available():

    @pytest.mark.parametrize("collate_fn", [None, mixing])
    @pytest.mark.parametrize("transform", [EVAL, PARTLY], ids=["native", "workers"])
    def test_pinned_batches_are_intact_while_the_gpu_lags(root, transform, collate_fn):
        data, copies = datasets.ImageFolder(root, transform), []
        options = {"pin_memory": True, "num_workers": 1, "collate_fn": collate_fn}
        loader = shardline.torch.DataLoader(data, **options)
        for _ in range(3):
            for images, *_ in loader:
                assert images.is_pinned()
                torch.cuda._sleep(10_000_000)
                copies.append(images.to("cuda", non_blocking=True))
        assert_close(torch.cat(copies).cpu(), torch.stack([image for image, _ in data] * 3))
