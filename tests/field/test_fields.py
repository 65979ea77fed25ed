"""Each field type, from tar members and from Example features."""

import json
import sys

import numpy as np
import pytest
import shardline as sl
from builders import (
    MEAN,
    STD,
    delimited,
    example_bytes,
    feature_entry,
    jpeg,
    level_errors,
    npy,
    pillow_decode,
    png,
    tar_bytes,
    tar_shard,
    tfrecord_bytes,
    tfrecord_shard,
    write,
)
from hypothesis import given
from hypothesis import strategies as st
from loops import new_folder


def only_batch(shard, field):
    (batch,) = sl.Loader(shard, {"value": field}, batch_size=64)
    return batch["value"]


@pytest.fixture(scope="module")
def from_tar(scratch):
    return lambda field, samples: only_batch(tar_shard(scratch / "a.tar", samples), field)


@pytest.fixture(scope="module")
def from_examples(scratch):
    return lambda field, samples: only_batch(
        tfrecord_shard(new_folder(scratch) / "a.tfrecord", samples), field
    )


@pytest.fixture(params=["from_tar", "from_examples"], scope="module")
def load(request):
    """One field's batch from samples of bytes, which both formats can hold."""
    return request.getfixturevalue(request.param)


def each(name, values):
    return [{name: value} for value in values]


def assert_array(actual, expected, dtype):
    np.testing.assert_array_equal(actual, np.array(expected, dtype), strict=True)


# Names and defaults


def test_first_alternative_that_is_present_is_taken(load):
    samples = [{"a": b"1"}, {"b": b"2"}, {"b": b"wrong", "a": b"3"}]
    assert load(sl.Bytes("a;b"), samples) == [b"1", b"2", b"3"]


def test_missing_field_is_a_data_error_that_names_it(load):
    with pytest.raises(sl.DataError, match="caption"):
        load(sl.Text("caption"), [{"caption": b"a"}, {"other": b"b"}])


@pytest.mark.parametrize(
    ("field", "stored", "expected"),
    [
        (sl.Int("x", default=-1), b"5", [5, -1]),
        (sl.Int("x", default=0), b"5", [5, 0]),
        (sl.Int("x", shape=(2,), path="a", default=-1), b'{"a": [1, 2]}', [[1, 2], [-1, -1]]),
        (sl.Float("x", default=0.25), b"1.5", [1.5, 0.25]),
        (sl.Packed("x", "uint8", (2,), default=9), b"\1\2", [[1, 2], [9, 9]]),
        (sl.Array("x", default=np.array([8, 9])), npy(np.array([1, 2])), [[1, 2], [8, 9]]),
        (sl.Text("x", default=""), b"a", ["a", ""]),
        (sl.Bytes("x", default=b"none"), b"a", [b"a", b"none"]),
        (sl.Json("x", default={"a": [1]}), b"2", [2, {"a": [1]}]),
        (sl.Json("x", default=None), b"2", [2, None]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_default_stands_in_for_a_missing_field(load, field, stored, expected):
    values = load(field, [{"x": stored}, {"other": b""}])
    assert (values.tolist() if isinstance(values, np.ndarray) else values) == expected


def test_default_does_not_hide_a_corrupt_value(load):
    with pytest.raises(sl.DataError):
        load(sl.Int("x", default=0), [{"x": b"seven"}])


def test_feature_names_keep_their_case(from_examples):
    assert_array(from_examples(sl.Int("Label"), [{"label": 1, "Label": 2}]), [2], "int64")


def test_fields_equal_tensorflows_parse_of_a_file_that_it_wrote(tmp_path, tf):
    path, rng = str(tmp_path / "a.tfrecord"), np.random.default_rng(0)
    with tf.io.TFRecordWriter(path) as writer:
        for _ in range(30):
            features = {
                "ids": {"int64_list": {"value": rng.integers(-(2**63), 2**63 - 1, 6)}},
                "score": {"float_list": {"value": [rng.normal()]}},
                "blob": {"bytes_list": {"value": [rng.bytes(9)]}},
            }
            writer.write(tf.train.Example(features={"feature": features}).SerializeToString())
    spec = {
        "ids": tf.io.FixedLenFeature((2, 3), tf.int64),
        "score": tf.io.FixedLenFeature((), tf.float32),
        "blob": tf.io.FixedLenFeature((), tf.string),
    }
    theirs = tf.io.parse_example(next(iter(tf.data.TFRecordDataset(path).batch(30))), spec)
    fields = {"ids": sl.Int("ids", shape=(2, 3)), "score": sl.Float("score")}
    (ours,) = sl.Loader(path, fields | {"blob": sl.Bytes("blob")}, batch_size=30)
    assert_array(ours["ids"], theirs["ids"].numpy(), "int64")
    assert_array(ours["score"], theirs["score"].numpy(), "float32")
    assert ours["blob"] == theirs["blob"].numpy().tolist()


def test_record_that_is_no_example_is_a_data_error(tmp_path):
    with pytest.raises(sl.DataError):
        only_batch(write(tmp_path / "a", tfrecord_bytes([b"\xff\xff"])), sl.Int("x", default=0))


# Int and Float

int64s = st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1, max_size=8)


@given(numbers=int64s)
def test_int_from_decimal_text(load, numbers):
    assert_array(load(sl.Int("x"), each("x", [b"%d" % n for n in numbers])), numbers, "int64")


@given(numbers=int64s)
def test_int_from_an_example_list(from_examples, numbers):
    values = from_examples(sl.Int("x", shape=(len(numbers),)), [{"x": numbers}])
    assert_array(values, [numbers], "int64")


@given(numbers=st.lists(st.floats(allow_nan=False), min_size=1, max_size=8))
def test_float_from_decimal_text(from_tar, numbers):
    samples = each("x", [repr(number).encode() for number in numbers])
    assert_array(from_tar(sl.Float("x", dtype="float64"), samples), numbers, "float64")


def test_space_around_a_number_is_ignored(load):
    assert_array(load(sl.Int("x"), each("x", [b"7\n", b" -8\r\n"])), [7, -8], "int64")


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32"])
def test_int_dtype_holds_its_range_and_refuses_more(from_examples, dtype):
    field, limits = sl.Int("x", dtype=dtype), np.iinfo(dtype)
    ends = [limits.min, limits.max]
    assert_array(from_examples(field, each("x", ends)), ends, dtype)
    for number in (limits.min - 1, limits.max + 1):
        with pytest.raises(sl.DataError):
            from_examples(field, [{"x": number}])


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_float_dtype_and_shape(from_examples, dtype):
    values = from_examples(sl.Float("x", shape=(2, 2), dtype=dtype), [{"x": [0.5, 1.0, -2.0, 8.0]}])
    assert_array(values, [[[0.5, 1], [-2, 8]]], dtype)


def test_float_from_an_int_list(from_examples):
    assert_array(from_examples(sl.Float("x"), [{"x": 3}]), [3], "float32")


@pytest.mark.parametrize("text", [b"", b"seven", b"1.5", b"1 2", b"9223372036854775808", b"\xff"])
def test_text_that_is_not_one_int_is_a_data_error(load, text):
    with pytest.raises(sl.DataError):
        load(sl.Int("x"), [{"x": text}])


@pytest.mark.parametrize("values", [[1], [1, 2, 3], [1.5, 2.5]], ids=["few", "many", "floats"])
def test_list_that_is_not_two_ints_is_a_data_error(from_examples, values):
    with pytest.raises(sl.DataError):
        from_examples(sl.Int("x", shape=(2,)), [{"x": values}])


def test_feature_with_no_kind_is_empty_and_not_a_number(tmp_path):
    shard = write(tmp_path / "a", tfrecord_bytes([delimited(1, feature_entry("x", b""))]))
    with pytest.raises(sl.DataError):
        only_batch(shard, sl.Int("x"))


DOCUMENT = b'{"width": 1, "meta": {"note": "\\"width\\": 2", "width": 640, "box": [0.5, 2]}}'


def test_path_leads_into_json(load):
    samples = [{"json": DOCUMENT}]
    assert_array(load(sl.Int("json", path="meta.width"), samples), [640], "int64")
    assert_array(load(sl.Float("json", path="meta.box", shape=(2,)), samples), [[0.5, 2]], "f4")


def test_default_stands_in_for_a_missing_path(load):
    field = sl.Int("json", path="meta.height", default=-1)
    assert_array(load(field, [{"json": DOCUMENT}]), [-1], "int64")


@pytest.mark.parametrize("path", ["meta.height", "meta.note", "meta", "width.more"])
def test_path_that_leads_to_no_number_is_a_data_error(load, path):
    with pytest.raises(sl.DataError):
        load(sl.Int("json", path=path), [{"json": DOCUMENT}])


# Packed


@pytest.mark.parametrize(
    "stored",
    ["uint8", "int8", "uint16", "int16", "int32", "int64", "float16", "float32", "float64"],
)
def test_packed_keeps_the_stored_type(load, stored):
    arrays = (np.arange(-9, 9) * 7).astype(stored).reshape(3, 2, 3)
    samples = each("x", [array.tobytes() for array in arrays])
    assert_array(load(sl.Packed("x", stored, (2, 3)), samples), arrays, stored)


def test_packed_converts_to_dtype(load):
    field = sl.Packed("x", "uint8", (2,), dtype="int64")
    assert_array(load(field, [{"x": b"\x01\xff"}]), [[1, 255]], "int64")


def test_scaled_packed_is_float32(load):
    field = sl.Packed("x", "uint8", (16, 16), scale=1 / 255, bias=-0.5)
    values = load(field, [{"x": bytes(range(256))}])
    assert values.dtype == np.float32
    np.testing.assert_allclose(values, np.arange(256).reshape(1, 16, 16) / 255 - 0.5, atol=1e-7)


@pytest.mark.parametrize("length", [0, 6, 9, 16])
def test_packed_of_another_length_is_a_data_error(load, length):
    with pytest.raises(sl.DataError):
        load(sl.Packed("x", "int16", (4,)), [{"x": bytes(length)}])


# Array


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "uint64", "float16", "float64"])
@pytest.mark.parametrize("shape", [(), (5,), (2, 3, 4), (0, 3)], ids=str)
def test_array_stacks_npy_files(from_tar, dtype, shape):
    arrays = np.random.default_rng(0).integers(0, 4, (3, *shape)).astype(dtype)
    samples = each("npy", [npy(np.asarray(array)) for array in arrays])
    assert_array(from_tar(sl.Array("npy"), samples), arrays, dtype)


MATRIX = np.arange(6, dtype="int32").reshape(2, 3)


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(npy(np.asfortranarray(MATRIX)), id="fortran-order"),
        pytest.param(npy(MATRIX.astype(">i4")), id="big-endian"),
        pytest.param(npy(MATRIX, version=(2, 0)), id="version-2"),
        pytest.param(npy(MATRIX, version=(3, 0)), id="version-3"),
    ],
)
def test_array_has_numpys_values_in_every_npy_variant(load, data):
    assert load(sl.Array("npy"), [{"npy": data}]).tolist() == [MATRIX.tolist()]


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(npy(MATRIX.reshape(3, 2)), id="other-shape"),
        pytest.param(npy(MATRIX.astype("float32")), id="other-dtype"),
        pytest.param(npy(MATRIX)[:-1], id="cut"),
        pytest.param(npy(MATRIX.astype(object)), id="pickled"),
        pytest.param(b"no array", id="not-npy"),
    ],
)
def test_array_that_does_not_fit_its_batch_is_a_data_error(from_tar, data):
    with pytest.raises(sl.DataError) as caught:
        from_tar(sl.Array("npy"), each("npy", [npy(MATRIX), data]))
    assert caught.value.key == "000001"


def test_array_shape_may_change_between_batches(tmp_path):
    arrays = [np.arange(length) for length in (2, 2, 5000, 5000, 1, 1)]
    shard = tar_shard(tmp_path / "a.tar", each("npy", map(npy, arrays)))
    loader = sl.Loader(shard, {"x": sl.Array("npy")}, batch_size=2)
    assert [row.tolist() for batch in loader for row in batch["x"]] == [a.tolist() for a in arrays]


# Text, Json, Bytes and Key


def test_text_is_utf_8_as_stored(load):
    texts = ["", "naïve 猫", " two\nlines\n"]
    assert load(sl.Text("txt"), each("txt", [text.encode() for text in texts])) == texts


def test_text_that_is_not_utf_8_is_a_data_error(load):
    with pytest.raises(sl.DataError):
        load(sl.Text("txt"), [{"txt": b"caf\xe9"}])


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@given(value=json_values, ensure_ascii=st.booleans())
def test_json_equals_the_standard_librarys(from_tar, value, ensure_ascii):
    text = json.dumps(value, ensure_ascii=ensure_ascii).encode()
    # repr tells 1 from 1.0 and True, and makes NaN equal to itself.
    assert repr(from_tar(sl.Json("json"), [{"json": text}])) == repr([json.loads(text)])


@pytest.mark.parametrize(
    "text", [b"", b'{"a": ', b"1 2", b"[" * 100_000], ids=["empty", "cut", "two", "deep"]
)
def test_malformed_json_is_a_data_error(from_tar, text):
    with pytest.raises(sl.DataError) as caught:
        from_tar(sl.Json("json"), [{"json": text}])
    assert caught.value.key == "000000"


def test_bytes_are_bytes_objects(load):
    values = load(sl.Bytes("x"), each("x", [b"", b"\0\xff"]))
    assert (values, set(map(type, values))) == ([b"", b"\0\xff"], {bytes})


@pytest.mark.parametrize("values", [7, [b"a", b"b"]], ids=["number", "two-strings"])
def test_feature_that_is_not_one_string_is_no_bytes(from_examples, values):
    with pytest.raises(sl.DataError):
        from_examples(sl.Bytes("x"), [{"x": values}])


def test_key_of_a_tar_sample(tmp_path):
    shard = write(tmp_path / "a.tar", tar_bytes([("v1.0/猫.seg.png", b""), ("b.txt", b"")]))
    assert only_batch(shard, sl.Key()) == ["v1.0/猫", "b"]


def test_key_of_a_record_is_file_name_and_offset(from_examples):
    second = len(tfrecord_bytes([example_bytes({"x": 1})]))
    assert from_examples(sl.Key(), each("x", [1, 2])) == ["a.tfrecord:0", f"a.tfrecord:{second}"]


# Image


def test_image_equals_decode_images(load):
    buffers = [jpeg(40, 60), png(50, 30), jpeg(45, 45, mode="CMYK")]
    field = sl.Image("jpg", size=20, mean=MEAN, std=STD, dtype="float16", layout="CHW", hflip=1)
    assert_array(load(field, each("jpg", buffers)), sl.decode_images(buffers, field), "float16")


def test_image_without_size_is_a_list_and_the_codec_is_told_by_content(load):
    buffers = [jpeg(10, 20), png(30, 5)]
    images = load(sl.Image("webp"), each("webp", buffers))
    assert isinstance(images, list)
    for image, data in zip(images, buffers, strict=True):
        assert level_errors(image, pillow_decode(data)).max() == 0


@pytest.mark.parametrize("default", [png(8, 8), 128], ids=["encoded", "values"])
def test_image_default(load, default):
    images = load(sl.Image("jpg", size=8, default=default), [{"other": b""}])
    assert (images[0] == (128 if default == 128 else np.asarray(pillow_decode(default)))).all()


def test_two_outputs_of_one_member_draw_their_own_crops(tmp_path):
    shard = tar_shard(tmp_path / "a.tar", each("jpg", [jpeg(90, 90)] * 8))
    field = sl.Image("jpg", size=16, crop=sl.RandomResizedCrop())
    (batch,) = sl.Loader(shard, {"first": field, "second": field}, batch_size=8)
    assert len({image.tobytes() for images in batch.values() for image in images}) == 16


def test_two_outputs_of_one_member_each_equal_that_output_alone(tmp_path):
    shard = tar_shard(tmp_path / "a.tar", each("jpg", [jpeg(70, 150)]))
    fields = {
        "centre": sl.Image("jpg", size=16, crop=sl.CenterCrop(resize=40)),
        "whole": sl.Image("jpg", size=(20, 30), crop=sl.Stretch(), dtype="float32"),
    }
    (batch,) = sl.Loader(shard, fields, batch_size=1)
    for name, field in fields.items():
        np.testing.assert_array_equal(batch[name], only_batch(shard, field))


# Arguments

WRONG_FIELDS = {
    "size-zero": lambda: sl.Image("jpg", size=0),
    "size-negative": lambda: sl.Image("jpg", size=(8, -1)),
    "size-of-three": lambda: sl.Image("jpg", size=(8, 8, 8)),
    "size-fraction": lambda: sl.Image("jpg", size=7.5),
    "size-by-position": lambda: sl.Image("jpg", 8),
    "crop-without-size": lambda: sl.Image("jpg", crop=sl.RandomResizedCrop()),
    "crop-by-name": lambda: sl.Image("jpg", size=8, crop="center"),
    "hflip-above-one": lambda: sl.Image("jpg", hflip=1.5),
    "hflip-nan": lambda: sl.Image("jpg", hflip=float("nan")),
    "interpolation": lambda: sl.Image("jpg", size=8, interpolation="area"),
    "mode": lambda: sl.Image("jpg", mode="BGR"),
    "layout": lambda: sl.Image("jpg", layout="WHC"),
    "image-dtype": lambda: sl.Image("jpg", dtype="int32"),
    "mean-for-uint8": lambda: sl.Image("jpg", mean=MEAN, std=STD),
    "mean-of-two": lambda: sl.Image("jpg", mean=(0, 0), std=(1, 1), dtype="float32"),
    "std-zero": lambda: sl.Image("jpg", mean=MEAN, std=(1, 0, 1), dtype="float32"),
    "scale-reversed": lambda: sl.Image("jpg", size=8, crop=sl.RandomResizedCrop(scale=(1, 0.5))),
    "ratio-zero": lambda: sl.Image("jpg", size=8, crop=sl.RandomResizedCrop(ratio=(0, 1))),
    "resize-zero": lambda: sl.Image("jpg", size=8, crop=sl.CenterCrop(resize=0)),
    "name-not-str": lambda: sl.Bytes(3),
    "int-of-float-dtype": lambda: sl.Int("x", dtype="float32"),
    "float-of-int-dtype": lambda: sl.Float("x", dtype="int64"),
    "negative-shape": lambda: sl.Int("x", shape=(-1,)),
    "default-of-another-type": lambda: sl.Int("x", default="none"),
    "default-out-of-range": lambda: sl.Int("x", dtype="uint8", default=-1),
    "stored-unknown": lambda: sl.Packed("x", "uint7", (1,)),
    "scaled-to-int": lambda: sl.Packed("x", "uint8", (1,), dtype="int32", scale=0.5),
}


@pytest.mark.parametrize("mistake", WRONG_FIELDS)
def test_wrong_argument_is_refused_at_construction(mistake):
    with pytest.raises((TypeError, ValueError)):
        WRONG_FIELDS[mistake]()


@pytest.mark.parametrize(
    ("field", "stored", "cause"),
    [
        (sl.Float("x", dtype="float16"), b"70000", "out of the range"),
        (sl.Int("x", path="a", shape=(2, 3)), b'{"a": [[1, 2], [3, 4], [5, 6]]}', "shape"),
    ],
)
def test_a_value_is_not_bent_to_fit(tmp_path, field, stored, cause):
    with pytest.raises(sl.DataError, match=cause):
        list(sl.Loader(tar_shard(tmp_path / "a.tar", [{"x": stored}]), {"x": field}, 1))


def test_a_default_that_is_no_image_is_refused_at_once():
    with pytest.raises(ValueError, match="default"):
        sl.Image("jpg", size=8, default=b"junk")


def test_torch_dtypes_name_the_same_types(tmp_path, torch):
    fields = {"x": sl.Float("x", dtype=torch.float16)}
    (batch,) = sl.Loader(tar_shard(tmp_path / "a.tar", [{"x": b"1"}]), fields, 1)
    assert batch["x"].dtype == np.float16


def test_bfloat16_is_ml_dtypes_rounding_of_float32(tmp_path):
    ml_dtypes = pytest.importorskip("ml_dtypes")
    shard = tar_shard(tmp_path / "a.tar", [{"jpg": jpeg(20, 30), "bin": b"abc", "txt": b"0.3"}])

    def batch(dtype):
        fields = {
            "image": sl.Image("jpg", size=8, mean=MEAN, std=STD, dtype=dtype),
            "packed": sl.Packed("bin", "uint8", 3, dtype=dtype, scale=0.37),
            "float": sl.Float("txt", dtype=dtype),
        }
        return next(iter(sl.Loader(shard, fields, batch_size=1)))

    narrow = batch("bfloat16")
    for name, wide in batch("float32").items():
        assert narrow[name].dtype == ml_dtypes.bfloat16
        assert narrow[name].tobytes() == wide.astype(ml_dtypes.bfloat16).tobytes()


def test_bfloat16_without_ml_dtypes_names_the_package(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    shard = tar_shard(tmp_path / "a.tar", [{"txt": b"0.3"}])
    with pytest.raises(ValueError, match="ml_dtypes"):
        sl.Loader(shard, {"x": sl.Float("txt", dtype="bfloat16")}, batch_size=1)
