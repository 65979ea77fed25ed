"""A shard appears only when it is whole, and what had its name survives until then."""

import errno
import io
import os
import pickle
import signal
import subprocess
import sys
import textwrap

import pytest
import shardline as sl
from builders import files_in, noise, run_code, write
from loops import loaded
from written import names_beside_marker, names_in, numbered, writer_of, written

LARGE = noise(3_000_000)
PRELUDE = """
import os, random, resource, signal, sys
import shardline as sl

Writer, destination = getattr(sl, sys.argv[1]), sys.argv[2]

def sample(number, size=10):
    return {"__key__": str(number), "cls": number, "bin": random.Random(number).randbytes(size)}
"""


def run(code, format, destination):
    """The words that the code printed, and its exit status."""
    arguments = [PRELUDE + textwrap.dedent(code), writer_of(format).__name__, destination]
    done = subprocess.run([sys.executable, "-c", *arguments], stdout=subprocess.PIPE, timeout=60)
    return done.stdout.decode().split(), done.returncode


@pytest.fixture
def old(tmp_path):
    """A file with the name of the second shard."""
    return write(tmp_path / "1.x", b"old")


def assert_has_only_the_first_shard(folder):
    assert names_beside_marker(folder) == ["0.x"]
    assert loaded(folder / "0.x") == [0, 1, 2]


def begin_the_second_shard(writer):
    for sample in numbered(5, bin=LARGE):
        writer.write(sample)


def test_file_is_replaced_only_at_the_close_and_its_readers_keep_it(format, old):
    with old.open("rb") as reader:
        with writer_of(format)(old, overwrite=True) as writer:
            begin_the_second_shard(writer)
            assert old.read_bytes() == b"old"
        assert reader.read() == b"old"
    assert loaded(old) == list(range(5))
    assert names_in(old.parent) == [old.name]


def test_kill_leaves_no_half_shard(tmp_path, format):
    code = """
        writer = Writer(destination, max_samples=3)
        for number in range(5):
            writer.write(sample(number, 3_000_000))
        os.kill(os.getpid(), signal.SIGKILL)
    """
    assert run(code, format, tmp_path / "%d.x") == ([], -signal.SIGKILL)
    assert [name for name in names_in(tmp_path) if name[0] != "."] == ["0.x"]
    assert loaded(tmp_path / "0.x") == [0, 1, 2]
    written(writer_of(format)(tmp_path / "%d.x", max_samples=3, overwrite=True), numbered(5))
    assert loaded(f"{tmp_path}/*") == list(range(5))


def test_shards_that_a_killed_rewrite_held_back_are_deleted_by_the_next(tmp_path, format):
    def rewrite(name):
        written(writer_of(format)(tmp_path / name, max_samples=1, overwrite=True), numbered(2))
        return [name for name in names_in(tmp_path) if name[0] == "."]

    code = """
        writer = Writer(destination, max_samples=1, overwrite=True)
        for number in range(3):
            writer.write(sample(number))
        os.kill(os.getpid(), signal.SIGKILL)
    """
    rewrite("%d.x")
    run(code, format, tmp_path / "%d.x")
    assert len(rewrite("other-%d.x")) == 3
    written(writer_of(format)(tmp_path / "%d.x", append=True), numbered(1))
    assert len(rewrite("other-%d.x")) == 3
    with writer_of(format)(tmp_path / "%d.x", max_samples=1, overwrite=True) as running:
        running.write(*numbered(1))
        assert len(rewrite("%d.x")) == 1
    assert loaded(tmp_path / "0.x") == [0]


@pytest.mark.parametrize("size", [20_000, 3_000_000], ids=["at-the-close", "in-a-write"])
def test_full_disk_leaves_no_half_shard(tmp_path, format, size):
    code = f"""
        resource.setrlimit(resource.RLIMIT_FSIZE, (15_000, 15_000))
        try:
            with Writer(destination, max_samples=3) as writer:
                for number in range(5):
                    writer.write(sample(number, 10 if number < 3 else {size}))
        except sl.WriteError as error:
            print(error.errno, "1.x" in str(error), len(writer.shards))
    """
    assert run(code, format, tmp_path / "%d.x") == ([str(errno.EFBIG), "True", "1"], 0)
    assert_has_only_the_first_shard(tmp_path)


@pytest.mark.parametrize("suffix", ["x", "gz", "zst"])
def test_shard_is_not_finished_after_a_failure_that_was_ignored(tmp_path, format, suffix):
    code = """
        import contextlib

        _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (15_000, most))
        writer = Writer(destination)
        try:
            for number in range(50):
                writer.write(sample(number, 1_000_000))
        except sl.WriteError:
            print("failed")
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
        for attempt in (lambda: writer.write(sample(99)), writer.close):
            with contextlib.suppress(sl.WriteError, ValueError):
                attempt()
    """
    assert run(code, format, tmp_path / f"a.{suffix}") == (["failed"], 0)
    assert names_in(tmp_path) == []


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_exception_in_the_block_leaves_no_half_shard(tmp_path, format, error):
    def fail():
        with writer:
            begin_the_second_shard(writer)
            raise error

    writer = writer_of(format)(tmp_path / "%d.x", max_samples=3)
    with pytest.raises(error):
        fail()
    writer.close()
    assert_has_only_the_first_shard(tmp_path)


def test_close_after_a_failed_write_says_so(tmp_path, format):
    writer = writer_of(format)(tmp_path / "%d.x", max_samples=1)
    first, second = numbered(2)
    writer.write(first)
    (tmp_path / "1.x").write_bytes(b"another job's")
    with pytest.raises(FileExistsError):
        writer.write(second)
    with pytest.raises(ValueError, match="a write has failed"):
        writer.close()


def test_dropped_writer_finishes_its_shard(tmp_path, format):
    begin_the_second_shard(writer_of(format)(tmp_path / "%d.x", max_samples=3))
    assert loaded(f"{tmp_path}/*") == list(range(5))


@pytest.mark.parametrize("name", ["%d.x", "%d.gz"])
@pytest.mark.parametrize(
    ("end", "status", "samples"), [("pass", 0, 5), ("sys.exit()", 0, 5), ("1 / 0", 1, 3)]
)
def test_only_a_normal_exit_finishes_an_open_shard(tmp_path, format, name, end, status, samples):
    code = f"""
        writer = Writer(destination, max_samples=3)
        for number in range(5):
            writer.write(sample(number))
        {end}
    """
    assert run(code, format, tmp_path / name) == ([], status)
    assert loaded(files_in(tmp_path)) == list(range(samples))


@pytest.mark.parametrize(("name", "options"), [("%d.x", "max_samples=3"), ("0.x", "")])
@pytest.mark.parametrize("end", ["sys.exit(3)", "del writer"])
def test_unclosed_writer_replaces_no_shard(tmp_path, format, name, options, end):
    written(writer_of(format)(tmp_path / "%d.x", max_samples=3), numbered(8))
    code = f"""
        writer = Writer(destination, overwrite=True, {options})
        writer.write(sample(99))
        {end}
    """
    assert run(code, format, tmp_path / name) == ([], 1)
    assert loaded(files_in(tmp_path)) == list(range(8))


@pytest.mark.parametrize("name", ["a.x", "a.gz"])
def test_exit_of_a_forked_child_does_not_touch_the_shard(tmp_path, format, name):
    code = """
        with Writer(destination) as writer:
            writer.write(sample(0))
            if (child := os.fork()) == 0:
                signal.alarm(30)
                sys.exit()
            print(os.waitpid(child, 0)[1], os.path.exists(destination))
            writer.write(sample(1))
    """
    assert run(code, format, tmp_path / name) == (["0", "False"], 0)
    assert loaded(tmp_path / name) == [0, 1]


def test_of_two_writers_of_one_name_the_last_to_close_wins_whole(tmp_path, format):
    with writer_of(format)(path := tmp_path / "a.x", overwrite=True) as last:
        begin_the_second_shard(last)
        written(writer_of(format)(path), numbered(2))
        assert loaded(path) == [0, 1]
    assert (loaded(path), names_in(tmp_path)) == (list(range(5)), ["a.x"])


def test_closed_writer_takes_no_sample_and_may_be_closed_again(tmp_path, format):
    writer = written(writer_of(format)(path := tmp_path / "a.x"), numbered(2))
    with pytest.raises(ValueError, match="closed"):
        writer.write(numbered(3)[2])
    writer.close()
    assert (loaded(path), len(writer.shards)) == ([0, 1], 1)


def test_use_of_a_writer_within_its_own_write_is_an_error_and_no_deadlock(tmp_path, format):
    code = """
        import io

        class Meddling(io.BytesIO):
            def write(self, data):
                writer.write(sample(1))

        signal.alarm(25)
        try:
            with Writer(Meddling()) as writer:
                writer.write(sample(0, 3_000_000))
        except RuntimeError:
            print("raised")
    """
    assert run(code, format, tmp_path) == (["raised"], 0)


def test_ctrl_c_ends_the_wait_for_a_named_pipes_reader(tmp_path, format):
    code = """
        import threading

        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.alarm(25)
        try:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            with Writer(destination) as writer:
                writer.write(sample(0))
        except KeyboardInterrupt:
            print("interrupted")
    """
    os.mkfifo(path := tmp_path / "a.x")
    assert run(code, format, path) == (["interrupted"], 0)


def test_name_of_the_greatest_length(tmp_path, format):
    written(writer_of(format)(path := tmp_path / ("x" * 255)), numbered(2))
    assert loaded(path, index=False) == [0, 1]


# Failures


def test_place_that_cannot_be_written_is_a_write_error(tmp_path, format, old):
    with pytest.raises(sl.WriteError, match=r"1\.x") as caught:
        written(writer_of(format)(old / "a.x"), numbered(1))
    error, copy = caught.value, pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, OSError)
    assert isinstance(error, sl.Error)
    assert (type(copy), str(copy), copy.errno) == (type(error), str(error), error.errno)
    assert names_in(tmp_path) == ["1.x"]


@pytest.mark.parametrize("command", ["exit 3", "cat > /dev/null; exit 3", "true"])
def test_command_that_fails_or_does_not_read_is_a_write_error(format, command):
    writer = writer_of(format)(f"pipe:{command}")
    with pytest.raises(sl.WriteError):
        written(writer, numbered(2, bin=LARGE))
    assert list(writer.shards) == []


def test_failure_of_a_file_object_is_raised(format):
    class Full(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "the tape is full")

    with pytest.raises(OSError, match="the tape is full"):
        written(writer_of(format)(Full()), numbered(1))


@pytest.mark.parametrize("value", [b"", LARGE], ids=["small", "large"])
def test_stream_does_not_pass_for_whole_after_an_exception(format, value):
    def samples():
        yield from numbered(3, bin=value)
        raise RuntimeError

    with pytest.raises(RuntimeError):
        written(writer_of(format)(buffer := io.BytesIO()), samples())
    read = sl.read_tar if format.name == "tar" else sl.read_tfrecord
    with pytest.raises(sl.DataError):
        list(read(io.BytesIO(buffer.getvalue())))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_writers_leak_no_descriptor(tmp_path):
    code = """
        import contextlib, os, sys
        import shardline as sl

        def churn():
            for name in ("%d.tar", "%d.tgz"):
                with contextlib.suppress(KeyError):
                    pattern = f"{sys.argv[1]}/{name}"
                    with sl.TarWriter(pattern, max_samples=2, overwrite=True) as writer:
                        for key in "abc":
                            writer.write({"__key__": key, "cls": 1})
                        raise KeyError
                yield writer

        kept = list(churn())
        before = len(os.listdir("/proc/self/fd"))
        kept += churn()
        print(len(os.listdir("/proc/self/fd")) - before)
    """
    assert run_code(code, os.fspath(tmp_path)) == "0\n"
