"""litdata: the same JPEG bytes in its own chunks, decoded by torchvision in persistent workers.

That is faster than its Pillow images. Batches cross between processes as uint8.
"""

import tempfile
from collections.abc import Iterator
from typing import Any

import litdata
import torch
from litdata.streaming import Cache
from torchvision.io import ImageReadMode, decode_image
from torchvision.transforms import v2

from benches.contenders.common import normalized
from benches.contenders.thread_pool import indexed_photos
from benches.job import BATCH, RESIZE, SIZE, Job, Reader
from benches.shards import cache_dir


def images(job: Job, *, train: bool) -> Reader:
    torch.set_num_threads(1)
    folder = tempfile.TemporaryDirectory(dir=cache_dir())
    chunks = Cache(folder.name, chunk_size=len(job.shards[0].labels))
    for number, (data, label) in enumerate(
        own for path in job.paths for own in indexed_photos(path)
    ):
        chunks[number] = (bytes(data), label)
    chunks.done()
    chunks.merge()
    geometry = v2.Compose(
        [v2.RandomResizedCrop(SIZE), v2.RandomHorizontalFlip()]
        if train
        else [v2.Resize(RESIZE), v2.CenterCrop(SIZE)]
    )

    def decode(sample: tuple[bytes, int]) -> tuple[torch.Tensor, int]:
        data = torch.frombuffer(bytearray(sample[0]), dtype=torch.uint8)
        return geometry(decode_image(data, ImageReadMode.RGB)), sample[1]

    loader = litdata.StreamingDataLoader(
        litdata.StreamingDataset(folder.name, shuffle=train, transform=decode),
        batch_size=BATCH,
        num_workers=job.threads,
        persistent_workers=True,
        multiprocessing_context="fork",
    )

    def batches(_kept: Any = folder) -> Iterator[Any]:
        for pixels, labels in loader:
            yield normalized(pixels), labels.numpy()

    return Reader(batches)
