"""What Hugging Face's `datasets` writes and caches, beside what it gives itself."""

import io
import pickle

import numpy as np
import pytest
import shardline as sl
from builders import encode, pattern
from PIL import Image

datasets = pytest.importorskip("datasets")

CLASSES = ["cat", "dog", "owl"]


@pytest.fixture(scope="module")
def photos():
    def turned(number):
        (exif := Image.Exif())[0x0112] = 1 + number % 8
        return {"bytes": encode(pattern(24, 40, seed=number), "JPEG", exif=exif), "path": None}

    features = {
        "image": datasets.Image(),
        "label": datasets.ClassLabel(names=CLASSES),
        "grid": datasets.Array2D((2, 3), "int16"),
        "objects": datasets.List({"bbox": datasets.List(datasets.Value("float32"), 4)}),
    }
    columns = {
        "image": [turned(number) for number in range(12)],
        "label": [number % 3 for number in range(12)],
        "grid": np.arange(72).reshape(12, 2, 3).tolist(),
        "objects": [[{"bbox": [number, 1, 2, 3]}] * (number % 3) for number in range(12)],
    }
    return datasets.Dataset.from_dict(columns, datasets.Features(features))


def assert_same(data, theirs):
    assert data.classes == CLASSES
    assert data.column(sl.Int("label")).tolist() == list(theirs["label"])
    assert data.column(sl.Array("grid")).tolist() == list(theirs["grid"])
    boxes = data.column(sl.Float("objects.bbox", shape=4, ragged=True))[0]
    assert boxes.tolist() == [box["bbox"] for row in theirs for box in row["objects"]]
    for ours, row in zip(data.column(sl.Image("image")), theirs, strict=True):
        assert np.array_equal(ours, row["image"])


def test_parquet(photos, tmp_path):
    photos.to_parquet(tmp_path / "a.parquet", batch_size=5)
    assert_same(sl.Dataset(tmp_path / "a.parquet"), photos)


def test_saved_arrow_files(photos, tmp_path):
    photos.save_to_disk(tmp_path, num_shards=2)
    assert_same(sl.Dataset(str(tmp_path / "*.arrow")), photos)


def test_selected_and_shuffled_rows_of_a_mapped_data_set(photos, tmp_path):
    photos.save_to_disk(tmp_path)
    theirs = datasets.load_from_disk(tmp_path).shuffle(seed=1).select([7, 1, 1, 9])
    pickled = pickle.dumps(sl.Arrow(theirs))
    assert len(pickled) < sum(len(row["image"]["bytes"]) for row in photos.data.to_pylist())
    assert_same(pickle.loads(pickled), theirs)
    renamed = theirs.rename_column("label", "animal").remove_columns("grid")
    assert sl.Arrow(renamed).classes == CLASSES


def test_what_would_give_other_values_is_refused(photos):
    with pytest.raises(ValueError, match="has a transform"):
        sl.Arrow(photos.with_transform(lambda batch: batch))
    with pytest.raises(TypeError, match=r"splits \['train'\]"):
        sl.Arrow(datasets.DatasetDict(train=photos))


@pytest.mark.parametrize("name", ["a.tar", "a.tfrecord"])
@pytest.mark.parametrize("codec", ["JPEG", "PNG", "WEBP", "AVIF"])
def test_a_converted_copy_gives_the_same_pixels(tmp_path, name, codec):
    def stored(orientation):
        (exif := Image.Exif())[0x0112] = orientation
        return encode(pattern(24, 40), codec, exif=exif)

    images = [stored(orientation) for orientation in (1, 3, 6)]
    rows = datasets.Dataset.from_dict({"image": images}).cast_column("image", datasets.Image())
    rows.to_parquet(tmp_path / "a.parquet")
    sl.transform(tmp_path / "a.parquet", tmp_path / name, {})
    original, copy = sl.Dataset(tmp_path / "a.parquet"), sl.Dataset(tmp_path / name)
    for field in (sl.Image("image"), sl.Image("image", exif_transpose=False)):
        assert all(map(np.array_equal, copy.column(field), original.column(field)))
    assert copy.column(sl.Image("image"))[2].shape == (40, 24, 3)
    mark = b"\0\0\0\x1bfreeshardline upright 1"
    assert copy.column(sl.Bytes("image")) == [images[0], images[1] + mark, images[2] + mark]
    assert (
        Image.open(io.BytesIO(images[1] + mark)).tobytes()
        == Image.open(io.BytesIO(images[1])).tobytes()
    )
