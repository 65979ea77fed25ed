"""The commands, on audio."""

import json
from pathlib import Path

import pytest
import shardline as sl
from builders import tar_shard, write
from clips import clip


@pytest.fixture
def clips():
    return [clip("FLAC", frames, 44100, 2) for frames in (22050, 66150)]


def test_ls_shows_rate_and_duration(cli, clips):
    tar_shard(Path("a.tar"), [{"flac": own} for own in clips])
    assert (
        "flac 44100 Hz stereo\nflac has clips of 0.50 to 1.50 s, and 2.0 s in all"
        in cli("ls a.tar").out
    )
    assert "flac: flac 44100 Hz stereo, 1.50 s, " in cli("ls -l a.tar").out
    assert json.loads(cli("ls a.tar --json").out)["fields"]["flac"]["seconds"] == 2


def test_a_folder_is_shown_packed_and_measured(cli, refused, clips):
    for number, own in enumerate(clips):
        write(Path(f"clips/{number}/a.flac"), own)
    names = {"sl": sl}
    exec("data =" + cli("ls --values clips").out.partition("\ndata =")[2], names)
    [batch] = sl.Loader(names["data"], names["fields"], 2)
    assert batch["data"].shape == (2, 1, 66150)
    assert "folder of audio files" in refused("ls clips")
    cli("pack clips out/")
    report = json.loads(cli("bench out/*.tar --seconds 0.05 --batch-size 2 --json").out)
    assert "Audio('flac', rate=16000, seconds=4)" in report["fields"]


def test_verify_decodes_clips(cli, clips):
    hole = clips[1][:9000] + bytes(9) + clips[1][9009:]
    samples = [
        {"flac": clips[0]},
        {"bin": hole},
        {"wav": b"junk"},
        {"opus": clip("OGG", 99, subtype="OPUS")},
    ]
    tar_shard(Path("a.tar"), samples)
    cli("verify a.tar")
    corrupt, junk = cli("verify --decode a.tar", 1).out.splitlines()
    assert "field 'bin': the clip is corrupt" in corrupt
    assert "field 'wav': it is not audio" in junk
