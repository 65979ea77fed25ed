"""Small inputs and shorthands that the tests of sl.transform share."""

import io
from pathlib import Path

import numpy as np
import shardline as sl
from builders import (
    jpeg,
    tar_bytes,
)
from written import tar_samples

PHOTO = jpeg(90, 120)
CROP = sl.Image("jpg", size=16, crop=sl.RandomResizedCrop(), hflip=0.5)


def transformed(source, fields=None, **options):
    """The shard that a shard becomes. The source is a path or bytes."""
    source = io.BytesIO(source) if isinstance(source, bytes) else source
    sl.transform(source, buffer := io.BytesIO(), fields, **options)
    return buffer.getvalue()


def converted(sample, fields):
    """What one tar sample becomes."""
    source = tar_bytes((f"a.{field}", data) for field, data in sample.items())
    return tar_samples(transformed(source, fields))["a"]


def photos(keys):
    return tar_bytes((f"{key}.jpg", PHOTO) for key in keys)


def array(data):
    return np.load(io.BytesIO(data))


def names(paths):
    return [Path(path).name for path in paths]


def crops(keys, name="npy", **options):
    found = tar_samples(transformed(photos(keys), {name: CROP}, **options))
    return {key: sample[name] for key, sample in found.items()}
