"""What each tar program writes gives the same samples, by every way of reading."""

import gzip
import io
import os
import shutil
import subprocess
import tarfile

import pytest
import shardline as sl
from builders import (
    COMPRESSORS,
    TAR_END,
    contents,
    noise,
    patch_header,
    sample_members,
    tar_member,
    write,
)
from ways import INDEXED, SEEKABLE, UNSEEKABLE, WAYS, read_tar

GNU, PAX = tarfile.GNU_FORMAT, tarfile.PAX_FORMAT
GNU_TAR_FORMATS = ["v7", "oldgnu", "gnu", "ustar", "posix"]


def sample(key, txt=None):
    return {"__key__": key, "cls": b"7", "txt": ascii(key).encode() * 3 if txt is None else txt}


A, B, C = map(sample, "abc")


@pytest.fixture
def gnu_tar(tmp_path):
    """Packs the folder "files" with GNU tar, and gives the archive's bytes."""
    program = shutil.which("gtar") or shutil.which("tar")
    if not program or b"GNU" not in subprocess.check_output([program, "--version"]):
        pytest.skip("needs GNU tar")

    def pack(*arguments):
        command = [program, "--sort=name", "-cf", "-", *map(str, arguments)]
        return subprocess.check_output(command, cwd=tmp_path / "files")

    return pack


def lay_out(tmp_path, samples):
    for one in samples:
        for field in ("cls", "txt"):
            write(tmp_path / "files" / f"{one['__key__']}.{field}", one[field])
    return tmp_path / "files"


def assert_gives(folder, data, expected, ways=WAYS):
    for way in ways:
        assert read_tar(way, folder, data).whole() == expected, way


def assert_refuses(folder, data, cause, key, ways=WAYS):
    for way in ways:
        outcome = read_tar(way, folder, data)
        assert cause in str(outcome.error), way
        assert outcome.error.key == key, way


# Written by GNU tar


@pytest.mark.parametrize("format", GNU_TAR_FORMATS)
def test_each_format_of_gnu_tar(tmp_path, gnu_tar, format):
    samples = [sample(f"d/v1.0/{size:04d}", noise(size)) for size in (0, 1, 511, 512, 513)]
    samples.append(sample("d/é猫 x"))
    lay_out(tmp_path, samples)
    assert_gives(tmp_path, gnu_tar(f"--format={format}", "d"), samples)


@pytest.mark.parametrize("format", GNU_TAR_FORMATS[1:])
def test_long_names_that_differ_only_at_their_ends(tmp_path, gnu_tar, format):
    samples = [sample(f"{'d' * 140}/{'k' * 90}{n}") for n in range(3)]
    files = lay_out(tmp_path, samples)
    names = sorted(path.relative_to(files) for path in files.glob("*/*"))
    assert_gives(tmp_path, gnu_tar(f"--format={format}", *names), samples)


@pytest.mark.parametrize(
    "options",
    [
        "--blocking-factor=1",
        "--blocking-factor=2048",
        "--label=backup.2024",
        "--format=posix --label=backup.2024",
        "--format=posix --pax-option=comment=v1.0,uname=someone",
        "--format=gnu --owner=x:3000000000 --mtime=@-5",
        "--format=posix --xattrs --acls",
        "--format=gnu --incremental",
        "--format=posix --incremental",
        "--format=gnu --sparse",
    ],
)
def test_options_of_gnu_tar_that_change_no_sample(tmp_path, gnu_tar, options):
    samples = [sample("d.x/a"), sample("d.x/b")]
    lay_out(tmp_path, samples)
    assert_gives(tmp_path, gnu_tar(*options.split(), "d.x"), samples)


@pytest.mark.parametrize("islands", [1, 40], ids=["short-map", "map-of-several-blocks"])
@pytest.mark.parametrize(
    "options",
    [
        "--format=oldgnu",
        "--format=gnu",
        *(f"--format=posix --sparse-version={version}" for version in ("0.0", "0.1", "1.0")),
    ],
)
def test_sparse_member_is_refused_by_name_and_costs_one_sample(tmp_path, gnu_tar, options, islands):
    samples = [sample(f"d/{key}") for key in "abc"]
    with (lay_out(tmp_path, samples) / "d/b.txt").open("wb") as file:
        for island in range(1, islands + 1):
            file.seek(island << 17)
            file.write(b"data")
    data = gnu_tar("--sparse", *options.split(), "d")
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        if not archive.getmember("d/b.txt").issparse():
            pytest.skip("needs a file system with holes")

    assert_refuses(tmp_path, data, "'d/b.txt' is a sparse", "d/b")
    skipped = read_tar("reader-file", tmp_path, data, on_error="skip")
    assert (skipped.samples, skipped.skipped) == ([samples[0], samples[2]], 1)
    assert len(list(sl.read_tar(io.BytesIO(data), fields=["cls"]))) == 3


def test_one_volume_of_several_is_no_whole_shard(tmp_path, gnu_tar):
    lay_out(tmp_path, [sample("d/a", noise(10_000)), sample("d/b")])
    volumes = [tmp_path / f"volume-{n}" for n in range(2)]
    command = ["-M", "-L", "10", "-f", volumes[0], "-f", volumes[1], "--sort=name", "-c", "d"]
    program = shutil.which("gtar") or "tar"
    subprocess.run([program, *command], cwd=tmp_path / "files", check=True, input=b"")
    assert_refuses(tmp_path, volumes[0], "truncated", "d/a")
    assert_refuses(tmp_path, volumes[1], "volume", "d/a")


# Dialects whose programs are gone


def each_member(change, samples=(A, B)):
    members = [
        tar_member(f"{one['__key__']}.{field}", one[field])
        for one in samples
        for field in ("cls", "txt")
    ]
    return b"".join(map(change, members)) + TAR_END


def size_of(member):
    return int(member[124:135], 8)


HEADER_STYLES = {
    "v7-without-magic-or-type": lambda member: {156: b"\0", 257: bytes(255)},
    "contiguous-file": lambda member: {156: b"7"},
    "size-padded-with-spaces": lambda member: {124: b"%11o " % size_of(member)},
    "size-of-twelve-digits": lambda member: {124: b"%012o" % size_of(member)},
    "size-in-base-256": lambda member: {124: b"\x80" + size_of(member).to_bytes(11, "big")},
    "owner-and-time-in-base-256": lambda member: {108: b"\x80" + b"\1" * 7, 136: b"\xff" * 12},
    "gnu-times-where-the-prefix-is": lambda member: {257: b"ustar  \0", 345: b"14712345670\0" * 2},
    "junk-after-the-names-end": lambda member: {50: b"left.over"},
}


@pytest.mark.parametrize("style", HEADER_STYLES)
def test_header_style(tmp_path, style):
    data = each_member(lambda member: patch_header(member, HEADER_STYLES[style](member)))
    assert_gives(tmp_path, data, [A, B])


@pytest.mark.parametrize("layout", [b"%07o\0", b"%07o ", b"%6o\0 ", b"%08o"])
def test_checksum_layout(tmp_path, layout):
    data = each_member(lambda one: one[:148] + layout % int(one[148:154], 8) + one[156:])
    assert_gives(tmp_path, data, [A, B])


def test_checksum_of_signed_bytes_as_on_sunos(tmp_path):
    samples = [sample("é猫"), sample("ü")]
    data = each_member(lambda member: patch_header(member, {}, signed=True), samples)
    assert data != sample_members(samples) + TAR_END
    assert_gives(tmp_path, data, samples)


def test_star_keeps_times_after_a_full_prefix(tmp_path):
    star = {345: b"p" * 130 + b"\0", 476: b"14712345670 " * 2, 508: b"tar\0"}
    data = each_member(lambda member: patch_header(member, star))
    assert_gives(
        tmp_path, data, [one | {"__key__": f"{'p' * 130}/{one['__key__']}"} for one in (A, B)]
    )


def test_solaris_extended_header_and_acl(tmp_path):
    long = sample("k" * 150)
    data = b"".join(
        tar_member("k.acl", b"1000003\0user::rw-", type=b"A")
        + patch_header(tar_member(f"{'k' * 150}.{field}", long[field], format=PAX), {156: b"X"})
        for field in ("cls", "txt")
    )
    assert_gives(tmp_path, data + sample_members([B]) + TAR_END, [long, B])


def test_v7_folder_is_a_file_whose_name_ends_in_a_slash(tmp_path):
    folder = patch_header(tar_member("v1.0/"), {156: b"\0", 257: bytes(255)})
    assert_gives(tmp_path, folder + sample_members([A]) + TAR_END, [A])


def test_folder_that_declares_a_size_has_no_data(tmp_path):
    folder = tar_member("d", type=tarfile.DIRTYPE, size=4096)
    assert_gives(tmp_path, folder + sample_members([A, B, C]) + TAR_END, [A, B, C])


@pytest.mark.parametrize("records", [{"comment": "a.b"}, {"path": "x.txt"}, {"size": "1"}])
def test_global_pax_records_change_nothing_even_within_a_sample(tmp_path, records):
    header = tarfile.TarInfo.create_pax_global_header(records)
    assert_gives(tmp_path, each_member(lambda member: header + member), [A, B])


def test_pax_value_may_hold_what_looks_like_a_record(tmp_path):
    headers = {"SCHILY.xattr.user.note": "x\n14 path=z.txt\n\0="}
    data = sample_members([A, B], format=PAX, pax_headers=headers) + TAR_END
    assert_gives(tmp_path, data, [A, B])


@pytest.mark.parametrize("format", [GNU, PAX], ids=["gnu", "pax"])
def test_names_that_are_not_utf_8_stay_distinct(tmp_path, format):
    samples = [
        sample(f"{'k' * length}\udce8{end}") for length in (1, 120) for end in "\udcfe\udcff"
    ]
    assert_gives(tmp_path, sample_members(samples, format=format) + TAR_END, samples)


# Awkward contents


def test_macos_folder_holds_no_fields(tmp_path):
    side = tar_member("__MACOSX/a.txt", b"?")
    assert_gives(tmp_path, each_member(lambda member: side + member), [A, B])


@pytest.mark.parametrize("size", [1024, 10240])
def test_archive_of_nothing_has_no_samples(tmp_path, size):
    assert_gives(tmp_path, bytes(size), [])


def test_member_that_is_a_tar_or_all_zeros_is_only_data(tmp_path):
    samples = [sample("a", sample_members([C]) + TAR_END), sample("b", bytes(4096))]
    assert_gives(tmp_path, sample_members(samples) + TAR_END, samples)


@pytest.mark.parametrize("factors", [(20, 20, 20), (1, 20, 20), (20, 1, 128), (1, 1, 1)], ids=str)
@pytest.mark.parametrize("middle", [[], [C]], ids=["one-empty", "none-empty"])
def test_archives_joined_by_cat(tmp_path, gnu_tar, factors, middle):
    lay_out(tmp_path, [A, B, C])
    data = b""
    for factor, part in zip(factors, ([A], middle, [A, B]), strict=True):
        names = [f"{one['__key__']}.{field}" for one in part for field in ("cls", "txt")]
        data += gnu_tar(f"--blocking-factor={factor}", f"--files-from={os.devnull}", *names)
    assert_gives(tmp_path, data, [A, *middle, A, B])


@pytest.mark.parametrize("factor", [1, 2, 3, 7, 10, 20, 64, 126, 128, 2048])
def test_end_marker_of_any_blocking_factor_after_any_length(tmp_path, gnu_tar, factor):
    for blocks in (0, 1, 14, 15, 16, 17, 200):
        samples = [sample("a", b"x" * 512 * blocks)]
        lay_out(tmp_path, samples)
        data = gnu_tar(f"--blocking-factor={factor}", "a.cls", "a.txt")
        assert_gives(tmp_path, data, samples, ["reader-file"])


@pytest.mark.parametrize("name", ["take#2.tar", "a [1] {x,y} (2).tar", "50%25?.tar"])
def test_path_with_punctuation(tmp_path, name):
    path = write(tmp_path / name, sample_members([A]) + TAR_END)
    assert contents(sl.read_tar(str(path))) == contents(sl.Dataset(str(path))) == [A]


@pytest.mark.parametrize(
    ("data", "what"),
    [
        (b"\n<!DOCTYPE html><title>Log in</title>" + b" " * 2000, "HTML"),
        (b"version https://git-lfs.github.com/spec/v1\nsize 1\n", "git lfs pull"),
        (b"PK\3\4" + noise(2000), "zip"),
    ],
    ids=["html", "lfs", "zip"],
)
def test_what_stands_in_for_a_shard_is_named(tmp_path, data, what):
    assert_refuses(tmp_path, data, what, None)


@pytest.mark.parametrize("format", [GNU, PAX], ids=["base-256", "pax"])
def test_member_over_8_gib(tmp_path, format):
    size, path = 2**33 + 5, tmp_path / "large.tar"
    with path.open("wb") as file:
        file.write(tar_member("a.cls", b"7") + tar_member("a.bin", format=format, size=size))
        file.seek(size - 4, os.SEEK_CUR)
        file.write(b"last" + bytes(-size % 512) + sample_members([B]) + TAR_END)
    try:
        first, second = sl.read_tar(path, io="mmap")
        assert (len(first["bin"]), bytes(first["bin"][-4:])) == (size, b"last")
        assert contents([second]) == [B]
        expected = [{"__key__": "a", "cls": b"7"}, B]
        assert contents(sl.read_tar(path, io="read", fields=["cls", "txt"])) == expected
        assert contents([sl.Dataset(path)[1]]) == [B]
        assert_gives(tmp_path, path, expected, ["loader-index", "loader-stream"])
    finally:
        path.unlink()


# Links


def link(name, target, kind=tarfile.SYMTYPE):
    return tar_member(name, type=kind, linkname=target, format=GNU)


@pytest.mark.parametrize("format", GNU_TAR_FORMATS)
def test_links_that_gnu_tar_writes(tmp_path, gnu_tar, format):
    folder = "d" if format in ("v7", "ustar") else "d" * 120
    samples = [sample(f"./{folder}/{key}", b"shared") for key in "abcde"]
    files = lay_out(tmp_path, samples) / folder
    for key in "acde":
        (files / f"{key}.txt").unlink()
    (files / "a.txt").symlink_to("b.txt")
    (files / "c.txt").hardlink_to(files / "b.txt")
    (files / "d.txt").symlink_to(f"../{folder}/c.txt")
    (files / "e.txt").symlink_to("./a.txt")
    data = gnu_tar(f"--format={format}", ".")
    assert_gives(tmp_path, data, samples, SEEKABLE)
    assert_refuses(tmp_path, data, "--dereference", samples[0]["__key__"], UNSEEKABLE)
    assert_gives(tmp_path, gnu_tar("--dereference", "--hard-dereference", "."), samples)


def test_link_in_a_compressed_shard_says_what_to_do(tmp_path):
    data = gzip.compress(sample_members([A]) + link("b.txt", "a.txt", tarfile.LNKTYPE) + TAR_END)
    ways = [way for way in WAYS if way not in INDEXED]
    assert_refuses(tmp_path, data, "--hard-dereference", "b", ways)


def test_link_to_a_file_that_is_no_field(tmp_path):
    data = tar_member("blobs/3fa9", b"blob") + link("d/a.txt", "../blobs/3fa9") + TAR_END
    assert_gives(tmp_path, data, [{"__key__": "d/a", "txt": b"blob"}], SEEKABLE)


def test_hard_link_gives_the_namesake_in_its_own_archive(tmp_path):
    data = b"".join(
        tar_member("a.txt", text) + link("b.txt", "a.txt", tarfile.LNKTYPE) + TAR_END
        for text in (b"first", b"second")
    )
    expected = [{"__key__": key, "txt": text} for text in (b"first", b"second") for key in "ab"]
    assert_gives(tmp_path, data, expected, SEEKABLE)


def test_symlink_that_points_ahead_gives_the_namesake_in_its_own_archive(tmp_path):
    data = b"".join(
        link("a.txt", "b.txt") + tar_member("b.txt", text) + TAR_END
        for text in (b"first", b"second")
    )
    expected = [{"__key__": key, "txt": text} for text in (b"first", b"second") for key in "ab"]
    assert_gives(tmp_path, data, expected, SEEKABLE)


@pytest.mark.parametrize("target", ["b.txt", "loop", "folder", "../a.txt", "beside.txt", "/a.txt"])
def test_link_that_leads_to_no_member_is_refused(tmp_path, target):
    write(tmp_path / "beside.txt", b"not in the shard")
    others = link("loop", "b.txt") + tar_member("folder", type=tarfile.DIRTYPE)
    data = sample_members([A]) + others + link("b.txt", target) + TAR_END
    assert_refuses(tmp_path, data, "is a link", "b")


@pytest.mark.parametrize("compress", [bytes, COMPRESSORS["zstd"]], ids=["plain", "zstd"])
def test_link_that_is_not_wanted_does_no_harm_in_a_stream(compress):
    data = compress(tar_member("a.cls", b"7") + link("a.txt", "gone") + TAR_END)
    assert contents(sl.read_tar(io.BytesIO(data), fields=["cls"])) == [
        {"__key__": "a", "cls": b"7"}
    ]
