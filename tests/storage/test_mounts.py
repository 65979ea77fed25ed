"""Shards on a real FUSE mount, which bindfs makes from a local folder."""

import contextlib
import shutil
import subprocess
from pathlib import Path

import pytest
import shardline as sl
from builders import files_in
from loops import loaded

pytestmark = pytest.mark.usefixtures("cache")

READERS = {"tar": sl.read_tar, "tfrecord": sl.read_tfrecord}


@contextlib.contextmanager
def mounted(folder, *options):
    """The same files as in `folder`, seen through FUSE."""
    unmount = shutil.which("fusermount") or shutil.which("fusermount3")
    if not (shutil.which("bindfs") and unmount):
        pytest.skip("bindfs is not installed")
    mount = folder.with_name("mount")
    mount.mkdir()
    command = ["bindfs", "--no-allow-other", *options, folder, mount]
    if (done := subprocess.run(command, capture_output=True, text=True, timeout=60)).returncode:
        pytest.skip(f"FUSE cannot be mounted here: {done.stderr.strip()}")
    try:
        yield mount
    finally:
        # Lazily, since a failed test's traceback keeps its files open.
        subprocess.run([unmount, "-u", "-z", mount], check=True, timeout=60)


def is_mapped_by(read, path, **options):
    with read(path, **options) as samples:
        first = next(samples)
        is_mapped = str(path.resolve()) in Path("/proc/self/maps").read_text()
        assert len([first, *samples]) == 20
    return is_mapped


def test_file_is_mapped_only_if_asked_for_on_a_disk_or_a_mount(tmp_path, format):
    path, read = format.shard(tmp_path / "data", 20), READERS[format.name]
    with mounted(path.parent) as mount:
        for name in (path, mount / path.name):
            assert not is_mapped_by(read, name)
            assert is_mapped_by(read, name, io="mmap")


def test_data_on_a_read_only_mount_is_indexed_in_the_cache(tmp_path, format, cache):
    path = format.shard(tmp_path / "data", 20)
    with mounted(path.parent, "-r") as mount:
        assert loaded(mount / path.name) == list(range(20))
        assert len(files_in(cache)) == 1
        assert loaded(mount / path.name, index=mount) == list(range(20))
        with pytest.raises(OSError, match="Read-only"):
            sl.write_index(mount / path.name)
