"""`shardline bench`."""

import gzip
import json

import pytest
from builders import write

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


def test_scaling_doubles_the_threads_up_to_the_most(cli, tar):
    line = "bench a.tar --seconds 0.02 --batch-size 4 --threads 5 --scaling"
    runs = json.loads(cli(f"{line} --json").out)["scaling"]
    assert [run["threads"] for run in runs] == [1, 2, 4, 5]
    first, *_, last = (run["samples_per_second"] for run in runs)
    assert (runs[0]["efficiency"], runs[-1]["efficiency"]) == (1, pytest.approx(last / first / 5))
    assert "efficiency" in cli(line).out


def test_refusals(refused, tmp_path):
    write(tmp_path / "empty", b"")
    assert "no samples" in refused("bench empty", 1)
    refused("bench -")
