"""Appending keeps class numbers, and hides no fault from `verify`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import shardline as sl
from builders import (
    write,
)
from written import markers_in, names_in, numbered, written

from .folders import faults, labels, needs_attributes, write_series


def test_append_keeps_the_classes_so_far(cli):
    for name in ("old/dog/0.jpg", "new/cat/1.jpg", "new/dog/2.jpg"):
        write(Path(name), b"x")
    cli("pack old out/ --index")
    assert json.loads(cli("pack new out/ --append --json").out)["classes"] == ["dog", "cat"]
    assert labels("out/*.tar") == {"dog/0": 0, "cat/1": 1, "dog/2": 0}
    assert json.loads(cli("verify out --json").out)["hashes_checked"] == 2


@needs_attributes
@pytest.mark.parametrize("index", [False, True])
def test_appended_shards_belong_to_the_earlier_ones(cli, index):
    written(sl.TarWriter("out/%d.tar", max_samples=3), numbered(6))
    written(sl.TarWriter("out/%d.tar", append=True, index=index), numbered(9)[6:])
    assert json.loads(cli("verify out/ --json").out)["hashes_checked"] == 3
    write(Path("new/a.txt"), b"a")
    write(Path("other/shard-0000.tar"), Path("out/0.tar").read_bytes())
    for folder in "out", "other":
        assert "name the shards that it should" in cli(f"pack new {folder}/ --append", 2).err
    Path("out/2.tar").unlink()
    assert "missing" in faults(cli, "verify out/")[0]


def test_appending_hides_no_missing_shard_and_changes_no_linked_one(cli):
    written(sl.TarWriter("v1/%d.tar", max_samples=2), numbered(6))
    shutil.copytree("v1", "v2", copy_function=os.link)
    written(sl.TarWriter("v2/%d.tar", append=True), numbered(7)[6:])
    cli("verify v1/")
    Path("v2/1.tar").unlink()
    with pytest.raises(FileNotFoundError, match=r"1\.tar is missing"):
        sl.TarWriter("v2/%d.tar", append=True, index=True)


@needs_attributes
@pytest.mark.parametrize("index", [False, True])
def test_appending_does_not_take_the_number_of_a_lost_shard(cli, index):
    for name in write_series(numbered(10))[2:]:
        os.unlink(name)
    with pytest.raises(FileNotFoundError, match=r"2\.tar is missing"):
        write_series([], append=True, index=index)
    cli("index out/*.tar --force")
    write_series(numbered(11)[10:], append=True)
    assert cli("verify out/").err == "5 samples in 3 shards: no faults\n"


@needs_attributes
@pytest.mark.parametrize("fault", ["missing", "changed"])
def test_a_first_manifest_hides_no_fault_unless_it_is_asked_for(cli, fault):
    first = Path(write_series(numbered(6))[0])
    first.unlink() if fault == "missing" else first.write_bytes(first.read_bytes() + bytes(512))
    with pytest.raises((FileNotFoundError, sl.DataError), match=rf"0\.tar.* {fault}"):
        write_series([], append=True, index=True)
    cli(["index", *Path("out").glob("*.tar")])
    write_series(numbered(7)[6:], append=True)
    cli("verify out/")


@pytest.mark.parametrize("gone", ["0.tar", "2.tar"])
@pytest.mark.parametrize("options", [{"shards": 3}, {}])
def test_appending_hides_no_stopped_transform(cli, options, gone):
    sources = written(sl.TarWriter("in/%d.tar", max_samples=2), numbered(6)).shards
    sl.transform(sources, "out/%d.tar", **options)
    Path("out", gone).unlink()
    with pytest.raises(FileNotFoundError, match="is missing, which appending would hide"):
        write_series([], append=True, index=True)
    sl.transform(sources, "out/%d.tar", **options)
    write_series([{"__key__": "new", "cls": 1}], append=True)
    cli("verify out/")


def test_appending_hides_no_stopped_transform_of_a_stream(cli):
    written(sl.TarWriter("in.tar.gz"), [*numbered(4), {"__key__": "bad", "cls": b"x"}])
    with pytest.raises(sl.DataError):
        sl.transform("in.tar.gz", "out/%d.tar", {"cls": sl.Int("cls")}, max_samples=2)
    with pytest.raises(FileNotFoundError, match="a transform that has not finished"):
        write_series([], append=True)
    cli("index out/0.tar out/1.tar --force")
    assert "has not finished" in faults(cli, "verify out/")[0]
    os.unlink(*markers_in("out"))
    write_series([{"__key__": "new", "cls": 1}], append=True)
    cli("verify out/")


@pytest.mark.parametrize("flags", ["", "--index"])
@pytest.mark.parametrize("is_first", [False, True])
def test_a_stopped_pack_shows_and_can_be_finished(cli, refused, capfd, flags, is_first):
    for name in ("old/a", "old/b", "new/c", "new/d", "new/e"):
        write(Path(f"{name}.txt"), bytes(99_000 if name == "new/e" else 1))
    line = f"out/%d.tar --max-samples 1 --no-shuffle {flags}"
    if not is_first:
        cli(f"pack old {line}")
    pack_on_a_full_disk(f"new {line}" + " --append" * (not is_first), capfd)
    [fault] = faults(cli, "verify out/")
    for message in fault, refused("ls out/*.tar", 3), refused(f"pack old {line} --append", 3):
        assert "a pack that has not finished" in message
    done = json.loads(cli(f"pack new {line} --append --no-key-check --json").out)
    assert (done["samples"], done["already_packed"], done["fields"]) == (1, 2, {"txt": 1})
    cli(f"pack old {line} --append")
    assert cli("verify out/").err == "5 samples in 5 shards: no faults\n"


def test_a_stopped_pack_that_repeats_keys_on_purpose_can_be_finished(cli, capfd):
    for name, size in [("old/a", 1), ("old/b", 1), ("new/a", 2), ("new/b", 99_000)]:
        write(Path(f"{name}.txt"), bytes(size))
    cli("pack old out/")
    line = "new out/ --max-samples 1 --no-shuffle --append --no-key-check"
    pack_on_a_full_disk(line, capfd)
    cli(f"pack {line}")
    assert [len(own["txt"]) for own in sl.read_tar("out/*.tar")] == [1, 1, 2, 99_000]


def pack_on_a_full_disk(line, capfd):
    command = f'ulimit -f 30; "$0" -B -m shardline pack {line}'
    assert subprocess.call(["sh", "-c", command, sys.executable]) == 3
    assert "File too large" in capfd.readouterr().err


def test_a_stopped_pack_is_finished_even_if_nothing_is_left_to_write(cli, capfd):
    for name in "abc":
        write(Path(f"new/{name}.txt"), bytes(99_000 if name == "c" else 1))
    pack_on_a_full_disk("new out/ --max-samples 1 --no-shuffle", capfd)
    os.unlink("new/c.txt")
    assert "packed 0 samples into 0 shards" in cli("pack new out/ --append").err
    cli("verify out/")


@pytest.mark.parametrize("name", ["%d.tar", "%d.tar.gz", "%d.tfrecord"])
def test_packing_a_folder_that_has_grown_repeats_no_key(cli, refused, name):
    line = f"pack photos out/{name} --append"
    for path in ("cat/a.1.jpg", "dog/b.jpg", "dog/b.json"):
        write(Path("photos", path), path.encode())
    cli(line)
    write(Path("photos/bird/c.jpg"), b"c")
    assert "skipped 2 samples that the existing shards" in cli(line).err
    assert cli("verify out/").err == "3 samples in 2 shards: no faults\n"
    write(Path("photos/dog/b.json"), b"changed")
    write(Path("photos/dog/d.jpg"), b"d")
    before = names_in(Path("out"))
    assert "has its key 'dog/b' already" in (message := refused(line))
    assert "--force" not in message
    assert names_in(Path("out")) == before
    cli(f"{line} --no-key-check")
    assert len(faults(cli, "verify out/")) == 3


def test_an_append_notices_another_width_and_forgotten_labels(cli):
    for name in ("old/cat/a.jpg", "new/b.jpg"):
        write(Path(name), b"x")
    cli("pack old out/%02d.tar")
    assert "the new samples have none" in cli("pack new out/%02d.tar --append").err
    assert "skipped 1 sample that the existing shards" in cli("pack old out/%04d.tar --append").err
    assert len(sl.Dataset("out/*.tar")) == 2
    for fold in (1, 11):
        assert "packed 1 sample" in cli(f"pack old out/fold{fold}%02d.tar --append").err


def test_appending_indexes_in_a_folder_that_has_a_manifest(cli):
    written(sl.TarWriter("out/val-%d.tar", max_samples=2), numbered(4))
    written(sl.TarWriter("out/train.tar", index=True), numbered(6)[4:])
    assert "run `shardline index`" in faults(cli, "verify out/")[0]
    written(sl.TarWriter("out/val-%d.tar", append=True), numbered(7)[6:])
    cli("verify out/")


def test_class_numbers_last_through_a_copy_and_an_append(cli, refused):
    for name in ("old/bird/a.jpg", "old/dog/b.jpg", "new/dog/c.jpg"):
        write(Path(name), b"x")
    cli("pack old raw/")
    cli("convert raw/*.tar even/ --shuffle")
    cli("pack new even/ --append")
    assert labels("even/*.tar") == {"bird/a": 0, "dog/b": 1, "dog/c": 1}
    Path("raw/classes.json").unlink()
    assert "--classes FILE" in refused("pack new raw/ --append", 3)
