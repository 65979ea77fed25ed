"""Makes verified, shuffled, even train and validation shards of a messy folder, on Ray.

    python examples/prepare.py FOLDER s3://bucket/clean/ --shards 64

The folder has photos, each with a .json of its score beside it, and every node can reach it. Some
may be corrupt, lack their score, or be there twice. Run again after a kill, it does the rest.
"""

import argparse
import hashlib
import subprocess
import sys

import numpy as np
import ray
import shardline as sl
import shardline.ray

PHOTO = "jpg;jpeg;png"


def choose(data: sl.Dataset, min_score: float) -> sl.Dataset:
    """The photos that score well and decode, each once. Each bad one gives a warning."""
    data = data.select(data.column(sl.Float("json", path="score"), on_error="skip") >= min_score)
    # Left out now, so that the transform need not count them first.
    pixels = data.column(sl.Image(PHOTO, size=1, crop=sl.Stretch()), on_error="skip")
    data = data.select(~np.ma.getmaskarray(pixels).any((1, 2, 3)))
    hashes = data.column(sl.Bytes(PHOTO, apply=lambda photo, _: hashlib.sha256(photo).hexdigest()))
    return data.select(np.sort(np.unique(hashes, return_index=True)[1]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("destination", help="a folder or a bucket's prefix")
    parser.add_argument("--shards", type=int, default=8, help="for training")
    parser.add_argument("--min-score", type=float, default=0.5)
    args = parser.parse_args()
    destination = args.destination.rstrip("/") + "/"

    good = choose(sl.Folder(args.folder, by="stem"), args.min_score)
    # A photo keeps its side when more are added.
    train, validation = good.split(0.2, by="key")

    ray.init()
    fields = {"jpg": sl.Image(PHOTO, crop=sl.Resize(256, upscale=False))}
    for name, data, shards in [
        ("train", train, args.shards),
        ("val", validation, args.shards // 4),
    ]:
        done = shardline.ray.transform(
            data,
            f"{destination}{name}-%04d.tar",
            fields,
            shuffle=True,
            shards=shards or 1,
            index=True,
        )
        kept, written = len(done["kept"]), len(done["written"])
        print(f"{name}: {len(data)} samples; {kept} shards kept, {written} written", flush=True)
    return subprocess.call([sys.executable, "-m", "shardline", "verify", "--decode", destination])


if __name__ == "__main__":
    sys.exit(main())
