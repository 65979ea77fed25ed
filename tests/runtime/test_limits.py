"""The limits on one sample, and what happens when memory runs out below them."""

import gzip
import io
import struct
import subprocess
import sys
import tarfile
import zlib

import numpy as np
import PIL.Image
import pytest
import shardline as sl
import zstandard
from builders import (
    COMPRESSORS,
    TAR_END,
    delimited,
    encode,
    example_bytes,
    feature_entry,
    jpeg,
    keys,
    numbered_record,
    pattern,
    record_header,
    run_code,
    sample_members,
    tar_member,
    tar_shard,
    tfrecord_bytes,
    write,
)
from ways import INDEXED, WAYS, read_labels, read_tar

pytestmark = pytest.mark.slow

DEFAULTS = {
    "pixels": 2**28,
    "scans": 500,
    "name_bytes": 64 << 10,
    "header_bytes": 16 << 20,
    "record_bytes": 16 << 30,
    "decompressed_bytes": 2 << 30,
    "line_bytes": 64 << 20,
    "audio_seconds": 6 * 3600,
    "sample_rate": 768_000,
}
GNU, PAX = tarfile.GNU_FORMAT, tarfile.PAX_FORMAT
STREAMING = [way for way in WAYS if way not in INDEXED]
COPYING = [
    "reader-read",
    "reader-file",
    "reader-pipe",
    "loader-index",
    "loader-file",
    "loader-pipe",
]


@pytest.fixture(autouse=True)
def _restore_limits():
    before = sl.limits()
    yield
    sl.set_limits(**before)


def test_defaults():
    assert sl.limits() == DEFAULTS


@pytest.mark.parametrize("name", DEFAULTS)
def test_setting_one_limit_returns_the_old_ones_and_keeps_the_others(name):
    assert sl.set_limits(**{name: 7}) == DEFAULTS
    assert sl.limits() == DEFAULTS | {name: 7}


@pytest.mark.parametrize("value", [0, -1, 2**64, 1.5, "9"])
def test_wrong_value_is_refused_and_changes_nothing(value):
    with pytest.raises((TypeError, ValueError), match="scans"):
        sl.set_limits(pixels=5, scans=value)
    assert sl.limits() == DEFAULTS


def test_environment_gives_the_starting_values(monkeypatch):
    expected = {name: number for number, name in enumerate(DEFAULTS, 1)}
    for name, number in expected.items():
        monkeypatch.setenv(f"SHARDLINE_MAX_{name.upper()}", str(number))
    assert run_code(f"import shardline; print(shardline.limits() == {expected})") == "True\n"


def test_wrong_value_in_the_environment_is_named(monkeypatch):
    monkeypatch.setenv("SHARDLINE_MAX_SCANS", "many")
    done = subprocess.run([sys.executable, "-c", "import shardline"], capture_output=True)
    assert b"ValueError: SHARDLINE_MAX_SCANS" in done.stderr


# Images


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("JPEG", {}),
        ("JPEG", {"progressive": True}),
        ("PNG", {}),
        ("WEBP", {}),
        ("WEBP", {"lossless": True}),
    ],
)
def test_pixels_bounds_the_stored_image_whatever_the_crop(format, options):
    data = encode(pattern(40, 50), format, **options)
    decoders = [sl.decode_image, lambda data: sl.decode_images([data], sl.Image(size=8))]
    for decode in decoders:
        sl.set_limits(pixels=2000)
        decode(data)
        sl.set_limits(pixels=1999)
        with pytest.raises(sl.DataError, match=r"1999.*pixels="):
            decode(data)


def test_scans_bounds_a_progressive_jpeg():
    data = jpeg(32, 32, progressive=True)
    scans = data.count(b"\xff\xda")
    sl.set_limits(scans=scans)
    sl.decode_image(data)
    sl.set_limits(scans=scans - 1)
    with pytest.raises(sl.DataError, match="scans="):
        sl.decode_image(data)


def test_jpeg_that_repeats_a_scan_without_end_is_refused_by_default():
    data = jpeg(32, 32, progressive=True)
    last_scan = data[data.rindex(b"\xff\xda") : -2]
    with pytest.raises(sl.DataError):
        sl.decode_image(data[:-2] + last_scan * 5000 + data[-2:])


def test_skipping_an_image_past_a_limit_loses_only_that_sample(tmp_path):
    images = [jpeg(16, 16), jpeg(17, 16), jpeg(16, 16, progressive=True), jpeg(8, 8)]
    path = tar_shard(tmp_path / "a.tar", [{"jpg": data} for data in images])
    sl.set_limits(pixels=256, scans=2)
    outputs = {"image": sl.Image("jpg", size=8), "key": sl.Key()}
    with pytest.warns(sl.DataWarning, match="set_limits"):
        [batch] = sl.Loader(path, outputs, batch_size=4, on_error="skip")
    assert batch["key"] == ["000000", "000003"]


# Shards


def around(middle, **attributes):
    """Samples with `middle` between two small ones, and their archive."""
    first, last = ({"__key__": key, "cls": b"1", "txt": b"2"} for key in "az")
    data = sample_members([first]) + sample_members([middle], **attributes)
    return [first, middle, last], data + sample_members([last]) + TAR_END


def assert_bounds(limit, amount, read, way, folder, data, samples):
    """The middle of three samples needs exactly `amount`."""
    sl.set_limits(**{limit: amount})
    assert read(way, folder, data).whole() == samples
    sl.set_limits(**{limit: amount - 1})
    assert f"{limit}=" in str(read(way, folder, data).error)
    outcome = read(way, folder, data, on_error="skip")
    assert outcome.error is None
    assert set(map(str, outcome.samples)) == {str(samples[0]), str(samples[2])}
    assert len(outcome.warnings) == 1
    assert f"{limit}=" in outcome.warnings[0]


@pytest.mark.parametrize("format", [GNU, PAX], ids=["gnu", "pax"])
@pytest.mark.parametrize("way", WAYS)
def test_name_bytes(tmp_path, way, format):
    samples, data = around({"__key__": "k" * 296, "txt": b"3"}, format=format)
    assert_bounds("name_bytes", 300, read_tar, way, tmp_path, data, samples)


@pytest.mark.parametrize("way", WAYS)
def test_header_bytes(tmp_path, way):
    headers = {"comment": "x" * (2000 - len("2000 comment=\n"))}
    samples, data = around({"__key__": "k", "txt": b"3"}, format=PAX, pax_headers=headers)
    assert_bounds("header_bytes", 2000, read_tar, way, tmp_path, data, samples)


def records_around(size):
    middle = example_bytes({"cls": b"1", "pad": bytes(size)})
    return len(middle), numbered_record(0) + tfrecord_bytes([middle]) + numbered_record(2)


@pytest.mark.parametrize("way", COPYING)
def test_record_bytes_bounds_a_member(tmp_path, way):
    samples, data = around({"__key__": "k", "txt": bytes(5000), "cls": b"3"})
    assert_bounds("record_bytes", 5000, read_tar, way, tmp_path, data, samples)


@pytest.mark.parametrize("way", COPYING)
def test_record_bytes_bounds_a_record(tmp_path, way):
    size, data = records_around(5000)
    assert_bounds("record_bytes", size, read_labels, way, tmp_path, data, [0, 1, 2])


def test_record_bytes_bounds_what_a_dataset_copies(tmp_path):
    _, data = around({"__key__": "k", "txt": bytes(5000)})
    sl.set_limits(record_bytes=4999)
    dataset = sl.Dataset(write(tmp_path / "a.tar", data))
    with pytest.raises(sl.DataError, match="record_bytes="):
        dataset[1]
    assert keys([dataset[0], dataset[2]]) == ["a", "z"]


@pytest.mark.parametrize("way", ["reader-read", "loader-index"])
def test_record_bytes_bounds_the_target_of_a_link(tmp_path, way):
    link = tar_member("a.txt", type=tarfile.LNKTYPE, linkname="blob")
    sl.set_limits(record_bytes=4999)
    outcome = read_tar(way, tmp_path, tar_member("blob", bytes(5000)) + link + TAR_END)
    assert "record_bytes=" in str(outcome.error)


def test_mapped_views_are_exempt(tmp_path):
    samples, data = around({"__key__": "k", "txt": bytes(5000)})
    sl.set_limits(record_bytes=100, decompressed_bytes=100)
    assert read_tar("reader-mmap", tmp_path, data).whole() == samples
    assert read_labels("reader-mmap", tmp_path, records_around(5000)[1]).whole() == [0, 1, 2]


@pytest.mark.parametrize("compress", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_unwanted_members_are_exempt(tmp_path, compress):
    _, data = around({"__key__": "k", "bin": bytes(5000), "cls": b"3"})
    path = write(tmp_path / "a.tar", compress(data))
    sl.set_limits(record_bytes=100, decompressed_bytes=100)
    assert keys(sl.read_tar(path, io="read", fields=["cls"])) == ["a", "k", "z"]
    for way in ("loader-index", "loader-pipe"):
        assert keys(read_tar(way, tmp_path, path).whole()) == ["a", "k", "z"]


@pytest.mark.parametrize("compression", COMPRESSORS)
def test_decompressed_bytes_bounds_a_member_or_record(tmp_path, compression):
    samples, tar = around({"__key__": "k", "txt": bytes(5000)})
    size, records = records_around(5000)
    tar, records = map(COMPRESSORS[compression], (tar, records))
    for way in STREAMING:
        assert_bounds("decompressed_bytes", 5000, read_tar, way, tmp_path, tar, samples)
        assert_bounds("decompressed_bytes", size, read_labels, way, tmp_path, records, [0, 1, 2])


def test_decompressed_bytes_leaves_plain_streams_alone(tmp_path):
    samples, data = around({"__key__": "k", "txt": bytes(5000)})
    sl.set_limits(decompressed_bytes=100)
    assert read_tar("reader-pipe", tmp_path, data).whole() == samples


# Under a cap on memory

GIB = 1 << 30
UNDER_A_CAP = """
    import os, resource, sys
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    import shardline as sl

    def load(source, field, **options):
        return list(sl.Loader(source, {"x": field}, batch_size=1, threads=1, **options))

    path, *attempts = sys.argv[1:]
    with open("/proc/self/statm") as statm:
        cap = int(statm.read().split()[0]) * resource.getpagesize() + (400 << 20)
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    for attempt in attempts:
        try:
            eval(attempt)
            print("no error")
        except MemoryError:
            print("MemoryError")
        except sl.DataError as error:
            print("DataError", error)
"""


def under_a_cap(path, *attempts):
    """How each expression of `path` ends, in a process with 400 MiB to spare."""
    if sys.platform != "linux":
        pytest.skip("only Linux enforces RLIMIT_AS")
    endings = run_code(UNDER_A_CAP, path, *attempts).splitlines()
    return dict(zip(attempts, endings, strict=True))


def framing(format, size):
    """What stands before and after `size` zeros that are one member or record."""
    if format == "tar":
        return tar_member("a.bin", format=GNU, size=size), TAR_END
    return record_header(size), bytes(4)


def with_a_hole(path, before, size, after=b""):
    with path.open("wb") as file:
        file.write(before)
        file.truncate(len(before) + size)
        file.seek(0, io.SEEK_END)
        file.write(after)
    return path


def bomb(path, before, size, after=b""):
    zeros = zstandard.compress(bytes(1 << 24)) * (size >> 24)
    return write(path, zstandard.compress(before) + zeros + zstandard.compress(after))


def attempts_to_read(format):
    return [
        f"list(sl.read_{format}(path, io='read'))",
        f"list(sl.read_{format}(open(path, 'rb')))",
        "load(path, sl.Bytes('bin'))",
        "load(path, sl.Bytes('bin'), index=False)",
    ]


def assert_all(endings, expected):
    assert {attempt: end for attempt, end in endings.items() if expected not in end} == {}


@pytest.mark.parametrize("format", ["tar", "tfrecord"])
def test_record_past_the_limit_is_refused_without_allocating(tmp_path, format):
    before, after = framing(format, 17 * GIB)
    path = with_a_hole(tmp_path / "a", before, 17 * GIB, after)
    endings = under_a_cap(path, *attempts_to_read(format), "sl.Dataset(path)[0]")
    path.unlink()
    assert_all(endings, "record_bytes=")


@pytest.mark.parametrize("format", ["tar", "tfrecord"])
def test_compression_bomb_is_refused_without_allocating(tmp_path, format):
    before, after = framing(format, 3 * GIB)
    path = bomb(tmp_path / "a", before, 3 * GIB, after)
    assert_all(under_a_cap(path, *attempts_to_read(format)), "decompressed_bytes=")


@pytest.mark.parametrize("compress", [bytes, gzip.compress], ids=["plain", "gzip"])
@pytest.mark.parametrize("format", ["tar", "tfrecord"])
def test_size_that_is_only_claimed_allocates_nothing(tmp_path, format, compress):
    path = write(tmp_path / "a", compress(framing(format, GIB)[0] + bytes(5000)))
    assert_all(under_a_cap(path, *attempts_to_read(format)), "truncated")


@pytest.mark.parametrize("kind", [tarfile.XHDTYPE, tarfile.GNUTYPE_LONGNAME])
def test_huge_extension_header_is_refused_without_allocating(tmp_path, kind):
    path = bomb(tmp_path / "a", tar_member("header", type=kind, size=GIB), GIB, TAR_END)
    assert_all(under_a_cap(path, *attempts_to_read("tar")), "header_bytes=")


@pytest.mark.parametrize("build", [with_a_hole, bomb])
@pytest.mark.parametrize("format", ["tar", "tfrecord"])
def test_record_that_does_not_fit_is_a_memory_error_and_is_not_skipped(tmp_path, format, build):
    before, after = framing(format, GIB)
    path = build(tmp_path / "a", before, GIB, after)
    attempts = [
        *attempts_to_read(format),
        f"list(sl.read_{format}(path, io='read', on_error='skip'))",
        "load(path, sl.Bytes('bin'), on_error='skip')",
    ]
    assert_all(under_a_cap(path, *attempts), "MemoryError")


def test_copy_that_does_not_fit_is_a_memory_error(tmp_path):
    before, after = framing("tar", 256 << 20)
    path = with_a_hole(tmp_path / "a", before, 256 << 20, after)
    attempts = [
        "list(sl.read_tar(path, io='mmap', copy=True))",
        "sl.Dataset(path)[0]",
        "load(path, sl.Bytes('bin'))",
        "load(path, sl.Text('bin'))",
        "load(path, sl.Packed('bin', 'uint8', (256 << 20,), dtype='float32'))",
    ]
    endings = under_a_cap(path, *attempts)
    assert set(endings.values()) <= {"MemoryError", "no error"}
    assert endings[attempts[0]] == endings[attempts[-1]] == "MemoryError"


def test_parsed_values_that_do_not_fit_are_a_memory_error(tmp_path):
    count = 80 << 20
    feature = delimited(3, delimited(1, bytes(count)))
    example = write(tmp_path / "example", delimited(1, feature_entry("x", feature)))
    attempts = ["sl.parse_example(open(path, 'rb').read())"]
    assert_all(under_a_cap(example, *attempts), "MemoryError")
    example.unlink()


def test_npy_shape_that_is_only_claimed_allocates_nothing(tmp_path):
    header = io.BytesIO()
    shape = {"descr": "<f8", "fortran_order": False, "shape": (GIB,)}
    np.lib.format.write_array_header_1_0(header, shape)
    path = tar_shard(tmp_path / "a.tar", [{"npy": header.getvalue() + bytes(8)}])
    assert_all(under_a_cap(path, "load(path, sl.Array('npy'))"), "DataError")


def claiming(format, side):
    """A small image whose header gives another size."""
    if format == "png":
        data = encode(PIL.Image.new("RGB", (8, 8)), "PNG")
        header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
        return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    if format == "webp":
        data = encode(PIL.Image.new("RGB", (8, 8)), "WEBP")
        return data[:26] + struct.pack("<HH", side, side) + data[30:]
    if format == "lossless-webp":
        data = encode(PIL.Image.new("RGB", (8, 8)), "WEBP", lossless=True)
        return data[:21] + struct.pack("<I", (side - 1) << 14 | side - 1) + data[25:]
    data = jpeg(8, 8, progressive=format == "progressive")
    at = data.index(b"\xff\xc2" if format == "progressive" else b"\xff\xc0") + 5
    return data[:at] + struct.pack(">HH", side, side) + data[at + 4 :]


DECODE = [
    "sl.decode_image(next(sl.read_tar(path))['img'])",
    "sl.decode_images([next(sl.read_tar(path))['img']], sl.Image(size=8), threads=1)",
    "load(path, sl.Image('img', size=8))",
    "load(path, sl.Image('img'))",
]


@pytest.mark.parametrize("format", ["baseline", "progressive", "png"])
def test_image_past_the_limit_is_refused_without_allocating(tmp_path, format):
    path = tar_shard(tmp_path / "a.tar", [{"img": claiming(format, 16385)}])
    assert_all(under_a_cap(path, *DECODE), "pixels=")


@pytest.mark.parametrize("format", ["baseline", "progressive", "png", "webp", "lossless-webp"])
def test_corrupt_image_that_does_not_fit_never_aborts(tmp_path, format):
    path = tar_shard(tmp_path / "a.tar", [{"img": claiming(format, 16000)}])
    assert_all(under_a_cap(path, *DECODE), "Error")


def test_sound_progressive_jpeg_that_does_not_fit_is_not_blamed(tmp_path):
    # One scan of DC coefficients, each a single zero bit that says "as the last one".
    data = (
        b"\xff\xd8\xff\xdb\0\x43\0" + b"\1" * 64,
        b"\xff\xc2\0\x0b\x08" + struct.pack(">HH", 16000, 16000) + b"\1\1\x11\0",
        b"\xff\xc4\0\x14\0\1" + bytes(16),
        b"\xff\xda\0\x08\1\1\0\0\0\0" + bytes(2000 * 2000 // 8) + b"\xff\xd9",
    )
    path = tar_shard(tmp_path / "a.tar", [{"img": b"".join(data)}])
    assert_all(under_a_cap(path, *DECODE), "MemoryError")


def test_batch_that_does_not_fit_is_a_memory_error(tmp_path):
    path = tar_shard(tmp_path / "a.tar", [{"img": jpeg(8, 8), "cls": b"1"}])
    attempts = [
        "load(path, sl.Image('img', size=16000))",
        "load(path, sl.Int('cls', shape=(1 << 28,)))",
        "sl.decode_images([next(sl.read_tar(path))['img']] * 64, sl.Image(size=4000))",
    ]
    assert_all(under_a_cap(path, *attempts), "MemoryError")


@pytest.mark.parametrize("compress", [False, True], ids=["plain", "zstd"])
def test_member_below_the_limits_needs_little_more_memory_than_its_size(tmp_path, compress):
    size = 128 << 20
    before, after = framing("tar", size)
    path = (bomb if compress else with_a_hole)(tmp_path / "a.tar", before, size, after)
    for attempt in attempts_to_read("tar")[:2]:
        assert under_a_cap(path, attempt) == {attempt: "no error"}
