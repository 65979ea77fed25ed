"""Ragged, padded and one-hot fields, from Examples, SequenceExamples, text and JSON."""

import itertools
import json

import numpy as np
import pytest
import shardline as sl
import tensorflow as tf
from builders import (
    delimited,
    feature_entry,
    tar_shard,
    tfrecord_bytes,
    tfrecord_shard,
    varint,
    write,
)
from hypothesis import given
from hypothesis import strategies as st

KINDS = {
    sl.Int: ("int64_list", tf.int64, st.integers(-(2**63), 2**63 - 1), -1),
    sl.Float: ("float_list", tf.float32, st.floats(width=32, allow_nan=False), 0.5),
    sl.Bytes: ("bytes_list", tf.string, st.binary(max_size=5), b"?"),
}


def example(kind, values):
    message = tf.train.Example()
    getattr(message.features.feature["x"], KINDS[kind][0]).value.extend(values)
    return message.SerializeToString()


def sequence_example(kind, steps):
    message = tf.train.SequenceExample()
    message.context.feature["id"].int64_list.value.append(len(steps))
    features = message.feature_lists.feature_list["x"].feature
    for step in steps:
        getattr(features.add(), KINDS[kind][0]).value.extend(step)
    return message.SerializeToString()


def column(shard, field, **options):
    [batch] = sl.Loader(shard, {"x": field}, 64, index=False, threads=3, **options)
    return batch["x"]


def of_records(folder, records, field):
    return column(write(folder / "a.tfrecord", tfrecord_bytes(records)), field)


def of_json(folder, values, field):
    samples = [{"json": json.dumps({"x": value}).encode()} for value in values]
    return column(tar_shard(folder / "a.tar", samples), field)


def rows(ragged):
    values, offsets = ragged
    assert (offsets.dtype, offsets[0], offsets[-1]) == (np.int64, 0, len(values))
    values = values if isinstance(values, list) else values.tolist()
    return [values[start:end] for start, end in itertools.pairwise(offsets)]


@pytest.mark.parametrize("kind", KINDS)
@given(draws=st.data())
def test_ragged_and_padded_lists_equal_tensorflows(scratch, kind, draws):
    _, dtype, values, pad = KINDS[kind]
    lists = draws.draw(st.lists(st.lists(values, max_size=6), min_size=1, max_size=9))
    records = [example(kind, one) for one in lists]
    theirs = tf.io.parse_example(records, {"x": tf.io.RaggedFeature(dtype)})["x"]
    assert rows(of_records(scratch, records, kind("x", ragged=True))) == theirs.to_list()
    padded = of_records(scratch, records, kind("x", shape=4, pad=pad))
    assert [list(row) for row in padded] == [(one + [pad] * 4)[:4] for one in lists]


@pytest.mark.parametrize(("kind", "row"), [(sl.Int, []), (sl.Float, [3]), (sl.Bytes, [])])
@given(draws=st.data())
def test_steps_of_a_sequence_example_equal_tensorflows(scratch, kind, row, draws):
    _, dtype, values, pad = KINDS[kind]
    step = st.lists(values, min_size=max([1, *row]), max_size=max([1, *row]))
    sequences = draws.draw(st.lists(st.lists(step, max_size=5), min_size=1, max_size=5))
    records = [sequence_example(kind, steps) for steps in sequences]
    features = {"x": tf.io.FixedLenSequenceFeature(row, dtype)}
    _, dense, lengths = tf.io.parse_sequence_example(records, sequence_features=features)
    theirs = tf.RaggedTensor.from_tensor(dense["x"], lengths["x"])
    assert rows(of_records(scratch, records, kind("x", shape=row, ragged=True))) == theirs.to_list()
    padded = of_records(scratch, records, kind("x", shape=[3, *row], pad=pad))
    filler = [[pad] * row[0] if row else pad] * 3
    expected = [(steps + filler)[:3] for steps in theirs.to_list()]
    assert (padded if kind is sl.Bytes else padded.tolist()) == expected
    assert of_records(scratch, records, sl.Int("id")).tolist() == list(map(len, sequences))


def test_steps_of_several_lengths_are_padded_or_refused_but_never_run_together(tmp_path):
    records = [sequence_example(sl.Int, [[1], [2, 3, 4], []])]
    padded = of_records(tmp_path, records, sl.Int("x", shape=(4, 2), pad=0))
    assert padded.tolist() == [[[1, 0], [2, 3], [0, 0], [0, 0]]]
    ragged = of_records(tmp_path, records, sl.Int("x", shape=2, pad=0, ragged=True))
    assert rows(ragged) == [[[1, 0], [2, 3], [0, 0]]]
    for field in (sl.Int("x", ragged=True), sl.Int("x", shape=4), sl.Int("x", shape=9, pad=0)):
        with pytest.raises(sl.DataError, match="row 1 holds 3 numbers"):
            of_records(tmp_path, records, field)
    with pytest.raises(sl.DataError, match="step 0 holds 2 strings"):
        of_records(
            tmp_path, [sequence_example(sl.Bytes, [[b"a", b"b"]])], sl.Bytes("x", ragged=True)
        )
    with pytest.raises(sl.DataError, match="features are 'id', 'x'"):
        of_records(tmp_path, records, sl.Int("y"))


def test_long_lists_and_lists_that_are_not_packed(tmp_path):
    numbers = [(-3) ** n for n in range(40)] * 5
    unpacked = b"".join(b"\x08" + varint(number) for number in numbers)
    records = [example(sl.Int, numbers), delimited(1, feature_entry("x", delimited(3, unpacked)))]
    assert rows(of_records(tmp_path, records, sl.Int("x", ragged=True))) == [numbers] * 2


@pytest.mark.parametrize(
    ("kind", "number", "packed"),
    [(sl.Int, 3, b"\x01\x80"), (sl.Int, 3, b"\x80" * 10 + b"\x01"), (sl.Float, 2, bytes(5))],
)
def test_a_corrupt_packed_list_is_a_data_error(tmp_path, kind, number, packed):
    record = delimited(1, feature_entry("x", delimited(number, delimited(1, packed))))
    with pytest.raises(sl.DataError, match="not a valid"):
        of_records(tmp_path, [record], kind("x", ragged=True))


def test_a_flat_list_must_make_whole_rows(tmp_path):
    with pytest.raises(sl.DataError, match="whole rows"):
        of_records(tmp_path, [example(sl.Int, [1, 2, 3])], sl.Int("x", ragged=True, shape=2))


def test_boxes_in_json_are_rows(tmp_path):
    boxes = [[[1, 2, 3, 4], [5, 6, 7, 8.5]], [], [[9, 9, 9, 9]]]
    assert rows(of_json(tmp_path, boxes, sl.Float("json", path="x", shape=4, ragged=True))) == boxes
    padded = of_json(tmp_path, boxes, sl.Float("json", path="x", shape=(1, 4), pad=float("nan")))
    np.testing.assert_array_equal(padded, [boxes[0][:1], [[np.nan] * 4], boxes[2]])
    for wrong in ([[1, 2, 3], [4, 5, 6, 7, 8]], [1, 2, 3, 4, 5]):
        with pytest.raises(sl.DataError, match="row"):
            of_json(tmp_path, [wrong], sl.Float("json", path="x", shape=4, ragged=True))


def test_lists_of_text_in_json(tmp_path):
    captions = [["a", "é"], [], "lone", None]
    ragged = of_json(tmp_path, captions, sl.Text("json", path="x", ragged=True, default=["none"]))
    assert rows(ragged) == [["a", "é"], [], ["lone"], ["none"]]
    padded = of_json(tmp_path, captions, sl.Text("json", path="x", shape=1, pad="", default="-"))
    assert padded == [["a"], [""], ["lone"], ["-"]]
    with pytest.raises(sl.DataError, match="2 strings, but its shape needs 3"):
        of_json(tmp_path, captions, sl.Text("json", path="x", shape=3))


def test_decimal_text_is_ragged_and_converted_with_checks(tmp_path):
    shard = tar_shard(tmp_path / "a.tar", [{"ids": b"1 2 3"}, {"ids": b""}, {"ids": b"[300]"}])
    ragged = column(shard, sl.Int("ids", dtype="int16", ragged=True))
    assert (rows(ragged), ragged[0].dtype) == ([[1, 2, 3], [], [300]], np.int16)
    with pytest.raises(sl.DataError, match="300 is out of the range"):
        column(shard, sl.Int("ids", dtype="uint8", ragged=True))


def test_missing_list_needs_a_default(tmp_path):
    shard = tfrecord_shard(tmp_path / "a", [{"x": [1, 2]}, {"y": 1}])
    with pytest.raises(sl.DataError, match="missing"):
        column(shard, sl.Int("x", ragged=True))
    assert rows(column(shard, sl.Int("x", ragged=True, default=[]))) == [[1, 2], []]
    assert rows(column(shard, sl.Int("x", ragged=True, default=[7, 8]))) == [[1, 2], [7, 8]]
    assert rows(column(shard, sl.Int("x", ragged=True, shape=2, default=[]))) == [[[1, 2]], []]
    assert column(shard, sl.Int("x", shape=3, pad=0, default=9)).tolist() == [[1, 2, 0], [9] * 3]


@pytest.mark.filterwarnings("ignore::shardline.DataWarning")
@pytest.mark.parametrize("last", ["short", "pad"])
@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_rows_stay_with_their_samples_when_others_are_bad(tmp_path, on_error, last):
    samples = [{"x": [n] * (1 + n % 4), "n": b"?" if n % 7 == 3 else b"%d" % n} for n in range(50)]
    fields = {"x": sl.Int("x", ragged=True), "n": sl.Int("n"), "text": sl.Text("n", ragged=True)}
    shard = tfrecord_shard(tmp_path / "a", samples)
    for batch in sl.Loader(
        shard, fields, 16, on_error=on_error, last=last, shuffle=True, threads=3
    ):
        assert rows(batch["x"]) == [[n] * (1 + n % 4) for n in batch["n"]]
        assert rows(batch["text"]) == [[str(n)] for n in batch["n"]]


def test_one_hot_equals_tensorflows(tmp_path):
    shard = tfrecord_shard(tmp_path / "a", [{"c": 2, "x": [1, 0]}, {"x": [3]}])
    labels = column(shard, sl.Int("c", one_hot=4, dtype="float32", default=1))
    np.testing.assert_array_equal(labels, tf.one_hot([2, 1], 4), strict=True)
    padded = column(shard, sl.Int("x", one_hot=4, shape=2, pad=-1))
    np.testing.assert_array_equal(padded, tf.one_hot([[1, 0], [3, -1]], 4))
    values, offsets = column(shard, sl.Int("x", one_hot=4, ragged=True))
    assert (values.argmax(1).tolist(), offsets.tolist()) == ([1, 0, 3], [0, 2, 3])
    with pytest.raises(sl.DataError, match="2 is not a class from 0 to 1"):
        column(shard, sl.Int("c", one_hot=2))


def test_column_of_a_dataset_joins_its_batches(tmp_path):
    lists = [[n] * (1 + n % 3) for n in range(4200)]
    data = sl.Dataset(tfrecord_shard(tmp_path / "a", [{"x": one} for one in lists]))
    assert rows(data.column(sl.Int("x", ragged=True))) == lists
    assert rows(data[:0].column(sl.Int("x", ragged=True))) == []


def test_transform_stores_lists(tmp_path):
    shard = tar_shard(tmp_path / "a.tar", [{"json": b'{"a": [1, 2], "b": ["x", "y"]}'}])
    fields = {
        "a": sl.Int("json", path="a", ragged=True),
        "b": sl.Text("json", path="b", ragged=True),
    }
    sl.transform(shard, tmp_path / "b.tfrecord", fields)
    [features] = map(sl.parse_example, sl.read_tfrecord(tmp_path / "b.tfrecord"))
    assert (features["a"].tolist(), features["b"]) == ([1, 2], [b"x", b"y"])


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: sl.Int("x", pad=0), ValueError, "needs shape"),
        (lambda: sl.Int("x", shape=2, pad=0.5), ValueError, "does not fit"),
        (lambda: sl.Int("x", shape=2, pad="0"), TypeError, "number"),
        (lambda: sl.Int("x", shape=0, ragged=True), ValueError, "empty"),
        (lambda: sl.Int("x", one_hot=0), ValueError, "number of classes"),
        (lambda: sl.Int("x", ragged=True, shape=2, default=[1, 2, 3]), ValueError, "shape"),
        (lambda: sl.Bytes("x", pad=b""), ValueError, "needs shape"),
        (lambda: sl.Bytes("x", shape=2, ragged=True), ValueError, "no shape"),
        (lambda: sl.Bytes("x", ragged=True, default=b""), TypeError, "list"),
        (lambda: sl.Text("x", shape=(2, 2)), ValueError, "one length"),
    ],
)
def test_wrong_arguments_are_refused_at_construction(make, error, words):
    with pytest.raises(error, match=words):
        make()


def test_a_default_list_is_padded_and_cut_as_a_stored_one_is(tmp_path):
    shard = tfrecord_shard(tmp_path / "a", [{"other": 1}])
    for default, padded in ([], [0, 0, 0]), ([5], [5, 0, 0]), ([1, 2, 3, 4], [1, 2, 3]):
        assert column(shard, sl.Int("x", shape=3, pad=0, default=default)).tolist() == [padded]
    assert column(shard, sl.Text("x", shape=2, pad="-", default=["a"])) == [["a", "-"]]
    with pytest.raises(ValueError, match="default=7 is no class of 3"):
        sl.Int("x", one_hot=3, default=7)
