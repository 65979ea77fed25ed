"""The readers on files that are long enough for a thread to read them ahead."""

import itertools
import multiprocessing
import os
import random
import sys
from pathlib import Path

import pytest
import shardline as sl
from builders import bytes_read, noise, tar_bytes, tfrecord_bytes, write

MIB = 1 << 20


def values_of(seed, total=12 * MIB):
    """Sizes from none to several blocks."""
    rng, data, values = random.Random(seed), noise(total, seed), []
    while data:
        size = int(2 ** rng.uniform(0, 22)) - 1
        values.append(data[:size])
        data = data[size:]
    return values


def tar_of(path, values):
    return write(path, tar_bytes((f"{n}.bin", value) for n, value in enumerate(values)))


@pytest.mark.parametrize("seed", range(4))
def test_values_of_any_size_are_whole_and_stay_so(tmp_path, seed):
    values = values_of(seed)
    samples = list(sl.read_tar(tar_of(tmp_path / "a.tar", values)))
    records = list(sl.read_tfrecord(write(tmp_path / "a.tfrecord", tfrecord_bytes(values))))
    assert [bytes(sample["bin"]) for sample in samples] == values
    assert list(map(bytes, records)) == values


@pytest.mark.parametrize("largest", [8000, MIB])
def test_members_that_are_skipped_across_blocks(tmp_path, largest):
    rng, wanted, members = random.Random(0), [], []
    while sum(len(value) for _, value in members) < 12 * MIB:
        wanted.append(rng.randbytes(rng.randrange(largest)))
        members += [
            (f"{len(wanted)}.a", wanted[-1]),
            (f"{len(wanted)}.b", bytes(rng.randrange(largest))),
        ]
    path = write(tmp_path / "a.tar", tar_bytes(members))
    assert [bytes(sample["a"]) for sample in sl.read_tar(path, fields=["a"])] == wanted


def test_large_members_that_are_skipped_are_not_read(tmp_path):
    members = [(f"{n}.{field}", bytes(MIB // 2)) for n in range(20) for field in "ab"]
    path = write(tmp_path / "a.tar", tar_bytes(members))
    before = bytes_read()
    assert len(list(sl.read_tar(path, fields=["a"]))) == 20
    assert bytes_read() - before < 0.6 * path.stat().st_size


@pytest.mark.parametrize("size", [1000, 16 * MIB])
def test_copy_over_a_shard_is_an_error_and_gives_none_of_its_bytes(tmp_path, size):
    path = tar_of(tmp_path / "a.tar", [b"a" * 50_000] * 320)
    reader = sl.read_tar(path)
    samples = list(itertools.islice(reader, 40))
    path.write_bytes(b"b" * size)
    with pytest.raises(sl.DataError, match="changed"):
        samples.extend(reader)
    assert {bytes(sample["bin"]) for sample in samples} == {b"a" * 50_000}


if sys.platform == "linux":

    def reading_threads():
        tasks = (f"/proc/self/task/{task}/comm" for task in os.listdir("/proc/self/task"))
        return sum(Path(task).read_text() == "shardline-read\n" for task in tasks)

    @pytest.mark.filterwarnings("ignore:.*fork.*")
    def test_both_sides_of_a_fork_carry_on(tmp_path):
        values = [noise(50_000, n) for n in range(320)]
        reader = sl.read_tar(tar_of(tmp_path / "a.tar", values))
        list(itertools.islice(reader, 40))
        assert reading_threads()

        def finish():
            assert [bytes(sample["bin"]) for sample in reader] == values[40:]

        child = multiprocessing.get_context("fork").Process(target=finish)
        child.start()
        finish()
        child.join()
        assert child.exitcode == 0

    def test_close_closes_the_file(tmp_path):
        path = tar_of(tmp_path / "a.tar", [bytes(50_000)] * 320)

        def is_open():
            return path in (link.resolve() for link in Path("/proc/self/fd").iterdir())

        with sl.read_tar(path) as reader:
            list(itertools.islice(reader, 40))
            assert is_open()
        assert not is_open()
