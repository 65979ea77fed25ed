"""`shardline bench`."""

import gzip
import json

import pytest
from builders import write
from shardline._cli.bench import limiting_stage

BRIEFLY = "--seconds 0.02 --batch-size 4 --threads 2"


@pytest.mark.parametrize("name", ["a.tar", "a.tfrecord", "a.tgz"])
def test_report(cli, tmp_path, tar, records, monkeypatch, name):
    write(tmp_path / "a.tgz", gzip.compress(tar.read_bytes()))
    monkeypatch.setenv("SLURM_NTASKS", "8")  # It measures this process, whatever the launch.
    report = json.loads(cli(f"bench {name} {BRIEFLY} --json").out)
    assert report["samples"] > 0
    assert report["samples_per_second"] == report["samples"] / report["seconds"]
    assert (report["threads"], report["batch_size"]) == (2, 4)
    assert report["stage_seconds"].keys() == {"read", "decode", "resize"}
    assert "RandomResizedCrop" in report["fields"][0]


def test_shards_without_images_are_loaded_as_bytes(cli, refused, tmp_path, format):
    path = format.shard(tmp_path, 20)
    out = cli(f"bench {path.name} {BRIEFLY}").out
    assert all(words in out for words in ("samples/s", "Bytes(", "Limited by"))
    assert "--image" in refused(f"bench {path.name} --size 8")


@pytest.mark.parametrize(
    ("seconds", "limit"),
    [
        ((1, 50, 25), "decode"),
        ((1, 25, 50), "resize"),
        ((60, 9, 9), "read"),
        ((9, 15, 5), "read"),
        ((1, 2, 1), "batching"),
    ],
)
def test_limiting_stage_of_eight_threads_in_ten_seconds(seconds, limit):
    stages = dict(zip(["read", "decode", "resize"], seconds, strict=True))
    assert limiting_stage(stages, 10, 8) == limit


def test_refusals(refused, tmp_path):
    write(tmp_path / "empty", b"")
    assert "no samples" in refused("bench empty", 1)
    refused("bench -")
