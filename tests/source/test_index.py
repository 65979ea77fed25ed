"""Our index files: where they go, when they are trusted, and when they are not."""

import gzip
import os
import sys
import warnings

import pytest
import shardline as sl
from builders import (
    LONG_SHARD,
    MANIFEST,
    TAR,
    TAR_END,
    TFRECORD,
    bytes_read,
    files_in,
    flip_byte,
    numbered_shards,
    numbered_tfrecords,
    overwrite_unnoticed,
    run_code,
    tar_bytes,
    tar_member,
    tar_shard,
    tfrecord_bytes,
    write,
)
from loops import NUMBER, RECORD_BYTES, assert_is_not_scanned, loaded, numbers, take

pytestmark = pytest.mark.usefixtures("cache")


def names_in(folder):
    return [path.name for path in files_in(folder)]


@pytest.fixture(params=["cache", "beside", "folder"])
def index(request, tmp_path, cache):
    """Indexes a shard in one of the three places, and gives the file and the options to use it."""

    def make(path):
        if request.param == "cache":
            sl.Dataset(path)
            return *files_in(cache), {}
        folder = tmp_path / "indexes" if request.param == "folder" else None
        sl.write_index(path, folder=folder)
        ((folder or path.parent) / MANIFEST).unlink()
        return (folder or path.parent) / f"{path.name}.slidx", {"index": folder or "auto"}

    return make


# The scan


def test_scan_reads_headers_and_passes_over_data(tmp_path, format):
    data = bytes(1 << 19)
    one = tfrecord_bytes([data])
    content = tar_bytes((f"{n}.bin", data) for n in range(60)) if format is TAR else one * 60
    path = write(tmp_path / "shard", content)
    before = bytes_read()
    assert len(sl.Dataset(path)) == 60
    assert bytes_read() - before < len(content) / 10


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has file leases")
def test_shards_are_scanned_in_parallel(tmp_path, cache):
    code = """
        import fcntl, glob, signal, sys, threading, time
        import shardline as sl

        cache, *paths = sys.argv[1:]
        signal.signal(signal.SIGIO, signal.SIG_IGN)
        signal.alarm(30)  # Only ends a hang, and before the kernel would end the lease.
        # A lease holds up the opening of one shard, until a later one is indexed.
        with open(paths[1], "r+b") as leased:
            fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            threading.Thread(target=lambda: print(len(sl.Dataset(paths)))).start()
            while len(glob.glob(f"{cache}/**/*.slidx", recursive=True)) < 2:
                time.sleep(0.01)
    """
    assert run_code(code, cache, *numbered_shards(tmp_path, [2] * 7)) == "14\n"


# Where indexes go


def test_shard_without_an_index_is_scanned(tmp_path, format):
    path = format.shard(tmp_path)
    format.trip_a_scan(path)
    with pytest.raises(sl.DataError):
        sl.Dataset(path)


def test_index_spares_the_scan(tmp_path, format, index):
    path = format.shard(tmp_path / "data")
    _, options = index(path)
    assert_is_not_scanned(format, path, **options)


def test_default_is_the_cache_and_the_data_folder_is_left_alone(tmp_path, cache):
    paths = numbered_shards(tmp_path, [3, 4])
    assert loaded(paths) == list(range(7))
    assert files_in(tmp_path) == paths
    assert len(files_in(cache)) == 2


def test_cache_tells_apart_shards_of_one_name_size_and_time(tmp_path, cache):
    paths = [TAR.shard(tmp_path / str(count), count) for count in (3, 5)]
    for path in paths:
        os.utime(path, (1, 1))
    assert [len(sl.Dataset(path)) for path in paths * 2] == [3, 5, 3, 5]


def test_streaming_writes_no_index(tmp_path, cache):
    assert loaded(numbered_shards(tmp_path, [3]), index=False) == [0, 1, 2]
    assert files_in(cache) == []


@pytest.mark.parametrize("beside", [True, False])
def test_write_index_writes_a_file_for_each_shard_and_a_manifest(tmp_path, beside):
    paths = numbered_shards(tmp_path / "data", [3, 0])
    folder = None if beside else tmp_path / "new" / "folder"
    sl.write_index(paths, folder=folder)
    expected = [MANIFEST, *(f"{path.name}.slidx" for path in paths)]
    assert set(files_in(tmp_path)) == {*paths, *((folder or paths[0].parent) / n for n in expected)}


def test_named_folder_receives_the_missing_index_files(tmp_path, cache):
    paths = numbered_shards(tmp_path / "data", [3, 4])
    sl.write_index(paths[0], folder=tmp_path / "indexes")
    assert loaded(paths, index=str(tmp_path / "indexes")) == list(range(7))
    assert names_in(tmp_path / "indexes") == ["shard-0.tar.slidx", "shard-1.tar.slidx", MANIFEST]
    assert files_in(cache) == []


def test_shards_of_one_name_are_not_confused_in_one_folder(tmp_path):
    paths = [TAR.shard(tmp_path / str(count), count) for count in (3, 5)]
    for _ in range(2):
        assert loaded(paths, index=tmp_path / "indexes") == [*range(3), *range(5)]


def test_write_index_refuses_shards_of_one_name_for_one_folder(tmp_path):
    paths = [TAR.shard(tmp_path / str(count), count) for count in (3, 5)]
    with pytest.raises(ValueError, match="name"):
        sl.write_index(paths, folder=tmp_path / "indexes")


@pytest.mark.parametrize("pattern", ["shard-*", "*"])
def test_glob_gives_the_same_shards_after_they_are_indexed(tmp_path, pattern):
    numbered_tfrecords(tmp_path, [3, 4])
    sl.write_index(f"{tmp_path}/{pattern}")
    assert loaded(f"{tmp_path}/{pattern}") == list(range(7))


def test_index_is_compact(tmp_path, format):
    path = format.shard(tmp_path)
    sl.write_index(path)
    assert (tmp_path / f"{path.name}.slidx").stat().st_size < 8 * LONG_SHARD


def test_index_and_manifest_are_replaced_whole_and_never_written_in_place(tmp_path):
    sl.write_index(path := TAR.shard(tmp_path, 3))
    files = [file for file in files_in(tmp_path) if file != path]
    old = [file.read_bytes() for file in files]
    with files[0].open("rb") as index, files[1].open("rb") as manifest:
        sl.write_index(TAR.shard(tmp_path, 30))
        assert [index.read(), manifest.read()] == old
    assert files_in(tmp_path) == [path, *files]
    assert all(file.read_bytes() not in old for file in files)


def test_compressed_shard_cannot_be_indexed(tmp_path):
    with pytest.raises(ValueError, match=r"shard-0\.tar"):
        sl.write_index(numbered_shards(tmp_path, [3], compress=gzip.compress))


def test_order_and_state_do_not_depend_on_where_the_index_came_from(tmp_path, format):
    paths = format.build(tmp_path / "data", [30, 0, 50])

    def run():
        loader = sl.Loader(paths, NUMBER, batch_size=8, shuffle=True, shuffle_window=1000)
        return numbers(take(loader, 5)), loader.state_dict()

    scanned, cached = run(), run()
    sl.write_index(paths)
    assert scanned == cached == run()


def test_a_mistyped_auto_makes_no_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="did you mean 'auto'"):
        sl.Dataset(TAR.shard(tmp_path), index="atuo")


# Folders that cannot be written. A file in a folder's place stops even root.


def test_cache_that_cannot_be_written_is_done_without(tmp_path, monkeypatch):
    monkeypatch.setenv("SHARDLINE_CACHE_DIR", str(write(tmp_path / "file", b"") / "cache"))
    assert loaded(numbered_shards(tmp_path, [3, 4])) == list(range(7))


def test_stale_index_that_cannot_be_replaced_is_done_without(tmp_path):
    path = TAR.shard(tmp_path, 3)
    (tmp_path / f"{path.name}.slidx").mkdir()
    (tmp_path / MANIFEST).mkdir()
    assert loaded(path) == loaded(path, index=tmp_path) == [0, 1, 2]
    assert files_in(tmp_path) == [path]


def test_named_pipes_in_the_place_of_indexes_are_not_waited_for(tmp_path):
    path = TAR.shard(tmp_path, 3)
    for name in (f"{path.name}.slidx", f"{path.name}.idx", MANIFEST):
        os.mkfifo(tmp_path / name)
    code = """
        import signal, sys
        import shardline as sl

        signal.alarm(10)  # Only ends a hang.
        print(len(sl.Dataset(sys.argv[1])))
    """
    assert run_code(code, path) == "3\n"


def test_write_index_says_when_it_cannot_write(tmp_path):
    with pytest.raises(OSError, match="occupied"):
        sl.write_index(TAR.shard(tmp_path, 3), folder=write(tmp_path / "occupied", b"") / "indexes")


# Stale and corrupt indexes


def test_shard_that_grew_is_indexed_again(tmp_path, format, index):
    path = format.shard(tmp_path / "data", 20)
    _, options = index(path)
    overwrite_unnoticed(path, format.shard(tmp_path / "longer", 40).read_bytes())
    assert loaded(path, **options) == list(range(40))


def test_shard_with_other_samples_but_the_same_size_and_time_is_indexed_again(tmp_path, index):
    path = TAR.shard(tmp_path / "data", 3)
    _, options = index(path)
    other = TAR.shard(tmp_path / "other", 7).read_bytes()
    assert len(other) == path.stat().st_size
    overwrite_unnoticed(path, other)
    assert loaded(path, **options) == list(range(7))


def test_shard_with_a_new_time_is_scanned_again(tmp_path, format, index):
    path = format.shard(tmp_path / "data")
    _, options = index(path)
    format.trip_a_scan(path)
    os.utime(path, (1, 1))
    with pytest.raises(sl.DataError):
        sl.Dataset(path, **options)


def test_index_with_any_byte_wrong_or_missing_is_not_believed(tmp_path, index):
    samples = [{"cls": b"%d" % n, "bin": bytes(700 * n)} for n in range(5)]
    path = tar_shard(tmp_path / "data" / "a.tar", samples)
    file, options = index(path)
    good = file.read_bytes()
    for offset in range(len(good)):
        for corrupt in (flip_byte(good, offset), good[:offset]):
            write(file, corrupt)
            assert loaded(path, threads=1, **options) == list(range(5))


def test_corrupt_index_in_the_cache_is_rebuilt(tmp_path, cache):
    path = TAR.shard(tmp_path, 5)
    sl.Dataset(path)
    (file,) = files_in(cache)
    good = file.read_bytes()
    write(file, flip_byte(good, len(good) // 2))
    assert loaded(path) == list(range(5))
    assert file.read_bytes() == good


def test_tfrecord_cut_between_records_is_caught_by_its_index(tmp_path, index):
    path = TFRECORD.shard(tmp_path / "data")
    file, options = index(path)
    write(path, path.read_bytes()[: 600 * RECORD_BYTES])
    for _ in range(2):
        with pytest.raises(sl.DataError, match=f"truncated.*{file.name}"):
            loaded(path, **options)
    file.unlink()
    assert loaded(path, **options) == list(range(600))


def test_tfrecord_that_is_cut_short_can_be_skipped_or_indexed_anew(tmp_path):
    sl.write_index(TFRECORD.shard(tmp_path, 10))
    path = TFRECORD.shard(tmp_path, 5)
    with pytest.warns(sl.DataWarning, match="truncated"):
        assert loaded(path, on_error="skip") == list(range(5))
    with pytest.raises(sl.DataError, match=r"5 of the 10 records.*delete .*\.slidx"):
        sl.write_index(path)
    path.with_name(f"{path.name}.slidx").unlink()
    sl.write_index(path)
    assert loaded(path) == list(range(5))


def test_shorter_tfrecord_with_other_records_is_only_stale(tmp_path, index):
    path = TFRECORD.shard(tmp_path / "data")
    _, options = index(path)
    numbered_tfrecords(path.parent, [600], first=5000)
    with warnings.catch_warnings(action="error"):
        assert loaded(path, **options) == list(range(5000, 5600))


def test_shard_that_changes_under_a_loader_raises(tmp_path, format):
    path = format.shard(tmp_path, 40)
    loader = sl.Loader(path, NUMBER, batch_size=4)
    format.shard(tmp_path, 20)
    with pytest.raises(sl.Error):
        list(loader)


def test_ranks_that_start_together_build_one_sound_index(tmp_path, cache):
    paths = numbered_tfrecords(tmp_path / "data", [50] * 120)
    code = """
        import multiprocessing, sys
        import shardline as sl

        def run(rank):
            barrier.wait()
            loader = sl.Loader(sys.argv[1:], {"n": sl.Int("cls")}, 500, rank=rank, world_size=4)
            samples = [n for batch in loader for n in batch["n"].tolist()]
            assert samples == list(range(1500 * rank, 1500 * rank + 1500))
            barrier.wait()
            sl.write_index(sys.argv[1:])

        context = multiprocessing.get_context("fork")
        barrier = context.Barrier(4, timeout=60)
        processes = [context.Process(target=run, args=[rank]) for rank in range(4)]
        for process in processes:
            process.start()
        for process in processes:
            process.join()
        sys.exit(any(process.exitcode for process in processes))
    """
    run_code(code, *paths)
    assert len(files_in(cache)) == len(paths)
    sl.write_index(paths, folder=tmp_path / "alone")
    together = [path for path in files_in(tmp_path / "data") if path not in paths]
    assert [(file.name, file.read_bytes()) for file in together] == [
        (file.name, file.read_bytes()) for file in files_in(tmp_path / "alone")
    ]


# Scale


@pytest.mark.slow
def test_5000_shards_load_under_a_limit_of_256_descriptors(tmp_path):
    # Large enough together that the loader cannot simply keep them all in memory.
    for n in range(5000):
        path = write(tmp_path / f"{n:04d}.tar", tar_member(f"{n}.cls", b"%d" % n) + TAR_END)
        os.truncate(path, 1 << 15)
    code = """
        import resource, sys
        import shardline as sl

        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        for index in ("auto", False):
            fields = {"n": sl.Int("cls")}
            loader = sl.Loader(sys.argv[1], fields, 500, shuffle=True, threads=8, index=index)
            print(sorted(n for batch in loader for n in batch["n"].tolist()) == list(range(5000)))
    """
    assert run_code(code, tmp_path / "*.tar") == "True\nTrue\n"


def test_index_that_cannot_be_saved_is_announced(tmp_path, monkeypatch):
    monkeypatch.setenv("SHARDLINE_CACHE_DIR", str(write(tmp_path / "file", b"") / "cache"))
    with pytest.warns(UserWarning, match=r"could not be saved.*SHARDLINE_CACHE_DIR"):
        assert loaded(TAR.build(tmp_path, [3])) == [0, 1, 2]
