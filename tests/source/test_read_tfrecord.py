"""`read_tfrecord` against TensorFlow."""

import gc
import io

import pytest
import shardline as sl
from builders import flip_byte, noise, record_header, tar_bytes, tfrecord_bytes, write
from hypothesis import given
from hypothesis import strategies as st

RECORDS = [b"a" * 20, b"b" * 20, b"c" * 20]
THREE = tfrecord_bytes(RECORDS)
FRAME = 12 + 20 + 4


@pytest.fixture(params=["mmap", "read", "stream"], scope="module")
def read(request, scratch):
    """`read_tfrecord` of the given bytes, by each way of getting at them."""

    def read(data, **options):
        if request.param == "stream":
            return sl.read_tfrecord(io.BytesIO(data), **options)
        path = write(scratch / "shard.tfrecord", data)
        return sl.read_tfrecord(path, io=request.param, **options)

    return read


def tensorflow_write(tf, path, records, compression=""):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            writer.write(record)
    return path


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_records_equal_tensorflows_on_a_file_that_it_wrote(tmp_path, tf, compression):
    # The CRC kernels take a different path for each range of lengths.
    records = [noise(size, size) for size in [*range(600), 4095, 65_537, 9_000_001, 3]]
    path = tensorflow_write(tf, tmp_path / "a.tfrecord", records, compression)
    theirs = list(tf.data.TFRecordDataset(str(path), compression).as_numpy_iterator())
    assert [bytes(record) for record in sl.read_tfrecord(path)] == theirs == records


@given(records=st.lists(st.binary(max_size=300), max_size=12))
def test_whatever_tensorflow_writes_is_read_back(read, tf, scratch, records):
    data = tensorflow_write(tf, scratch / "written.tfrecord", records).read_bytes()
    assert [bytes(record) for record in read(data)] == records


def test_empty_file_has_no_records(read):
    assert list(read(b"")) == []


def test_views_are_read_only(read):
    view = next(read(THREE))
    assert isinstance(view, memoryview)
    with pytest.raises(TypeError):
        view[0] = 0


def test_views_outlive_their_reader(read, tf, tmp_path):
    records = [noise(100_000, seed) for seed in range(50)]
    with read(tensorflow_write(tf, tmp_path / "a.tfrecord", records).read_bytes()) as reader:
        views = list(reader)
    del reader
    gc.collect()
    list(read(THREE))
    assert [bytes(view) for view in views] == records


def test_copy_gives_bytes(read):
    record = next(read(THREE, copy=True))
    assert (type(record), record) == (bytes, RECORDS[0])


def test_any_corrupt_byte_is_reported_at_its_record(read):
    for byte in range(len(THREE)):
        good = byte // FRAME
        reader = read(flip_byte(THREE, byte))
        assert [bytes(next(reader)) for _ in range(good)] == RECORDS[:good]
        with pytest.raises(sl.DataError) as caught:
            next(reader)
        assert caught.value.offset == good * FRAME


def test_any_cut_inside_a_record_is_reported_at_that_record(read):
    for length in range(FRAME + 1, 2 * FRAME):
        with pytest.raises(sl.DataError) as caught:
            list(read(THREE[:length]))
        assert caught.value.offset == FRAME


@pytest.mark.parametrize("length", [2**40, 2**63, 2**64 - 16, 2**64 - 1])
def test_huge_length_with_a_valid_crc_is_a_data_error(read, length):
    with pytest.raises(sl.DataError):
        list(read(THREE + record_header(length) + THREE))


@given(data=st.binary(min_size=1, max_size=200))
def test_arbitrary_bytes_are_a_data_error(read, data):
    with pytest.raises(sl.DataError):
        list(read(data))


def test_tar_is_a_data_error(read):
    with pytest.raises(sl.DataError):
        list(read(tar_bytes([("a.txt", b"1")])))


def test_skip_drops_only_the_record_whose_data_is_corrupt(read):
    reader = read(flip_byte(THREE, FRAME + 15), on_error="skip")
    with pytest.warns(sl.DataWarning) as warned:
        assert [bytes(record) for record in reader] == [RECORDS[0], RECORDS[2]]
    assert reader.skipped == len(warned) == 1


def test_skip_goes_on_to_the_next_shard_after_a_corrupt_length(tmp_path):
    corrupt = write(tmp_path / "corrupt.tfrecord", flip_byte(THREE, 2 * FRAME))
    whole = write(tmp_path / "whole.tfrecord", tfrecord_bytes([b"z"]))
    reader = sl.read_tfrecord([corrupt, whole], on_error="skip", copy=True)
    with pytest.warns(sl.DataWarning, match=r"corrupt\.tfrecord"):
        assert list(reader) == [*RECORDS[:2], b"z"]
    assert reader.skipped == 1


@pytest.mark.parametrize("options", [{"io": "direct"}, {"on_error": "ignore"}, {"fields": ["a"]}])
def test_wrong_argument_is_refused_at_construction(options):
    with pytest.raises((TypeError, ValueError)):
        sl.read_tfrecord(io.BytesIO(THREE), **options)


@pytest.mark.parametrize("before", [[], [9000], [9000, 100, 9000]])
def test_mapped_header_may_lie_across_the_end_of_what_was_read_after_a_jump(tmp_path, before):
    for length in [*range(1700, 1730), *range(2270, 2310), *range(3040, 3080), *range(4060, 4100)]:
        records = [bytes(size) for size in [*before, length, 1]]
        with sl.TFRecordWriter(path := tmp_path / f"{length}.tfrecord") as writer:
            for record in records:
                writer.write(record)
        assert list(sl.read_tfrecord(path, io="mmap", copy=True)) == records
