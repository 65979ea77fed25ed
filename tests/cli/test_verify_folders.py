"""`shardline verify` on a whole data set: missing, extra and changed shards, and bad values."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import shardline as sl
from builders import (
    MANIFEST,
    delimited,
    feature_bytes,
    jpeg,
    npy,
    tar_shard,
    tfrecord_bytes,
    tfrecord_shard,
    write,
)
from golden_jobs import GOLDEN
from written import numbered, writer_of, written

from .folders import faults, needs_attributes, write_series


@pytest.fixture
def shards(format):
    writer = writer_of(format)(f"out/s-%02d.{format.name}", max_samples=30, index=True)
    return [*map(Path, written(writer, numbered(120, bin=bytes(900))).shards)]


def test_a_whole_folder_passes_wherever_it_is_copied(cli, shards):
    shutil.copytree("out", "copy", copy_function=shutil.copy)
    assert cli("verify copy/").err == "120 samples in 4 shards: no faults\n"


def test_missing_extra_and_repeated(cli, shards):
    shards[3].unlink()
    shutil.copy(shards[0], shards[0].with_stem("stale"))
    missing, extra, *repeats = faults(cli, "verify out/")
    assert missing.startswith(f"{shards[3]}: the shard is missing")
    assert "stale" in extra.partition(": the shard is extra")[0]
    assert [f"{shards[0]} has it too" in line for line in repeats] == [True] * 30


def test_a_flipped_label_is_found_even_after_indexing_again(cli):
    written(sl.TarWriter("out/a.tar", index=True), numbered(90))
    data, at = bytearray(Path("out/a.tar").read_bytes()), 17 * 1024 + 512
    data[at] ^= 2
    write(Path("out/a.tar"), data)
    cli("index out/a.tar --force")
    for source in ("out", "out/a.tar"):
        [fault] = faults(cli, f"verify {source}")
        assert "a.tar: the shard has changed since it was written: its hash" in fault


def test_without_hashes_it_says_so_and_still_finds_gaps(cli, shards):
    manifest = json.loads(Path("out", MANIFEST).read_text())
    for entry in manifest["shards"].values():
        del entry["xxh128"]
    Path("out", MANIFEST).write_text(json.dumps(manifest))
    shutil.copytree("out", "copy", copy_function=shutil.copy)
    assert "there is no hash of 4 shards" in cli("verify copy/").err
    Path("out", MANIFEST).write_text("{")
    assert "it is corrupt" in faults(cli, "verify out/")[0]
    Path("out", MANIFEST).unlink()
    shards[1].unlink()
    unfinished, gap = faults(cli, "verify out/")
    assert "its writer was stopped before the end" in unfinished
    assert gap.startswith(f"{shards[1]}: the shard is missing")


@needs_attributes
def test_local_shards_are_checked_without_a_manifest(cli):
    def write_all(samples, **options):
        return written(sl.TarWriter("out/%d.tar", max_samples=30, **options), samples).shards

    first, middle, _ = map(Path, write_all(numbered(90)))
    [last] = write_all(numbered(99)[90:], append=True)
    assert cli("verify out/").err == "99 samples in 4 shards: no faults\n"
    golden = json.loads((GOLDEN / "checksum-1" / "middle.json").read_text())
    assert json.loads(os.getxattr(middle, "user.shardline.checksum")) == golden
    with middle.open("r+b") as file:
        file.seek(17 * 1024 + 512)
        file.write(b"0")
    for gone in (first, last, "out/2.tar"):
        os.unlink(gone)
    before, after, changed = faults(cli, "verify out/")
    assert before == f"{middle}: the shards before this one are missing"
    assert after.startswith(f"{middle}: the shards after this one are missing")
    assert changed.startswith(f"{middle}: the shard has changed since it was written")


@needs_attributes
def test_a_writer_that_was_stopped_shows(cli):
    with pytest.raises(ZeroDivisionError):
        written(
            sl.TarWriter("out/%d.tar", max_samples=2),
            ({"__key__": f"{n}", "cls": 1 // (4 - n)} for n in range(9)),
        )
    [fault] = faults(cli, "verify out/")
    assert "a writer that has not finished" in fault
    shutil.copytree("out", "copy", ignore=shutil.ignore_patterns(".*"))
    assert faults(cli, "verify copy/")[0].endswith("or its writer was stopped")
    assert write_series(numbered(9)[4:], append=True)[0].endswith("2.tar")
    assert cli("verify out/").err == "9 samples in 5 shards: no faults\n"


@pytest.mark.parametrize("flags", ["", "--index"])
def test_a_shard_of_a_plan_can_be_held_out(cli, scored, flags):
    cli(f"convert a.tar out/%d.tar --shards 3 --shuffle {flags}")
    os.renames("out/2.tar", "val/2.tar")
    _, held_out = faults(cli, "verify out/ val/")
    assert "index --force" in held_out
    cli("index out/0.tar --force")
    assert faults(cli, "verify out/")
    cli("index out/0.tar out/1.tar val/2.tar --force")
    cli("index out/*.tar")
    write_series([{"__key__": "new", "cls": 1}], append=True)
    assert cli("verify out/ val/").err == "11 samples in 4 shards: no faults\n"
    Path("out/1.tar").unlink()
    assert "1.tar: the shard is missing" in faults(cli, "verify out/")[0]


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_doing_without_a_shard_holds_for_one_folder(cli, scored, link):
    cli("convert a.tar out/%d.tar --shards 3")
    os.mkdir("small")
    for name in ("0.tar", "1.tar"):
        link(Path("out", name).resolve(), Path("small", name))
    cli("index small/*.tar --force")
    cli("verify small/")
    os.unlink("out/2.tar")
    assert "after this one are missing" in faults(cli, "verify out/")[0]


def test_indexing_one_shard_of_a_plan_anew_is_no_fault(cli, scored):
    cli("convert a.tar out/%d.tar --shards 3 --index")
    cli("index out/2.tar --force")
    cli("verify out/")


@needs_attributes
@pytest.mark.parametrize("has_plan", [False, True])
@pytest.mark.parametrize("name", ["rank{}-%d.tar", "%d-rank{}.tar"])
def test_a_rank_is_not_taken_for_the_number_of_a_shard(cli, scored, name, has_plan):
    for rank, count in enumerate([1, 2, 1, 1]):
        ids, own = [rank, rank + 4][:count], f"out/{name.format(rank)}"
        if has_plan:
            sl.transform(sl.Dataset("a.tar").select(ids), own, shards=count)
        else:
            written(sl.TarWriter(own, max_samples=1), [numbered(8)[n] for n in ids])
    cli("verify out/")
    os.unlink(f"out/{name.format(1) % 1}")
    [fault] = faults(cli, "verify out/")
    assert f"{name.format(1) % 0}: the shards after this one are missing" in fault


@needs_attributes
@pytest.mark.parametrize("name", ["train-%04d_{}px.tar", "%05d-rank{}.tar", "rank{}-%05d.tar"])
def test_a_name_may_have_other_numbers(cli, name):
    for rank in range(4):
        writer = sl.TarWriter(f"out/{name.format(rank)}", max_samples=1)
        shards = written(writer, numbered(12)[rank::4]).shards
    cli("verify out/")
    os.unlink(shards[1])
    [fault] = faults(cli, "verify out/")
    assert fault.startswith(f"{shards[1]}: the shard is missing")


@needs_attributes
def test_notes_show_a_wide_gap_and_an_extra_shard(cli):
    shards = write_series(numbered(20))
    for name in shards[2:9]:
        os.unlink(name)
    tar_shard(Path("out/10.tar"), [{"cls": b"1"}], first=99)
    gap, extra = faults(cli, "verify out/")
    assert gap == f"{shards[9]}: the shards before this one are missing"
    assert "10.tar: the shard is extra" in extra


@needs_attributes
def test_a_last_shard_from_a_plain_copy_is_no_fault(cli):
    last = write_series(numbered(6))[-1]
    os.replace(shutil.copyfile(last, "copy"), last)
    assert "there is no hash of 1 shard" in cli("verify out/").err


@needs_attributes
def test_a_rewrite_deletes_the_notes_that_came_from_a_bucket():
    write_series(numbered(2))
    write(Path("out/.0.tar.origin"), (GOLDEN / "checksum-1" / "beside.json").read_bytes())
    write_series(numbered(1), overwrite=True)
    assert os.listdir("out") == ["0.tar"]


@pytest.mark.parametrize("gone", ["0.tar", "2.tar", "val.tar"])
def test_a_stopped_run_with_a_shard_for_each_source_shows(cli, gone):
    for number, name in enumerate(["0", "1", "2", "val"]):
        tar_shard(Path(f"{name}.tar"), [{"cls": b"1"}], first=number)
    sl.transform("*.tar", "out/")
    cli("verify out/")
    Path("out", gone).unlink()
    [fault] = faults(cli, "verify out/")
    assert "has another shard, which is missing" in fault
    sl.transform("*.tar", "out/")
    cli("verify out/")
    for path in Path(gone), Path("out", gone):
        path.unlink()
    sl.transform("*.tar", "out/")
    cli("verify out/")
    tar_shard(Path("z.tar"), [{"cls": b"1"}], first=9)
    sl.transform("*.tar", "out/")
    Path("out/z.tar").unlink()
    assert faults(cli, "verify out/")


@pytest.mark.parametrize("gone", [range(2, 9), [9]])
def test_the_notes_of_a_plan_show_what_numbers_and_a_later_manifest_hide(cli, scored, gone):
    cli("convert a.tar out/ --shards 10")
    for number in gone:
        Path(f"out/shard-00000{number}.tar").unlink()
    assert "this one are missing" in faults(cli, "verify out/")[0]
    cli(["index", *Path("out").glob("*.tar")])
    assert "this one are missing" in faults(cli, "verify out/")[0]


def test_a_whole_folder_may_have_other_files(cli, scored):
    cli("convert a.tar out/ --shards 4 --index --where cls<8")
    cli("convert a.tar out/val.tar.gz --where cls>=8")
    write(Path("out/shard-000000.tar.sha256"), b"0" * 64)
    write(Path("out/train.targets.csv"), b"a,b")
    cli("verify out/")
    cli("convert a.tar out/ --shards 2 --where cls<8 --force")
    cli("verify out/")


def test_a_transform_that_was_stopped_is_not_whole(cli, refused, scored):
    cli("convert a.tar out/ --shards 4")
    for name, words in [("3", "after this one are missing"), ("0", "before this one")]:
        Path(f"out/shard-00000{name}.tar").unlink()
        assert words in faults(cli, "verify out/")[0]
    Path("empty").mkdir()
    assert "has no shards" in refused("verify empty/", 3)


def test_keys_are_compared_across_folders(cli, scored):
    cli("convert a.tar train/ --index --where cls<6")
    cli("convert a.tar val/ --index --where cls>4")
    [fault] = json.loads(cli("verify train val --json", 1).out)["faults"]
    assert (fault["key"], fault["offset"], fault["url"]) == (
        "000005",
        0,
        str(Path.cwd() / "val/a.tar"),
    )


def test_decode_checks_json_arrays_and_lists(cli):
    photo, array = jpeg(16, 16), npy(np.arange(9))
    good = {"json": b'{"a": NaN}', "x.npy": array, "words.npy": npy(np.array(["a"]))}
    tar_shard(Path("a.tar"), [good, {"json": b'{"a": '}, {"x.npy": array[:-1]}])
    assert [line.split(": ")[1] for line in faults(cli, "verify --decode a.tar")] == [
        "field 'json'",
        "field 'x.npy'",
    ]
    tfrecord_shard(Path("b"), [{"views": [photo, b"junk"]}])
    assert "field 'views', item 1" in faults(cli, "verify --decode b")[0]
    steps = b"".join(delimited(1, feature_bytes(photo[:cut])) for cut in (200, 300))
    write(
        Path("c"),
        tfrecord_bytes([delimited(2, delimited(1, delimited(1, b"frames") + delimited(2, steps)))]),
    )
    assert len(faults(cli, "verify --decode c")) == 2
    cli("verify a.tar b c")
