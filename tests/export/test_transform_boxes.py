"""`transform` stores boxes that fit the images which it stores."""

import numpy as np
import PIL.Image
import pytest
import shardline as sl
from builders import encode
from written import written

STORED = {"path": "objects.*.bbox", "format": "xywh", "labels": "objects.*.id"}
OBJECTS = [{"bbox": [8, 4, 16, 20], "id": 7}, {"bbox": [40, 0, 20, 40], "id": 9}]


@pytest.fixture
def source(tmp_path):
    """Each photo has a tag that would turn it."""
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    photo = encode(PIL.Image.new("RGB", (80, 40)), "JPEG", exif=exif)
    samples = [
        {"__key__": f"{n}", "jpg": photo, "json": {"objects": OBJECTS[:n]}} for n in range(3)
    ]
    return written(sl.TarWriter(tmp_path / "a.tar"), samples).shards


@pytest.mark.parametrize("suffix", ["tar", "tfrecord"])
@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("json", sl.Boxes("json", path="boxes", labels="labels")),
        ("target.json", sl.Boxes("target.json", path="boxes", labels="labels")),
        ("target", sl.Boxes("target.boxes", labels="target.labels")),
    ],
)
def test_boxes_follow_the_image(source, tmp_path, suffix, name, read):
    image, out = sl.Image("jpg", crop=sl.Resize(20)), tmp_path / f"b.{suffix}"
    sl.transform(source, out, {"jpg": image, name: sl.Boxes("json", like="jpg", **STORED)})
    [batch] = sl.Loader(out, {"image": sl.Image("jpg"), "target": read}, 3)
    assert np.shape(batch["image"]) == (3, 20, 40, 3)
    boxes = [[4, 2, 12, 12], [20, 0, 30, 20]]
    for count, target in enumerate(batch["target"]):
        assert target["boxes"].tolist() == boxes[:count]
        assert target["labels"].tolist() == [7, 9][:count]
