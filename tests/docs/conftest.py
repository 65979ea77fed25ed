"""A working folder with the data that the manual speaks of, and a bucket on loopback."""

import json

import pytest
from builders import jpeg, tar_shard, tfrecord_shard
from remote.conftest import _stay_on_loopback, dead_end  # noqa: F401
from remote.stand_ins import Buckets


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def train(tmp_path):
    """294 samples in `train-000.tar` to `train-146.tar`, and 3 in a TFRecord file."""
    photo, paths = jpeg(30, 40), []
    for shard in range(147):
        samples = [
            {
                "jpg": photo,
                "cls": b"%d" % n,
                "json": json.dumps({"score": n, "width": 512 * n, "language": "en"}).encode(),
            }
            for n in range(2)
        ]
        paths.append(tar_shard(tmp_path / f"train-{shard:03}.tar", samples, first=2 * shard))
    tfrecord_shard(tmp_path / "train-0.tfrecord", [{"label": n} for n in range(3)])
    return paths


@pytest.fixture
def bucket(train, monkeypatch):
    with Buckets() as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        for path in train:
            server.put(f"bucket/{path.name}", path.read_bytes())
        yield server
