"""Readers of buckets, pairs and clips: shardline, and torchvision in DataLoader workers."""

import io
import math
import random
import tarfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from benches.contenders.common import deferred
from benches.job import (
    BUCKET_SIDE,
    FRAMES,
    LARGE_BATCH,
    PAIR_SIZE,
    SIZE,
    STORED_FRAMES,
    Job,
    Reader,
)

_FLOATS: dict[str, Any] = {"dtype": "float32", "layout": "CHW", "mean": 0.5, "std": 0.5}


def _ours(job: Job, **fields: Any) -> Reader:
    import shardline as sl

    fields["label"] = sl.Int("cls")
    loader = sl.Loader(job.paths, fields, LARGE_BATCH, shuffle=True, threads=job.threads)
    return Reader(deferred(lambda: loader), dict.values)


def buckets(job: Job) -> Reader:
    import shardline as sl

    size = sl.Buckets(pixels=BUCKET_SIDE**2)
    return _ours(job, image=sl.Image("jpg", size=size, crop=sl.RandomCrop(), hflip=0.5, **_FLOATS))


def pairs(job: Job) -> Reader:
    import shardline as sl

    image = sl.Image("jpg", size=PAIR_SIZE, crop=sl.RandomResizedCrop(), hflip=0.5, **_FLOATS)
    return _ours(job, image=image, edges=sl.Image("edges.jpg", like="image", **_FLOATS))


def clips(job: Job) -> Reader:
    import shardline as sl

    crop = sl.RandomResizedCrop()
    return _ours(
        job, clip=sl.Image("*.jpg", size=SIZE, crop=crop, hflip=0.5, frames=FRAMES, **_FLOATS)
    )


def _decoded(data: bytes) -> Any:
    import torch
    from torchvision.io import ImageReadMode, decode_jpeg

    return decode_jpeg(torch.frombuffer(bytearray(data), dtype=torch.uint8), ImageReadMode.RGB)


def _normalized(pixels: Any) -> Any:
    return pixels.float().div_(127.5).sub_(1)


def _in_workers(job: Job, dataset: Any, **options: Any) -> Reader:
    import torch

    torch.set_num_threads(1)
    loader = torch.utils.data.DataLoader(
        dataset,
        num_workers=job.threads,
        persistent_workers=True,
        multiprocessing_context="fork",
        **options,
    )
    return Reader(deferred(lambda: loader))


class _Bucketed:
    """A data set, and as an iterable its batch sampler."""

    def __init__(self, job: Job) -> None:
        import shardline as sl
        from PIL import Image

        sizes, self._labels = sl.Buckets(pixels=BUCKET_SIDE**2).sizes, job.labels
        self._files: list[bytes] = []
        for path in job.paths:
            with tarfile.open(path) as tar:
                files = (tar.extractfile(own) for own in tar if own.name.endswith(".jpg"))
                self._files += (file.read() for file in files if file)
        self._sizes = [
            min(sizes, key=lambda own: abs(math.log(own[1] / own[0] * height / width)))
            for width, height in (Image.open(io.BytesIO(data)).size for data in self._files)
        ]

    def __getitem__(self, index: int) -> tuple[Any, int]:
        from torchvision.transforms.v2 import functional

        pixels, (height, width) = _decoded(self._files[index]), self._sizes[index]
        scale = max(height / pixels.shape[1], width / pixels.shape[2])
        pixels = functional.resize(pixels, [math.ceil(side * scale) for side in pixels.shape[1:]])
        top, left = (
            random.randint(0, pixels.shape[1] - height),
            random.randint(0, pixels.shape[2] - width),
        )
        pixels = pixels[:, top : top + height, left : left + width]
        return _normalized(pixels.flip(2) if random.random() < 0.5 else pixels), self._labels[index]

    def __iter__(self) -> Iterator[list[int]]:
        groups = defaultdict(list)
        for index in random.sample(range(len(self._files)), len(self._files)):
            groups[self._sizes[index]].append(index)
        batches = [
            own[at : at + LARGE_BATCH]
            for own in groups.values()
            for at in range(0, len(own), LARGE_BATCH)
        ]
        return iter(random.sample(batches, len(batches)))


def their_buckets(job: Job) -> Reader:
    return _in_workers(job, data := _Bucketed(job), batch_sampler=data)


def _streamed(job: Job, size: int, decode: Callable[[Any, Any], Any]) -> Reader:
    import webdataset
    from torchvision.transforms import v2

    crop = v2.Compose([v2.RandomResizedCrop(size), v2.RandomHorizontalFlip()])
    dataset = webdataset.WebDataset(job.paths, shardshuffle=False).shuffle(LARGE_BATCH)
    dataset = dataset.map(lambda own: (*map(_normalized, decode(own, crop)), int(own["cls"])))
    return _in_workers(job, dataset, batch_size=LARGE_BATCH)


def their_pairs(job: Job) -> Reader:
    from torchvision.tv_tensors import Image

    def decode(sample: Any, crop: Any) -> Any:
        return crop(*(Image(_decoded(sample[name])) for name in ("jpg", "edges.jpg")))

    return _streamed(job, PAIR_SIZE, decode)


def their_clips(job: Job) -> Reader:
    import torch

    def decode(sample: Any, crop: Any) -> Any:
        first = random.randint(0, STORED_FRAMES - FRAMES)
        return [crop(torch.stack([_decoded(sample[f"{first + n}.jpg"]) for n in range(FRAMES)]))]

    return _streamed(job, SIZE, decode)
