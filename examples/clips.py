"""Clips of 8 frames, from numbered JPEG members, or from mp4 files with PyAV."""

import argparse
import io

import numpy as np
import shardline as sl
from numpy.typing import NDArray


def from_mp4(data: bytes, rng: np.random.Generator) -> NDArray[np.uint8]:
    import av

    try:
        with av.open(io.BytesIO(data), "r") as file:
            frames = list(file.decode(video=0))
    except av.FFmpegError as error:
        raise sl.DataError(str(error)) from None  # A bad sample, which on_error= skips.
    if len(frames) < 15:
        raise sl.DataError(f"it has only {len(frames)} frames")
    chosen = frames[rng.integers(len(frames) - 14) :][:15:2]
    return np.stack([own.to_ndarray(format="rgb24", width=224, height=224) for own in chosen])


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("shards", help="tar shards with 0.jpg, 1.jpg, ... and a cls for each sample")
parser.add_argument("--mp4", action="store_true", help="the samples have an mp4 instead")
args = parser.parse_args()
from_jpegs = sl.Image("*.jpg", size=224, crop=sl.RandomResizedCrop(), frames=8, dilation=2)
fields = {
    "clip": sl.Bytes("mp4", apply=from_mp4) if args.mp4 else from_jpegs,
    "label": sl.Int("cls"),
}

for batch in sl.Loader(args.shards, fields, 16, shuffle=True, on_error="skip"):
    print(batch["clip"].shape)
