"""The code before and after, on the migration pages, gives the same data."""

import keras
import numpy as np
import pytest
import shardline as sl
import tensorflow as tf
from builders import jpeg, tar_shard, tfrecord_shard, write
from torchvision.transforms import v2

from .pages import documented


@pytest.fixture(autouse=True)
def _data(tmp_path):
    for part in range(2):
        photos = {n: jpeg(30, 40, seed=n) for n in range(8 * part, 8 * part + 8)}
        samples = [{"jpg": photo, "cls": b"%d" % n} for n, photo in photos.items()]
        tar_shard(tmp_path / f"train-{part}.tar", samples, first=8 * part)
        examples = [
            {"image": photo, "label": n} | ({"ids": [n] * n, "box": [0.5] * 4} if n % 2 else {})
            for n, photo in photos.items()
        ]
        tfrecord_shard(tmp_path / f"{part}.tfrecord", examples)
        (tmp_path / f"flowers/{part}").mkdir(parents=True)
        for n, photo in photos.items():
            write(tmp_path / f"flowers/{part}/{n}.jpg", photo)
    write(tmp_path / "sales.csv", b'id,price,city\n1,2.5,Oslo\n2,,"A\nB"\n3,4,\n')


def pairs(page):
    """For each pair of blocks, the items of the `dataset` that each makes."""
    sides = [{"sl": sl, "tf": tf, "keras": keras, "v2": v2} for _ in range(2)]
    found = []
    while page.left:
        exec(page.take("python"), side := sides[len(found) % 2])
        found.append(list(side["dataset"]))
    return zip(found[::2], found[1::2], strict=True)


def shapes(batches):
    return [[tuple(column.shape) for column in batch] for batch in batches]


def labels(batches, name):
    return sorted(int(label) for batch in batches for label in batch[name])


@pytest.mark.filterwarnings("ignore:.*fork.*", "ignore:This DataLoader")
@pytest.mark.slow
def test_from_webdataset():
    with documented("from-webdataset.md") as page:
        (theirs, ours), (pipeline, loader) = pairs(page)
    assert len(ours) == 16
    assert ours == theirs
    assert shapes(loader) == shapes(pipeline)
    assert labels(loader, 1) == labels(pipeline, 1) == list(range(16))


@pytest.mark.slow
def test_from_tf_data():
    with documented("from-tf-data.md") as page:
        assert "sl.Tfds" in page.left.pop()[1]  # source/test_tfds.py runs it.
        examples, lists, folders, tables = pairs(page)
    assert labels(examples[0], "label") == labels(examples[1], "label") == sorted([*range(16)] * 2)
    theirs, ours = (np.mean([batch["image"] for batch in side], (0, 1)) for side in examples)
    np.testing.assert_allclose(ours, theirs, atol=0.03)
    assert shapes(folders[0]) == shapes(folders[1]) == [[(4, 224, 224, 3), (4,)]] * 3
    for sides in lists, tables:
        theirs, ours = (
            [{name: tf.ragged.stack([x]).to_list() for name, x in batch.items()} for batch in side]
            for side in sides
        )
        assert ours == theirs != []
