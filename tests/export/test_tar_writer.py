"""TarWriter's bytes, against tarfile, GNU tar, webdataset and DALI."""

import gzip
import io
import json
import pickle
import subprocess
import sys
import tarfile

import cbor2
import msgpack
import numpy as np
import PIL.Image
import pytest
import shardline as sl
from builders import contents, encode, files_in, noise, npy, pattern, run_code
from written import by_dali, members, tar_samples, written

SIZES = [0, 1, 511, 512, 513, 1024, 300_000]
KEYS = [
    "a",
    "folder.v1/b",
    "é 猫",
    "x" * 96,
    "x" * 97,
    "d" * 150 + "/" + "y" * 90,
    "z/" * 200 + "z",
]
SAMPLES = [
    {"__key__": key, "bin": noise(size, size), "cls": b"%d" % size, "seg.png": b"mask"}
    for key, size in zip(KEYS, SIZES, strict=True)
]
MEMBERS = [
    (f"{sample['__key__']}.{field}", sample[field])
    for sample in SAMPLES
    for field in ("bin", "cls", "seg.png")
]
PICTURE = pattern(20, 30)
PIXELS = np.asarray(PICTURE)


def archive_of(*samples):
    written(sl.TarWriter(buffer := io.BytesIO()), samples)
    return buffer.getvalue()


def stored(field, value):
    ((name, data),) = members(archive_of({"__key__": "a", field: value}))
    assert name == f"a.{field.lower()}"
    return data


def headers(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        return archive.getmembers()


@pytest.fixture
def shard(tmp_path):
    written(sl.TarWriter(path := tmp_path / "a.tar"), SAMPLES)
    return path


# Readers


def test_tarfile_reads_it(shard):
    assert members(shard) == MEMBERS


def test_shardline_reads_it(shard):
    assert contents(sl.read_tar(shard)) == contents(sl.Dataset(shard)) == SAMPLES


def test_gnu_tar_extracts_it(shard, tmp_path):
    (folder := tmp_path / "extracted").mkdir()
    done = subprocess.run(["tar", "-xf", shard, "-C", folder], capture_output=True, check=True)
    found = {str(path.relative_to(folder)): path.read_bytes() for path in files_in(folder)}
    assert found == dict(MEMBERS)
    assert done.stderr == b""


@pytest.mark.parametrize("name", ["a.tar", "a.tgz"])
def test_webdataset_reads_it(tmp_path, wds, name):
    written(sl.TarWriter(path := tmp_path / name), SAMPLES)
    assert contents(wds.WebDataset(str(path), shardshuffle=False)) == SAMPLES


@pytest.mark.slow
def test_dali_reads_it(tmp_path):
    samples = [{"__key__": f"train/{n}", "bin": noise(509 + n, n), "cls": n} for n in range(6)]
    written(sl.TarWriter(path := tmp_path / "a.tar"), samples)
    reader = "fn.readers.webdataset(paths=sys.argv[1], ext=['bin', 'cls'])"
    expected = [[list(sample["bin"]), list(b"%d" % sample["cls"])] for sample in samples]
    assert by_dali(reader, 6, path) == expected


# Headers


def test_headers_hold_no_time_or_owner():
    for member in headers(archive_of(*SAMPLES)):
        assert (member.mtime, member.uid, member.gid) == (0, 0, 0)
        assert (member.uname, member.gname, member.type) == ("", "", tarfile.REGTYPE)
        assert member.mode in (0o444, 0o644)
        assert set(member.pax_headers) <= {"path"}


@pytest.mark.parametrize(
    "key",
    [
        *("x" * length for length in (1, 95, 96, 97, 500)),
        *("é" * length for length in (1, 48, 49)),
        *(f"{'d' * folder}/{'x' * last}" for folder in (1, 154, 155, 156) for last in (96, 97)),
        "d/" * 100 + "x",
        "d/" * 130 + "x",
    ],
    ids=lambda key: "+".join(str(len(part.encode())) for part in key.split("/", 1)),
)
def test_pax_is_used_only_where_tarfile_cannot_do_with_ustar(key):
    try:
        fits = bool(tarfile.TarInfo(f"{key}.cls").tobuf(tarfile.USTAR_FORMAT))
    except ValueError:
        fits = False
    (member,) = headers(data := archive_of({"__key__": key, "cls": 1}))
    assert member.name == f"{key}.cls"
    assert data[257:265] == tarfile.POSIX_MAGIC
    assert data[156:157] == (tarfile.REGTYPE if fits else tarfile.XHDTYPE)


def test_pax_records_state_their_length_where_it_gains_a_digit():
    samples = [{"__key__": "x" * length, "cls": b"1"} for length in range(980, 995)]
    assert list(tar_samples(archive_of(*samples))) == [sample["__key__"] for sample in samples]


@pytest.mark.skipif(sys.platform != "linux", reason="relies on Linux's limit on private memory")
def test_value_too_large_for_memory_does_not_end_the_process():
    # The zeros are never touched, and the limit makes a copy of them fail instead of swap.
    code = """
        import mmap, resource
        import shardline as sl

        resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
        zeros = mmap.mmap(-1, 2**33, flags=mmap.MAP_PRIVATE, prot=mmap.PROT_READ)
        for Writer in (sl.TarWriter, sl.TFRecordWriter):
            try:
                with Writer("pipe:true") as writer:
                    writer.write({"__key__": "a", "bin": memoryview(zeros)})
            except (MemoryError, ValueError, sl.WriteError):
                print("raised")
    """
    assert run_code(code).split() == ["raised"] * 2


def test_order_of_fields_changes_no_byte():
    backwards = [dict(reversed(sample.items())) for sample in SAMPLES]
    assert archive_of(*backwards) == archive_of(*SAMPLES)


def test_fields_are_put_in_lower_case_before_they_are_sorted():
    sample = {"__key__": "A", "TXT": "t", "cls": 1, "__url__": "u", "__other__": object()}
    assert members(archive_of(sample)) == [("A.cls", b"1"), ("A.txt", b"t")]


def test_what_a_reader_gives_can_be_written_again(shard):
    assert archive_of(*sl.read_tar(shard)) == shard.read_bytes()


# Values

AS_WEBDATASET = [
    ("anything", b"\0\xff"),
    ("txt", "é猫"),
    ("json", "not dumped again"),
    ("npy", b"not an array"),
    *((field, -12) for field in ("cls", "cls2", "class", "count", "index", "inx", "id")),
    ("cls", np.int64(7)),
    ("cls", 2**70),
    ("left.cls", 3),
    ("CLS", 3),
    ("json", {"b": [1, 2.5, None], "a": "é"}),
    ("jsn", [True]),
    ("json", 3),
    ("json", None),
    ("npy", np.arange(12, dtype=">i2").reshape(3, 4)),
    ("npy", np.arange(12.0).reshape(3, 4).T),
    ("npy", np.arange(12, dtype="u1")[::2]),
    ("npy", np.array(1.5, "f2")),
    ("npy", np.zeros((0, 3))),
    ("npy", np.zeros(2, [("a", "i4"), ("b", "U3")])),
    *((field, {"a": [1, b"b"]}) for field in ("mp", "msg", "msgpack")),
    *((field, PIXELS) for field in ("jpg", "jpeg", "png", "ppm", "tif", "tiff")),
    ("jpg", PICTURE),
    ("png", PIXELS[..., 0]),
    ("png", PIXELS / 255),
    ("png", np.linspace(0, 1, 600, dtype="f4").reshape(20, 30)),
]


@pytest.mark.parametrize(
    ("field", "value"), AS_WEBDATASET, ids=[f"{f}-{type(v).__name__}" for f, v in AS_WEBDATASET]
)
def test_value_is_encoded_as_by_webdataset(wds, field, value):
    with wds.TarWriter(buffer := io.BytesIO()) as writer:
        writer.write({"__key__": "a", field: value})
    ((_, expected),) = members(buffer.getvalue())
    assert stored(field, value) == expected


@pytest.mark.parametrize(
    "value",
    [bytearray(b"ace\0"), memoryview(b"abcde\0\0")[::2], memoryview(np.array([0x656361], "<i4"))],
    ids=["bytearray", "strided", "wide"],
)
def test_buffer_is_stored_as_its_bytes(value):
    assert stored("bin", value) == b"ace\0"


def test_buffer_may_be_used_again_after_the_write():
    value = bytearray(b"1")
    with sl.TarWriter(buffer := io.BytesIO()) as writer:
        writer.write({"__key__": "a", "cls": value})
        value[:] = b"22"
    assert members(buffer.getvalue()) == [("a.cls", b"1")]


@pytest.mark.parametrize(
    ("field", "mode", "codec"), [("webp", "RGB", "WEBP"), ("pgm", "L", "PPM"), ("pbm", "1", "PPM")]
)
def test_other_images_are_encoded_by_pillow(field, mode, codec):
    image = PICTURE.convert(mode)
    found = PIL.Image.open(io.BytesIO(stored(field, image)))
    assert (found.format, found.mode, found.size) == (codec, mode, image.size)
    assert np.abs(np.asarray(found, float) - np.asarray(image)).mean() < (
        12 if mode == "RGB" else 1e-9
    )


def test_image_with_one_channel_is_grey():
    assert stored("png", PIXELS[..., :1]) == encode(PICTURE.getchannel(0), "PNG")


def test_npz_holds_its_arrays_and_no_time():
    arrays = {"b": np.arange(3), "file": np.eye(2, dtype="f4")}
    with np.load(io.BytesIO(stored("npz", arrays))) as found:
        assert {name: npy(found[name]) for name in found} == {n: npy(a) for n, a in arrays.items()}
        assert {entry.date_time for entry in found.zip.infolist()} == {(1980, 1, 1, 0, 0, 0)}


def test_cbor():
    assert cbor2.loads(stored("cbor", {"a": [1, b"b"]})) == {"a": [1, b"b"]}


@pytest.mark.parametrize(
    ("field", "value", "plain"),
    [
        ("json.gz", {"a": 1}, json.dumps({"a": 1}).encode()),
        ("npy.gz", PIXELS, npy(PIXELS)),
        ("mp.gz", [1], msgpack.packb([1])),
        ("cls.gz", 3, b"3"),
        ("txt.gz", "é", "é".encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_value_under_gz_is_compressed_without_a_time(field, value, plain):
    data = stored(field, value)
    assert gzip.decompress(data) == plain
    assert data[4:8] == bytes(4)


def test_compressed_bytes_under_gz_are_not_compressed_again():
    assert stored("txt.gz", packed := gzip.compress(b"text")) == packed


@pytest.mark.parametrize("field", ["pyd", "pickle", "pth"])
def test_pickle_of_the_users_own_is_stored(field):
    assert stored(field, pickle.dumps([1])) == pickle.dumps([1])


# Refusals


def assert_is_refused(sample, error):
    """And leaves no trace."""
    before, after = {"__key__": "before", "cls": 1}, {"__key__": "a", "cls": 2}
    with sl.TarWriter(buffer := io.BytesIO()) as writer:
        writer.write(before)
        with pytest.raises(error):
            writer.write(sample)
        writer.write(after)
    assert writer.samples == 2
    assert buffer.getvalue() == archive_of(before, after)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *((field, {"a": 1}) for field in ("pyd", "pickle", "pth", "pyd.gz", "unknown")),
        ("bin", 3),
        ("bin", None),
        ("bin", np.arange(3)),
        ("txt", ["a"]),
        ("cls", 1.5),
        ("cls", [1]),
        ("json", {1, 2}),
        ("npz", np.arange(3)),
        ("jpg", 3),
    ],
    ids=repr,
)
def test_value_with_no_encoding_is_a_type_error(field, value):
    assert_is_refused({"__key__": "a", "aaa": b"fine", field: value}, TypeError)


@pytest.mark.parametrize(
    "fields",
    [
        {"npy": np.array([{}], object)},
        {"npz": {"a": np.array([{}], object)}},
        {"npy": np.ma.array([1, 2], mask=[True, False])},
        {"npz": {"a": np.ma.array([1, 2], mask=[True, False])}},
        {"png": PIXELS.astype("f4")},
        {"png": np.zeros((2, 2, 7), "u1")},
        {"txt": "\ud800"},
        {"cls": 1, "CLS": 2},
        {"a/b": b""},
        {"a\0": b""},
        {3: b""},
        {},
    ],
    ids=[
        *("objects", "objects-in-npz", "masked", "masked-in-npz"),
        *("floats-to-255", "seven-channels", "surrogate"),
        *("field-twice", "slash", "nul", "number", "no-field"),
    ],
)
def test_fields_that_would_not_read_back_are_refused(fields):
    assert_is_refused({"__key__": "a"} | fields, (TypeError, ValueError))


@pytest.mark.parametrize(
    "key",
    [
        *("a.b", "d/a.b", ".a", "d/.a", "../a", "d/../a", "/a", "", "d/", "a\0b", "__meta__/a"),
        "before",
        pytest.param("x" * 70_000, id="past-the-readers-limit"),
    ],
    ids=repr,
)
def test_key_that_would_not_read_back_is_refused(key):
    assert_is_refused({"__key__": key, "cls": 1}, ValueError)


@pytest.mark.parametrize("sample", [{"cls": 1}, {"__key__": None, "cls": 1}, b"a", None], ids=repr)
def test_sample_without_a_key_is_refused(sample):
    assert_is_refused(sample, (TypeError, ValueError))


def test_key_may_come_again_only_in_another_shard(tmp_path):
    with sl.TarWriter(tmp_path / "%d.tar", max_samples=3) as writer:
        for key in "ab":
            writer.write({"__key__": key, "cls": 1})
        with pytest.raises(ValueError, match="a"):
            writer.write({"__key__": "a", "txt": "again"})
        for key in "cca":
            writer.write({"__key__": key, "cls": 1})
    assert [list(tar_samples(path)) for path in files_in(tmp_path)] == [list("abc"), list("ca")]
