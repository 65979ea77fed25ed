"""The options that select, shuffle and label samples, and that report to scripts."""

import json
from pathlib import Path

import pytest
from builders import (
    write,
)
from written import tar_samples

from .folders import labels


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


@pytest.mark.parametrize("text", ["cls == 1 and json.score < 9", "json.lang != en or cls in 1,2"])
def test_where_takes_one_condition_at_a_time(cli, scored, text):
    assert "several conditions" in cli(["convert", "a.tar", "b.tar", "--where", text], 2).err
    cli(["convert", "a.tar", "b.tar", "--where", "json.lang != 'a and b == c'"])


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
