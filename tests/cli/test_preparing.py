"""The commands that prepare a data set, check it as a whole, and report to scripts."""

import json
import os
import re
import shutil
import subprocess
import sys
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
from written import numbered, tar_samples, writer_of, written


def labels(pattern):
    data = sl.Dataset(pattern)
    return dict(zip(data.column(sl.Key()), data.column(sl.Int("cls")).tolist(), strict=True))


@pytest.fixture
def scored():
    def sample(n):
        meta = json.dumps({"score": n / 10, "lang": ["en", "de"][n % 2], "ok": n < 2}).encode()
        return {"cls": b"%d" % n, "json": meta, "meta": meta, "jpg": jpeg(20, 20)}

    return tar_shard(Path("a.tar"), map(sample, range(10)))


@pytest.mark.parametrize(
    ("conditions", "chosen"),
    [
        (["json.score > 0.7"], [8, 9]),
        (["json.score>=0.7", "json.lang == 'de'"], [7, 9]),
        (["meta:lang=en", "cls<3"], [0, 2]),
        (["cls in 1, 4"], [1, 4]),
        (["json.ok == true"], [0, 1]),
        (["json.lang not in [de]", "__key__ >= 000006"], [6, 8]),
    ],
)
def test_where(cli, scored, conditions, chosen):
    cli(["convert", "a.tar", "b.tar", *(f"--where={own}" for own in conditions)])
    assert list(labels("b.tar").values()) == chosen


@pytest.mark.parametrize("command", ["convert", "transform --size 8"])
def test_shuffle_shards_and_drop(cli, refused, scored, command):
    line = f"{command} a.tar out/ --shuffle --seed 3 --shards 3 --drop meta --drop JSON --json"
    assert json.loads(cli(line).out)["samples"] == 10
    shards = [tar_samples(path) for path in sorted(Path("out").iterdir())]
    assert [*map(len, shards)] == [4, 3, 3]
    assert sorted(order := [*labels("out/*.tar").values()]) == list(range(10)) != order
    assert {tuple(own) for shard in shards for own in shard.values()} == {("cls", "jpg")}
    assert len(json.loads(cli(line).out)["kept"]) == 3
    assert "no sample has the field 'jsn' to drop" in refused(f"{command} a.tar b.tar --drop jsn")
    assert "is not a condition" in refused(f"{command} a.tar b.tar --where score")
    assert "only 10 samples" in refused(f"{command} a.tar c/ --shards 11")


# pack


@pytest.fixture
def flat():
    for name in ("a.jpg", "b.1.jpg", "more/c.jpg"):
        write(Path("photos", name), b"x")


@pytest.mark.parametrize(
    "table",
    [
        b"file,label\na.jpg,dog\nb.1.jpg,cat\nmore/c.jpg,dog\n",
        b"a.jpg,dog\nb.1.jpg,cat\nc.jpg,dog",
        b"\xef\xbb\xbfLabel;Size;File Name\r\ndog;1;./a.jpg\r\n"
        b"cat;2;photos/b.1.jpg\r\ndog;3;more\\c.jpg\r\n",
        b"id,breed\na,dog\nb.1, cat\nc,dog\na,dog\n",
    ],
)
def test_labels_from_a_table(cli, flat, table):
    write(Path("labels.csv"), table)
    assert "warning" not in cli("pack photos out/ --labels labels.csv").err
    assert labels("out/*.tar") == {"a": 1, "b_1": 0, "more/c": 1}
    assert json.loads(Path("out/classes.json").read_text()) == ["cat", "dog"]


def test_labels_that_are_numbers_or_missing_or_ambiguous(cli, refused, flat):
    write(
        Path("labels.csv"), b"file,label\na.jpg,10\nb.1.jpg,\nc.jpg,9\ngone.jpg,1\nother/a.jpg,2\n"
    )
    report = json.loads(cli("pack photos out/ --labels labels.csv --json").out)
    assert (labels("out/*.tar"), report["classes"]) == ({"a": 10, "more/c": 9}, [])
    assert ["2 of the 4 rows" in report["warnings"][0], "b.1.jpg" in report["warnings"][1]] == [
        True
    ] * 2
    write(Path("photos/other/c.jpg"), b"x")
    for table, words in [
        (b"file,label\nc.jpg,1\n", "several files have that name"),
        (b"file,label\na.jpg,1\na,2\n", "twice, with different labels"),
        (b"file,label\nz.jpg,1\n", "name no file in the folder"),
        (b"x,y,z\n1,2,3\n", "needs two"),
    ]:
        write(Path("labels.csv"), table)
        assert words in refused("pack photos new/ --labels labels.csv")


def test_append_keeps_the_classes_so_far(cli):
    for name in ("old/dog/0.jpg", "new/cat/1.jpg", "new/dog/2.jpg"):
        write(Path(name), b"x")
    cli("pack old out/ --index")
    assert json.loads(cli("pack new out/ --append --json").out)["classes"] == ["dog", "cat"]
    assert labels("out/*.tar") == {"dog/0": 0, "cat/1": 1, "dog/2": 0}
    assert json.loads(cli("verify out --json").out)["hashes_checked"] == 2


# verify


@pytest.fixture
def shards(format):
    writer = writer_of(format)(f"out/s-%02d.{format.name}", max_samples=30, index=True)
    return [*map(Path, written(writer, numbered(120, bin=bytes(900))).shards)]


def faults(cli, line):
    return [own["message"] for own in json.loads(cli(f"{line} --json", 1).out)["faults"]]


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


needs_attributes = pytest.mark.skipif(not hasattr(os, "setxattr"), reason="no extended attributes")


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
def test_a_writer_that_was_stopped_shows(cli):
    with pytest.raises(ZeroDivisionError):
        written(
            sl.TarWriter("out/%d.tar", max_samples=2),
            ({"__key__": f"{n}", "cls": 1 // (4 - n)} for n in range(9)),
        )
    assert faults(cli, "verify out/")[0].endswith("or its writer was stopped")
    assert write_series(numbered(9)[4:], append=True)[0].endswith("2.tar")
    assert cli("verify out/").err == "9 samples in 5 shards: no faults\n"


def write_series(samples, **options):
    return written(sl.TarWriter("out/%d.tar", max_samples=2, **options), samples).shards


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


@needs_attributes
def test_appending_hides_no_stopped_transform_of_a_stream(cli):
    written(sl.TarWriter("in.tar.gz"), [*numbered(4), {"__key__": "bad", "cls": b"x"}])
    with pytest.raises(sl.DataError):
        sl.transform("in.tar.gz", "out/%d.tar", {"cls": sl.Int("cls")}, max_samples=2)
    with pytest.raises(FileNotFoundError, match=r"2\.tar is missing"):
        write_series([], append=True)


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
@pytest.mark.parametrize("flags", ["", "--index"])
def test_a_stopped_pack_that_appends_shows_and_can_be_finished(cli, refused, capfd, flags):
    for name in ("old/a", "old/b", "new/c", "new/d", "new/e"):
        write(Path(f"{name}.txt"), bytes(99_000 if name == "new/e" else 1))
    line = f"out/%d.tar --max-samples 1 --no-shuffle {flags}"
    cli(f"pack old {line}")
    on_a_full_disk = f'ulimit -f 30; "$0" -B -m shardline pack new {line} --append'
    assert subprocess.call(["sh", "-c", on_a_full_disk, sys.executable]) == 3
    assert "4.tar" in capfd.readouterr().err
    assert "3.tar: the shards after this one are missing" in faults(cli, "verify out/")[-1]
    if flags:
        shutil.copytree("out", "indexed")
        cli("index indexed/*.tar")
        assert "after this one are missing" in faults(cli, "verify indexed/")[0]
    assert re.search(
        r"delete the shards from \S*2\.tar on", refused(f"pack new {line} --append", 3)
    )
    for name in ("out/2.tar", "out/3.tar"):
        os.unlink(name)
    cli(f"pack new {line} --append")
    assert cli("verify out/").err == "5 samples in 5 shards: no faults\n"
    for number in (2, 3, 4):
        os.unlink(f"out/{number}.tar")
    assert faults(cli, "verify out/")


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


def test_appending_indexes_in_a_folder_that_has_a_manifest(cli):
    written(sl.TarWriter("out/val-%d.tar", max_samples=2), numbered(4))
    written(sl.TarWriter("out/train.tar", index=True), numbered(6)[4:])
    assert "run `shardline index`" in faults(cli, "verify out/")[0]
    written(sl.TarWriter("out/val-%d.tar", append=True), numbered(7)[6:])
    cli("verify out/")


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


@pytest.mark.parametrize("text", ["cls == 1 and json.score < 9", "json.lang != en or cls in 1,2"])
def test_where_takes_one_condition_at_a_time(cli, scored, text):
    assert "several conditions" in cli(["convert", "a.tar", "b.tar", "--where", text], 2).err
    cli(["convert", "a.tar", "b.tar", "--where", "json.lang != 'a and b == c'"])


def test_class_numbers_last_through_a_copy_and_an_append(cli, refused):
    for name in ("old/bird/a.jpg", "old/dog/b.jpg", "new/dog/c.jpg"):
        write(Path(name), b"x")
    cli("pack old raw/")
    cli("convert raw/*.tar even/ --shuffle")
    cli("pack new even/ --append")
    assert labels("even/*.tar") == {"bird/a": 0, "dog/b": 1, "dog/c": 1}
    Path("raw/classes.json").unlink()
    assert "--classes FILE" in refused("pack new raw/ --append", 3)


def test_labels_that_look_like_numbers(cli, flat):
    def pack(line, rows):
        write(Path("l.csv"), rows)
        return f"pack photos {line} --labels l.csv --encoding cp1252"

    cli(pack("a/", b",image_id,breed\n0,a,1.0\n1,b.1,10.0\n2,c,#N/A\n"))
    assert labels("a/*.tar") == {"a": 1, "b_1": 10}
    cli(pack("b/", b"a.jpg,caf\xe9\nb.1.jpg,7\n"))
    cli(pack("b/ --append", b"c.jpg,7\n"))
    assert labels("b/*.tar") == {"a": 1, "b_1": 0, "more/c": 0}
    assert "have other names" in cli(pack("b/ --append", b"c.jpg,1\n"), 2).err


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


# For scripts


@pytest.mark.parametrize(
    "line",
    [
        "ls a.tar",
        "verify a.tar",
        "index a.tar",
        "peek a.tar -o a.png",
        "convert a.tar b/",
        "pack . ../b/",
    ],
)
def test_json_and_progress(cli, scored, line, tmp_path):
    _, out, err = cli(f"{line.replace('../b', f'{tmp_path}-b')} --json --progress")
    assert isinstance(json.loads(out), dict)
    assert " after " in err
    assert "\x1b" not in err


def test_json_does_not_share_standard_output(cli, refused, scored):
    assert "both write to standard output" in refused("convert a.tar - --json")
    assert " after " not in cli("convert a.tar b.tar").err
