"""The command line, run in this process."""

import json
import os
from pathlib import Path
from typing import NamedTuple

import pytest
from builders import jpeg, tar_shard, tfrecord_shard
from shardline._cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch, cache):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capfd):
    """Runs a command line, and checks its status. Words are split unless they come as a list."""

    def run(line, status=0):
        actual = main(line.split() if isinstance(line, str) else [*map(os.fspath, line)])
        outcome = Outcome(actual, *capfd.readouterr())
        assert actual == status, outcome
        return outcome

    return run


@pytest.fixture
def refused(cli):
    """Runs a command line that must fail with one line, and gives that line."""

    def run(line, status=2):
        _, out, err = cli(line, status)
        assert (out, err.count("\n")) == ("", 1), err
        assert err.startswith("shardline: error: ")
        return err

    return run


@pytest.fixture(scope="session")
def photos():
    return [jpeg(48 + 8 * n, 80, seed=n) for n in range(6)]


@pytest.fixture
def tar(tmp_path, photos):
    samples = [{"cls": b"%d" % n, "jpg": data} for n, data in enumerate(photos)]
    return tar_shard(tmp_path / "a.tar", samples)


@pytest.fixture
def records(tmp_path, photos):
    samples = [{"image/encoded": data, "label": n} for n, data in enumerate(photos)]
    return tfrecord_shard(tmp_path / "a.tfrecord", samples)


@pytest.fixture
def scored():
    def sample(n):
        meta = json.dumps({"score": n / 10, "lang": ["en", "de"][n % 2], "ok": n < 2}).encode()
        return {"cls": b"%d" % n, "json": meta, "meta": meta, "jpg": jpeg(20, 20)}

    return tar_shard(Path("a.tar"), map(sample, range(10)))
