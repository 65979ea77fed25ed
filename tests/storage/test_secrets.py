"""What a command or a name must not show or do. Credentials of stores are in remote/."""

import contextlib
import stat
import warnings
from pathlib import Path

import pytest
import shardline as sl
import shardline.hdf5
from builders import numbered_shards, write
from loops import NUMBER, loaded
from written import numbered, written


def shown_by(use):
    """All that a user might log of a call."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = repr(use())
        except (sl.Error, OSError, ValueError, TypeError) as error:
            result = f"{error} {error!r}"
    return " ".join([result, *(str(warning.message) for warning in caught)])


USES = {
    "reader": lambda name: [sample["__url__"] for sample in sl.read_tar(name)],
    "loader": lambda name: (loader := sl.Loader(name, NUMBER, 2), list(loader), loader.stats()),
    "skipping": lambda name: loaded(name, on_error="skip"),
    "data set": sl.Dataset,
    "lines": sl.Lines,
    "folder": sl.Folder,
    "index": sl.write_index,
    "writer": lambda name: (writer := written(sl.TarWriter(name), numbered(1)), writer.shards),
    "transform from": lambda name: sl.transform(name, "out/%d.tar"),
    "transform to": lambda name: sl.transform("shard-0.tar", name),
    "hdf5": shardline.hdf5.File,
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    "name",
    [
        "pipe:KEY=hunter2 cat shard-0.tar",
        "pipe:false -phunter2 --auth hunter2 shard-0.tar",
        "pipe:echo hunter2 > /dev/null; head -c 700 shard-0.tar",
        "gopher://me:hunter2@127.0.0.1/a.tar?sig=hunter2",
        Path("http://me:hunter2@127.0.0.1/a.tar?sig=hunter2"),
    ],
    ids=["variable", "flags", "cut", "unknown-scheme", "url-as-path"],
)
def test_nothing_that_is_shown_has_the_secret_of_a_name(tmp_path, monkeypatch, use, name):
    monkeypatch.chdir(tmp_path)
    numbered_shards(tmp_path, [3])
    assert "hunter2" not in shown_by(lambda: USES[use](name))


@pytest.mark.parametrize("read", [loaded, lambda name: list(sl.read_tar(name))])
@pytest.mark.parametrize("given", [str, Path, lambda _: "*.tar", lambda _: ["p*"]])
def test_name_of_a_file_is_never_run(tmp_path, monkeypatch, read, given):
    monkeypatch.chdir(tmp_path)
    [shard] = numbered_shards(tmp_path, [3])
    shard.rename(name := "pipe:touch ran; cat a.tar")
    with contextlib.suppress(ValueError):
        assert len(read(given(name))) == 3
    assert not Path("ran").exists()


def test_cache_folders_that_are_created_are_private(tmp_path, monkeypatch):
    def is_private(folder):
        return stat.S_IMODE(folder.stat().st_mode) & 0o077 == 0

    shards = numbered_shards(tmp_path, [900])
    shared = write(tmp_path / "shared" / "file", b"").parent
    shared.chmod(0o775)
    for folder in (tmp_path / "new" / "cache", shared):
        monkeypatch.setenv("SHARDLINE_CACHE_DIR", str(folder))
        loaded(shards)
        assert is_private(folder) == (folder != shared)


@pytest.mark.usefixtures("wds")
def test_name_of_a_file_is_not_run_by_the_webdataset_module(tmp_path, monkeypatch):
    import shardline.webdataset as wds

    monkeypatch.chdir(tmp_path)
    [shard] = numbered_shards(tmp_path, [3])
    shard.rename(name := "pipe:touch ran; cat a.tar")
    assert len(list(wds.WebDataset([name], shardshuffle=False))) == 3
    assert not Path("ran").exists()


def test_two_colons_within_a_command_do_not_split_it(tmp_path):
    first, second = numbered_shards(tmp_path, [2, 2])
    command = f"pipe:true --role arn:aws:iam::1:role/r --token k3y && cat {first}"
    assert loaded(f"{command}::{second}") == loaded(f"{command}::pipe:cat {second}") == [0, 1, 2, 3]
    assert "k3y" not in shown_by(lambda: [sample["__url__"] for sample in sl.read_tar(command)])
