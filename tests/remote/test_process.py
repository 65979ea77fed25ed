"""Forks, spawns, signals, threads and exits, with connections open."""

import pickle
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
import shardline as sl
from builders import run_code
from loops import flat, loaded, numbers
from runtime.test_process import PRELUDE

from . import faults
from .data import FIELDS, SMALL, by_tarfile, noisy_shards, of_samples, upload
from .server import HANG, KIB, is_large, shard_bytes

pytestmark = pytest.mark.slow

COUNT = 180

# A loader that wants the large field too, so that it has something to read ahead.
LOADER = """
def loader(source=path, **options):
    fields = {"n": sl.Int("cls"), "bin": sl.Bytes("bin")}
    return sl.Loader(source, fields, batch_size=10, threads=2, **options)
"""


def run(code, *arguments):
    return run_code(PRELUDE + LOADER + textwrap.dedent(code), *arguments).split()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two indexed shards, each of which takes several requests."""
    noisy_shards(folder := tmp_path_factory.mktemp("process"), 2, COUNT // 2, 100 * KIB)
    return folder


@pytest.fixture
def source(server, folder):
    return "::".join(upload(server, folder))


# Forks and spawns


@pytest.mark.parametrize("store", ["http", "s3", "hf"], indirect=True)
def test_fork_after_use(store, tmp_path):
    noisy_shards(tmp_path, 2, 10, 100)
    code = f"""
        options = {store.options}
        used, data = loader(**options), sl.Dataset(path, **options)
        expected = numbers(used)
        assert labels(data) == expected
        in_child(lambda: numbers(used) == labels(data) == expected)
        in_child(lambda: labels(sl.read_tar(path, **options)) == expected)
        print(numbers(used) == labels(data) == expected == list(range(20)))
    """
    assert run(code, "::".join(upload(store, tmp_path))) == ["True"] * 3


def test_child_opens_connections_of_its_own(server, source):
    code = """
        data = sl.Dataset(path)
        data[0], data[1]
        in_child(lambda: labels([data[2]]))
        print(labels([data[3]]))
    """
    assert run(code, source) == ["[2]", "[3]"]
    *before, child, after = server.log
    assert child.client_port not in {request.client_port for request in before}
    assert after.client_port in {request.client_port for request in before}


@pytest.mark.parametrize(
    "options", [{}, {"shuffle": True}, {"index": False}, {"cache_dir": "cache"}], ids=str
)
def test_fork_in_mid_loop_disturbs_neither_side(source, tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    code = f"""
        running = loader(**{options})
        batches = iter(running)
        next(batches)
        rest = {loaded(source, shuffle=options.get("shuffle", False))[10:]}
        in_child(lambda: numbers(batches) == rest)
        in_child(running.close)
        print(numbers(batches) == rest)
    """
    assert run(code, source) == ["True", "None", "True"]


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_reader_goes_on_in_both_sides_of_a_fork(server, source, honours_ranges):
    server.honours_ranges = honours_ranges
    code = f"""
        reader = sl.read_tar(path)
        next(reader)
        in_child(lambda: labels(reader) == list(range(1, {COUNT})))
        in_child(reader.close)
        print(labels(reader) == list(range(1, {COUNT})))
    """
    assert run(code, source) == ["True", "None", "True"]


def test_fork_in_mid_stream_is_an_error_where_no_version_is_named(server, source):
    server.validators = []
    code = f"""
        reader = sl.read_tar(path, on_error="skip")
        next(reader)
        in_child(lambda: labels(reader))
        print(labels(reader) == list(range(1, {COUNT})))
    """
    assert run(code, source) == ["ReadError", "True"]


def test_forks_while_other_threads_are_fetching_do_not_hang(server, tmp_path):
    noisy_shards(tmp_path / "data", 2, 10, 100)
    code = """
        expiring = lambda: {"token": "x", "expires_at": time.time()}
        options = {"storage_options": {"credentials": expiring}, "cache_dir": sys.argv[2]}
        data, done = sl.Dataset(path, **options), threading.Event()

        def churn():
            while not done.is_set():
                numbers(loader(data)), labels(sl.read_tar(path)), data[5]

        threading.Thread(target=churn).start()
        try:
            for _ in range(8):
                in_child(lambda: len(numbers(loader(data)) + labels(sl.read_tar(path, **options))))
        finally:
            done.set()
    """
    assert run(code, "::".join(upload(server, tmp_path / "data")), tmp_path / "cache") == ["40"] * 8


def test_loader_and_dataset_pass_to_a_spawned_process(store_of, tmp_path):
    store = store_of("s3")
    noisy_shards(tmp_path, 2, 10, 100)
    upload(store, tmp_path)
    code = f"""
        import multiprocessing

        used, data = loader(shuffle=True, **{store.options}), sl.Dataset(path, **{store.options})
        numbers(used)
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(numbers(pool.apply(list, [used])) == numbers(used))
            print(pool.apply(list, [data[:3]]) == list(data[:3]))
    """
    assert run(code, store.url("*.tar")) == ["True", "True"]


def test_pickle_does_not_list_again(store_of):
    store = store_of("gs")
    store.put("b.tar", SMALL)
    saved = pickle.dumps(sl.Dataset(store.url("*.tar"), **store.options))
    store.put("a.tar", SMALL)
    assert len(pickle.loads(saved)) == 12


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork")
def test_dataloader_workers(server, source, folder, torch):
    import shardline.torch

    def in_workers(dataset, **options):
        return torch.utils.data.DataLoader(
            dataset, num_workers=2, multiprocessing_context="fork", timeout=HANG, **options
        )

    data = sl.Dataset(source)[::10]
    data[0]
    samples = [one for batch in in_workers(data, batch_size=8, collate_fn=list) for one in batch]
    assert samples == list(data)

    server.take_log()
    iterable = shardline.torch.IterableDataset(source, FIELDS, 10, shuffle=True)
    found = flat(numbers(in_workers(iterable, batch_size=None)))
    paths = sorted(folder.glob("*.tar"))
    assert found == loaded(paths, shuffle=True)
    assert shard_bytes(server.log) < 1.15 * sum(path.stat().st_size for path in paths)


def test_threads_share_a_dataset(source, folder):
    data = sl.Dataset(source)
    with ThreadPoolExecutor(8) as pool:
        found = list(of_samples(pool.map(data.__getitem__, range(0, COUNT, 5))))
    assert found == by_tarfile(*(path.read_bytes() for path in sorted(folder.glob("*.tar"))))[::5]


# Ctrl-C, exits and leaks

WAITS = {
    "look-up": (faults.before_headers("stall"), lambda request: True),
    "body": (faults.in_body("stall"), is_large),
    "pause": (faults.status(503, {"Retry-After": 60}), is_large),
}


@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_reaches_a_wait_and_the_process_can_then_exit(server, source, wait):
    fault, when = WAITS[wait]
    server.inject(fault, when=when)
    code = """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.alarm(25)
        for make in (sl.read_tar, loader, sl.Dataset, lambda path: loader(path, index=False)):
            try:
                threading.Timer(0.15, os.kill, (os.getpid(), signal.SIGINT)).start()
                list(make(path))
            except KeyboardInterrupt:
                print("interrupted")
    """
    assert run(code, source) == ["interrupted"] * 4
    assert server.spoiled


@pytest.mark.parametrize("ending", ["pass", "reader.close(), running.close()"])
def test_stalled_read_ahead_holds_up_neither_close_nor_exit(server, source, ending):
    server.inject(faults.in_body("stall"), when=lambda r: is_large(r) and r.path == "/shard-01.tar")
    code = f"""
        signal.alarm(25)
        reader, running = sl.read_tar(path), loader()
        batches = iter(running)
        print(labels([next(reader)]), len(next(batches)["n"]))
        {ending}
    """
    assert run(code, source) == ["[0]", "10"]


def test_exit_while_a_credentials_function_is_being_called(server):
    code = """
        def expiring():
            time.sleep(0.001)
            return {"token": "x", "expires_at": time.time()}

        def consume():
            while True:
                for _ in loader(index=False, storage_options={"credentials": expiring}):
                    started.set()

        started = threading.Event()
        threading.Thread(target=consume, daemon=True).start()
        print(started.wait())
    """
    for _ in range(3):
        assert run(code, server.put("a.tar", SMALL)) == ["True"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_dropped_loaders_leak_no_thread_or_socket_and_start_no_process(server, tmp_path):
    noisy_shards(tmp_path, 2, 30, 100)
    code = """
        import resource

        def census():
            return len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))

        def churn(rounds):
            for _ in range(rounds):
                for options in ({}, {"shuffle": True}, {"index": False}):
                    next(iter(loader(epochs=None, **options)))
                next(sl.read_tar(path)), sl.Dataset(path)[0]

        def has_grown():
            return any(now > then + 8 for now, then in zip(census(), before))

        gc.disable()
        churn(1)
        before = census()
        churn(12)
        deadline = time.monotonic() + 20
        while has_grown() and time.monotonic() < deadline:
            time.sleep(0.01)
        assert not has_grown(), (census(), before)
        assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss == 0
    """
    run(code, "::".join(upload(server, tmp_path)))
