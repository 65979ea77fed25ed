"""Every compression, told by content, from every kind of source."""

import ast
import io
import shlex
import struct
import zlib

import pytest
import shardline as sl
from builders import (
    COMPRESSORS,
    flip_byte,
    keys,
    noise,
    run_code,
    tar_bytes,
    tfrecord_bytes,
    write,
)

PAYLOADS = [b"first", b"", noise(70_000), b"last" * 500]
ARCHIVE = tar_bytes((f"{number}.bin", data) for number, data in enumerate(PAYLOADS))
RECORDS = tfrecord_bytes(PAYLOADS)
SHARDS = {"tar": ARCHIVE, "tfrecord": RECORDS}
ENCODINGS = {"plain": bytes, **COMPRESSORS}

each_format = pytest.mark.parametrize("format", SHARDS)
each_encoding = pytest.mark.parametrize("encoding", ENCODINGS)
each_compression = pytest.mark.parametrize("compression", COMPRESSORS)


def payloads(format, source, **options):
    if format == "tar":
        return [bytes(sample["bin"]) for sample in sl.read_tar(source, **options)]
    return [bytes(record) for record in sl.read_tfrecord(source, **options)]


@each_format
@each_encoding
@pytest.mark.parametrize("io_mode", ["auto", "mmap", "read"])
def test_path_with_a_misleading_suffix(tmp_path, format, encoding, io_mode):
    path = write(tmp_path / "shard.zip", ENCODINGS[encoding](SHARDS[format]))
    assert payloads(format, path, io=io_mode) == PAYLOADS


@each_format
@each_encoding
def test_pipe(tmp_path, format, encoding):
    path = write(tmp_path / "shard", ENCODINGS[encoding](SHARDS[format]))
    assert payloads(format, f"pipe:cat {shlex.quote(str(path))}") == PAYLOADS


@each_format
@each_encoding
def test_file_object(format, encoding):
    assert payloads(format, io.BytesIO(ENCODINGS[encoding](SHARDS[format]))) == PAYLOADS


@each_format
@each_encoding
def test_stdin(format, encoding):
    value = "item['bin']" if format == "tar" else "item"
    code = f"import shardline as sl; print([bytes({value}) for item in sl.read_{format}('-')])"
    output = run_code(code, stdin=ENCODINGS[encoding](SHARDS[format]))
    assert ast.literal_eval(output) == PAYLOADS


@each_format
@pytest.mark.parametrize("compression", ["gzip", "zstd", "bzip2", "xz"])
def test_concatenated_streams_are_read_to_the_end(format, compression):
    compress, shard = COMPRESSORS[compression], SHARDS[format]
    data = compress(shard[:1000]) + compress(shard[1000:])
    assert payloads(format, io.BytesIO(data)) == PAYLOADS


@pytest.mark.parametrize("level", [0, 1, 5, 9])
def test_zlib_header_of_each_level(level):
    assert payloads("tfrecord", io.BytesIO(zlib.compress(RECORDS, level))) == PAYLOADS


def test_zstd_that_opens_with_a_skippable_frame():
    data = struct.pack("<III", 0x184D2A50, 4, 0) + COMPRESSORS["zstd"](ARCHIVE)
    assert payloads("tar", io.BytesIO(data)) == PAYLOADS


@each_format
@each_compression
@pytest.mark.parametrize("missing", [1, 30_000], ids=["trailer", "body"])
def test_cut_stream_is_a_data_error(format, compression, missing):
    data = COMPRESSORS[compression](SHARDS[format])[:-missing]
    with pytest.raises(sl.DataError):
        payloads(format, io.BytesIO(data))


@pytest.mark.parametrize("compression", ["gzip", "zlib", "bzip2", "xz"])
def test_stream_checksum_catches_corruption_that_tar_cannot(compression):
    data = flip_byte(COMPRESSORS[compression](ARCHIVE), 30_000)
    with pytest.raises(sl.DataError):
        payloads("tar", io.BytesIO(data))


@pytest.mark.parametrize("magic", [b"\x1f\x8b", b"\x1f\x8b\x08", b"\x78\x9c", b"\x78\x01"])
def test_record_length_that_looks_like_a_compression_magic(magic):
    record = bytes(int.from_bytes(magic, "little"))
    assert payloads("tfrecord", io.BytesIO(tfrecord_bytes([record]))) == [record]


@pytest.mark.parametrize("key", ["BZh91AY&SY", "x^", "x\x01"])
def test_member_name_that_looks_like_a_compression_magic(key):
    assert keys(sl.read_tar(io.BytesIO(tar_bytes([(f"{key}.txt", b"1")])))) == [key]
