"""`shardline convert`."""

from pathlib import Path

import shardline as sl
from builders import noise, numbered_shards, tar_bytes, tar_shard, tfrecord_shard, write

from .reading import untar


def test_to_tfrecord_and_back(cli, tar, photos):
    assert "wrote 6 samples to 1 shard" in cli("convert a.tar b.tfrecord").err
    assert [sl.parse_example(one)["jpg"][0] for one in sl.read_tfrecord("b.tfrecord")] == photos
    assert cli("convert -q b.tfrecord c.tar.gz") == (0, "", "")
    assert untar("c.tar.gz") == untar(tar)


def test_reshard(cli, tmp_path):
    sources = numbered_shards(tmp_path, [3, 4])
    cli("convert shard-*.tar out/%02d.tar --max-samples 5 --index")
    assert [len(untar(f"out/0{n}.tar")) for n in (0, 1)] == [5, 2]
    assert list(untar("out/00.tar", "out/01.tar").items()) == list(untar(*sources).items())
    assert Path("out/01.tar.slidx").exists()


def test_regroup(cli, refused, tmp_path):
    write(tmp_path / "a.tar", tar_bytes((name, b"1") for name in ["a.x", "b.x", "a.y", "b.y"]))
    assert "--on-error skip" in refused("convert a.tar b.tar", 1)
    cli("convert a.tar b.tar --regroup")
    assert untar("b.tar") == {key: {"x": b"1", "y": b"1"} for key in "ab"}


def test_file_is_replaced_only_by_force(cli, refused, tmp_path, tar):
    write(tmp_path / "b.tar", b"mine")
    assert "--force" in refused("convert a.tar b.tar", 3)
    assert Path("b.tar").read_bytes() == b"mine"
    cli("convert a.tar b.tar --force")
    assert untar("b.tar") == untar(tar)
    refused("convert a.tar a.tar --force")


def test_command_that_stops_reading_is_an_error(refused, tmp_path):
    tar_shard(tmp_path / "a.tar", [{"bin": noise(2**21)}])
    assert "true" in refused("convert a.tar pipe:true", 3)


def test_key_from_a_record_cannot_lead_out_of_the_archive(refused, tmp_path):
    tfrecord_shard(tmp_path / "a.tfrecord", [{"__key__": b"../../a", "txt": b"a"}])
    assert "../../a" in refused("convert a.tfrecord b.tar", 1)
    assert not Path("b.tar").exists()
