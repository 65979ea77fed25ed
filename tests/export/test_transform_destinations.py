"""Where sl.transform writes, and what a rerun does."""

import contextlib
import gzip
import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import shardline as sl
from builders import (
    MANIFEST,
    TAR,
    files_in,
    run_code,
    tar_bytes,
    write,
)
from loops import assert_is_not_scanned, loaded
from transforms import CROP, names, photos, transformed
from written import members, names_in


@pytest.fixture
def sources(tmp_path, format):
    return format.build(tmp_path / "in", [3, 0, 4, 2])


def test_folder_gets_a_shard_for_each_source(tmp_path, sources):
    (tmp_path / "exists").mkdir()
    for folder in (tmp_path / "exists", f"{tmp_path}/new/er/"):
        result = sl.transform(f"{tmp_path}/in/*", folder)
        assert names(result["written"]) == names_in(Path(folder)) == names(sources)
        assert list(map(loaded, result["written"][::2])) == [[0, 1, 2], [3, 4, 5, 6]]


def test_compressed_source_gives_a_shard_that_matches_its_name(tmp_path):
    source = write(tmp_path / "a.tar.gz", gzip.compress(photos("ab")))
    sl.transform(source, f"{tmp_path}/out/")
    assert members(gzip.decompress((tmp_path / "out/a.tar.gz").read_bytes())) == members(
        photos("ab")
    )


def test_resharding_crosses_sources(tmp_path, sources, format):
    result = sl.transform(sources, tmp_path / f"out/%d.{format.name}", max_samples=4)
    assert list(map(loaded, result["written"])) == [[0, 1, 2, 3], [4, 5, 6, 7], [8]]
    assert result["kept"] == []


def test_second_run_needs_overwrite_and_leaves_no_shard_of_a_longer_one(tmp_path, sources):
    sl.transform(sources, pattern := tmp_path / "out/%d.x", max_samples=3)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        sl.transform(sources, pattern, max_samples=5)
    sl.transform(sources, pattern, max_samples=5, overwrite=True)
    assert names_in(tmp_path / "out") == ["0.x", "1.x"]
    assert loaded(f"{tmp_path}/out/*") == list(range(9))


def test_folder_whose_slash_was_forgotten_does_not_become_one_shard(tmp_path, sources):
    with pytest.raises(ValueError, match="out"):
        sl.transform(sources, tmp_path / "out")
    assert names_in(tmp_path) == ["in"]


@pytest.mark.parametrize("destination", ["out/", "out/%02d.x"])
def test_rerun_does_only_what_is_unfinished(tmp_path, sources, destination):
    destination = f"{tmp_path}/{destination}"
    outputs = list(map(Path, sl.transform(sources, destination)["written"]))
    before = [path.read_bytes() for path in outputs]
    outputs[2].unlink()
    kept = [str(outputs[number]) for number in (0, 1, 3)]
    result = sl.transform(sources, destination)
    assert result == {"samples": 4, "skipped": 0, "written": [str(outputs[2])], "kept": kept}
    assert [path.read_bytes() for path in files_in(tmp_path / "out")] == before
    assert sl.transform(sources, destination)["written"] == []


def test_run_that_was_killed_is_finished_by_another(tmp_path):
    # The second is long enough that the first is finished before reading has to wait.
    shards = [range(9), range(10, 900), range(900, 909)]
    paths = [write(tmp_path / f"{n}.tar", photos(keys)) for n, keys in enumerate(shards)]
    sl.transform(paths, f"{tmp_path}/whole/%d.tar", {"npy": CROP})
    code = """if True:
        import sys
        import shardline as sl
        crop = sl.Image("jpg", size=16, crop=sl.RandomResizedCrop(), hflip=0.5)
        sl.transform([sys.argv[1], "-", sys.argv[2]], sys.argv[3], {"npy": crop}, threads=1)
    """
    command = [sys.executable, "-c", code, paths[0], paths[2], pattern := tmp_path / "out/%d.tar"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as victim:
        victim.stdin.write(paths[1].read_bytes()[:-30_000])
        victim.stdin.flush()
        deadline = time.monotonic() + 30
        while not (tmp_path / "out/0.tar").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        victim.kill()
    assert victim.returncode == -signal.SIGKILL
    result = sl.transform(paths, pattern, {"npy": CROP})
    assert (names(result["kept"]), names(result["written"])) == (["0.tar"], ["1.tar", "2.tar"])
    for whole in files_in(tmp_path / "whole"):
        assert (tmp_path / "out" / whole.name).read_bytes() == whole.read_bytes()


def test_ctrl_c_ends_a_wait_and_leaves_no_shard(tmp_path):
    code = """
        import os, signal, sys, threading
        import shardline as sl

        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.alarm(25)
        try:
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            sl.transform(f"pipe:head -c 30000 '{sys.argv[1]}'; exec sleep 30", sys.argv[2])
        except KeyboardInterrupt:
            print("interrupted")
    """
    source = write(tmp_path / "a.tar", photos(range(20)))
    assert run_code(code, source, tmp_path / "b.tar") == "interrupted\n"
    assert names_in(tmp_path) == ["a.tar"]


@pytest.mark.parametrize("progress", [True, False])
def test_bar_is_drawn_on_a_terminal_if_asked_for(tmp_path, progress):
    code = f"""if True:
        import io, sys
        import shardline as sl

        # A run of under a second draws nothing.
        late = f"pipe:sleep 1.3; cat '{{sys.argv[1]}}'"
        sl.transform(late, io.BytesIO(), progress={progress})
        print("end", file=sys.stderr)
    """
    source = write(tmp_path / "a.tar", photos(range(200)))
    screen, terminal = pty.openpty()
    command, env = [sys.executable, "-c", code, source], os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stderr=terminal, env=env) as child:
        os.close(terminal)
        shown = b""
        with open(screen, "rb", buffering=0) as file, contextlib.suppress(OSError):
            while part := file.read(4096):
                shown += part
    assert child.returncode == 0
    assert (b"/s" in shown) == progress == (shown != b"end\r\n")


def test_file_that_no_run_has_made_is_replaced_only_if_asked(tmp_path, sources):
    old = write(tmp_path / "out" / sources[2].name, sources[2].read_bytes())
    for destination in (old.parent, old):
        with pytest.raises(FileExistsError, match="overwrite=True"):
            sl.transform(sources, destination)
    assert (files_in(old.parent), old.read_bytes()) == ([old], sources[2].read_bytes())
    assert len(sl.transform(sources, old.parent, overwrite=True)["written"]) == 4


@pytest.mark.parametrize(
    ("destination", "options"),
    [
        ("in/", {}),
        ("link/", {"overwrite": True}),
        ("in/../in/shard-2.tar", {}),
        ("in/shard-%d.tar", {"overwrite": True}),
        ("in/shard-%d.tar", {"max_samples": 1}),
    ],
    ids=str,
)
def test_destination_that_is_a_source_is_refused(tmp_path, destination, options):
    paths = TAR.build(tmp_path / "in", [3, 4, 5])
    (tmp_path / "link").symlink_to("in")
    before = [path.read_bytes() for path in paths]
    with pytest.raises(ValueError, match="source"):
        sl.transform(paths[1:], f"{tmp_path}/{destination}", **options)
    assert [path.read_bytes() for path in paths[1:]] == before[1:]


def test_sources_of_one_name_cannot_share_a_folder(tmp_path):
    paths = [write(tmp_path / folder / "a.tar", photos(folder)) for folder in "xy"]
    with pytest.raises(ValueError, match=r"a\.tar"):
        sl.transform(paths, f"{tmp_path}/out/")
    assert files_in(tmp_path) == paths


def test_key_that_two_sources_share_is_never_merged_into_one_sample(tmp_path):
    paths = [write(tmp_path / f"{f}.tar", tar_bytes([(f"same.{f}", b"1")])) for f in "xy"]
    with pytest.raises(sl.DataError, match="same"):
        sl.transform(paths, tmp_path / "both.tar")
    assert files_in(tmp_path) == paths
    with pytest.warns(sl.DataWarning, match="same"):
        assert members(transformed(paths, on_error="skip")) == [("same.x", b"1")]


def test_rerun_whose_sources_have_shifted_is_refused(tmp_path):
    paths = TAR.build(tmp_path / "in", [1, 2, 3])
    sl.transform(paths[1:], pattern := tmp_path / "out/%d.tar")
    with pytest.raises(FileExistsError, match=r"0\.tar"):
        sl.transform(paths, pattern)
    assert names_in(tmp_path / "out") == ["0.tar", "1.tar"]
    assert loaded(sl.transform(paths, pattern, overwrite=True)["written"]) == list(range(6))


def test_index_files_cover_kept_shards_too(tmp_path, format):
    paths = format.build(tmp_path / "in", [1000, 2])
    sl.transform(paths[0], folder := f"{tmp_path}/out/")
    sl.transform(paths, folder, index=True)
    assert all(path.name in Path(folder, MANIFEST).read_text() for path in paths)
    assert all(Path(folder, f"{path.name}.slidx").exists() for path in paths)
    assert_is_not_scanned(format, Path(folder, paths[0].name))
