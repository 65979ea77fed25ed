"""The train workload on the same photos in other encodings."""

import io
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from benches.corpora import Corpus, Sample
from benches.job import BATCH
from benches.photo_sizes import LargePhotos
from benches.race import Contender, Race, Target

NOTE = (
    "The train workload. OpenCV and TurboLoader do less work: they resize without antialiasing. "
    "TurboLoader reads only JPEG."
)
TURBO_LOADER = Contender(
    "turboloader", "TurboLoader", "turbo_loader:images", ("turboloader",), max_rounds=5
)


class Reencoded:
    """The photos as Pillow saves them. They keep the name `jpg`: all readers go by content."""

    member = "jpg"
    feature = "image"

    def __init__(self, photos: Corpus, name: str, format: str, options: dict[str, Any]) -> None:
        self._photos, self._format, self._options = photos, format, options
        settings = "-".join(f"{key}-{value}" for key, value in options.items())
        self.cache_key = f"{format}-{settings}-{photos.cache_key}"
        self.description = f"the photos as {name}"

    def samples(self, shard: int) -> Iterator[Sample]:
        from PIL import Image

        for sample in self._photos.samples(shard):
            photo = Image.open(io.BytesIO(sample.data)).convert("RGB")
            photo.save(file := io.BytesIO(), self._format, **self._options)
            yield sample._replace(data=file.getvalue())


class Optimized:
    member = "jpg"
    feature = "image"
    description = "the photos after `optimize_jpeg`"

    def __init__(self, photos: Corpus) -> None:
        import shardline

        self._photos = photos
        self.cache_key = f"optimized-{shardline.__version__}-{photos.cache_key}"

    def samples(self, shard: int) -> Iterator[Sample]:
        import shardline as sl

        samples = list(self._photos.samples(shard))
        with tempfile.TemporaryDirectory() as folder:
            old, new = Path(folder, "old.tar"), Path(folder, "new.tar")
            with sl.TarWriter(old) as writer:
                for sample in samples:
                    writer.write({"__key__": sample.key, "jpg": sample.data})
            sl.transform(old, new, optimize_jpeg=True)
            for sample, optimized in zip(samples, sl.read_tar(new), strict=True):
                yield sample._replace(data=bytes(optimized["jpg"]))


class Portraits(LargePhotos):
    description = f"{LargePhotos.description}, with EXIF orientation 6"

    def __init__(self, photos: Corpus) -> None:
        super().__init__(photos, per_shard=BATCH)
        self.cache_key = f"portraits-{self.cache_key}"

    def samples(self, shard: int) -> Iterator[Sample]:
        from PIL import Image

        exif = Image.Exif()
        exif[0x112] = 6
        segment = b"\xff\xe1" + (len(body := exif.tobytes()) + 2).to_bytes(2) + body
        for sample in super().samples(shard):
            yield sample._replace(data=sample.data[:2] + segment + sample.data[2:])


def races(train: Race, turbo: str) -> dict[str, Race]:
    """`turbo` is the key for shardline with its own JPEG decoder turned off."""
    by_key = {one.key: replace(one, max_rounds=5) for one in train.contenders}
    ours, opencv = by_key["shardline"], by_key["opencv"]
    label = "shardline's libjpeg-turbo path"
    by_key[turbo] = replace(ours, key=turbo, label=label, environment={"SHARDLINE_JPEG": turbo})
    any_format = replace(opencv, label="threads + OpenCV", options={"train": True, "jpeg": False})

    peers = (by_key["dali"], by_key["webdataset"])

    def race(name: str, format: str, least: float, **options: Any) -> Race:
        own = (
            (ours, by_key[turbo], TURBO_LOADER, opencv) if format == "JPEG" else (ours, any_format)
        )
        targets = [Target(least, against=("webdataset",))]
        return replace(
            train,
            title=f"Train on {name}",
            note=NOTE,
            corpus=lambda settings: Reencoded(settings.photos, name, format, options),
            contenders=(*own, *peers),
            targets=(*targets, *[Target(2, against=(turbo,))] * (format == "JPEG")),
        )

    return {
        "baseline-train": replace(
            train,
            title="Train on baseline JPEGs",
            note=NOTE,
            contenders=(ours, TURBO_LOADER, opencv, *peers),
            targets=(),
        ),
        "optimized-train": replace(
            train,
            title="Train on optimized JPEGs",
            note=NOTE,
            corpus=lambda settings: Optimized(settings.photos),
            contenders=(ours, TURBO_LOADER, opencv, *peers),
            targets=(),
        ),
        "portrait-train": replace(
            train,
            title="Train on photos that lie on their side",
            note="The train workload.",
            corpus=lambda settings: Portraits(settings.photos),
            shard_count=lambda _: 1,
            contenders=tuple(
                replace(
                    ours,
                    label=f"`exif_transpose={turns}`",
                    factory="ours:portraits",
                    options={"turns": turns},
                )
                for turns in (True, False)
            ),
            targets=(Target(0.77),),
        ),
        "progressive-train": race(
            "progressive JPEGs of quality 90", "JPEG", 3.5, quality=90, progressive=True
        ),
        "webp-train": race("lossy WebP of quality 85", "WEBP", 1.8, quality=85),
        "png-train": race("PNG", "PNG", 3.6),
    }
