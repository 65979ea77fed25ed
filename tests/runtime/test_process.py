"""Forks, spawns, signals, threads and exits, and files that change under a reader."""

import os
import sys
import tarfile
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
import shardline as sl
import zstandard
from builders import TAR_END, jpeg, keys, numbered_shards, run_code, tar_member, tar_shard, write
from loops import NUMBER, flat, numbers

pytestmark = pytest.mark.slow

COUNT = 600
PRELUDE = """
import gc, os, signal, sys, threading, time, traceback
import shardline as sl

path = sys.argv[1]
pipe = f"pipe:cat '{path}'"
stalling = f"pipe:cat '{path}'; exec sleep 130"

def loader(source=path, **options):
    return sl.Loader(source, {"n": sl.Int("cls")}, **{"batch_size": 10, "threads": 2} | options)

def numbers(batches):
    return [n for batch in batches for n in batch["n"].tolist()]

def labels(samples):
    return [int(bytes(sample["cls"])) for sample in samples]

def in_child(work):
    '''Prints what `work` returns or raises in a fork, which then cleans up as at an exit.'''
    sys.stdout.flush()
    if (child := os.fork()) == 0:
        signal.alarm(30)
        try:
            print(work())
        except Exception as error:
            print(type(error).__name__)
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0
"""


@pytest.fixture(scope="module")
def shard(tmp_path_factory):
    """It is larger than a pipe's buffer and than one read."""
    samples = [{"cls": b"%d" % n, "bin": bytes(8000)} for n in range(COUNT)]
    return tar_shard(tmp_path_factory.mktemp("process") / "a.tar", samples)


def run(code, *arguments):
    return run_code(PRELUDE + textwrap.dedent(code), *arguments).split()


linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


# Forks and spawns


def test_loader_and_dataset_work_in_a_fork_after_use(shard):
    code = """
        used, data = loader(), sl.Dataset(path)
        expected = numbers(used)
        assert labels(data) == expected
        in_child(lambda: numbers(used) == labels(data) == numbers(loader(pipe)) == expected)
        print(numbers(used) == labels(data) == expected)
    """
    assert run(code, shard) == ["True", "True"]


@pytest.mark.parametrize("options", [{}, {"index": False}], ids=str)
def test_fork_in_mid_loop_disturbs_neither_side(shard, options):
    code = f"""
        running = loader(**{options})
        batches = iter(running)
        next(batches)
        rest = list(range(10, {COUNT}))
        in_child(lambda: numbers(batches) == rest)
        in_child(lambda: numbers(running) == list(range({COUNT})))
        in_child(running.close)
        print(numbers(batches) == rest)
    """
    assert run(code, shard) == ["True", "True", "None", "True"]


@pytest.mark.parametrize("io", ["mmap", "read"])
def test_reader_of_a_file_carries_on_in_both_sides_of_a_fork(shard, io):
    code = f"""
        reader = sl.read_tar(path, io={io!r})
        next(reader)
        in_child(lambda: labels(reader) == list(range(1, {COUNT})))
        print(labels(reader) == list(range(1, {COUNT})))
    """
    assert run(code, shard) == ["True", "True"]


def test_open_pipe_is_a_read_error_in_a_fork_and_stays_the_parents(shard):
    code = f"""
        reader, batches = sl.read_tar(pipe), iter(loader(pipe))
        next(reader), next(batches)
        in_child(lambda: labels(reader))
        in_child(reader.close)
        print(labels(reader) == list(range(1, {COUNT})))
        print(numbers(batches) == list(range(10, {COUNT})))
    """
    assert run(code, shard) == ["ReadError", "None", "True", "True"]


def test_forks_while_other_threads_are_busy_do_not_hang(shard):
    code = """
        data, done = sl.Dataset(path), threading.Event()

        def churn():
            while not done.is_set():
                numbers(loader(data))
                data[5]

        thread = threading.Thread(target=churn)
        thread.start()
        try:
            for _ in range(10):
                in_child(lambda: len(numbers(loader(data))) + len(labels([data[7]])))
        finally:
            done.set()
    """
    assert run(code, shard) == [str(COUNT + 1)] * 10


def test_loader_and_dataset_pass_to_a_spawned_process(shard):
    code = """
        import multiprocessing

        used, data = loader(shuffle=True), sl.Dataset(path)
        numbers(used)
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(numbers(pool.apply(list, [used])) == numbers(used))
            print(pool.apply(list, [data[:3]]) == list(data[:3]))
    """
    assert run(code, shard) == ["True", "True"]


# Ctrl-C

SILENT_SOURCES = {
    "pipe": "'pipe:exec sleep 130'",
    "pipe-that-stalls-later": "stalling",
    "pipe-that-closes-but-lives-on": "'pipe:exec sleep 130 >&-'",
    "stdin": "'-'",
    "fifo-without-a-writer": "unopened",
    "fifo": "opened",
    "file-object": "open(opened, 'rb', buffering=0)",
}


@pytest.mark.parametrize("source", SILENT_SOURCES)
def test_ctrl_c_reaches_a_wait_and_the_process_can_then_exit(shard, tmp_path, source):
    code = f"""
        unopened, opened = sys.argv[2] + "/unopened", sys.argv[2] + "/opened"
        os.mkfifo(unopened), os.mkfifo(opened)
        os.open(opened, os.O_RDWR)
        os.dup2(os.pipe()[0], 0)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.alarm(30)
        for make in (sl.read_tar, loader):
            try:
                threading.Timer(0.15, os.kill, (os.getpid(), signal.SIGINT)).start()
                list(make({SILENT_SOURCES[source]}))
            except KeyboardInterrupt:
                print("interrupted")
    """
    assert run(code, shard, tmp_path) == ["interrupted"] * 2


@pytest.mark.parametrize("what", ["unwanted-member", "end-marker"])
def test_ctrl_c_reaches_a_reader_that_passes_over_a_terabyte(tmp_path, what):
    header = tar_member("a.bin", format=tarfile.GNU_FORMAT, size=2**40)
    start = header if what == "unwanted-member" else TAR_END
    zeros = zstandard.compress(bytes(2**26)) * 2**14
    code = """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.alarm(10)
        try:
            threading.Timer(0.15, os.kill, (os.getpid(), signal.SIGINT)).start()
            list(sl.read_tar(path, fields=["cls"]))
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run(code, write(tmp_path / "a.tar", zstandard.compress(start) + zeros)) == [
        "interrupted"
    ]


@pytest.mark.parametrize(
    "make", ["sl.read_{}", "partial(sl.read_{}, io='read')", "sl.Dataset", "loader"]
)
def test_ctrl_c_reaches_a_search_through_a_terabyte_of_junk(tmp_path, format, make):
    start = format.shard(tmp_path, 4).read_bytes()[: 4 * format.sample_bytes]
    os.truncate(path := write(tmp_path / "junk", start + b"?" * 512), 2**40)
    code = f"""
        from functools import partial

        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.alarm(10)
        try:
            threading.Timer(0.15, os.kill, (os.getpid(), signal.SIGINT)).start()
            list({make.format(format.name)}(path, on_error="skip"))
        except KeyboardInterrupt:
            print("interrupted")
    """
    try:
        assert run(code, path) == ["interrupted"]
    finally:
        path.unlink()


def test_loader_is_usable_after_ctrl_c(shard):
    code = f"""
        endless = loader(epochs=None)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        try:
            for _ in endless:
                pass
        except KeyboardInterrupt:
            print(len(set(numbers(batch for batch, _ in zip(endless, range({COUNT // 10}))))))
    """
    assert run(code, shard) == [str(COUNT)]


# Exits and leaks


@linux_only
@pytest.mark.parametrize("ending", ["pass", "sys.exit(0)", "del batches, reader; gc.collect()"])
def test_commands_end_with_the_process(shard, tmp_path, ending):
    code = f"""
        command = f"pipe:echo $$ >> '{{sys.argv[2]}}'; cat '{{path}}'; exec sleep 130 2>&-"
        batches, reader = iter(loader(command)), sl.read_tar(command)
        next(batches), next(reader)
        cycle = [batches, reader]
        cycle.append(cycle)
        del cycle
        {ending}
    """
    run(code, shard, tmp_path / "pids")
    pids = (tmp_path / "pids").read_text().split()
    assert len(pids) == 2
    assert [pid for pid in pids if os.path.exists(f"/proc/{pid}")] == []


@pytest.mark.parametrize("source", ["path", "open(path, 'rb')", "Endless()"])
def test_exit_while_daemon_threads_are_loading(shard, source):
    code = f"""
        class Endless:
            def __init__(self):
                self.file = open(path, "rb")

            def read(self, size):
                time.sleep(0.001)
                return self.file.read(size) or self.file.seek(0) or self.file.read(size)

        def consume(make, started):
            while True:
                for _ in make({source}):
                    started.set()

        for make in (loader, sl.read_tar):
            started = threading.Event()
            threading.Thread(target=consume, args=(make, started), daemon=True).start()
            started.wait()
        print("done")
    """
    # Whether a thread is inside `read` as the interpreter ends is a matter of chance.
    for _ in range(1 if source == "path" else 4):
        assert run(code, shard) == ["done"]


@linux_only
def test_ten_thousand_dropped_loaders_leak_nothing(tmp_path):
    code = """
        def census():
            tasks = os.listdir("/proc/self/task")
            try:
                children = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT) or "running"
            except ChildProcessError:
                children = None
            with open("/proc/self/maps") as maps:
                mapped = maps.read().count(path)
            return len(tasks), len(os.listdir("/proc/self/fd")), children, mapped

        gc.disable()
        before = census()
        kinds = [{}, {"shuffle": True}, {"index": False}, {"epochs": None}]
        for n in range(10_000):
            one = loader(stalling) if n % 100 == 0 else loader(**kinds[n % 4], threads=1)
            if n % 5 < 2:
                for _ in one:
                    break
        del one
        deadline = time.monotonic() + 20
        while census() != before and time.monotonic() < deadline:
            time.sleep(0.01)
        assert census() == before, (census(), before)
    """
    run(code, *numbered_shards(tmp_path, [40]))


# Threads


@pytest.mark.parametrize(
    "work",
    ["sl.decode_image(data)", "sl.decode_images([data], field, threads=1)", "next(batches)"],
)
def test_other_threads_run_while_images_are_decoded(tmp_path, work):
    code = f"""
        data, field = sl.Dataset(path)[0]["jpg"], sl.Image("jpg", size=64)
        batches = iter(sl.Loader(path, {{"x": field}}, batch_size=1, threads=1, epochs=None))
        {work}
        main_has_run = False

        def decode():
            for _ in range(500):
                {work}
                if main_has_run:
                    break
            print(main_has_run)

        # With no forced switches, `start` returns only when the new thread gives up the GIL.
        sys.setswitchinterval(1000)
        threading.Thread(target=decode).start()
        main_has_run = True
    """
    assert run(code, tar_shard(tmp_path / "a.tar", [{"jpg": jpeg(500, 500)}])) == ["True"]


def test_threads_that_share_a_reader_get_each_sample_once(shard):
    reader = sl.read_tar(shard, io="read")
    with ThreadPoolExecutor(4) as pool:
        seen = flat(pool.map(keys, [reader] * 4))
    assert sorted(seen) == [f"{n:06d}" for n in range(COUNT)]


def test_loop_may_pass_from_thread_to_thread(shard):
    batches, seen = iter(sl.Loader(shard, NUMBER, batch_size=50, threads=2)), []
    for _ in range(COUNT // 50):
        with ThreadPoolExecutor(1) as pool:
            seen.append(pool.submit(next, batches).result())
    assert flat(numbers(seen)) == list(range(COUNT))


def test_threads_with_their_own_loaders_get_the_same_batches(tmp_path):
    path = tar_shard(tmp_path / "a.tar", [{"jpg": jpeg(40, 40, seed=n)} for n in range(24)])
    outputs = {"image": sl.Image("jpg", size=16, crop=sl.RandomResizedCrop())}

    def epoch(_):
        loader = sl.Loader(path, outputs, batch_size=5, shuffle=True, threads=2)
        return [batch["image"].tobytes() for batch in loader]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(epoch, range(8))) == [epoch(0)] * 8


@pytest.mark.parametrize("make", ["loader", "sl.read_tar"])
def test_closing_from_another_thread_ends_a_wait(shard, make):
    code = f"""
        signal.alarm(10)
        waiting = {make}("pipe:exec sleep 130 2>&-")
        threading.Timer(0.2, waiting.close).start()
        try:
            print(list(waiting))
        except ValueError as error:
            assert "closed" in str(error)
            print([])
    """
    assert run(code, shard) == ["[]"]


# Files that change

CHANGES = {
    "cut": "os.truncate(path, 100_000)",
    "emptied": "os.truncate(path, 0)",
    "rewritten": "open(path, 'r+b').write(open(sys.argv[2], 'rb').read())",
    "replaced": "os.replace(sys.argv[2], path)",
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("options", [{}, {"index": False}], ids=str)
def test_shard_that_changes_in_mid_loop_is_an_error_and_no_crash(tmp_path, options, change):
    def samples(sign):
        return [{"cls": b"%d" % (sign * n), "bin": bytes(60_000)} for n in range(300)]

    path, other = (tar_shard(tmp_path / f"{sign}.tar", samples(sign)) for sign in (1, -1))
    code = f"""
        batches = iter(loader(batch_size=2, prefetch=1, **{options}))
        seen = numbers([next(batches)])
        {CHANGES[change]}
        try:
            for batch in batches:
                seen += numbers([batch])
        except sl.Error:
            print("error")
        print(seen == list(range(len(seen))))
    """
    assert run(code, path, other) == ["error", "True"]


@pytest.mark.parametrize("make", ["iter(sl.Dataset(path))", "sl.read_tar(path, io='read')"])
def test_shard_cut_under_a_dataset_or_an_unmapped_reader_is_an_error(tmp_path, make):
    path = tar_shard(tmp_path / "a.tar", [{"bin": b"x" * 60_000}] * 300)
    code = f"""
        samples = {make}
        first = next(samples)
        os.truncate(path, 0)
        try:
            list(samples)
        except sl.Error:
            print(first["bin"] == b"x" * 60_000)
    """
    assert run(code, path) == ["True"]


def test_signal_handler_can_close_the_reader_that_it_interrupts():
    code = """
        import signal, shardline as sl
        reader = sl.read_tar("pipe:exec sleep 130")
        signal.signal(signal.SIGALRM, lambda *_: reader.close())
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        print(list(reader))
    """
    assert run_code(code) == "[]\n"


def test_mapped_records_that_are_cut_off_end_with_one_loss(tmp_path):
    code = """
        import os, sys, shardline as sl
        with sl.TFRecordWriter(sys.argv[1]) as writer:
            for _ in range(2):
                writer.write(bytes(17 << 20))
        reader = sl.read_tfrecord(sys.argv[1], io="mmap", on_error="skip")
        next(reader)
        os.truncate(sys.argv[1], (17 << 20) + 16)
        print(len(list(reader)), reader.skipped)
    """
    assert run_code(code, tmp_path / "a.tfrecord") == "0 1\n"
