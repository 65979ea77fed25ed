"""DALI without a GPU, on its own webdataset reader.

It decodes only the crop, for eval too, and its resize antialiases. Its reader is endless, so a
pass is as many batches as the data holds, each scheduled only once the clock runs. A deeper
prefetch queue is no faster under a consumer that never waits.
"""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

import numpy as np

from benches.job import BATCH, MEAN, RESIZE, SIZE, STD, Job, Reader

# Untyped on purpose: its stubs are partial, and reject its own documented use.
dali = import_module("nvidia.dali")
fn, math, types = dali.fn, import_module("nvidia.dali.math"), dali.types


def images(job: Job, *, train: bool) -> Reader:
    pipeline = dali.Pipeline(
        batch_size=BATCH, num_threads=job.threads, device_id=None, prefetch_queue_depth=1
    )
    with pipeline:
        jpeg, label = fn.readers.webdataset(
            paths=job.paths,
            ext=["jpg", "cls"],
            random_shuffle=train,
            initial_fill=256,
            missing_component_behavior="error",
        )
        if train:
            photo = fn.decoders.image_random_crop(
                jpeg, device="cpu", random_area=[0.08, 1.0], random_aspect_ratio=[3 / 4, 4 / 3]
            )
        else:
            shape = fn.peek_image_shape(jpeg, dtype=types.FLOAT)
            side = math.ceil(math.min(shape[0], shape[1]) * (SIZE / RESIZE))
            photo = fn.decoders.image_crop(jpeg, device="cpu", crop_h=side, crop_w=side)
        photo = fn.resize(photo, size=[SIZE, SIZE], interp_type=types.INTERP_LINEAR)
        photo = fn.crop_mirror_normalize(
            photo,
            mirror=fn.random.coin_flip() if train else 0,
            mean=[255 * mean for mean in MEAN],
            std=[255 * std for std in STD],
            dtype=types.FLOAT,
            output_layout="CHW",
        )
        pipeline.set_outputs(photo, label)
    pipeline.build()

    def batches() -> Iterator[tuple[Any, Any]]:
        for _ in range(job.samples // BATCH):
            pipeline.schedule_run()
            photos, texts = pipeline.share_outputs()
            labels = np.array([int(texts.at(i).tobytes()) for i in range(BATCH)], np.int64)
            yield np.asarray(photos.as_tensor()), labels
            pipeline.release_outputs()

    return Reader(batches)
