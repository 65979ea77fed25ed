"""SPDL's pipeline: FFmpeg decodes each whole photo, and crops, resizes and flips it on threads.

It needs FFmpeg's libraries. Its fastest filter does not antialias. The tars are mapped and
indexed beforehand.
"""

import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import spdl.io
import torch
from spdl.pipeline import PipelineBuilder

from benches.contenders.common import normalized
from benches.contenders.thread_pool import crop_box, indexed_photos
from benches.job import BATCH, SIZE, Job, Reader


def images(job: Job, *, train: bool) -> Reader:
    torch.set_num_threads(1)
    samples = [own for path in job.paths for own in indexed_photos(path)]

    def decode(sample: tuple[memoryview, int]) -> tuple[Any, int]:
        packets = spdl.io.demux_image(np.frombuffer(sample[0], np.uint8))
        rows, columns = crop_box(packets.height, packets.width, train=train)
        sides = f"{columns.stop - columns.start}:{rows.stop - rows.start}"
        steps = [
            f"crop={sides}:{columns.start}:{rows.start}",
            f"scale={SIZE}:{SIZE}:flags=fast_bilinear",
        ]
        steps += ["hflip"] * (train and random.random() < 0.5) + ["format=rgb24"]
        return spdl.io.decode_packets(packets, filter_desc=",".join(steps)), sample[1]

    def collate(decoded: list[tuple[Any, int]]) -> tuple[Any, Any]:
        frames, labels = zip(*decoded, strict=True)
        pixels = spdl.io.to_torch(spdl.io.convert_frames(list(frames)))
        return normalized(pixels.permute(0, 3, 1, 2).contiguous()), np.array(labels)

    def batches() -> Iterator[Any]:
        if train:
            random.shuffle(samples)
        stages = PipelineBuilder().add_source(samples).pipe(decode, concurrency=2 * job.threads)
        stages = stages.aggregate(BATCH).pipe(collate).add_sink(2)
        pipeline = stages.build(num_threads=job.threads + 1)
        with pipeline.auto_stop():
            yield from pipeline

    return Reader(batches)
