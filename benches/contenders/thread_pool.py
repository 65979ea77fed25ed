"""A do-it-yourself loader: threads over mapped, pre-indexed tars, writing into reused batches."""

import math
import random
import tarfile
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from benches.contenders.common import mapped
from benches.job import BATCH, RESIZE, SIZE, Job, Reader

IN_FLIGHT = 2
SAMPLES_PER_TASK = 4

Images = NDArray[np.float32]
Batch = tuple[Images, NDArray[np.int64]]
Fill = Callable[[memoryview, Images], None]
"""Turns one JPEG into one CHW slot of a batch."""


def reader(job: Job, fill: Fill, *, shuffle: bool) -> Reader:
    samples = [sample for path in job.paths for sample in indexed_photos(path)]
    pool = ThreadPoolExecutor(job.threads)
    buffers = [np.zeros((BATCH, 3, SIZE, SIZE), np.float32) for _ in range(IN_FLIGHT + 1)]
    per_task = max(1, min(SAMPLES_PER_TASK, BATCH // job.threads))

    def work(chosen: list[tuple[memoryview, int]], slots: Images) -> None:
        for (data, _), slot in zip(chosen, slots, strict=True):
            fill(data, slot)

    def batches() -> Iterator[Batch]:
        if shuffle:
            random.shuffle(samples)
        pending: deque[tuple[list[Future[None]], Batch]] = deque()
        for step, start in enumerate(range(0, len(samples), BATCH)):
            chosen, images = samples[start : start + BATCH], buffers[step % len(buffers)]
            parts = [slice(at, at + per_task) for at in range(0, BATCH, per_task)]
            tasks = [pool.submit(work, chosen[part], images[part]) for part in parts]
            pending.append((tasks, (images, np.array([label for _, label in chosen], np.int64))))
            if len(pending) > IN_FLIGHT:
                yield _finish(*pending.popleft())
        while pending:
            yield _finish(*pending.popleft())

    return Reader(batches)


def crop_box(height: int, width: int, *, train: bool) -> tuple[slice, slice]:
    """The rows and columns to resize: torchvision's random box, or what the centre crop keeps."""
    if not train:
        side = max(1, round(min(height, width) * SIZE / RESIZE))
        return _centred(side, height), _centred(side, width)
    for _ in range(10):
        area = height * width * random.uniform(0.08, 1)
        ratio = math.exp(random.uniform(math.log(3 / 4), math.log(4 / 3)))
        rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if 0 < rows <= height and 0 < columns <= width:
            top, left = random.randint(0, height - rows), random.randint(0, width - columns)
            return slice(top, top + rows), slice(left, left + columns)
    rows, columns = min(height, round(width * 4 / 3)), min(width, round(height * 4 / 3))
    return _centred(rows, height), _centred(columns, width)


def _centred(part: int, whole: int) -> slice:
    start = (whole - part) // 2
    return slice(start, start + part)


def indexed_photos(path: str) -> Iterator[tuple[memoryview, int]]:
    view = mapped(path, writable=True)  # torch.frombuffer warns of read-only memory.
    with tarfile.open(path) as archive:
        members = {m.name: view[m.offset_data : m.offset_data + m.size] for m in archive}
    for name, data in members.items():
        if name.endswith(".jpg"):
            yield data, int(members[f"{name.removesuffix('jpg')}cls"])


def _finish(tasks: list[Future[None]], batch: Batch) -> Batch:
    for task in tasks:
        task.result()
    return batch
