"""The data sets: each is an endless, repeatable run of samples, cut into shards."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from benches.job import FLOAT_FEATURES, ID_FEATURES, MNIST_PIXELS


class Sample(NamedTuple):
    key: str
    data: bytes
    label: int


class Corpus(Protocol):
    """A source of samples. It must pickle, since another process writes the shards."""

    cache_key: str
    """Names a folder of the cache, and changes whenever the samples would."""
    description: str
    member: str
    """The data's field in a tar; the label's is `cls`. A method `members` may make several."""
    feature: str
    """The data's feature in an Example; the label's is `label`. Empty if the data is an Example."""

    def samples(self, shard: int) -> Iterator[Sample]: ...


class Photos:
    """The JPEG files under a folder, repeated under new keys. A photo's label is its position."""

    PER_SHARD = 256
    MOST = 10_000

    member = "jpg"
    feature = "image"

    def __init__(self, folder: Path) -> None:
        named = sorted(p for p in folder.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
        spread = named[:: len(named) // self.MOST + 1]
        self._paths = [path for path in spread if _is_jpeg(path)]
        if not self._paths:
            raise ValueError(f"no JPEG files under {folder}")
        stats = [(str(p.resolve()), p.stat().st_size, p.stat().st_mtime_ns) for p in self._paths]
        digest = hashlib.sha256(repr((self.PER_SHARD, stats)).encode()).hexdigest()
        mean_kb = sum(size for _, size, _ in stats) / len(stats) / 1000
        self.cache_key = f"photos-{digest[:16]}"
        self.description = f"{len(stats):,} JPEG photos of {mean_kb:,.0f} kB on average, repeated"

    def samples(self, shard: int) -> Iterator[Sample]:
        for position in range(shard * self.PER_SHARD, (shard + 1) * self.PER_SHARD):
            label = position % len(self._paths)
            yield Sample(f"{position:08d}", self._paths[label].read_bytes(), label)


class Digits:
    """Random bytes in the shape of MNIST's training set, which by default fills one shard."""

    description = f"synthetic samples of {MNIST_PIXELS} bytes and a label"
    member = "raw"
    feature = "image_raw"

    def __init__(self, per_shard: int = 60_000) -> None:
        self._per_shard = per_shard
        self.cache_key = f"digits-{per_shard}"

    def samples(self, shard: int) -> Iterator[Sample]:
        rng = np.random.default_rng(shard)
        for position in range(shard * self._per_shard, (shard + 1) * self._per_shard):
            yield Sample(f"{position:08d}", rng.bytes(MNIST_PIXELS), int(rng.integers(10)))


class Interactions:
    """A recommender's Examples. The label counts the values, so that a reader can be checked."""

    PER_SHARD = 25_000
    MAX_VALUES = 10

    description = (
        f"synthetic Examples with {len(ID_FEATURES)} lists of ids below a million and "
        f"{len(FLOAT_FEATURES)} of floats, each of 0 to {MAX_VALUES} values"
    )
    cache_key = f"interactions-{PER_SHARD}"
    member = "example"
    feature = ""

    def samples(self, shard: int) -> Iterator[Sample]:
        import tensorflow as tf

        rng = np.random.default_rng(shard)
        for position in range(shard * self.PER_SHARD, (shard + 1) * self.PER_SHARD):
            example, names = tf.train.Example(), ID_FEATURES + FLOAT_FEATURES
            lengths = rng.integers(self.MAX_VALUES + 1, size=len(names))
            lists = rng.integers(10**6, size=(len(names), self.MAX_VALUES)).tolist()
            for name, length, values in zip(names, lengths, lists, strict=True):
                feature = example.features.feature[name]
                kind = feature.int64_list if name in ID_FEATURES else feature.float_list
                kind.value.extend(values[:length])
            yield Sample(f"{position:08d}", example.SerializeToString(), int(lengths.sum()))


class Purchases:
    """A table's rows. The label is the sum of the counts, so that a reader can be checked."""

    PER_SHARD = 100_000

    description = "synthetic rows of 5 integers, 5 floats and 2 words"
    cache_key = f"purchases-{PER_SHARD}"
    member = feature = "row"

    def samples(self, shard: int) -> Iterator[Sample]:
        rng = np.random.default_rng(shard)
        for position in range(shard * self.PER_SHARD, (shard + 1) * self.PER_SHARD):
            counts, amounts = rng.integers(10_000, size=4).tolist(), rng.normal(0, 100, 5)
            cells = [sum(counts), *counts, *(f"{amount:.4f}" for amount in amounts)]
            row = ",".join([*map(str, cells), f"city {counts[0]}", f"item {counts[1]}"])
            yield Sample(f"{position:08d}", row.encode(), sum(counts))


def _is_jpeg(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(3) == b"\xff\xd8\xff"
