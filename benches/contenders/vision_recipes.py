"""torchvision's v2 transforms in persistent DataLoader workers, on tensors or on Pillow images.

The JPEGs are views of mapped shards, so no tar is parsed. Batches cross between processes as uint8,
and are normalized and erased after that.
"""

import io
import random
from collections.abc import Callable
from typing import Any

import torch
from PIL import Image, ImageFilter
from torchvision.io import ImageReadMode, decode_jpeg
from torchvision.transforms import InterpolationMode, v2

from benches.contenders.common import deferred, jpegs
from benches.job import (
    BATCH,
    DINO_BATCH,
    ERASING,
    LOCAL_SIZE,
    LOCAL_VIEWS,
    MEAN,
    SIZE,
    STD,
    Job,
    Reader,
)

# The usual 23 takes several times as long, and 9 cuts off little of a sigma of at most 2.
BLUR_KERNEL = 9


def rand_augment(job: Job, *, pillow: bool) -> Reader:
    steps = (
        v2.RandomResizedCrop(SIZE),
        v2.RandomHorizontalFlip(),
        v2.RandAugment(),
        v2.PILToTensor(),
    )
    transform, erase = v2.Compose(steps), v2.RandomErasing(p=ERASING, inplace=True)
    return _reader(job, pillow, BATCH, lambda photo: [transform(photo)], erase)


def dino(job: Job, *, pillow: bool) -> Reader:
    def pillow_blur(photo: Image.Image) -> Image.Image:
        return photo.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2)))

    def crop(size: int, scale: tuple[float, float], blur: float, solarize: float = 0) -> Any:
        steps = [
            v2.RandomResizedCrop(size, scale, interpolation=InterpolationMode.BICUBIC),
            v2.RandomHorizontalFlip(),
            v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
            v2.RandomGrayscale(0.2),
            v2.RandomApply([pillow_blur if pillow else v2.GaussianBlur(BLUR_KERNEL)], blur),
        ]
        steps += [v2.RandomSolarize(128, solarize)] if solarize else []
        return v2.Compose([*steps, v2.PILToTensor()])

    first, second = crop(SIZE, (0.4, 1), 1), crop(SIZE, (0.4, 1), 0.1, 0.2)
    local = crop(LOCAL_SIZE, (0.05, 0.4), 0.5)

    def views(photo: Any) -> list[torch.Tensor]:
        return [
            first(photo),
            second(photo),
            torch.stack([local(photo) for _ in range(LOCAL_VIEWS)]),
        ]

    return _reader(job, pillow, DINO_BATCH, views)


class _Photos(torch.utils.data.Dataset[tuple[Any, ...]]):
    def __init__(self, job: Job, pillow: bool, views: Callable[[Any], list[torch.Tensor]]) -> None:
        self._samples = list(zip(jpegs(job.paths), job.labels, strict=True))
        self._pillow, self._views = pillow, views

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        data, label = self._samples[index]
        if not self._pillow:
            encoded = torch.frombuffer(bytearray(data), dtype=torch.uint8)
            return *self._views(decode_jpeg(encoded, ImageReadMode.RGB)), label
        photo = Image.open(io.BytesIO(data))
        return *self._views(photo if photo.mode == "RGB" else photo.convert("RGB")), label


def _reader(
    job: Job,
    pillow: bool,
    batch_size: int,
    views: Callable[[Any], list[torch.Tensor]],
    erase: Callable[[torch.Tensor], object] | None = None,
) -> Reader:
    torch.set_num_threads(1)
    mean, std = torch.tensor(MEAN).view(3, 1, 1), torch.tensor(STD).view(3, 1, 1)
    scale, bias = 1 / (255 * std), -mean / std

    def finish(batch: list[torch.Tensor]) -> list[Any]:
        images = [view.float().mul_(scale).add_(bias) for view in batch[:-1]]
        if erase:
            for image in images[0]:
                erase(image)
        return [tensor.numpy() for tensor in (*images, batch[-1])]

    loader = torch.utils.data.DataLoader(
        _Photos(job, pillow, views),
        batch_size=batch_size,
        shuffle=True,
        num_workers=job.threads,
        persistent_workers=True,
        multiprocessing_context="fork",
    )
    return Reader(deferred(lambda: map(finish, loader)))
