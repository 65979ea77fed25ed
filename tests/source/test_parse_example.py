"""`parse_example` and `parse_sequence_example` against TensorFlow's protobuf messages."""

import contextlib
import struct

import numpy as np
import pytest
import shardline as sl
from builders import delimited, example_bytes, feature_bytes, feature_entry, flip_byte, varint
from hypothesis import given
from hypothesis import strategies as st

KINDS = {np.dtype("int64"): "int64_list", np.dtype("float32"): "float_list"}
RECORD = example_bytes({"label": [1, -2], "score": 0.5, "image": [b"abc", b""]})

feature_specs = st.one_of(
    st.fixed_dictionaries({kind: st.fixed_dictionaries({"value": st.lists(values, max_size=6)})})
    for kind, values in {
        "int64_list": st.integers(-(2**63), 2**63 - 1),
        "float_list": st.floats(width=32, allow_nan=False),
        "bytes_list": st.binary(max_size=200),
    }.items()
)
feature_maps = st.dictionaries(st.text(max_size=12), feature_specs, max_size=6)


def ours(value):
    """The kind and values of a parsed feature."""
    if isinstance(value, list):
        assert all(type(item) is bytes for item in value)
        return "bytes_list", value
    return KINDS[value.dtype], value.tolist()


def theirs(feature):
    kind = feature.WhichOneof("kind")
    return kind, list(getattr(feature, kind).value)


def assert_features_equal(parsed, features):
    assert {name: ours(value) for name, value in parsed.items()} == {
        name: theirs(feature) for name, feature in features.feature.items()
    }


def one_feature(feature):
    return delimited(1, feature_entry("x", feature))


@given(features=feature_maps)
def test_whatever_tensorflow_serializes_is_parsed(tf, features):
    example = tf.train.Example(features={"feature": features})
    assert_features_equal(sl.parse_example(example.SerializeToString()), example.features)


@given(
    context=feature_maps,
    lists=st.dictionaries(st.text(max_size=12), st.lists(feature_specs, max_size=4), max_size=4),
)
def test_whatever_tensorflow_serializes_as_a_sequence_is_parsed(tf, context, lists):
    example = tf.train.SequenceExample(
        context={"feature": context},
        feature_lists={"feature_list": {name: {"feature": steps} for name, steps in lists.items()}},
    )
    parsed_context, parsed_lists = sl.parse_sequence_example(example.SerializeToString())
    assert_features_equal(parsed_context, example.context)
    assert {name: list(map(ours, steps)) for name, steps in parsed_lists.items()} == {
        name: list(map(theirs, steps.feature))
        for name, steps in example.feature_lists.feature_list.items()
    }


UNKNOWN_FIELDS = b"\x48\x01" + b"\x51" + bytes(8) + delimited(11, b"?") + b"\x65" + bytes(4)
UNUSUAL_ENCODINGS = {
    "unpacked-ints": one_feature(delimited(3, b"\x08\x07\x08" + varint(-1))),
    "unpacked-floats": one_feature(delimited(2, struct.pack("<BfBf", 0x0D, 1.5, 0x0D, -2))),
    "packed-and-unpacked": one_feature(delimited(3, delimited(1, b"\x01\x02") + b"\x08\x03")),
    "overlong-varint": one_feature(delimited(3, delimited(1, b"\x81\x80\x00"))),
    "list-in-two-parts": one_feature(feature_bytes(1) + feature_bytes(2)),
    "last-kind-wins": one_feature(feature_bytes(1) + feature_bytes(b"a")),
    "last-duplicate-wins": example_bytes({"x": 1}) + example_bytes({"x": 2}),
    "concatenated-examples": example_bytes({"x": 1}) + example_bytes({"y": 2.0}),
    "value-before-name": delimited(
        1, delimited(1, delimited(2, feature_bytes(1)) + delimited(1, b"x"))
    ),
    "no-name": delimited(1, delimited(1, delimited(2, feature_bytes(1)))),
    "unknown-fields": UNKNOWN_FIELDS + one_feature(UNKNOWN_FIELDS + feature_bytes(1)),
    "no-bytes-at-all": b"",
}


@pytest.mark.parametrize("encoding", UNUSUAL_ENCODINGS)
def test_unusual_encoding_is_read_as_protobuf_reads_it(tf, encoding):
    record = UNUSUAL_ENCODINGS[encoding]
    assert_features_equal(sl.parse_example(record), tf.train.Example.FromString(record).features)


def test_feature_with_no_kind_is_present_and_empty():
    assert len(sl.parse_example(one_feature(b""))["x"]) == 0


def test_name_that_is_not_utf_8_gets_surrogate_escapes():
    assert list(sl.parse_example(delimited(1, delimited(1, delimited(1, b"\xff"))))) == ["\udcff"]


def test_floats_keep_their_bits():
    packed = np.array([np.nan, -0.0, np.inf, 1e-45], "<f4").tobytes()
    assert (
        sl.parse_example(one_feature(delimited(2, delimited(1, packed))))["x"].tobytes() == packed
    )


@pytest.mark.parametrize("wrap", [bytes, bytearray, memoryview])
def test_any_byte_buffer_is_accepted(wrap):
    assert sl.parse_example(wrap(RECORD))["label"].tolist() == [1, -2]


def test_values_do_not_alias_the_record():
    record = bytearray(RECORD)
    features = sl.parse_example(record)
    record[:] = bytes(len(record))
    assert (features["score"].tolist(), features["image"]) == ([0.5], [b"abc", b""])


MALFORMED = {
    "length-past-the-end": b"\x0a\x7f\x00",
    "huge-length": b"\x0a" + varint(2**64 - 1),
    "endless-varint": one_feature(delimited(3, delimited(1, b"\x80" * 11))),
    "cut-varint": one_feature(delimited(3, delimited(1, b"\x80"))),
    "partial-float": one_feature(delimited(2, delimited(1, bytes(5)))),
    "invalid-wire-type": b"\x0f",
    "field-number-zero": b"\x00\x00",
    "deeply-nested-groups": b"\x4b" * 200_000,
}


@pytest.mark.parametrize("parse", [sl.parse_example, sl.parse_sequence_example])
@pytest.mark.parametrize("corruption", MALFORMED)
def test_malformed_record_is_a_data_error(parse, corruption):
    with pytest.raises(sl.DataError):
        parse(MALFORMED[corruption])


def test_every_cut_is_a_data_error():
    for length in range(1, len(RECORD)):
        with pytest.raises(sl.DataError):
            sl.parse_example(RECORD[:length])


@pytest.mark.parametrize("parse", [sl.parse_example, sl.parse_sequence_example])
@given(record=st.binary() | st.builds(flip_byte, st.just(RECORD), st.integers(0, len(RECORD) - 1)))
def test_arbitrary_bytes_raise_nothing_but_a_data_error(parse, record):
    with contextlib.suppress(sl.DataError):
        parse(record)


@pytest.mark.parametrize("parse", [sl.parse_example, sl.parse_sequence_example])
def test_str_is_refused(parse):
    with pytest.raises(TypeError):
        parse("text")
