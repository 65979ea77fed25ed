"""Readers of a folder of classes, into which each first unpacks its job's photos."""

import atexit
import os
import tempfile
from operator import itemgetter
from pathlib import Path
from typing import Any

from benches.contenders.common import deferred, jpegs
from benches.job import BATCH, MEAN, SIZE, STD, Job, Reader


def ours_train(job: Job) -> Reader:
    from benches.contenders.ours import image_field

    return _ours(job, image_field(train=True))


def ours_resized(job: Job) -> Reader:
    import shardline as sl

    image = sl.Image("jpg", size=SIZE, crop=sl.Stretch(), dtype="float32", mean=0, std=1 / 255)
    return _ours(job, image)


def image_folder(job: Job, *, pillow: bool) -> Reader:
    import torch
    from torchvision.datasets import ImageFolder
    from torchvision.io import decode_image
    from torchvision.transforms import v2

    torch.set_num_threads(1)
    steps = [v2.RandomResizedCrop(SIZE), v2.RandomHorizontalFlip(), v2.ToImage()]
    decoder = {} if pillow else {"loader": lambda path: decode_image(path, "RGB")}
    loader = torch.utils.data.DataLoader(
        ImageFolder(unpacked(job), v2.Compose(steps), **decoder),
        BATCH,
        shuffle=True,
        num_workers=job.threads,
        persistent_workers=True,
        multiprocessing_context="fork",
    )
    mean, std = torch.tensor(MEAN).view(3, 1, 1), torch.tensor(STD).view(3, 1, 1)
    scale, bias = 1 / (255 * std), -mean / std

    def finish(batch: list[torch.Tensor]) -> tuple[Any, Any]:
        return batch[0].float().mul_(scale).add_(bias).contiguous().numpy(), batch[1].numpy()

    return Reader(deferred(lambda: map(finish, loader)))


def keras(job: Job) -> Reader:
    from keras.utils import image_dataset_from_directory

    dataset = image_dataset_from_directory(
        unpacked(job), batch_size=BATCH, image_size=(SIZE, SIZE), verbose=False
    )
    return Reader(
        deferred(dataset.as_numpy_iterator), lambda batch: (batch[0], batch[1].astype("int64"))
    )


def _ours(job: Job, image: Any) -> Reader:
    import shardline as sl

    fields = {"image": image, "label": sl.Int("cls")}
    loader = sl.Loader(sl.Folder(unpacked(job)), fields, BATCH, shuffle=True, threads=job.threads)
    return Reader(deferred(lambda: loader), itemgetter("image", "label"))


def unpacked(job: Job) -> str:
    root = tempfile.TemporaryDirectory()
    atexit.register(root.cleanup)
    for number, (data, label) in enumerate(zip(jpegs(job.paths), job.labels, strict=True)):
        (folder := Path(root.name, f"{label:05d}")).mkdir(exist_ok=True)
        (folder / f"{number}.jpg").write_bytes(data)
    os.sync()
    return root.name
