"""webdataset: Pillow and torchvision's transforms in persistent DataLoader workers.

It decodes the whole photo, antialiases, and makes its batches inside the workers. It parses the
tars with Python's `tarfile` on every pass, as it has no index.
"""

import importlib
import io
from typing import Any

from benches.contenders.common import deferred, normalized, tar_members
from benches.job import BATCH, RESIZE, SIZE, Job, Reader


def images(job: Job, *, train: bool, package: str = "webdataset", decodes: bool = False) -> Reader:
    """With `decodes`, the package's own image handler makes the Pillow images."""
    import torch
    from PIL import Image
    from torchvision.transforms import v2

    torch.set_num_threads(1)
    geometry = (
        [v2.RandomResizedCrop(SIZE), v2.RandomHorizontalFlip()]
        if train
        else [v2.Resize(RESIZE), v2.CenterCrop(SIZE)]
    )
    transform = v2.Compose([*geometry, v2.PILToTensor()])

    def decode(sample: dict[str, Any]) -> tuple[torch.Tensor, int]:
        photo = sample["jpg"] if decodes else Image.open(io.BytesIO(sample["jpg"]))
        crop = transform(photo if photo.mode == "RGB" else photo.convert("RGB"))
        return crop, int(sample["cls"])

    def collate(samples: list[tuple[torch.Tensor, int]]) -> tuple[torch.Tensor, torch.Tensor]:
        crops, labels = zip(*samples, strict=True)
        return torch.stack(crops), torch.tensor(labels)

    def finish(batch: list[torch.Tensor]) -> tuple[Any, Any]:
        # Here, not in the workers, so that a quarter of the bytes cross between processes.
        return normalized(batch[0]), batch[1].numpy()

    dataset = importlib.import_module(package).WebDataset(job.paths, shardshuffle=False)
    if train:
        dataset = dataset.shuffle(1000)
    if decodes:
        dataset = dataset.decode("pil")
    loader = torch.utils.data.DataLoader(
        dataset.map(decode).batched(BATCH, collation_fn=collate),
        batch_size=None,
        num_workers=job.threads,
        persistent_workers=True,
        multiprocessing_context="fork",
    )
    return Reader(deferred(lambda: map(finish, loader)))


def tar(job: Job, *, package: str = "webdataset") -> Reader:
    dataset = importlib.import_module(package).WebDataset(job.paths, shardshuffle=False)
    return Reader(deferred(lambda: dataset), tar_members)
