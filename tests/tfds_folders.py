"""Folders in the layout of TFDS, written without it, for tests that change or corrupt them."""

import json

from builders import example_bytes, tfrecord_bytes, write


def feature(kind, **content):
    return {"pythonClassName": "package.Class", kind: content}


def tensor(dtype, *shape, encoding="none"):
    dimensions = [str(-1 if length is None else length) for length in shape]
    return feature("tensor", dtype=dtype, shape={"dimensions": dimensions}, encoding=encoding)


def shard_name(number, count):
    return f"toy-train.tfrecord-{number:05}-of-{count:05}"


def files_of(shards, features):
    """By name. `shards` has a list of examples for each shard of the split `train`."""
    split = {"name": "train", "shardLengths": [str(len(shard)) for shard in shards]}
    info = {"name": "toy", "fileFormat": "tfrecord", "splits": [split]}
    return {
        "dataset_info.json": json.dumps(info).encode(),
        "features.json": json.dumps(feature("featuresDict", features=features)).encode(),
        **{
            shard_name(number, len(shards)): tfrecord_bytes(map(example_bytes, shard))
            for number, shard in enumerate(shards)
        },
    }


def numbered_files():
    """30 samples in three shards, each with its number as `id`."""
    shards = [
        [{"id": [n], "label": [n % 2]} for n in range(first, first + 10)] for first in (0, 10, 20)
    ]
    features = {"id": tensor("int32"), "label": feature("classLabel", numClasses="2")}
    return files_of(shards, features) | {"label.labels.txt": b"even\nodd\n"}


def lay_out(folder, files):
    for name, data in files.items():
        write(folder / name, data)
    return folder
