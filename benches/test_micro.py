"""Times shardline's own hot calls, on generated data: `pytest benches/test_micro.py`."""

import io
from collections import deque
from collections.abc import Callable
from typing import Literal

import numpy as np
import pytest
import shardline as sl
from PIL import Image
from pytest_benchmark.fixture import BenchmarkFixture

from benches.contenders import ours
from benches.corpora import Digits
from benches.job import BATCH, SIZE, Job
from benches.shards import Format, shards


def encoded(format: str, **options: int) -> bytes:
    """Smooth shapes under noise, which cost about as many bits as a photo of this size."""
    rng = np.random.default_rng(0)
    coarse = Image.fromarray(rng.integers(32, 224, (12, 16, 3), np.uint8))
    pixels = np.asarray(coarse.resize((500, 375))) + rng.normal(0, 12, (375, 500, 1))
    file = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, format, **options)
    return file.getvalue()


def digits(format: Format) -> Job:
    return Job(shards(Digits(), format, 1), threads=1)


@pytest.fixture(scope="module")
def jpeg() -> bytes:
    return encoded("JPEG", quality=92, subsampling=0)


@pytest.mark.parametrize("io_mode", ["mmap", "read"])
@pytest.mark.parametrize(
    ("read", "format"), [(sl.read_tar, "tar"), (sl.read_tfrecord, "tfrecord")], ids=["tar", "tfr"]
)
def test_read(benchmark: BenchmarkFixture, read: Callable, format: Format, io_mode: str) -> None:
    job = digits(format)
    assert benchmark(lambda: sum(1 for _ in read(job.paths, io=io_mode))) == job.samples


def test_parse_example(benchmark: BenchmarkFixture) -> None:
    record = next(iter(sl.read_tfrecord(digits("tfrecord").paths, copy=True)))
    assert set(benchmark(sl.parse_example, record)) == {"image_raw", "label"}


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_decode_image(benchmark: BenchmarkFixture, jpeg: bytes, format: str) -> None:
    data = jpeg if format == "JPEG" else encoded(format)
    assert benchmark(sl.decode_image, data).shape == (375, 500, 3)


@pytest.mark.parametrize("work", ["train", "eval"])
def test_decode_images(
    benchmark: BenchmarkFixture, jpeg: bytes, work: Literal["train", "eval"]
) -> None:
    out = np.zeros((BATCH, 3, SIZE, SIZE), np.float32)
    field = ours.image_field(train=work == "train")
    benchmark(sl.decode_images, [jpeg] * BATCH, field, out=out, threads=1)
    assert out.any(axis=(1, 2, 3)).all()


def test_loader_on_small_records(benchmark: BenchmarkFixture) -> None:
    reader = ours.mnist(digits("tfrecord"))
    benchmark(lambda: deque(reader.begin(), maxlen=0))
