"""The index files of DALI and of the tfrecord package."""

import re
import shutil
import subprocess
import sys
import tarfile

import pytest
import shardline as sl
from builders import TAR, TFRECORD, write
from loops import NUMBER, RECORD_BYTES, assert_is_not_scanned, loaded, numbers, take

pytestmark = pytest.mark.usefixtures("cache")


def dali_tar_index(path):
    """The text that DALI's wds2idx writes."""
    samples = {}
    with tarfile.open(path) as archive:
        for member in archive:
            key, _, field = member.name.partition(".")
            group = f"{field} {member.offset_data} {member.size} {member.name}"
            samples.setdefault(key, []).append(group)
    lines = [f"v1.2 {len(samples)}", *map(" ".join, samples.values())]
    return "".join(f"{line}\n" for line in lines).encode()


def foreign_index(format, path):
    """For TFRecord, DALI's tfrecord2idx and the tfrecord package write the same text."""
    if format is TAR:
        return dali_tar_index(path)
    starts = range(0, path.stat().st_size, RECORD_BYTES)
    return "".join(f"{start} {RECORD_BYTES}\n" for start in starts).encode()


@pytest.mark.parametrize("suffix", [".idx", ".index", ".tfindex"])
@pytest.mark.parametrize("part", ["name", "stem"])
@pytest.mark.parametrize("beside", [True, False])
def test_foreign_index_is_found(tmp_path, suffix, part, beside):
    path = TFRECORD.shard(tmp_path / "data")
    folder = path.parent if beside else tmp_path / "indexes"
    write(folder / (getattr(path, part) + suffix), foreign_index(TFRECORD, path))
    assert_is_not_scanned(TFRECORD, path, index="auto" if beside else folder)


@pytest.mark.slow
def test_index_from_the_tfrecord_package(tmp_path):
    path = TFRECORD.shard(tmp_path)
    # In a process of its own, since its protobuf definitions clash with TensorFlow's.
    code = "import sys, tfrecord.tools.tfrecord2idx as tool; tool.create_indices(sys.argv[1])"
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
    assert_is_not_scanned(TFRECORD, path)


def test_dali_tar_index_spares_the_scan(tmp_path):
    path = TAR.shard(tmp_path)
    write(path.with_suffix(".idx"), dali_tar_index(path))
    assert_is_not_scanned(TAR, path)


def test_dali_index_of_a_tar_with_pax_headers_gives_whole_samples(tmp_path, wds):
    path = tmp_path / "a.tar"
    keys = [f"{'é' * 60 * (n % 3)}{n}" for n in range(30)]
    with path.open("wb") as file, wds.TarWriter(file, encoder=False) as writer:
        for n, key in enumerate(keys):
            writer.write({"__key__": key, "bin": bytes(200 * n), "cls": b"%d" % n})
    write(path.with_suffix(".idx"), dali_tar_index(path))
    assert list(sl.Dataset(path)) == list(sl.read_tar(path, copy=True))


def test_state_does_not_depend_on_a_foreign_index(tmp_path, format):
    path = format.shard(tmp_path / "a", 40)
    copy = shutil.copytree(path.parent, tmp_path / "b") / path.name
    write(copy.with_suffix(".idx"), foreign_index(format, copy))
    scanned, foreign = (sl.Loader(p, NUMBER, batch_size=4, shuffle=True) for p in (path, copy))
    assert numbers(take(scanned, 3)) == numbers(take(foreign, 3))
    assert scanned.state_dict() == foreign.state_dict()


def without_line(text, number):
    lines = text.splitlines(keepends=True)
    del lines[number]
    return b"".join(lines)


FOREIGN_CORRUPTION = {
    "empty": lambda text: b"",
    "binary": lambda text: bytes(range(256)),
    "cut-in-a-line": lambda text: text[: len(text) // 2 + 1],
    "line-missing": lambda text: without_line(text, 17),
    "last-line-missing": lambda text: without_line(text, -1),
    "huge-numbers": lambda text: re.sub(rb"\d+", b"%d" % (2**64 - 1), text),
    "huge-count": lambda text: b"v1.2 %d\n" % 2**62 + without_line(text, 0),
}


@pytest.mark.parametrize("corruption", FOREIGN_CORRUPTION)
def test_corrupt_foreign_index_is_ignored(tmp_path, format, corruption):
    path = format.shard(tmp_path, 50)
    write(path.with_suffix(".idx"), FOREIGN_CORRUPTION[corruption](foreign_index(format, path)))
    assert loaded(path) == list(range(50))


def test_foreign_index_of_a_shard_that_grew_is_ignored(tmp_path, format):
    path = format.shard(tmp_path, 3)
    write(path.with_suffix(".idx"), foreign_index(format, path))
    assert loaded(format.shard(tmp_path, 4)) == [0, 1, 2, 3]


def test_foreign_index_of_other_records_with_the_same_total_size_is_ignored(tmp_path):
    path = TFRECORD.shard(tmp_path, 4)
    write(path.with_suffix(".idx"), b"0 %d\n%d %d\n" % ((2 * RECORD_BYTES,) * 3))
    assert loaded(path) == [0, 1, 2, 3]


def test_tfrecord_cut_between_records_is_caught_by_a_foreign_index(tmp_path):
    path = TFRECORD.shard(tmp_path, 50)
    write(path.with_suffix(".idx"), foreign_index(TFRECORD, path))
    with pytest.raises(sl.DataError, match="truncated"):
        loaded(TFRECORD.shard(tmp_path, 49))
