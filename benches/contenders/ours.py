"""shardline, with its default settings."""

import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from operator import itemgetter
from typing import Any, Literal

import shardline as sl

from benches.contenders.common import copying, decoding, deferred, evict, single, tar_members
from benches.job import (
    BATCH,
    CSV_BATCH,
    CSV_COLUMNS,
    DINO_BATCH,
    ERASING,
    FLOAT_FEATURES,
    ID_FEATURES,
    LOCAL_SIZE,
    LOCAL_VIEWS,
    MEAN,
    MNIST_BATCH,
    MNIST_EPOCHS,
    MNIST_PIXELS,
    RAGGED_BATCH,
    RESIZE,
    SIZE,
    STD,
    Job,
    Reader,
)


def image_field(
    *, train: bool, scaled: bool = False, turns: bool | None = False, name: str = "jpg"
) -> sl.Image:
    return sl.Image(
        name,
        size=SIZE,
        crop=sl.RandomResizedCrop() if train else sl.CenterCrop(resize=RESIZE),
        hflip=0.5 if train else 0,
        scaled_decode=scaled,
        exif_transpose=turns,
        mean=MEAN,
        std=STD,
        dtype="float32",
        layout="CHW",
    )


def image_loader(job: Job, *, train: bool, scaled: bool = False, **options: Any) -> sl.Loader:
    return sl.Loader(
        job.paths,
        {"image": image_field(train=train, scaled=scaled), "label": sl.Int("cls")},
        batch_size=BATCH,
        threads=job.threads,
        **{"shuffle": train, **options},
    )


def images(job: Job, *, train: bool, scaled: bool = False) -> Reader:
    return _batches(image_loader(job, train=train, scaled=scaled))


def portraits(job: Job, *, turns: bool) -> Reader:
    fields = {"image": image_field(train=True, turns=turns), "label": sl.Int("cls")}
    return _batches(sl.Loader(job.paths, fields, BATCH, threads=job.threads, shuffle=True))


def one_core(job: Job, *, decode_alone: bool = False) -> Reader:
    if sys.platform == "linux":
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    loader = image_loader(job, train=True)
    whole = _batches(loader)
    return replace(whole, clock=lambda: loader.stats()["decode_seconds"]) if decode_alone else whole


def full_decode(job: Job) -> Reader:
    return decoding(job, sl.decode_image)


def training(job: Job, *, shuffle: bool, cold: bool) -> Reader:
    warm = _batches(image_loader(job, train=True, shuffle=shuffle))

    def begin_cold() -> Iterator[Any]:
        evict(job.paths)
        return warm.begin()

    return Reader(begin_cold, warm.unpack) if cold else warm


def mnist(job: Job) -> Reader:
    pixels = sl.Packed(
        "image_raw", "uint8", (MNIST_PIXELS,), dtype="float32", scale=1 / 255, bias=-0.5
    )
    loader = sl.Loader(
        job.paths,
        {"image": pixels, "label": sl.Int("label")},
        batch_size=MNIST_BATCH,
        shuffle=True,
        epochs=MNIST_EPOCHS,
        threads=job.threads,
    )
    return _batches(loader)


def _augmented(size: int, *augment: sl.Augmentation, **options: Any) -> sl.Image:
    return sl.Image(
        "jpg",
        size=size,
        hflip=0.5,
        augment=augment,
        mean=MEAN,
        std=STD,
        dtype="float32",
        layout="CHW",
        **options,
    )


def rand_augment(job: Job) -> Reader:
    augment = sl.RandAugment(), sl.RandomErasing(p=ERASING)
    image = _augmented(SIZE, *augment, crop=sl.RandomResizedCrop())
    fields = {"image": image, "label": sl.Int("cls")}
    return _batches(sl.Loader(job.paths, fields, BATCH, shuffle=True, threads=job.threads))


def dino(job: Job) -> Reader:
    def crop(
        size: int, scale: tuple[float, float], *more: sl.Augmentation, **options: Any
    ) -> sl.Image:
        jitter = sl.ColorJitter(brightness=0.4, contrast=0.4, saturation=0.2, hue=0.1, p=0.8)
        options |= {"crop": sl.RandomResizedCrop(scale=scale), "interpolation": "bicubic"}
        return _augmented(size, jitter, sl.Grayscale(p=0.2), *more, **options)

    fields = {
        "first": crop(SIZE, (0.4, 1), sl.GaussianBlur()),
        "second": crop(SIZE, (0.4, 1), sl.GaussianBlur(p=0.1), sl.Solarize(p=0.2)),
        "local": crop(LOCAL_SIZE, (0.05, 0.4), sl.GaussianBlur(p=0.5), views=LOCAL_VIEWS),
        "label": sl.Int("cls"),
    }
    loader = sl.Loader(job.paths, fields, DINO_BATCH, shuffle=True, threads=job.threads)
    return Reader(deferred(lambda: loader), dict.values)


def ragged(job: Job) -> Reader:
    fields: dict[str, sl.Field] = {"label": sl.Int("label")}
    fields |= {name: sl.Int(name, ragged=True) for name in ID_FEATURES}
    fields |= {name: sl.Float(name, ragged=True) for name in FLOAT_FEATURES}
    loader = sl.Loader(job.paths, fields, RAGGED_BATCH, shuffle=True, threads=job.threads)
    return Reader(deferred(lambda: loader), dict.values)


def tar(job: Job, *, io: Literal["read", "mmap"] = "read") -> Reader:
    return Reader(deferred(lambda: sl.read_tar(job.paths, io=io)), tar_members)


def copied_photos(job: Job, *, io: Literal["read", "mmap"] = "read") -> Reader:
    return copying(tar(job, io=io))


def records(job: Job) -> Reader:
    return Reader(deferred(lambda: sl.read_tfrecord(job.paths)), single)


def table(job: Job) -> Reader:
    kinds = {int: sl.Int, float: sl.Float, str: sl.Text}
    fields = {name: kinds[kind](name) for name, kind in CSV_COLUMNS.items()}

    def load() -> sl.Loader:
        return sl.Loader(sl.Csv(job.paths), fields, CSV_BATCH, shuffle=True, threads=job.threads)

    return Reader(deferred(load), itemgetter(*CSV_COLUMNS))


def _batches(loader: sl.Loader) -> Reader:
    return Reader(deferred(lambda: loader), itemgetter("image", "label"))
