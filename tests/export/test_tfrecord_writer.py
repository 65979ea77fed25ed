"""TFRecordWriter's bytes, against TensorFlow and DALI."""

import io
import math

import numpy as np
import pytest
import shardline as sl
from builders import example_bytes, noise, tfrecord_bytes, write
from hypothesis import given
from hypothesis import strategies as st
from written import by_dali, features, records, written

RECORDS = [noise(size, size) for size in (0, 1, 7, 8, 9, 127, 128, 70_000)]


def file_of(*samples):
    written(sl.TFRecordWriter(buffer := io.BytesIO()), samples)
    return buffer.getvalue()


def by_tensorflow(tf, sample):
    """The deterministic serialization of {name: list of one type}."""
    example = tf.train.Example(features=tf.train.Features())
    for name, values in sample.items():
        feature = example.features.feature[name]
        if values:
            kind = {bytes: "bytes_list", int: "int64_list", float: "float_list"}[type(values[0])]
            getattr(feature, kind).value.extend(values)
    return example.SerializeToString(deterministic=True)


def test_file_is_that_of_tensorflows_writer(tf, tmp_path):
    with tf.io.TFRecordWriter(str(theirs := tmp_path / "theirs")) as writer:
        for record in RECORDS:
            writer.write(record)
    assert file_of(*RECORDS) == theirs.read_bytes()


def test_what_a_reader_gives_can_be_written_again(tmp_path):
    path = write(tmp_path / "a.tfrecord", tfrecord_bytes(RECORDS))
    assert (
        file_of(*sl.read_tfrecord(path)) == file_of(*map(bytearray, RECORDS)) == path.read_bytes()
    )


@pytest.mark.parametrize(("suffix", "kind"), [("", ""), (".gz", "GZIP"), (".zlib", "ZLIB")])
def test_tensorflow_reads_it(tf, tmp_path, suffix, kind):
    samples = [{"image": record, "label": n} for n, record in enumerate(RECORDS)]
    written(sl.TFRecordWriter(path := tmp_path / f"a.tfrecord{suffix}"), samples)
    spec = {
        "image": tf.io.FixedLenFeature([], tf.string),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }
    parsed = [tf.io.parse_single_example(r, spec) for r in tf.data.TFRecordDataset(str(path), kind)]
    assert [{name: value.numpy() for name, value in one.items()} for one in parsed] == samples


@pytest.mark.slow
def test_dali_reads_it(tmp_path):
    samples = [{"bin": noise(125 + n, n), "label": -n, "box": [n, 0.5]} for n in range(6)]
    written(sl.TFRecordWriter(path := tmp_path / "a.tfrecord"), samples)
    sizes = [len(record) + 16 for record in records(path)]
    lines = (b"%d %d\n" % (sum(sizes[:n]), size) for n, size in enumerate(sizes))
    index = write(tmp_path / "a.idx", b"".join(lines))
    reader = """map(fn.readers.tfrecord(path=sys.argv[1], index_path=sys.argv[2], features={
        "bin": tfrecord.FixedLenFeature([], tfrecord.string, ""),
        "label": tfrecord.FixedLenFeature([], tfrecord.int64, 1),
        "box": tfrecord.FixedLenFeature([2], tfrecord.float32, 0.0),
    }).get, ["bin", "label", "box"])"""
    expected = [[list(sample["bin"]), sample["label"], sample["box"]] for sample in samples]
    assert by_dali(reader, 6, path, index) == expected


LISTS = st.one_of(
    st.lists(st.binary(max_size=200), max_size=4),
    st.lists(st.integers(-(2**63), 2**63 - 1), max_size=30),
    st.lists(st.floats(width=32, allow_nan=False), max_size=40),
)


# Protobuf's back ends disagree on whether a name comes before a longer one that starts with it.
@given(st.dictionaries(st.text("abZ_/é", min_size=3, max_size=3), LISTS, max_size=5))
def test_example_is_tensorflows_deterministic_serialization(tf, sample):
    assert records(file_of(sample)) == [by_tensorflow(tf, sample)]


def test_order_of_features_changes_no_byte():
    sample = {"image/width": 1, "image": b"a", "Label": 2, "__key__": "k"}
    assert file_of(sample) == file_of(dict(reversed(sample.items())))
    assert set(sl.parse_example(records(file_of(sample))[0])) == set(sample)


@pytest.mark.parametrize(
    ("value", "values"),
    [
        (b"", [b""]),
        ("é", ["é".encode()]),
        (bytearray(b"ab"), [b"ab"]),
        (memoryview(b"abc")[::2], [b"ac"]),
        (("a", b"b"), [b"a", b"b"]),
        (np.array([["a"], ["é"]]), [b"a", "é".encode()]),
        (np.array([b"a", b"bc"]), [b"a", b"bc"]),
        (np.array([b"a\0", "b"], object), [b"a\0", b"b"]),
        (-1, [-1]),
        (True, [1]),
        (np.bool_(True), [1]),
        (np.uint8(200), [200]),
        ([True, 2], [1, 2]),
        ([[1, 2], [3, 4]], [1, 2, 3, 4]),
        (np.array([1, 255], "u1"), [1, 255]),
        (np.array([True, False]), [1, 0]),
        (np.array([2**63 - 1], "u8"), [2**63 - 1]),
        (np.arange(6, dtype=">i2").reshape(2, 3).T, [0, 3, 1, 4, 2, 5]),
        (np.array(3), [3]),
        (0.1, [0.1]),
        (math.inf, [math.inf]),
        (np.float32(0.5), [0.5]),
        ([1, 2.5], [1.0, 2.5]),
        (np.array([0.5, -2], "f2"), [0.5, -2.0]),
        (np.array([0.1, 0.2, 0.3])[::-2], [0.3, 0.1]),
        ([], []),
        ((), []),
    ],
    ids=lambda value: type(value).__name__,
)
def test_value_becomes_the_list_of_its_kind(tf, value, values):
    assert records(file_of({"a": value})) == [by_tensorflow(tf, {"a": values})]


def test_nan_stays(tf):
    (record,) = records(file_of({"a": math.nan}))
    assert math.isnan(*features(tf, record)["a"])


def test_parsed_example_can_be_written_again(tf):
    record = by_tensorflow(tf, {"a": [b"x", b"y"], "b": [1, -2], "c": [0.25], "d": []})
    assert records(file_of(sl.parse_example(record))) == [record]


@pytest.mark.parametrize(
    "sample",
    [
        *({"a": 1, "b": value} for value in (None, {}, 1j, [1, b"a"], ["a", 1.5], [None])),
        *({"b": value} for value in (2**63, -(2**63) - 1, [1, 2**63], np.array([2**63], "u8"))),
        {"b": np.array([1j])},
        *({"b": value} for value in (1_700_000_001.0, [0.5, 2**24 + 1], np.array([1e39]))),
        {"b": np.ma.array([1, 2], mask=[True, False])},
        {"b": "\ud800"},
        {1: 1},
        None,
        3,
    ],
    ids=ascii,
)
def test_what_no_example_can_hold_is_refused_and_leaves_no_trace(sample):
    with sl.TFRecordWriter(buffer := io.BytesIO()) as writer:
        writer.write(b"before")
        with pytest.raises((TypeError, ValueError)):
            writer.write(sample)
        writer.write(b"after")
    assert writer.samples == 2
    assert records(buffer.getvalue()) == [b"before", b"after"]


def test_float_whose_whole_part_survives_is_rounded_to_float32():
    values = [0.1, 1e-50, 2.0**24, 2.0**40, 123456.789, float("inf")]
    written(sl.TFRecordWriter(buffer := io.BytesIO()), [{"x": values}])
    assert records(buffer.getvalue()) == [example_bytes({"x": values})]
