"""`shardline peek`."""

import sys
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from builders import npy, pillow_decode, png, tar_shard, write
from shardline._cli import _sheet


@pytest.fixture
def tiles(monkeypatch):
    """What is handed over to be drawn."""
    seen, draw = [], _sheet.draw
    monkeypatch.setattr(_sheet, "draw", lambda *given: seen.extend(given[0]) or draw(*given))
    return seen


def test_sheet_holds_pillows_pixels_and_draws_the_label(cli, tmp_path):
    sheets = []
    for label in (b"1", b"2"):
        tar_shard(tmp_path / "a.tar", [{"png": png(64, 64), "cls": label}])
        cli("peek a.tar --size 64 --force")
        sheets.append(np.asarray(pillow_decode(Path("peek.png").read_bytes())))
    assert np.array_equal(sheets[0][8:72, 8:72], pillow_decode(png(64, 64)))
    assert not np.array_equal(sheets[0][72:], sheets[1][72:])


def test_skip_count_and_class_names(cli, tar, tiles):
    Path("classes.json").write_text('["ant", "bee", "cat"]')
    cli("peek a.tar --skip 1 -n 3 -o sheets/a.jpg")
    assert [tile[1:] for tile in tiles] == [
        ("1 bee", "000001"),
        ("2 cat", "000002"),
        ("3", "000003"),
    ]
    with PIL.Image.open("sheets/a.jpg") as sheet:
        assert sheet.format == "JPEG"


def test_records(cli, records, tiles):
    cli("peek a.tfrecord")
    assert [tile.label for tile in tiles] == list("012345")


def test_normalized_arrays_are_shown(cli, tmp_path, tiles):
    pixels = np.array(pillow_decode(png(16, 16)))
    pixels[0, :2] = [[0], [255]]
    tar_shard(tmp_path / "a.tar", [{"npy": npy((pixels.transpose(2, 0, 1) / 255 - 0.4) / 0.2)}])
    cli("peek a.tar --size 16")
    assert np.array_equal(tiles[0].picture, pixels)


def test_bad_image_keeps_its_place(cli, tmp_path, photos, tiles):
    samples = [{"jpg": photos[0][:900]}, {"txt": b"a\n" * 999}, {"jpg": photos[1]}]
    tar_shard(tmp_path / "a.tar", samples)
    assert "000000" in cli("peek a.tar", 1).err
    assert [tile.picture for tile in tiles[:2]] == ["corrupt", "no image"]


def test_sheet_is_replaced_only_by_force(refused, tmp_path, tar):
    write(tmp_path / "peek.png", b"mine")
    assert "peek.png exists; --force" in refused("peek a.tar", 3)
    assert Path("peek.png").read_bytes() == b"mine"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--label txt", "the fields are cls, jpg"),
        ("--image png", "no field 'png'"),
        ("--image cls", "no images"),
        ("--skip 6", "no samples after the first 6"),
        ("-o a.tar -f", ".png or .jpg"),
        ("--size 99999", "too large"),
    ],
)
def test_refusals(refused, tar, options, words):
    assert words in refused(f"peek a.tar {options}")
    assert not Path("peek.png").exists()


def test_without_pillow(refused, tar, monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL", None)
    assert "pip install pillow" in refused("peek a.tar", 3)
