"""What sl.transform stores, against NumPy, tarfile and TensorFlow."""

import io
import json
import tarfile

import numpy as np
import PIL.Image
import PIL.JpegImagePlugin
import pytest
import shardline as sl
from builders import (
    TAR,
    TFRECORD,
    example_bytes,
    npy,
    tar_bytes,
    tfrecord_bytes,
    tfrecord_shard,
    write,
)
from transforms import CROP, PHOTO, array, converted, photos, transformed
from written import DECOMPRESSORS, features, members, names_in, records, tar_samples

# Outputs


def test_output_replaces_what_its_field_read_and_all_else_is_kept():
    sample = {"jpg": PHOTO, "png": b"a mask", "cls": b" 7\n", "txt.gz": b"as it is"}
    found = converted(sample, {"npy": sl.Image("jpg;png", size=4)})
    assert array(found.pop("npy")).shape == (4, 4, 3)
    assert found == {"cls": b" 7\n", "png": b"a mask", "txt.gz": b"as it is"}


def test_output_takes_the_place_of_a_member_only_if_that_was_read():
    sample = {"txt": b"new", "cls": b"old"}
    with pytest.raises(ValueError, match=r"'cls' would be stored over.*another name"):
        converted(sample, {"cls": sl.Bytes("txt")})
    swapped = converted(sample, {"cls": sl.Bytes("txt"), "txt": sl.Bytes("cls")})
    assert swapped == {"cls": b"new", "txt": b"old"}


def test_outputs_of_other_fields_in_a_tar():
    sample = {
        "json": b'{"label": 7, "score": 0.1, "caption": "\\u00e9"}',
        "meta": b'{"a": [1]}',
        "raw": bytes([1, 2, 3]),
        "in.npy": npy(np.arange(6, dtype="i2").reshape(2, 3)),
    }
    fields = {
        "cls": sl.Int("json", path="label"),
        "score": sl.Float("json", path="score"),
        "txt": sl.Text("json", path="caption"),
        "absent": sl.Int("none", default=-1),
        "jsn": sl.Json("meta"),
        "copy": sl.Bytes("raw"),
        "key": sl.Key(),
        "numbers": sl.Packed("raw", "uint8", 3, dtype="int32"),
        "cls.npy": sl.Int("json", path="label", dtype="int32"),
        "scaled.npy": sl.Packed("raw", "uint8", 3, scale=0.5),
        "out.npy": sl.Array("in.npy"),
    }
    found = converted(sample, fields)
    assert json.loads(found.pop("jsn")) == {"a": [1]}
    assert np.float32(found.pop("score")) == np.float32(0.1)
    assert found.pop("numbers").split() == [b"1", b"2", b"3"]
    assert found == {
        "json": sample["json"],
        "cls": b"7",
        "txt": "é".encode(),
        "absent": b"-1",
        "copy": sample["raw"],
        "key": b"a",
        "cls.npy": npy(np.array(7, "i4")),
        "scaled.npy": npy(np.array([0.5, 1, 1.5], "f4")),
        "out.npy": sample["in.npy"],
    }


def test_outputs_in_an_example(tf):
    kept = {"label": [3, -4], "box": [0.5], "words": [b"a", b"b"]}
    source = {"image/encoded": PHOTO, "raw": bytes([1, 2]), "text": b"12"} | kept
    fields = {
        "image/encoded": sl.Image("image/encoded", size=8),
        "planes": sl.Image("image/encoded", size=8, layout="CHW"),
        "halves": sl.Packed("raw", "uint8", 2, scale=0.5),
        "number": sl.Int("text"),
    }
    (record,) = records(transformed(tfrecord_bytes([example_bytes(source)]), fields))
    found = features(tf, record)
    image = PIL.Image.open(io.BytesIO(*found.pop("image/encoded")))
    assert (image.format, image.size) == ("JPEG", (8, 8))
    assert array(*found.pop("planes")).shape == (3, 8, 8)
    assert found == kept | {"halves": [0.5, 1.0], "number": [12]}
    assert [type(found[name][0]) for name in ("halves", "number")] == [float, int]


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ({"jpg": sl.Image("jpg", size=8, dtype="float32")}, {}),
        ({"png": sl.Image("jpg", size=8, layout="CHW")}, {}),
        ({"pixels": CROP}, {}),
        ({"x.webp": CROP}, {}),
        ({"npy": CROP, "NPY": CROP}, {}),
        ({"npy": "jpg"}, {}),
        ({"jpg": CROP}, {"quality": 0}),
        ({"jpg": CROP}, {"quality": 101}),
        (None, {"format": "zip"}),
        (None, {"on_error": "replace"}),
        (None, {"threads": 0}),
        (None, {"max_samples": 1}),
    ],
    ids=lambda value: "-".join(value or []),
)
def test_wrong_argument_writes_nothing(tmp_path, fields, options):
    with pytest.raises((TypeError, ValueError)):
        sl.transform(io.BytesIO(photos("a")), tmp_path / "a.tar", fields, **options)
    assert names_in(tmp_path) == []


# Formats

MEMBERS = [
    (f"d.1/{key}.{field}", data)
    for key in ("b", "é" * 80)
    for field, data in [("cls", b"-7"), ("empty", b""), ("id", b"12"), ("seg.png", b"\0\xff")]
]


def test_tar_to_tfrecord_and_back(tf, tmp_path):
    sl.transform(
        write(tmp_path / "a.tar", tar_bytes(MEMBERS, format=tarfile.GNU_FORMAT)),
        path := tmp_path / "a.tfrecord",
    )
    values = {"cls": [-7], "empty": [b""], "id": [b"12"], "seg.png": [b"\0\xff"]}
    assert [features(tf, record.numpy()) for record in tf.data.TFRecordDataset(str(path))] == [
        {"__key__": [f"d.1/{key}".encode()]} | values for key in ("b", "é" * 80)
    ]
    sl.transform(path, tmp_path / "back.tar")
    assert members(tmp_path / "back.tar") == MEMBERS


def test_label_that_is_no_number_survives_the_trip():
    source = tar_bytes([("a.class", b"9" * 30), ("a.cls", b"cat")])
    back = transformed(transformed(source, format="tfrecord"), format="tar")
    assert members(back) == members(source)


def test_tfrecord_to_tar(tmp_path):
    example = {"image/Class": 3, "box": [0.1, -2e30], "ids": [1, 2], "word": [b"a", b"b"]}
    path = tfrecord_shard(tmp_path / "train.tfrecord", [example] * 2)
    shard = write(tmp_path / "a.tar", transformed(path, format="tar"))
    found = tar_samples(shard)
    for offset, (key, sample) in zip([0, path.stat().st_size // 2], found.items(), strict=True):
        assert key.startswith("train")
        assert key.endswith(str(offset))
        assert set(sample) == {"image_class", "box", "ids", "0.word", "1.word"}
        assert [sample[name] for name in ("image_class", "0.word", "1.word")] == [b"3", b"a", b"b"]
    fields = {"box": sl.Float("box", shape=2), "ids": sl.Int("ids", shape=2)}
    (batch,) = sl.Loader(shard, fields, batch_size=2)
    assert batch["box"].tolist() == [np.float32(example["box"]).tolist()] * 2
    assert batch["ids"].tolist() == [[1, 2]] * 2


@pytest.mark.parametrize(
    "example",
    [
        {"__key__": b"../a", "cls": 1},
        {"__key__": b"/a", "cls": 1},
        {"__key__": [b"a", b"b"], "cls": 1},
        {"a/b": 1, "a_b": 2},
    ],
    ids=["parent", "absolute", "two-keys", "one-name-twice"],
)
def test_example_that_would_give_a_harmful_tar_is_a_bad_sample(example):
    with pytest.raises(sl.DataError):
        transformed(tfrecord_bytes([example_bytes(example)]), format="tar")


def test_record_that_is_no_plain_example_can_only_be_copied(tf):
    sequence = tf.train.SequenceExample()
    sequence.context.feature["cls"].int64_list.value.append(1)
    sequence.feature_lists.feature_list["frames"].feature.add().int64_list.value.append(2)
    for record in (b"\xff no protobuf", sequence.SerializeToString()):
        source = tfrecord_bytes([record])
        assert transformed(source) == source
        with pytest.raises(sl.DataError):
            transformed(source, format="tar")
        with pytest.raises(sl.DataError):
            transformed(source, {"label": sl.Int("cls")})


@pytest.mark.parametrize(
    ("source", "name", "options", "read"),
    [
        (TAR, "a.tfrecord.gz", {}, records),
        (TAR, "a.data", {}, members),
        (TAR, "a.data", {"format": "tfrecord"}, records),
        (TFRECORD, "a.tar.xz", {}, members),
        (TFRECORD, "a.data", {}, records),
        (TFRECORD, "a.tfrecord", {"format": "tar"}, members),
    ],
)
def test_format_is_the_argument_then_the_names_then_the_sources(
    tmp_path, source, name, options, read
):
    sl.transform(source.shard(tmp_path, 3), path := tmp_path / name, **options)
    assert len(read(DECOMPRESSORS.get(path.suffix[1:], bytes)(path.read_bytes()))) == 3


@pytest.mark.parametrize("field", [sl.Text("txt"), sl.Json("json"), sl.Key()], ids=repr)
@pytest.mark.parametrize("name", ["npy", "left.JPG"])
def test_text_is_not_stored_under_the_name_of_an_array_or_image(name, field):
    with pytest.raises(ValueError, match="text cannot be stored"):
        converted({"txt": b"a", "json": b"1"}, {name: field})
