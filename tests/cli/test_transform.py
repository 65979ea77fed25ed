"""`shardline transform`."""

import io
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import shardline as sl
from builders import MEAN, STD, level_errors, pillow_decode, png, tar_shard, write

from .reading import untar

IMAGENET = {"size": 224, "mean": MEAN, "std": STD, "dtype": "float16", "layout": "CHW"}
TRAIN = IMAGENET | {"crop": sl.RandomResizedCrop(), "hflip": 0.5}


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--imagenet-train", TRAIN),
        ("--imagenet-eval", IMAGENET | {"crop": sl.CenterCrop(resize=256)}),
        ("--imagenet-eval --crop stretch", IMAGENET | {"crop": sl.Stretch()}),
        ("--size 32 --hflip 0 --imagenet-train", TRAIN | {"size": 32, "hflip": 0}),
        ("--size 8x9 --mean 0.5", {"size": (8, 9), "mean": 0.5, "dtype": "float32"}),
        ("--size 8 --mode l --layout chw", {"size": 8, "mode": "L", "layout": "CHW"}),
        ("--size 8 --mode rgba --to npy", {"size": 8, "mode": "RGBA"}),
        ("--size 8 --dtype uint16 --background 9", {"size": 8, "dtype": "uint16", "background": 9}),
    ],
)
def test_flags_mean_what_the_arguments_do(cli, tar, flags, options):
    cli(f"transform a.tar b.tar --seed 5 {flags}")
    sl.transform(tar, "c.tar", {"npy": sl.Image("jpg", **options)}, seed=5)
    assert Path("b.tar").read_bytes() == Path("c.tar").read_bytes()


def test_pixels_are_pillows(cli, tar, photos):
    cli("transform a.tar b.tar --size 20x30 --crop stretch --hflip 1 --to small.png")
    for sample, photo in zip(untar("b.tar").values(), photos, strict=True):
        expected = pillow_decode(photo).resize((30, 20), PIL.Image.Resampling.BILINEAR)
        actual = np.asarray(pillow_decode(sample["small.png"]))
        assert level_errors(actual[:, ::-1], expected).max() <= 2


def test_resize_and_quality(cli, tar):
    cli("transform a.tar good.tar --resize 24")
    cli("transform a.tar poor.tar --resize 24 --quality 20")
    good, poor = (untar(name)["000000"]["jpg"] for name in ("good.tar", "poor.tar"))
    assert pillow_decode(good).size == pillow_decode(poor).size == (40, 24)
    assert len(poor) < len(good)


def test_image_is_found_by_its_usual_names_and_a_mask_is_kept(cli, tmp_path, photos, records):
    tar_shard(tmp_path / "a.tar", [{"jpg": photos[0], "png": png(9, 9)}, {"png": png(9, 9)}])
    cli("transform a.tar a.tfrecord b.tar --size 8 --to npy")
    first, second, third, *_ = untar("b.tar").values()
    assert [set(first), set(second), set(third)] == [{"npy", "png"}, {"npy"}, {"npy", "label"}]
    assert np.load(io.BytesIO(third["npy"])).shape == (8, 8, 3)


def test_rerun_keeps_finished_shards(cli, tmp_path, tar):
    write(tmp_path / "b.tar", tar.read_bytes())
    cli("transform a.tar out/ --size 8")
    err = cli("transform a.tar b.tar out/ --size 8").err
    assert "wrote 6 samples to 1 shard" in err
    assert "kept 1 finished shard" in err
    cli("transform a.tar b.tar out/ --size 9 --force")
    assert untar("out/a.tar") == untar("out/b.tar")


def test_bad_image(cli, refused, tmp_path, photos):
    tar_shard(tmp_path / "a.tar", [{"jpg": photos[0]}, {"jpg": b"no"}])
    assert "--on-error skip" in refused("transform a.tar b.tar --size 8", 1)
    assert not Path("b.tar").exists()
    warning, summary = cli("transform a.tar b.tar --size 8 --on-error skip").err.splitlines()
    assert "000001" in warning
    assert summary.endswith("skipped 1")
    assert list(untar("b.tar")) == ["000000"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "say what to do"),
        ("--crop random", "needs --size"),
        ("--imagenet-train --resize 256", "--resize does not go"),
        ("--imagenet-train --quality 80", "is for JPEG"),
        ("--imagenet-train --to jpg", "uint8"),
        ("--size 8 --hflip 2", "hflip"),
        ("--size 8 --mean 1,2", "mean"),
        ("--size big", "HEIGHTxWIDTH"),
        ("--quality 101", "quality"),
    ],
)
def test_refusals(refused, tar, flags, words):
    assert words in refused(f"transform a.tar b.tar {flags}")
    assert not Path("b.tar").exists()
