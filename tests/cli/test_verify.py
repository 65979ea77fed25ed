"""`shardline verify`."""

import gzip

from builders import (
    flip_byte,
    numbered_record,
    numbered_tfrecords,
    png,
    tar_shard,
    tfrecord_bytes,
    tfrecord_shard,
    write,
)


def test_sound_shards(cli, tar, records):
    assert cli("verify a.tar a.tfrecord") == (0, "", "12 samples in 2 shards: no faults\n")
    assert "with 12 images: no faults" in cli("verify --decode a.tar a.tfrecord").err
    assert cli("verify -q a.tar") == (0, "", "")


def test_each_fault_of_each_shard_is_listed(cli, tmp_path, tar):
    (path,) = numbered_tfrecords(tmp_path, [9])
    size = len(numbered_record(0))
    write(path, flip_byte(flip_byte(path.read_bytes(), 2 * size + 20), 5 * size + 20))
    write(tmp_path / "cut.tar", tar.read_bytes()[:9000])
    write(tmp_path / "crc.tgz", flip_byte(data := gzip.compress(tar.read_bytes()), len(data) - 6))
    write(tmp_path / "page", b"<html>Not found</html>" * 50)
    _, out, err = cli(f"verify {path.name} cut.tar a.tar crc.tgz page", 1)
    starts = [f"{path.name}, offset {n * size}" for n in (2, 5)] + ["cut.tar", "crc.tgz", "page"]
    assert all(line.startswith(start) for line, start in zip(out.splitlines(), starts, strict=True))
    assert err.endswith("5 shards: 5 faults\n")


def test_only_decoding_finds_bad_images(cli, tmp_path, photos):
    samples = [
        {"jpg": photos[0]},
        {"jpg": photos[1][:900]},
        {"jpg": b"<html>", "seg.png": png(9, 9)[:60]},
        {"txt": b"no image", "unnamed": photos[2][:900]},
    ]
    tar_shard(tmp_path / "a.tar", samples)
    cli("verify a.tar")
    lines = cli("verify --decode a.tar", 1).out.splitlines()
    assert [line.split("'")[1:4:2] for line in lines] == [
        ["000001", "jpg"],
        ["000002", "jpg"],
        ["000002", "seg.png"],
        ["000003", "unnamed"],
    ]


def test_decoding_covers_lists_bare_images_and_bad_examples(cli, tmp_path, photos):
    tfrecord_shard(tmp_path / "a", [{"frames": [photos[0], photos[1][:900]], "image": bytes(9)}])
    write(tmp_path / "b", tfrecord_bytes([photos[0], b"\xff\xff"]))
    first, second = cli("verify --decode a b", 1).out.splitlines()
    assert first.startswith("a, offset 0: field 'frames'")
    assert second.startswith(f"b, offset {len(photos[0]) + 16}: ")


def test_empty_file_is_pointed_out(cli, tmp_path):
    write(tmp_path / "a.tfrecord", b"")
    assert "a.tfrecord holds no samples" in cli("verify a.tfrecord").err


def test_cut_between_records_shows_against_the_index(cli, tmp_path):
    (path,) = numbered_tfrecords(tmp_path, [9])
    cli(f"index {path.name}")
    write(path, path.read_bytes()[: 7 * len(numbered_record(0))])
    assert "7 of the 9 records" in cli(f"verify {path.name}", 1).out


def test_fault_that_the_index_lists_too_is_told_once(cli, tar):
    write(tar, tar.read_bytes()[:9000])
    cli("index a.tar", 1)
    assert len(cli("verify a.tar", 1).out.splitlines()) == 1
