"""`read_tar` against webdataset and tarfile."""

import gc
import io
import string
import tarfile

import numpy as np
import pytest
import shardline as sl
from builders import (
    TAR_END,
    bytes_read,
    contents,
    flip_byte,
    jpeg,
    keys,
    noise,
    tar_bytes,
    tar_member,
    tar_shard,
    tfrecord_bytes,
    write,
)
from hypothesis import given
from hypothesis import strategies as st

FORMATS = {"ustar": tarfile.USTAR_FORMAT, "gnu": tarfile.GNU_FORMAT, "pax": tarfile.PAX_FORMAT}
# Each member is a header block and a data block.
THREE = b"".join(tar_member(f"{key}.txt", key.encode() * 10) for key in "abc") + TAR_END


@pytest.fixture(params=["mmap", "read", "stream"], scope="module")
def read(request, scratch):
    """`read_tar` of the given bytes, by each way of getting at them."""

    def read(data, **options):
        if request.param == "stream":
            return sl.read_tar(io.BytesIO(data), **options)
        return sl.read_tar(write(scratch / "shard.tar", data), io=request.param, **options)

    return read


def webdataset_samples(wds, data):
    members = wds.tariterators.tar_file_expander([{"url": "shard", "stream": io.BytesIO(data)}])
    return contents(wds.tariterators.group_by_keys(members))


def test_samples_equal_webdatasets_on_a_shard_that_it_wrote(read, wds):
    buffer = io.BytesIO()
    with wds.TarWriter(buffer) as writer:
        for n in range(20):
            writer.write(
                {
                    "__key__": f"train/n{n:04d}",
                    "jpg": jpeg(20, 30, seed=n),
                    "cls": n,
                    "json": {"caption": "naïve", "n": n},
                    "depth.npy": np.arange(n),
                }
            )
    samples = contents(read(buffer.getvalue()))
    assert len(samples) == 20
    assert samples == webdataset_samples(wds, buffer.getvalue())


@pytest.mark.parametrize(
    "names",
    [
        pytest.param(["a.seg.png", "a.png"], id="key-ends-at-first-dot"),
        pytest.param(["v1.2/a.jpg", "v1.2/a.cls", "v1.3/a.jpg"], id="dots-in-folders"),
        pytest.param(["A.JPG", "A.Cls", "a.jpg"], id="field-in-lower-case"),
        pytest.param(["./a.jpg", "./a.cls"], id="leading-dot-folder"),
        pytest.param(["a.jpg", "README", "a.cls"], id="name-without-a-dot"),
        pytest.param(["猫 1.jpg", "猫 1.txt"], id="non-ascii"),
        pytest.param(["caf\udce9.jpg"], id="not-utf-8"),
    ],
)
def test_grouping_is_webdatasets(read, wds, names):
    data = tar_bytes((name, b"%d" % number) for number, name in enumerate(names))
    assert contents(read(data)) == webdataset_samples(wds, data)


sample_keys = st.lists(
    st.text(string.ascii_letters + string.digits + "- é猫", min_size=1, max_size=70),
    min_size=1,
    max_size=4,
).map("/".join)
sample_fields = st.dictionaries(
    st.sampled_from(["jpg", "cls", "seg.png", "txt"]),
    st.builds(noise, st.sampled_from([0, 1, 511, 512, 513, 1024]) | st.integers(0, 5000)),
    min_size=1,
)


@given(
    samples=st.dictionaries(sample_keys, sample_fields, max_size=6),
    format=st.sampled_from([tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]),
)
def test_whatever_tarfile_writes_is_read_back(read, samples, format):
    members = [(f"{key}.{field}", data) for key in samples for field, data in samples[key].items()]
    expected = [{"__key__": key, **fields} for key, fields in samples.items()]
    assert contents(read(tar_bytes(members, format=format))) == expected


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "key", ["k" * 96, "d" * 120 + "/" + "k" * 90], ids=["fills-name-field", "overflows-it"]
)
def test_long_name(read, format, key):
    data = tar_bytes([(f"{key}.txt", b"1"), ("b.txt", b"2")], format=FORMATS[format])
    assert keys(read(data)) == [key, "b"]


def test_pax_size_overrides_the_headers(read):
    header = tar_member("a.txt", format=tarfile.PAX_FORMAT, pax_headers={"size": "5"})
    data = header + b"hello".ljust(512, b"\0") + TAR_END
    assert contents(read(data)) == [{"__key__": "a", "txt": b"hello"}]


def test_pax_global_header_is_not_a_member(read):
    data = tarfile.TarInfo.create_pax_global_header({"comment": "v1.0"}) + THREE
    assert keys(read(data)) == ["a", "b", "c"]


def test_gnu_base_256_size(read):
    header = bytearray(tar_member("a.txt", format=tarfile.GNU_FORMAT))
    header[124:136] = b"\x80" + (5).to_bytes(11, "big")
    header[148:156] = b"%06o\0 " % tarfile.calc_chksums(header)[0]
    data = bytes(header) + b"hello".ljust(512, b"\0") + TAR_END
    assert contents(read(data)) == [{"__key__": "a", "txt": b"hello"}]


@pytest.mark.parametrize(
    "member",
    [
        pytest.param(tar_member("d/.DS_Store", b"x"), id="hidden"),
        pytest.param(tar_member("d/._a.jpg", b"x"), id="macos-side-file"),
        pytest.param(tar_member("d/a.d", type=tarfile.DIRTYPE), id="folder"),
        pytest.param(tar_member("d/a.fifo", type=tarfile.FIFOTYPE), id="fifo"),
    ],
)
def test_member_that_is_no_field_does_not_split_a_sample(read, member):
    data = tar_member("d/a.jpg", b"1") + member + tar_member("d/a.cls", b"2") + TAR_END
    assert contents(read(data)) == [{"__key__": "d/a", "jpg": b"1", "cls": b"2"}]


@pytest.mark.parametrize("io_mode", ["mmap", "read"])
@pytest.mark.parametrize(
    ("kind", "target"), [(tarfile.LNKTYPE, "d/a.txt"), (tarfile.SYMTYPE, "../d/a.txt")]
)
def test_link_gives_the_bytes_that_tarfile_finds(tmp_path, io_mode, kind, target):
    link = tar_member("e/b.txt", type=kind, linkname=target)
    path = write(tmp_path / "a.tar", tar_member("d/a.txt", b"shared") + link + TAR_END)
    with tarfile.open(path) as archive:
        expected = [archive.extractfile(member).read() for member in archive]
    assert [bytes(sample["txt"]) for sample in sl.read_tar(path, io=io_mode)] == expected


def test_link_to_nothing_in_the_shard_is_a_data_error(read):
    with pytest.raises(sl.DataError, match="link"):
        list(read(tar_member("a.txt", type=tarfile.SYMTYPE, linkname="gone.txt") + TAR_END))


def test_archive_may_follow_another(read):
    assert keys(read(tar_bytes([("first.txt", b"1")]) + THREE)) == ["first", "a", "b", "c"]


def test_one_key_in_two_shards_is_two_samples(tmp_path):
    shards = [tar_shard(tmp_path / f"{field}.tar", [{field: b"1"}]) for field in ("jpg", "cls")]
    assert keys(sl.read_tar(shards)) == ["000000", "000000"]


def test_fields_keeps_only_those_named(read):
    members = [(f"{key}.{field}", b"1") for key in "ab" for field in ("JPG", "cls", "json")]
    assert contents(read(tar_bytes(members), fields=["jpg", "json"])) == [
        {"__key__": key, "jpg": b"1", "json": b"1"} for key in "ab"
    ]


def test_member_larger_than_any_read_buffer(read):
    large = noise(9_000_001)
    data = tar_bytes([("a.bin", b"1"), ("b.bin", large), ("c.bin", b"3")])
    assert [bytes(sample["bin"]) for sample in read(data)] == [b"1", large, b"3"]


def test_views_are_read_only(read):
    view = next(read(THREE))["txt"]
    assert isinstance(view, memoryview)
    with pytest.raises(TypeError):
        view[0] = 0


def test_views_outlive_their_reader(read):
    payloads = [noise(100_000, seed) for seed in range(50)]
    with read(tar_bytes((f"{n}.bin", data) for n, data in enumerate(payloads))) as reader:
        views = [sample["bin"] for sample in reader]
    del reader
    gc.collect()
    list(read(THREE))
    assert [bytes(view) for view in views] == payloads


def test_mapped_view_is_the_file_itself(tmp_path):
    path = write(tmp_path / "a.tar", THREE)
    view = next(sl.read_tar(path, io="mmap"))["txt"]
    with path.open("r+b") as file:
        file.seek(512)
        file.write(b"Z")
    assert bytes(view) == b"Z" + b"a" * 9


def test_copy_gives_bytes(read):
    value = next(read(THREE, copy=True))["txt"]
    assert (type(value), value) == (bytes, b"a" * 10)


def test_closed_reader_gives_no_more_samples(read):
    reader = read(THREE)
    next(reader)
    reader.close()
    reader.close()
    assert list(reader) == []


def test_files_but_no_sample_is_a_data_error(read):
    with pytest.raises(sl.DataError, match="no sample"):
        list(read(tar_bytes([("README", b"1"), ("LICENSE", b"2")])))


def test_key_that_comes_back_is_a_data_error_and_not_two_half_samples(read):
    with pytest.raises(sl.DataError, match="adjacent") as caught:
        list(read(tar_bytes([("a.jpg", b"1"), ("b.jpg", b"2"), ("a.cls", b"3")])))
    assert (caught.value.key, caught.value.offset) == ("a", 2048)


def test_field_twice_in_a_sample_is_a_data_error(read):
    with pytest.raises(sl.DataError) as caught:
        list(read(tar_bytes([("a.jpg", b"1"), ("a.JPG", b"2")])))
    assert caught.value.key == "a"


@pytest.mark.parametrize(
    "data",
    [b"", b"<html>Not found</html>", noise(4096), tfrecord_bytes([noise(2000)])],
    ids=["empty", "html", "noise", "tfrecord"],
)
def test_what_is_no_tar_is_a_data_error(read, data):
    with pytest.raises(sl.DataError):
        list(read(data))


@given(byte=st.integers(0, 511).filter(lambda byte: byte not in (154, 155)))
def test_corrupt_header_is_reported_at_its_offset(read, byte):
    with pytest.raises(sl.DataError) as caught:
        list(read(flip_byte(THREE, 2048 + byte)))
    assert caught.value.offset == 2048


@given(length=st.sampled_from([512, 1024, 2048, 3072]) | st.integers(1, 3072))
def test_cut_before_the_end_marker_is_a_data_error(read, length):
    with pytest.raises(sl.DataError):
        list(read(THREE[:length]))


def test_zeroed_header_does_not_pass_for_the_end(read):
    with pytest.raises(sl.DataError):
        list(read(THREE[:1024] + bytes(512) + THREE[1536:]))


@pytest.mark.parametrize("size", [2**40, 2**63, 2**64 - 1, 2**80])
def test_huge_declared_size_is_a_data_error(read, size):
    with pytest.raises(sl.DataError):
        list(read(tar_member("a.bin", format=tarfile.GNU_FORMAT, size=size) + THREE))


@pytest.mark.parametrize("records", [b"0 a=b\n", b"99 path=a\n", b"x path=a\n", b"11 size=-1\n"])
def test_malformed_pax_record_is_a_data_error(read, records):
    with pytest.raises(sl.DataError):
        list(read(tar_member("PaxHeader", records, type=tarfile.XHDTYPE) + THREE))


def test_skip_warns_counts_and_goes_on_to_the_next_shard(tmp_path):
    cut = write(tmp_path / "cut.tar", THREE[:2565])
    whole = write(tmp_path / "whole.tar", tar_bytes([("z.txt", b"1")]))
    reader = sl.read_tar([cut, whole], on_error="skip")
    with pytest.warns(sl.DataWarning, match=r"cut\.tar") as warned:
        assert keys(reader) == ["a", "b", "z"]
    assert reader.skipped == len(warned) == 1


def test_skip_never_gives_part_of_a_cut_sample(read):
    data = tar_bytes([("a.cls", b"1"), ("b.cls", b"2"), ("b.jpg", noise(2000))])[:3000]
    with pytest.warns(sl.DataWarning):
        assert keys(read(data, on_error="skip")) == ["a"]


@pytest.mark.parametrize(
    "options", [{"io": "direct"}, {"on_error": "ignore"}, {"on_error": "replace"}, {"fields": [1]}]
)
def test_wrong_argument_is_refused_at_construction(options):
    with pytest.raises((TypeError, ValueError)):
        sl.read_tar(io.BytesIO(THREE), **options)


def test_webdatasets_metadata_folder_is_no_sample(tmp_path, wds):
    path = write(tmp_path / "a.tar", tar_bytes([("__meta__/info.json", b"{}"), ("a.cls", b"1")]))
    assert keys(sl.read_tar(path)) == keys(wds.WebDataset(str(path), shardshuffle=False)) == ["a"]


def test_bytes_of_unwanted_members_are_not_read(tmp_path):
    path = tar_shard(tmp_path / "a.tar", [{"bin": bytes(1 << 20), "cls": b"1"}] * 30)
    before = bytes_read()
    assert len(list(sl.read_tar(path, io="read", fields=["cls"]))) == 30
    assert bytes_read() - before < path.stat().st_size / 10


def test_copy_over_a_shard_changes_no_sample_that_was_given(tmp_path):
    path = write(tmp_path / "a.tar", tar_bytes((f"{n}.bin", b"a" * 50_000) for n in range(60)))
    samples = list(sl.read_tar(path))
    path.write_bytes(b"b" * 1000)
    assert [bytes(sample["bin"]) for sample in samples] == [b"a" * 50_000] * 60
