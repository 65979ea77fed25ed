"""Rolling, compression, streams and index files, for both writers."""

import io
import json
import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import shardline as sl
import xxhash
from builders import MANIFEST, files_in, noise, tfrecord_bytes, write
from loops import assert_is_not_scanned, loaded
from written import DECOMPRESSORS, members, names_in, numbered, records, writer_of, written


def shard_of(format, samples):
    written(writer_of(format)(buffer := io.BytesIO()), samples)
    return buffer.getvalue()


# Rolling


@pytest.mark.parametrize("count", [1, 3, 4, 9])
def test_max_samples_gives_full_shards_and_no_empty_one(tmp_path, format, count):
    samples = numbered(count)
    writer = written(writer_of(format)(tmp_path / "new/er/a-%03d.x", max_samples=3), samples)
    groups = [samples[first : first + 3] for first in range(0, count, 3)]
    paths = [tmp_path / f"new/er/a-{n:03d}.x" for n in range(len(groups))]
    assert files_in(tmp_path) == list(map(Path, writer.shards)) == paths
    assert [path.read_bytes() for path in paths] == [shard_of(format, one) for one in groups]
    assert writer.samples == count


@pytest.mark.parametrize(("slack", "each"), [(-1, 3), (0, 4)])
@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_max_bytes_is_reached_but_not_passed(tmp_path, format, slack, each, suffix):
    samples = numbered(12, bin=bytes(12_000))
    limit = len(shard_of(format, samples[:4])) + slack
    writer = written(writer_of(format)(tmp_path / f"%d.x{suffix}", max_bytes=limit), samples)
    assert [loaded(shard) for shard in writer.shards] == [
        list(range(first, first + each)) for first in range(0, 12, each)
    ]


def test_sample_past_max_bytes_gets_a_shard_of_its_own(tmp_path, format):
    sizes = [50_000, 1, 1, 1, 50_000, 50_000, 1]
    samples = [s | {"bin": bytes(size)} for s, size in zip(numbered(7), sizes, strict=True)]
    writer = writer_of(format)(tmp_path / "%d.x", max_bytes=30_000, max_samples=2)
    assert list(map(loaded, written(writer, samples).shards)) == [[0], [1, 2], [3], [4], [5], [6]]


def test_shards_names_only_those_that_are_finished(tmp_path, format):
    with writer_of(format)(tmp_path / "%d.x", max_samples=2) as writer:
        for sample in numbered(3):
            writer.write(sample)
        assert (list(writer.shards), writer.samples) == ([str(tmp_path / "0.x")], 3)
        assert loaded(writer.shards[0]) == [0, 1]
        assert not (tmp_path / "1.x").exists()


def test_number_is_only_in_the_last_part_of_a_name(tmp_path, format):
    written(writer_of(format)(tmp_path / "50%done/%d.x", max_samples=1), numbered(2))
    assert files_in(tmp_path) == [tmp_path / "50%done/0.x", tmp_path / "50%done/1.x"]


@pytest.mark.parametrize("url", ["s3://bucket/a.x", "https://127.0.0.1/%d.x"])
def test_url_as_a_path_does_not_become_a_local_folder(tmp_path, monkeypatch, format, url):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="as a str, not a Path"):
        written(writer_of(format)(Path(url)), numbered(1))
    assert names_in(tmp_path) == []


@pytest.mark.parametrize("name", ["100%.x", "%s.x", "{0..1}*.x"])
def test_other_marks_in_a_name_are_literal(tmp_path, format, name):
    written(writer_of(format)(str(tmp_path / name)), numbered(1))
    assert names_in(tmp_path) == [name]


def test_no_samples_give_an_empty_shard(tmp_path):
    written(sl.TarWriter(tmp_path / "a.tar"), [])
    written(sl.TFRecordWriter(tmp_path / "a.tfrecord"), [])
    assert members(tmp_path / "a.tar") == list(sl.read_tar(tmp_path / "a.tar")) == []
    assert (tmp_path / "a.tfrecord").read_bytes() == b""


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.x", {"max_samples": 2}),
        ("a.x", {"max_bytes": 10**6}),
        ("%d.x", {"max_samples": 0}),
        ("%d.x", {"max_bytes": -1}),
        ("%d.x", {"max_samples": 1.5}),
        ("a.x.gz", {"index": True}),
        ("-", {"index": True}),
        ("-", {"max_samples": 2}),
        ("", {}),
        (".", {}),
        (3, {}),
        (io.StringIO(), {}),
    ],
    ids=lambda value: "text" if isinstance(value, io.StringIO) else repr(value),
)
def test_wrong_argument_is_refused_at_construction(tmp_path, monkeypatch, format, name, options):
    monkeypatch.chdir(tmp_path)
    with pytest.raises((ValueError, TypeError)):
        writer_of(format)(name, **options)
    assert names_in(tmp_path) == []


# Compression


@pytest.mark.parametrize("suffix", [*DECOMPRESSORS, "tgz"])
def test_suffix_picks_the_compression_and_the_bytes_repeat(tmp_path, format, suffix):
    samples = numbered(40, bin=noise(500) + bytes(8000))
    first, second = paths = [tmp_path / f"{name}.{suffix}" for name in ("first", "second")]
    for path in paths:
        written(writer_of(format)(path), samples)
    data = first.read_bytes()
    assert data == second.read_bytes()
    assert DECOMPRESSORS[suffix.replace("tgz", "gz")](data) == shard_of(format, samples)
    assert len(data) < 40 * 1000
    assert loaded(first) == list(range(40))
    if suffix.endswith("gz"):
        assert data[4:8] == bytes(4), "the header holds a time"


# Streams


def test_standard_output_gets_the_shard_alone(format):
    code = f"""if True:
        import shardline as sl
        with sl.{writer_of(format).__name__}("-") as writer:
            for sample in {numbered(3)}:
                writer.write(sample)
        print("still open")
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True, timeout=60)
    assert done.stdout == shard_of(format, numbered(3)) + b"still open\n"


def test_command_has_ended_when_its_shard_is_finished(tmp_path, format):
    samples = numbered(4, bin=noise(100_000))
    command = f"pipe:sleep 0.05; cat > '{tmp_path}/%02d.x'"
    written(writer_of(format)(command, max_samples=2), samples)
    expected = [shard_of(format, samples[:2]), shard_of(format, samples[2:])]
    assert [path.read_bytes() for path in files_in(tmp_path)] == expected


def test_format_of_date_in_a_command_is_no_shard_number(tmp_path, format):
    command = f"pipe:cat > '{tmp_path}'/$(date +%d).x"
    written(writer_of(format)(command), numbered(1))
    (path,) = files_in(tmp_path)
    assert 1 <= int(path.stem) <= 31


def test_standard_output_by_its_path_is_appended_to(tmp_path):
    code = """if True:
        import shardline as sl
        with sl.TFRecordWriter("/dev/fd/1") as writer:
            writer.write(b"new")
    """
    with write(path := tmp_path / "a.x", tfrecord_bytes([b"old"])).open("ab") as file:
        subprocess.run([sys.executable, "-c", code], stdout=file, check=True, timeout=60)
    assert records(path) == [b"old", b"new"]


def test_file_object_is_written_from_where_it_stands_and_left_open(tmp_path, format):
    with (path := tmp_path / "a.x").open("wb") as file:
        file.write(b"head")
        written(writer_of(format)(file), numbered(3))
        file.write(b"tail")
    assert path.read_bytes() == b"head" + shard_of(format, numbered(3)) + b"tail"


def test_file_object_may_take_only_part_of_a_write(format):
    class Slow(io.BytesIO):
        def write(self, data):
            return super().write(data[:700])

    written(writer_of(format)(file := Slow()), samples := numbered(3, bin=noise(5000)))
    assert file.getvalue() == shard_of(format, samples)


def test_named_pipe_is_written_to_and_not_replaced(tmp_path, format):
    os.mkfifo(path := tmp_path / "a.x")
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        written(writer_of(format)(path), numbered(2))
        assert stat.S_ISFIFO(path.stat().st_mode)
        assert pipe.read() == shard_of(format, numbered(2))


# Files


def test_permissions_follow_the_umask(tmp_path, format):
    before = os.umask(0o027)
    try:
        written(writer_of(format)(tmp_path / "a.x", index=True), numbered(1))
    finally:
        os.umask(before)
    assert {stat.S_IMODE(path.stat().st_mode) for path in files_in(tmp_path)} == {0o640}


def test_file_that_is_replaced_keeps_its_permissions(tmp_path, format):
    write(path := tmp_path / "a.x", b"old").chmod(0o604)
    written(writer_of(format)(path, overwrite=True), numbered(1))
    assert (stat.S_IMODE(path.stat().st_mode), loaded(path)) == (0o604, [0])


def test_relative_name_is_not_moved_by_a_change_of_folder(tmp_path, monkeypatch, format):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path)
    writer = writer_of(format)("%d.x", max_samples=1)
    monkeypatch.chdir("elsewhere")
    written(writer, numbered(2))
    assert files_in(tmp_path) == [tmp_path / "0.x", tmp_path / "1.x"]


def test_threads_may_share_a_writer(tmp_path, format):
    with (
        writer_of(format)(tmp_path / "%d.x", max_samples=50) as writer,
        ThreadPoolExecutor(4) as pool,
    ):
        list(pool.map(writer.write, numbered(200, bin=bytes(20_000))))
    assert sorted(loaded(writer.shards)) == list(range(200))


# Index files


def test_index_is_believed(tmp_path, format, cache):
    samples = [{"cls": b"%06d" % n} for n in range(1000)]
    if format.name == "tar":
        samples = [sample | {"__key__": f"{n:06d}"} for n, sample in enumerate(samples)]
    written(writer_of(format)(path := tmp_path / "a.x", index=True), samples)
    assert_is_not_scanned(format, path)


def test_index_and_manifest_are_those_of_write_index(tmp_path, format):
    samples = [s | {"__key__": "x" * 30 * (s["cls"] + 1)} for s in numbered(7, bin=bytes(40_000))]
    writer = written(writer_of(format)(tmp_path / "%d.x", max_samples=4, index=True), samples)
    assert names_in(tmp_path) == ["0.x", "0.x.slidx", "1.x", "1.x.slidx", MANIFEST]
    ours = {path: path.read_bytes() for path in files_in(tmp_path) if path.suffix != ".x"}
    sl.write_index(writer.shards)
    assert {path: path.read_bytes() for path in ours} == ours
    listed = json.loads(ours.pop(tmp_path / MANIFEST))
    for name, entry in listed["shards"].items():
        assert entry.pop("xxh128") == xxhash.xxh128_hexdigest((tmp_path / name).read_bytes())
    for path in [*ours, tmp_path / MANIFEST]:
        path.unlink()
    sl.write_index(writer.shards)
    assert {path: path.read_bytes() for path in ours} == ours
    assert json.loads((tmp_path / MANIFEST).read_text()) == listed


def test_index_of_a_replaced_shard_misleads_no_reader(tmp_path, format):
    path = tmp_path / "a.x"
    for count, index in [(9, True), (4, False), (2, True)]:
        written(writer_of(format)(path, index=index, overwrite=True), numbered(count))
        assert loaded(path) == list(range(count))
