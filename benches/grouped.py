"""The races over aspect ratio buckets, pairs of images, and clips."""

import io
import itertools
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benches.checks import WrongOutput
from benches.corpora import Corpus, Sample
from benches.job import BUCKET_SIDE, FRAMES, LARGE_BATCH, PAIR_SIZE, SIZE, STORED_FRAMES, Job
from benches.race import Contender, Race, Target


def _jpeg(image: Any) -> bytes:
    image.save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


class Derived:
    """Each photo with a map of its edges, or as frames that pan across it."""

    member = feature = ""

    def __init__(self, photos: Corpus, *, is_clip: bool) -> None:
        self._photos, self._is_clip = photos, is_clip
        self.cache_key = f"{'frames' if is_clip else 'pairs'}-1-{photos.cache_key}"
        what = f"{STORED_FRAMES} frames of 340 x 256" if is_clip else "a JPEG of its edges"
        self.description = f"{photos.description}, each {'as' if is_clip else 'with'} {what}"

    def samples(self, shard: int) -> Iterator[Sample]:
        return itertools.islice(self._photos.samples(shard), 128 if self._is_clip else None)

    def members(self, data: bytes) -> dict[str, bytes]:
        from PIL import Image, ImageFilter

        image = Image.open(io.BytesIO(data)).convert("RGB")
        if not self._is_clip:
            return {"jpg": data, "edges.jpg": _jpeg(image.filter(ImageFilter.FIND_EDGES))}
        wide = image.resize((340 + STORED_FRAMES, 256))
        return {f"{n}.jpg": _jpeg(wide.crop((n, 0, n + 340, 256))) for n in range(STORED_FRAMES)}


def _check(shape: tuple[int, ...] | None, job: Job, items: Iterable[Iterable[Any]]) -> int:
    seen: list[int] = []
    for *columns, labels in items:
        for images in map(np.asarray, columns):
            is_near = 0.8 < np.prod(images.shape[1:]) / (3 * BUCKET_SIDE**2) <= 1
            if images.dtype != np.float32 or not (images.shape[1:] == shape if shape else is_near):
                raise WrongOutput(f"the images are {images.dtype} {images.shape}")
            if not (images.std() > 0.01 and abs(images).max() <= 1):
                raise WrongOutput("the images are blank or not normalized")
        seen += labels.tolist()
    if sorted(seen) != sorted(job.labels):
        raise WrongOutput("the labels are not those that were written")
    return len(seen)


def _race(kind: str, title: str, peer: str, note: str, shape: tuple[int, ...] | None) -> Race:
    needs = ("torchvision", "shardline" if kind == "buckets" else "webdataset")
    return Race(
        title,
        f"Shuffled batches of {LARGE_BATCH}, flipped, as normalized float32 CHW. {note} The peer "
        "has a persistent worker for each core, and works on uint8 tensors from `decode_jpeg`.",
        lambda own: (
            own.photos if kind == "buckets" else Derived(own.photos, is_clip=kind == "clips")
        ),
        lambda settings: settings.cores,
        partial(_check, shape),
        (
            Contender("shardline", "shardline", f"grouped:{kind}", ("shardline",)),
            Contender("torchvision", peer, f"grouped:their_{kind}", needs),
        ),
        (Target(5),),
    )


RACES = {
    "buckets": _race(
        "buckets",
        f"Aspect ratio buckets around {BUCKET_SIDE} x {BUCKET_SIDE}",
        "DataLoader, bucket sampler, torchvision",
        "Both know the images' sizes beforehand, and the peer has the JPEGs in memory.",
        None,
    ),
    "pairs": _race(
        "pairs",
        "Pairs of images under one crop",
        "webdataset, torchvision",
        f"Each pair has a RandomResizedCrop to {PAIR_SIZE}.",
        (3, PAIR_SIZE, PAIR_SIZE),
    ),
    "clips": _race(
        "clips",
        f"Clips of {FRAMES} frames",
        "webdataset, torchvision",
        f"Each clip has a RandomResizedCrop to {SIZE}, and both decode only its frames.",
        (FRAMES, 3, SIZE, SIZE),
    ),
}
