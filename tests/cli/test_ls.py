"""`shardline ls`."""

import gzip
import json
import tarfile

import numpy as np
import pytest
from builders import encode, npy, pattern, png, tar_shard, tfrecord_bytes, tfrecord_shard, write


def test_counts_and_sizes(cli, tar, records, photos):
    report = json.loads(cli("ls --json a.tar a.tfrecord").out)
    assert (report["samples"], report["faults"], report["complete"]) == (12, 0, True)
    assert report["shards"] == [
        {"url": path.name, "format": path.suffix[1:], "samples": 6, "bytes": path.stat().st_size}
        for path in (tar, records)
    ]
    sizes = [len(data) for data in photos]
    expected = {"bytes": sum(sizes), "min_bytes": min(sizes), "max_bytes": max(sizes)}
    expected |= {"samples": 6, "types": {"jpeg": 6}}
    assert report["fields"]["jpg"] == report["fields"]["image/encoded"] == expected


def test_table(cli, tar):
    rows = [line.split() for line in cli("ls a.tar").out.splitlines()]
    assert rows[1][:3] == ["a.tar", "tar", "6"]
    assert [(row[0], row[1], row[-1]) for row in rows[4:6]] == [
        ("cls", "6", "int"),
        ("jpg", "6", "jpeg"),
    ]
    assert " ".join(rows[-1]) == "6 samples in 1 shard"


TYPES = {
    "png": png(4, 4),
    "bmp": encode(pattern(4, 4), "BMP"),
    "pnm": encode(pattern(4, 4), "PPM"),
    "npy float16[3,2]": npy(np.zeros((3, 2), np.float16)),
    "npy": npy(np.zeros(9))[:-1],
    "json": b'{"a": 1}\n',
    "text": b"a" + "é".encode() * 200,
    "bytes": b"\xff\x00",
    "empty": b"",
}


@pytest.mark.parametrize("type", TYPES)
def test_type_is_told_by_content(cli, tmp_path, type):
    tar_shard(tmp_path / "a.tar", [{"x": TYPES[type]}])
    assert json.loads(cli("ls --json a.tar").out)["fields"]["x"]["types"] == {type: 1}


def test_features_and_records_that_are_no_examples(cli, tmp_path):
    sample = {"__key__": b"k", "box": [0.5] * 4, "n": 1, "words": [b"a", b"b"]}
    tfrecord_shard(tmp_path / "a", [sample])
    write(tmp_path / "b", tfrecord_bytes([b"\xff\xff"]))
    assert cli("ls -l a b").out.splitlines() == [
        "k  box: float32[4], 16 B  n: int64, 8 B  words: text x2, 2 B",
        "b:0  __record__: bytes, 2 B",
    ]


def test_samples_have_tarfiles_offsets(cli, tar):
    lines = map(json.loads, cli("ls --samples --json -n 4 a.tar").out.splitlines())
    with tarfile.open(tar) as archive:
        firsts = [(member.name[:-4], member.offset) for member in archive.getmembers()[:8:2]]
    assert [(line["key"], line["offset"]) for line in lines] == firsts


def test_limit_does_not_pass_for_the_whole(cli, tar, records):
    out = cli("ls a.tar a.tfrecord -n 2").out
    assert out.endswith("2 samples in 1 shard; stopped at the limit\n")
    assert "a.tfrecord" not in out


def test_compressed_and_empty_shards(cli, tmp_path, tar):
    write(tmp_path / "a.tgz", gzip.compress(tar.read_bytes()))
    write(tmp_path / "empty", b"")
    shards = json.loads(cli("ls --json a.tgz empty").out)["shards"]
    assert [shard["samples"] for shard in shards] == [6, 0]


def test_corruption_shows_in_the_status_and_leaves_the_json_whole(cli, tar):
    write(tar, tar.read_bytes()[:9000])
    _, out, err = cli("ls --json a.tar", 1)
    assert json.loads(out)["faults"] == 1
    assert err.startswith("shardline: warning: skipped a.tar, offset")
