"""What users keep on disk, against the files in golden/: an index, a manifest and saved states.

A failure here means that existing files would be misread, or that a saved job would resume in
another order. Raise that format's version and add new golden files; never rewrite these.
"""

import json
import os
import shutil

import pytest
import shardline as sl
from builders import (
    TAR_END,
    flip_byte,
    overwrite_unnoticed,
    tar_member,
    write,
)
from golden_jobs import (
    GOLDEN,
    JOBS,
    MODIFIED_NS,
    build_shards,
    golden_job,
    keys_after,
    loader_of,
    saved_by,
)
from loops import take

pytestmark = pytest.mark.usefixtures("cache")

MANIFEST = "shardline-manifest.json"
COUNTS = {"shard-0.tar": 400, "shard-0.tfrecord": 1000}


@pytest.fixture
def shards(tmp_path):
    return build_shards(tmp_path)


def test_index_files_and_manifest_are_written_as_before(shards, tmp_path):
    sl.write_index(shards)
    for name in COUNTS:
        written, golden = (folder / f"{name}.slidx" for folder in (tmp_path, GOLDEN / "index-1"))
        assert written.read_bytes() == golden.read_bytes()
    written, golden = (folder / MANIFEST for folder in (tmp_path, GOLDEN / "index-1"))
    assert json.loads(written.read_text()) == json.loads(golden.read_text())


@pytest.mark.usefixtures("shards")
@pytest.mark.parametrize(
    ("name", "first", "header"),
    [("shard-0.tar", 0, b"000148.bin"), ("shard-0.tfrecord", 400, b"000771")],
)
def test_golden_index_gives_the_samples_of_a_shard_that_cannot_be_scanned(
    tmp_path, name, first, header
):
    path = tmp_path / name
    stored = path.read_bytes()
    if name.endswith("tar"):
        offset = stored.index(header)
    else:
        offset = stored.index(header) - stored.index(b"000400")
    overwrite_unnoticed(path, flip_byte(stored, offset))
    with pytest.raises(sl.DataError):
        sl.Dataset(path, index=tmp_path / "no-indexes")
    shutil.copy(GOLDEN / "index-1" / f"{name}.slidx", tmp_path)
    data = sl.Dataset(path)
    assert len(data) == COUNTS[name]
    assert data[::3].column(sl.Int("cls")).tolist() == list(range(first, first + len(data), 3))


def build_large_samples(folder):
    members = [
        tar_member(f"{n}.bin", bytes(size)) + tar_member(f"{n}.cls", b"%d" % n)
        for n, size in enumerate([40_000, 10, 70_000])
    ]
    tar = write(folder / "large.tar", b"".join(members) + TAR_END)
    os.utime(tar, ns=(MODIFIED_NS, MODIFIED_NS))
    return tar


def test_members_of_large_samples_are_listed_as_before(tmp_path):
    sl.write_index(build_large_samples(tmp_path))
    written = (tmp_path / "large.tar.slidx").read_bytes()
    assert written == (GOLDEN / "index-1" / "large.tar.slidx").read_bytes()
    assert (written.count(b"\x03bin"), written.count(b"\x03cls")) == (2, 2)


def test_golden_manifest_gives_the_counts_of_shards_that_cannot_be_read(shards, tmp_path):
    expected = sl.Loader(shards, {"key": sl.Key()}, batch_size=1).state_dict()
    for path in shards:
        overwrite_unnoticed(path, b"?" * path.stat().st_size)
    shutil.copy(GOLDEN / "index-1" / MANIFEST, tmp_path)
    loader = sl.Loader(shards, {"key": sl.Key()}, batch_size=1)
    assert (len(loader), loader.state_dict()) == (sum(COUNTS.values()), expected)


@pytest.mark.parametrize("job", JOBS)
def test_state_is_saved_as_before(shards, job):
    assert saved_by(job, shards) == golden_job("order-2", job)["state"]


@pytest.mark.parametrize("version", ["state-1", "state-2", "order-2"])
@pytest.mark.parametrize("job", JOBS)
def test_golden_state_resumes_with_the_same_keys(shards, job, version):
    golden = golden_job(version, job)
    has_first_order = version != "order-2" or job not in ("streamed", "mix")
    expected = golden_job("state-1", job) if has_first_order else golden
    assert keys_after(job, shards, golden["state"]) == expected["keys"]


@pytest.mark.parametrize("job", ["streamed", "mix"])
def test_loaded_state_keeps_its_order_version_through_set_epoch_and_saving(shards, job):
    loader = loader_of(job, shards, JOBS[job][2][-1][0])
    loader.load_state_dict(golden_job("state-1", job)["state"])
    loader.set_epoch(9)
    take(loader, 2)
    assert loader.state_dict()["order_version"] == 1


def test_golden_manifest_and_state_of_a_parquet_file(tmp_path):
    golden = json.loads((GOLDEN / "table-1" / "job.json").read_text())
    path = shutil.copy(GOLDEN / "table-1" / "rows.parquet", tmp_path)
    os.utime(path, ns=(MODIFIED_NS, MODIFIED_NS))
    sl.write_index(path)
    assert json.loads((tmp_path / f"_{MANIFEST}").read_text()) == golden["manifest"]
    loader = sl.Loader(path, {"n": sl.Int("n")}, **golden["options"])
    loader.load_state_dict(golden["state"])
    assert [batch["n"][:4].tolist() for batch in loader] == golden["starts"]
