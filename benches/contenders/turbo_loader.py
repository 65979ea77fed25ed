"""TurboLoader, which decodes only the crop of a JPEG, and here resizes it without antialiasing.

It reads one tar and gives no labels, so the shards are joined first, and labels go by position.
"""

import tarfile
import tempfile
from collections.abc import Iterator
from importlib import import_module
from itertools import count
from typing import Any

import numpy as np

from benches.job import BATCH, SIZE, Job, Reader
from benches.shards import cache_dir

turboloader = import_module("turboloader")


def images(job: Job) -> Reader:
    joined = tempfile.NamedTemporaryFile(dir=cache_dir(), suffix=".tar")  # noqa: SIM115
    with tarfile.open(joined.name, "w", format=tarfile.USTAR_FORMAT) as whole:
        for path in job.paths:
            with tarfile.open(path) as shard:
                for member in shard:
                    whole.addfile(member, shard.extractfile(member))
    loader = turboloader.DataLoader(
        joined.name,
        batch_size=BATCH,
        num_workers=job.threads,
        shuffle=True,
        image_size=SIZE,
        output_format="numpy_chw",
        transform=turboloader.ImageNetNormalize(),
        train_aug=True,
    )
    labels, epochs = np.array(job.labels, np.int64), count()

    def batches(_kept: Any = joined) -> Iterator[tuple[Any, Any]]:
        loader.set_epoch(next(epochs))
        for photos, about in loader:
            yield photos, labels[about["indices"]]

    return Reader(batches)
