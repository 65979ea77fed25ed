"""Values as other programs save them."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import random
import struct

import numpy as np
import pytest
import shardline as sl
import zstandard
from builders import (
    delimited,
    jpeg,
    npy,
    pillow_decode,
    tar_shard,
    tfrecord_bytes,
    tfrecord_shard,
    write,
)
from written import records, tar_samples

PACKERS = {"gz": gzip.compress, "zst": zstandard.compress, "bz2": bz2.compress, "xz": lzma.compress}
GRID = np.arange(6, dtype="f4").reshape(2, 3)


@pytest.fixture
def one(tmp_path):
    def load(data, field):
        [batch] = sl.Loader(tar_shard(tmp_path / "one.tar", [{field.name: data}]), {"x": field}, 1)
        return batch["x"][0]

    return load


@pytest.mark.parametrize("suffix", PACKERS)
def test_members_that_are_compressed_one_by_one(one, suffix):
    pack = PACKERS[suffix]
    assert one(pack(b'{"a": [4]}'), sl.Json(f"json.{suffix}")) == {"a": [4]}
    assert one(pack(b'{"a": [4]}'), sl.Int(f"json.{suffix}", path="a.0")) == 4
    assert one(pack("é".encode()), sl.Text(f"txt.{suffix}")) == "é"
    assert one(pack(npy(GRID)), sl.Array(f"npy.{suffix}")).tolist() == GRID.tolist()
    assert one(pack(b"\1\2"), sl.Packed(f"raw.{suffix}", "u1", 2)).tolist() == [1, 2]
    assert one(pack(jpeg(8, 9)), sl.Image(f"jpg.{suffix}")).shape == (8, 9, 3)
    packed = pack(b"text")
    assert one(packed, sl.Bytes(f"txt.{suffix}")) == packed
    assert bytes(one(packed, sl.Packed("raw", "u1", len(packed)))) == packed
    with pytest.raises(sl.DataError, match="compression is corrupt or truncated"):
        one(packed[:-5], sl.Text(f"txt.{suffix}"))


def test_a_member_past_the_limit_is_refused(one):
    before = sl.set_limits(decompressed_bytes=1000)
    try:
        assert len(one(gzip.compress(b"a" * 1000), sl.Text("txt.gz"))) == 1000
        with pytest.raises(sl.DataError, match="decompressed_bytes"):
            one(gzip.compress(b"a" * 1001), sl.Text("txt.gz"))
    finally:
        sl.set_limits(**before)


def test_an_outputs_name_says_whether_it_is_compressed(tmp_path):
    path = tar_shard(tmp_path / "a.tar", [{"json.gz": gzip.compress(b"[1]"), "npy": npy(GRID)}])
    fields = {"json": sl.Json("json.gz"), "npy.gz": sl.Array("npy")}
    sl.transform(path, tmp_path / "b.tar", fields)
    [sample] = tar_samples(tmp_path / "b.tar").values()
    assert sample["json"] == b"[1]"
    assert np.load(io.BytesIO(gzip.decompress(sample["npy.gz"]))).tolist() == GRID.tolist()


def test_any_json_that_python_writes(one):
    rng, deep = random.Random(0), "\ud83d"
    for _ in range(500):
        deep = [deep]
    for _ in range(40):
        pieces = ["\ud83d", "\ude00", "😀", "\\", "\\ud83d", "\ufffd", '"', "a"]
        text = "".join(rng.choices(pieces, k=5))
        data = json.dumps(
            {text: 1, "a": text, "b": [text, "x"], "n": 2**70, "c": 3, "d": deep}
        ).encode()
        expected = json.loads(data)
        assert one(data, sl.Json("json")) == expected
        assert one(data, sl.Text("json", path="a")) == expected["a"]
        assert one(data, sl.Text("json", path="b", shape=2)) == expected["b"]
        assert one(data, sl.Int("json", path="c")) == 3
        with pytest.raises(sl.DataError, match="invalid JSON"):
            one(data[:-1], sl.Json("json"))


def safetensors(**arrays):
    header, data = {}, b""
    for name, own in arrays.items():
        span = [len(data), len(data := data + own.tobytes())]
        kind = {"float32": "F32", "int64": "I64"}[own.dtype.name]
        header[name] = {"dtype": kind, "shape": own.shape, "data_offsets": span}
    return struct.pack("<Q", len(text := json.dumps(header).encode())) + text + data


def saved(save):
    return lambda **arrays: save(file := io.BytesIO(), **arrays) or file.getvalue()


@pytest.mark.parametrize("save", [saved(np.savez), saved(np.savez_compressed), safetensors])
def test_files_of_several_arrays(one, save):
    np.testing.assert_array_equal(one(save(x=GRID), sl.Array("a")), GRID, strict=True)
    both = save(**{"layer.0": GRID, "n": np.array(7)})
    np.testing.assert_array_equal(one(both, sl.Array("a", path="layer.0")), GRID, strict=True)
    assert one(both, sl.Int("a", path="n")) == 7
    assert one(both, sl.Int("a", path="other", default=1)) == 1
    with pytest.raises(sl.DataError, match=r"'layer.0', 'n'; choose one with path=$"):
        one(both, sl.Array("a"))
    with pytest.raises(sl.DataError, match="corrupt"):
        one(both[:-30], sl.Array("a", path="n"))


def test_no_pickle_is_loaded(one):
    objects = saved(np.savez)(x=np.array([{}], object))
    with pytest.raises(sl.DataError, match="only numbers and booleans"):
        one(objects, sl.Array("npz"))
    with pytest.raises(sl.DataError, match=r"pickle.*apply=lambda data, rng: pickle.loads"):
        one(pickle.dumps(GRID), sl.Array("pth"))


def test_booleans_in_a_table(tmp_path):
    data = sl.Csv(write(tmp_path / "a.csv", b"n,b\n1,True\n2,FALSE\n3, true\n"))
    assert data.column(sl.Int("b", dtype=bool)).tolist() == [True, False, True]


def test_records_that_are_no_examples(tmp_path):
    photo, message = jpeg(8, 8), delimited(1, delimited(1, b"\x08\x01")) + b"\x18\x01"
    data = sl.Dataset(write(tmp_path / "a", tfrecord_bytes([photo, message])))
    assert data.column(sl.Bytes("__record__")) == [photo, message]
    np.testing.assert_array_equal(data[:1].column(sl.Image("__record__"))[0], pillow_decode(photo))
    for part in data[:1], data[1:]:
        with pytest.raises(sl.DataError, match=r'sl.Bytes\("__record__"\)'):
            part.column(sl.Int("n"))


@pytest.mark.parametrize("start", ["file:", "file://", "file://localhost"])
def test_the_forms_of_a_file_url(tmp_path, start):
    assert len(sl.Dataset(start + str(tar_shard(tmp_path / "a.tar", [{"a": b""}])))) == 1


def test_numbers_come_back_from_a_tar_as_numbers(tmp_path):
    sample = {
        "__key__": b"k",
        "n": 3,
        "ids": [1, -2],
        "f": [1.0, 0.1],
        "text": b"42",
        "cls": [1, 2],
    }
    path = tfrecord_shard(tmp_path / "a.tfrecord", [sample])
    for source, name in [(path, "b.tar"), ("b.tar", "c.tar"), ("c.tar", "d.tfrecord")]:
        sl.transform(tmp_path / source, tmp_path / name)
    assert tar_samples(tmp_path / "c.tar")["k"]["ids"] == b"1 -2"
    sl.transform(path, tmp_path / "e.tfrecord", map=dict)
    assert records(tmp_path / "d.tfrecord") == records(tmp_path / "e.tfrecord")


@pytest.mark.parametrize(
    "row", [b"9", b"9,a,b", b'9,"open', b'9,"a"b', b'9,"' + b"x" * 3000, b"9," + b"x" * 3000]
)
@pytest.mark.parametrize("place", [0, 2, 4])
def test_a_malformed_row_is_skipped_and_its_neighbours_are_not(tmp_path, row, place):
    rows = [b"0,a", b'1,"b,\nc"', b"2,d", b'3,"e"']
    path = write(tmp_path / "a.csv", b"\r\n".join([b"n,t", *rows[:place], row, *rows[place:]]))
    before = sl.set_limits(line_bytes=1000)
    try:
        with pytest.raises(sl.DataError):
            sl.Csv(path)
        with pytest.warns(sl.DataWarning, match=f"line {2 + place + (place > 1)}:") as caught:
            data = sl.Csv(path, on_error="skip")
        assert pickle.loads(pickle.dumps(data)).column(sl.Int("n")).tolist() == [0, 1, 2, 3]
    finally:
        sl.set_limits(**before)
    assert (len(caught), data.column(sl.Text("t"))) == (1, ["a", "b,\nc", "d", "e"])


def test_a_wrong_header_is_no_reason_to_skip_the_rows(tmp_path):
    path = write(tmp_path / "a.csv", b"title\n" + b"1,2\n" * 9)
    with pytest.raises(sl.DataError, match=r"most rows are malformed.*skip="):
        sl.Csv(path, delimiter=",", on_error="skip")


def test_two_stray_quotes_do_not_take_the_rows_between_them(tmp_path):
    path = write(tmp_path / "a.csv", b'a,b,c\n1,"x,3\n' + b"1,2,3\n" * 100 + b'1,2,5"\n')
    with pytest.warns(sl.DataWarning, match="line 2"):
        assert len(sl.Csv(path, on_error="skip")) == 101
    path = write(tmp_path / "b.csv", b"a,b\n" + b'1,2\n3,4\n5","x\n' * 50_000)
    with pytest.raises(sl.DataError, match="too many quotes"):
        sl.Csv(path, on_error="skip")


def test_a_default_hides_neither_a_compressed_name_nor_a_record_of_another_kind(tmp_path):
    packed = tar_shard(tmp_path / "a.tar", [{"cls.gz": gzip.compress(b"1")}])
    tensors = write(tmp_path / "b", tfrecord_bytes([b"\x08\x01\x12\x00\x22\x04" + bytes(4)]))
    for path, words in (packed, "cls.gz"), (tensors, "no tf.train.Example"):
        with pytest.raises((ValueError, sl.DataError), match=words):
            list(sl.Loader(path, {"n": sl.Int("cls", default=0)}, 1))


def test_a_default_stands_for_an_array_that_its_whole_batch_lacks(one):
    assert one(saved(np.savez)(a=GRID), sl.Array("npz", path="b", default=[7])).tolist() == [7]


@pytest.mark.parametrize("field", [sl.Array, sl.Int, sl.Float])
def test_a_path_into_one_array_without_a_name_is_refused(one, field):
    with pytest.raises(sl.DataError, match="no name; leave out path="):
        one(npy(np.array(3)), field("npz", path="b"))


def test_a_uri_as_pathlib_writes_it(tmp_path):
    assert len(sl.Dataset(tar_shard(tmp_path / "a b%.tar", [{"a": b""}]).as_uri())) == 1


def test_a_shard_is_not_told_to_name_its_encoding(tmp_path):
    with pytest.raises(sl.DataError, match="not text but a shard"):
        sl.Lines(tar_shard(tmp_path / "a.tar", [{"a": b""}]))
