"""A job for torchrun: python data_loader_job.py FOLDER

Each case runs two epochs over FOLDER/images with torch's DataLoader and with shardline's.
"""

import functools
import sys
from pathlib import Path
from unittest import mock

import accelerate
import cases
import lightning
import PIL.ImageFile
import shardline.torch
import torch
from shardline.torch._drop_in._batches import NativeLoader
from torch.utils import data
from torchvision import transforms as T
from torchvision.datasets import ImageFolder

# Crops without resizing are exact, so the sums of their pixels must be equal.
FOLDER = ImageFolder(Path(sys.argv[1], "images"), T.Compose([T.CenterCrop(8), T.PILToTensor()]))


def summary(batch):
    return [batch[1].tolist(), batch[0].sum().item()]


def counting(owner, name):
    return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


def compared(run):
    @functools.wraps(run)
    def case():
        torch.manual_seed(0)
        expected = run(data.DataLoader)
        torch.manual_seed(0)
        with (
            counting(PIL.ImageFile.ImageFile, "load") as loads,
            counting(NativeLoader, "loop") as loops,
        ):
            found = run(shardline.torch.DataLoader)
        counts = {"pillow_decodes": loads.call_count, "loops": loops.call_count}
        assert loops.call_count >= 2 or "partly" in run.__name__
        return {"torch": expected, "ours": found, **counts}

    return cases.case(case)


@compared
def imagenet_loop(kind):
    sampler, seen = data.DistributedSampler(FOLDER), []
    loader = kind(FOLDER, batch_size=4, sampler=sampler, num_workers=1)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3 * 8 * 8, 23))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for epoch in range(2):
        sampler.set_epoch(epoch)
        for images, targets in loader:
            loss = torch.nn.functional.cross_entropy(model(images.flatten(1) / 255), targets)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            seen.append([*summary([images, targets]), round(loss.item(), 4)])
    return seen


def accelerated(kind, skipped=0, **options):
    accelerator = accelerate.Accelerator(
        cpu=True, dataloader_config=accelerate.DataLoaderConfiguration(**options)
    )
    loader = accelerator.prepare(kind(FOLDER, batch_size=2, shuffle=True, num_workers=1))
    seen, gathered = [len(loader), loader.dataset.classes[:2]], []
    for epoch in (accelerator.skip_first_batches(loader, skipped) if skipped else loader, loader):
        for batch in epoch:
            seen.append(summary(batch))
            gathered += accelerator.gather_for_metrics(batch[1]).tolist()
    return [seen, gathered]


@compared
def accelerate_as_usual(kind):
    return accelerated(kind)


@compared
def accelerate_with_split_batches(kind):
    return accelerated(kind, split_batches=True, use_seedable_sampler=True)


@compared
def accelerate_resumed(kind):
    return accelerated(kind, skipped=2)


def prepared(loader):
    return accelerate.Accelerator(cpu=True).prepare(loader)


@compared
def accelerate_with_persistent_workers(kind):
    loader = prepared(kind(FOLDER, 4, shuffle=True, num_workers=1, persistent_workers=True))
    return [summary(batch) for _ in range(2) for batch in loader], torch.rand(1).item()


@compared
def accelerate_data_set_used_again(kind):
    loader = prepared(kind(FOLDER, 4))
    again = kind(data.Subset(loader.dataset, [1, 2, 3]), 2)
    return [summary(batch) for one in (loader, again, loader) for batch in one]


@compared
def accelerate_with_a_partly_native_transform_that_changes(kind):
    seen = []
    for workers in (0, 1):
        steps = [T.CenterCrop(8), T.RandomInvert(1), T.PILToTensor()]
        loader = prepared(kind(ImageFolder(FOLDER.root, T.Compose(steps)), 4, num_workers=workers))
        seen += map(summary, loader)
        loader.dataset.transform = T.Compose([T.CenterCrop(4), *steps[1:]])
        seen += map(summary, loader)
    return seen


@compared
def accelerate_ranks_have_their_own_crops(kind):
    folder = ImageFolder(FOLDER.root, T.Compose([T.RandomCrop(8), T.PILToTensor()]))
    loader = prepared(kind(folder, 4, sampler=[0] * 8))
    crops = accelerate.utils.gather(torch.cat([images for _ in range(2) for images, _ in loader]))
    return cases.RANK, kind is data.DataLoader or len(crops.unique(dim=0)) > 12


class Model(lightning.LightningModule):
    def __init__(self, make_loader):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), []
        self.make_loader = make_loader

    def train_dataloader(self):
        return self.make_loader()

    def training_step(self, batch):
        self.seen.append(summary(batch))
        return self.weight.sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fitted(make_loader):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=2, **quiet)
    trainer.fit(model := Model(make_loader))
    return model.seen


@compared
def lightning_rebuilds_from_arguments(kind):
    return fitted(lambda: kind(FOLDER, 4, shuffle=True, num_workers=1))


@compared
def lightning_rebuilds_from_attributes(kind):
    loader = kind(FOLDER, 4, shuffle=True)
    return fitted(lambda: loader)


cases.run()
