"""How samples pass through sl.transform: order, threads, memory and regrouping."""

import gzip
import io
import sys
import tarfile
import threading
import time

import pytest
import shardline as sl
from builders import (
    TAR_END,
    jpeg,
    run_code,
    tar_bytes,
    tar_member,
    tar_shard,
    write,
)
from loops import loaded
from transforms import CROP, PHOTO, crops, transformed
from written import members, tar_samples

# Order, threads and memory


@pytest.mark.parametrize("suffix", ["tar", "tar.gz", "tfrecord.zst"])
def test_order_and_bytes_do_not_depend_on_threads(tmp_path, suffix):
    images = [jpeg(400, 500, progressive=True), *[jpeg(8, 8)] * 6]
    samples = [{"jpg": images[n % 7], "cls": b"%d" % n, "bin": bytes(20_000)} for n in range(150)]
    paths = [tar_shard(tmp_path / f"{n}.tar", samples[n : n + 50], first=n) for n in (0, 50, 100)]
    outputs = [tmp_path / f"by-{threads}.{suffix}" for threads in (1, 2, 7)]
    for output, threads in zip(outputs, (1, 2, 7), strict=True):
        result = sl.transform(paths, output, {"npy": CROP}, threads=threads)
        assert result == {"samples": 150, "skipped": 0, "written": [str(output)], "kept": []}
    assert len({output.read_bytes() for output in outputs}) == 1
    assert loaded(outputs[0]) == list(range(150))


def test_reading_stays_a_few_mib_ahead_of_a_slow_destination():
    class Source(io.RawIOBase):
        count, rest = 0, memoryview(b"")

        def readable(self):
            return True

        def readinto(self, buffer):
            if not self.rest and self.count <= 150:
                member = tar_member(f"{self.count}.bin", bytes(2**20))
                self.rest = memoryview(member if self.count < 150 else TAR_END)
                self.count += 1
            size = min(len(buffer), len(self.rest))
            buffer[:size], self.rest = self.rest[:size], self.rest[size:]
            return size

    class Destination(io.RawIOBase):
        size = lead = 0

        def writable(self):
            return True

        def write(self, data):
            seen = -1
            while self.size == 0 and seen != (seen := source.count):
                time.sleep(0.2)
            self.lead = max(self.lead, source.count - self.size / 2**20)
            self.size += len(data)
            return len(data)

    source, destination = Source(), Destination()
    assert sl.transform(source, destination, threads=2)["samples"] == 150
    assert destination.lead < 50


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_is_bounded_where_outputs_are_far_larger_than_inputs():
    code = """
        import re
        import shardline as sl

        def peak():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) >> 10

        image, before = sl.Image("jpg", size=512, dtype="float32"), peak()
        sl.transform("-", "pipe:sleep 0.5; cat > /dev/null", {"npy": image}, threads=2)
        print(peak() - before)
    """
    source = tar_bytes((f"{n}.jpg", jpeg(8, 8)) for n in range(150))
    assert int(run_code(code, stdin=source)) < 150, "of 450 MiB in all"


def test_sample_far_larger_than_its_output_keeps_its_other_fields(tmp_path):
    large = bytes(range(256)) * (130 << 10)
    source = tar_shard(tmp_path / "a.tar", [{"jpg": PHOTO, "bin": large}])
    [sample] = tar_samples(transformed(source, {"npy": CROP})).values()
    assert sample == {"bin": large, "npy": crops(["000000"])["000000"]}


def test_file_object_is_read_on_the_callers_thread_alone():
    class Source(io.BytesIO):
        def read1(self, size=-1):
            threads.add(threading.get_ident())
            return super().read1(size)

    threads = set()
    sl.transform(Source(tar_bytes([("a.jpg", PHOTO)])), io.BytesIO(), {"npy": CROP}, threads=4)
    assert threads == {threading.get_ident()}


# Regrouping

UNSORTED = [(f"{key}.{field}", f"{key}{field}".encode()) for field in "yx" for key in "bca"]


def test_regroup_brings_members_together(tmp_path):
    path = write(tmp_path / "a.tar", tar_bytes(UNSORTED))
    with pytest.raises(sl.DataError):
        transformed(path)
    expected = [(f"{key}.{field}", f"{key}{field}".encode()) for key in "bca" for field in "xy"]
    assert members(transformed(path, regroup=True)) == expected


def test_regrouped_sample_has_all_its_fields_for_the_outputs(tmp_path):
    link = tar_member("b.jpg", type=tarfile.LNKTYPE, linkname="a.jpg")
    parts = [tar_member("a.jpg", PHOTO), link, tar_member("a.cls", b"1"), tar_member("b.cls", b"2")]
    path = write(tmp_path / "a.tar", b"".join([*parts, TAR_END]))
    found = tar_samples(transformed(path, {"npy": CROP, "id": sl.Int("cls")}, regroup=True))
    expected = crops("ab")
    assert found == {k: {"id": n, "npy": expected[k]} for k, n in [("a", b"1"), ("b", b"2")]}


def test_regroup_finds_a_field_that_comes_twice(tmp_path):
    path = write(tmp_path / "a.tar", tar_bytes([*UNSORTED, ("c.y", b"again")]))
    with pytest.raises(sl.DataError):
        transformed(path, regroup=True)
    with pytest.warns(sl.DataWarning):
        assert list(tar_samples(transformed(path, regroup=True, on_error="skip"))) == ["b", "a"]


@pytest.mark.parametrize("kind", ["compressed", "command"])
def test_regroup_needs_a_tar_that_can_seek(tmp_path, kind):
    store = gzip.compress if kind == "compressed" else bytes
    path = write(tmp_path / "a.tar", store(tar_bytes(UNSORTED)))
    with pytest.raises(ValueError, match="regroup"):
        transformed(f"pipe:cat '{path}'" if kind == "command" else path, regroup=True)
