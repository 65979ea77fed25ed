"""Makes sure that a contender's pass gives the output that it is timed for."""

import io
import zlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from benches.contenders.common import jpegs
from benches.job import CSV_COLUMNS, Job


class WrongOutput(Exception):
    """A contender did other work than the workload asks for."""


class Check(Protocol):
    def __call__(self, job: Job, items: Iterable[Iterable[Any]]) -> int:
        """Consume one unpacked pass and return its number of samples, or raise `WrongOutput`."""


@dataclass(frozen=True)
class Batches:
    """Full NumPy batches of float32 images and int64 labels, with each sample once an epoch."""

    shape: tuple[int, ...]
    bounds: tuple[float, float]
    epochs: int = 1
    shuffled: bool = False

    def __call__(self, job: Job, items: Iterable[Iterable[Any]]) -> int:
        seen: list[int] = []
        low, high = np.inf, -np.inf
        for images, labels in items:
            _expect_array("images", images, self.shape, "float32")
            _expect_array("labels", labels, self.shape[:1], "int64")
            low, high = min(low, float(images.min())), max(high, float(images.max()))
            seen += labels.tolist()
        written = job.labels * self.epochs
        _expect("samples", len(seen), len(written))
        if Counter(seen) != Counter(written):
            raise WrongOutput("the labels are not those that were written")
        if self.shuffled and seen == written:
            raise WrongOutput("the samples are not shuffled")
        least, most = self.bounds
        if low < least - 0.01 or high > most + 0.01 or high - low < (most - least) / 2:
            raise WrongOutput(f"values span {low:.3g} to {high:.3g}, not {least:.3g} to {most:.3g}")
        return len(seen)


@dataclass(frozen=True)
class Views:
    """Batches of labels, and of one float32 array for each of `shapes`."""

    shapes: tuple[tuple[int, ...], ...]

    def __call__(self, job: Job, items: Iterable[Iterable[Any]]) -> int:
        seen: list[int] = []
        for *views, labels in items:
            for view, shape in zip(views, self.shapes, strict=True):
                _expect_array("views", view, shape, "float32")
                _expect("views that vary", bool(view.std() > 0.3), True)
            seen += labels.tolist()
        _expect("labels", sorted(seen) == sorted(job.labels), True)
        return len(seen)


@dataclass(frozen=True)
class RaggedCounts:
    """Batches of labels and of each feature's (values, offsets), whose counts make the labels."""

    def __call__(self, job: Job, items: Iterable[Iterable[Any]]) -> int:
        seen: list[int] = []
        for labels, *features in items:
            _expect("values", [len(v) for v, _ in features], [ends[-1] for _, ends in features])
            counts = np.sum([np.diff(offsets) for _, offsets in features], axis=0)
            _expect("counts that equal the labels", np.array_equal(counts, labels), True)
            seen += labels.tolist()
        _expect("labels", sorted(seen) == sorted(job.labels), True)
        return len(seen)


@dataclass(frozen=True)
class Columns:
    """Shuffled batches of a table's columns, whose counts add up to the labels."""

    def __call__(self, job: Job, items: Iterable[Iterable[Any]]) -> int:
        seen: list[int] = []
        for labels, *columns in items:
            _expect("rows", [len(one) for one in columns], [len(labels)] * (len(CSV_COLUMNS) - 1))
            _expect("counts that make the labels", np.array_equal(sum(columns[:4]), labels), True)
            seen += labels.tolist()
        _expect("shuffled labels", sorted(seen) == sorted(job.labels) and seen != job.labels, True)
        return len(seen)


@dataclass(frozen=True)
class Payloads:
    """The very bytes of every tar member or record."""

    def __call__(self, job: Job, items: Iterable[Iterable[Any]]) -> int:
        checksums = [zlib.crc32(payload) for payloads in items for payload in payloads]
        _expect("payloads", len(checksums), sum(shard.payloads for shard in job.shards))
        _expect("checksum", sum(checksums), sum(shard.checksum for shard in job.shards))
        return job.samples


@dataclass(frozen=True)
class Decoded:
    """Each JPEG as a whole RGB array. The first few must have Pillow's pixels."""

    compared: int

    def __call__(self, job: Job, items: Iterable[Iterable[Any]]) -> int:
        from PIL import Image

        for number, (data, [pixels]) in enumerate(zip(jpegs(job.paths), items, strict=True)):
            photo = Image.open(io.BytesIO(data))
            _expect_array("pixels", pixels, (photo.height, photo.width, 3), "uint8")
            # Decoders convert CMYK each in their own way.
            if number < self.compared and photo.mode != "CMYK":
                expected = np.asarray(photo.convert("RGB"))
                _expect("Pillow's pixels", np.array_equal(pixels, expected), True)
        return job.samples


def _expect_array(name: str, array: object, shape: tuple[int, ...], dtype: str) -> None:
    if not isinstance(array, np.ndarray):
        raise WrongOutput(f"{name}: got {type(array).__name__}, expected a NumPy array")
    _expect(f"shape of {name}", array.shape, shape)
    _expect(f"dtype of {name}", array.dtype.name, dtype)
    _expect(f"{name} in C order", array.flags.c_contiguous, True)


def _expect(what: str, got: object, expected: object) -> None:
    if got != expected:
        raise WrongOutput(f"{what}: got {got}, expected {expected}")
