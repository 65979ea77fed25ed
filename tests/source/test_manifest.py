"""The manifest of counts, which lets a job start without opening every shard."""

import json
import os
import re

import pytest
import shardline as sl
from builders import MANIFEST, TAR, TFRECORD, numbered_shards, overwrite_unnoticed, write
from loops import NUMBER, loaded

pytestmark = pytest.mark.usefixtures("cache")


def manifest_in(folder):
    return json.loads((folder / MANIFEST).read_text())


def test_manifest_describes_each_shard(tmp_path):
    paths = [TAR.shard(tmp_path, 3), TFRECORD.shard(tmp_path, 5)]
    sl.write_index(paths)
    manifest = manifest_in(tmp_path)
    for entry in manifest["shards"].values():
        assert re.fullmatch("[0-9a-f]{16}", entry.pop("probe"))
    expected = {
        path.name: {
            "format": path.suffix[1:],
            "size": path.stat().st_size,
            "modified": path.stat().st_mtime_ns,
            "count": count,
            "damaged": False,
        }
        for path, count in zip(paths, [3, 5], strict=True)
    }
    assert manifest == {"version": 1, "shards": expected}


def test_indexing_more_shards_keeps_the_manifests_other_entries(tmp_path):
    paths = numbered_shards(tmp_path, [3, 4])
    for path in paths:
        sl.write_index(path)
    assert list(manifest_in(tmp_path)["shards"]) == [path.name for path in paths]


@pytest.mark.parametrize("beside", [True, False])
def test_manifest_lets_a_rank_start_without_opening_the_other_shards(tmp_path, format, beside):
    mine, theirs = format.build(tmp_path / "data", [20, 20])
    folder = None if beside else tmp_path / "indexes"
    sl.write_index([mine, theirs], folder=folder)
    for file in tmp_path.rglob("*.slidx"):
        file.unlink()
    overwrite_unnoticed(theirs, b"?" * theirs.stat().st_size)
    options = {"index": folder or "auto", "world_size": 2}
    assert loaded([mine, theirs], rank=0, **options) == list(range(20))
    other = sl.Loader([mine, theirs], NUMBER, batch_size=5, rank=1, **options)
    assert len(other) == 4
    with pytest.raises(sl.Error):
        list(other)


def test_manifest_does_not_hide_corruption(tmp_path):
    path = TAR.shard(tmp_path, 10)
    with pytest.warns(sl.DataWarning):
        sl.write_index(write(path, path.read_bytes()[:5000]))
    assert manifest_in(tmp_path)["shards"][path.name]["damaged"]
    with pytest.raises(sl.DataError):
        sl.Dataset(path)


def test_manifest_entry_of_a_changed_shard_is_not_trusted(tmp_path):
    sl.write_index(TAR.shard(tmp_path, 3))
    os.utime(path := TAR.shard(tmp_path, 7), (1, 1))
    assert loaded(path) == list(range(7))


@pytest.mark.parametrize("count", [4, 6])
def test_wrong_count_in_a_manifest_raises_when_the_shard_is_read(tmp_path, count):
    sl.write_index(path := TAR.shard(tmp_path, 5))
    manifest = manifest_in(tmp_path)
    manifest["shards"][path.name]["count"] = count
    (tmp_path / MANIFEST).write_text(json.dumps(manifest))
    with pytest.raises(sl.Error):
        loaded(path)


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda text: text[:-20], id="cut"),
        pytest.param(lambda text: "[]", id="no-object"),
        pytest.param(lambda text: re.sub(r'("count": ?)5', r"\g<1>-5", text), id="negative"),
        pytest.param(lambda text: re.sub(r'("count": ?)5', rf"\g<1>{2**64 - 1}", text), id="huge"),
        pytest.param(
            lambda text: re.sub(r'("(version|count)": ?)\d', r"\g<1>2", text), id="next-version"
        ),
    ],
)
def test_corrupt_manifest_is_ignored(tmp_path, change):
    sl.write_index(paths := numbered_shards(tmp_path, [5, 5]))
    text = (tmp_path / MANIFEST).read_text()
    assert change(text) != text
    (tmp_path / MANIFEST).write_text(change(text))
    assert loaded(paths) == list(range(10))
