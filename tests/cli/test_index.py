"""`shardline index`."""

import gzip
import os
import struct
import tarfile
from pathlib import Path

import pytest
from builders import MANIFEST, numbered_record, numbered_shards, write
from loops import assert_is_not_scanned, loaded


@pytest.mark.parametrize("folder", [None, "indexes"])
def test_index_spares_the_scan(cli, tmp_path, format, folder):
    path = format.shard(tmp_path)
    cli(["index", path, *(["--folder", folder] if folder else [])])
    assert Path(folder or ".", MANIFEST).exists()
    assert_is_not_scanned(format, path, index=tmp_path / folder if folder else "auto")


def test_dali_index_of_a_tar(cli, tar):
    cli("index --format dali a.tar --folder indexes")
    with tarfile.open(tar) as archive:
        parts = [f"{one.name[-3:]} {one.offset_data} {one.size} {one.name}" for one in archive]
    lines = ["v1.2 6", *map(" ".join, zip(parts[::2], parts[1::2], strict=True))]
    (written,) = Path("indexes").iterdir()
    assert written.read_text().splitlines() == lines


def test_dali_index_of_records_is_replaced_only_by_force(cli, refused, records):
    data, start, expected = records.read_bytes(), 0, ""
    while start < len(data):
        size = struct.unpack_from("<Q", data, start)[0] + 16
        expected += f"{start} {size}\n"
        start += size
    cli("index --format dali a.tfrecord")
    (written,) = Path().glob("*.idx")
    write(written, b"mine")
    assert "--force" in refused("index --format dali a.tfrecord", 3)
    assert written.read_text() == "mine"
    cli("index --format dali a.tfrecord --force")
    assert written.read_text() == expected


@pytest.mark.parametrize("option", ["", "--folder indexes"])
def test_index_of_a_changed_shard_is_replaced_only_by_force(cli, refused, tar, records, option):
    cli(f"index a.tfrecord {option}")
    cli(f"index a.tfrecord a.tar {option}")
    (index,) = Path().rglob("a.tfrecord.slidx")
    before = index.read_bytes()
    os.utime(index, (0, 0))
    write(records, b"")
    assert "--force" in refused(f"index a.tfrecord {option}", 3)
    assert index.read_bytes() == before
    # The old index is all that shows a cut between records.
    assert "truncated" in refused(f"index a.tfrecord --force {option}", 1)
    assert index.read_bytes() == before
    write(records, numbered_record(10**6))
    cli(f"index a.tfrecord --force {option}")
    assert index.read_bytes() != before


def test_corruption_shows_in_the_status(cli, tar):
    write(tar, tar.read_bytes()[:9000])
    assert "warning: a.tar" in cli("index a.tar", 1).err


def test_compressed_shard_is_refused(refused, tar):
    write(tar, gzip.compress(tar.read_bytes()))
    assert "cannot be indexed" in refused("index a.tar")


def test_index_forgets_a_shard_that_was_removed(cli, tmp_path):
    numbered_shards(tmp_path, [2, 2, 2])
    cli(["index", "shard-*.tar"])
    Path("shard-1.tar").unlink()
    cli(["index", "shard-*.tar"])
    assert loaded("shard-*.tar") == [0, 1, 4, 5]
