"""Corpora of smaller and larger JPEGs, made from the given photos."""

import io
import itertools
import random
from collections.abc import Iterator
from typing import TYPE_CHECKING

from benches.corpora import Corpus, Sample

if TYPE_CHECKING:
    from PIL.Image import Image


class WebImages:
    """The photos as data sets from the web keep them."""

    SIDES = (256, 512)
    QUALITY = 75

    member = "jpg"
    feature = "image"
    description = (
        f"the photos resized to a longer side of {SIDES[0]} to {SIDES[1]} pixels, "
        f"4:2:0 at quality {QUALITY}"
    )

    def __init__(self, photos: Corpus) -> None:
        self._photos = photos
        self.cache_key = f"web-{self.SIDES[0]}-{self.SIDES[1]}-{self.QUALITY}-{photos.cache_key}"

    def samples(self, shard: int) -> Iterator[Sample]:
        rng = random.Random(shard)
        for sample in self._photos.samples(shard):
            photo = _decode(sample.data)
            scale = rng.randint(*self.SIDES) / max(photo.size)
            width, height = (max(1, round(side * scale)) for side in photo.size)
            yield sample._replace(data=_encode(photo.resize((width, height)), self.QUALITY))


class LargePhotos:
    """Mosaics of the photos at their own scale. An enlarged photo would be too easy to decode."""

    WIDTH, HEIGHT = 4000, 3000
    QUALITY = 90
    DISTINCT = 4

    member = "jpg"
    feature = "image"
    description = (
        f"{DISTINCT} mosaics of the photos, {WIDTH} x {HEIGHT} pixels, 4:2:0 at quality {QUALITY}"
    )

    def __init__(self, photos: Corpus, per_shard: int = DISTINCT) -> None:
        self._photos, self._per_shard = photos, per_shard
        settings = (self.WIDTH, self.HEIGHT, self.QUALITY, self.DISTINCT, per_shard)
        self.cache_key = f"large-{'-'.join(map(str, settings))}-{photos.cache_key}"

    def samples(self, shard: int) -> Iterator[Sample]:
        tiles = (_decode(s.data) for n in itertools.count() for s in self._photos.samples(n))
        mosaics = [self._mosaic(tiles) for _ in range(self.DISTINCT)]
        for position in range(shard * self._per_shard, (shard + 1) * self._per_shard):
            yield Sample(f"{position:08d}", mosaics[position % self.DISTINCT], position)

    def _mosaic(self, tiles: "Iterator[Image]") -> bytes:
        from PIL import Image

        mosaic, top = Image.new("RGB", (self.WIDTH, self.HEIGHT)), 0
        while top < self.HEIGHT:
            left, heights = 0, []
            while left < self.WIDTH:
                tile = next(tiles)
                mosaic.paste(tile, (left, top))
                left += tile.width
                heights.append(tile.height)
            top += min(heights)
        return _encode(mosaic, self.QUALITY)


def _decode(data: bytes) -> "Image":
    from PIL import Image

    return Image.open(io.BytesIO(data)).convert("RGB")


def _encode(image: "Image", quality: int) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality, subsampling="4:2:0")
    return buffer.getvalue()
