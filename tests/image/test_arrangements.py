"""Vertical flips, padding modes, turned photos, Resize's limits and the sharp filters."""

import io

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import shardline as sl
from builders import encode, jpeg, level_errors, pattern, pillow_decode, png, tar_shard
from torchvision.transforms.v2 import functional as tv

IDS = np.arange(12 * 15, dtype="u1").reshape(12, 15)
MASK = encode(PIL.Image.fromarray(IDS), "PNG")
SHARP = PIL.Image.fromarray(
    np.random.default_rng(0).choice(np.uint8([0, 255]), (30, 41, 3))
).resize((123, 90), 0)


def batch_of(folder, fields, count):
    [batch] = sl.Loader(tar_shard(folder / "a.tar", [{"png": MASK}] * count), fields, count)
    return batch


@pytest.mark.parametrize(
    "more",
    [
        {},
        {"augment": [sl.Solarize()]},
        {"dtype": "float32", "layout": "CHW"},
        {"size": 31, "crop": sl.Letterbox()},
    ],
)
def test_vflip_turns_some_over_and_shifts_no_other_draw(more):
    options = {"size": 31, "crop": sl.RandomResizedCrop(), "hflip": 0.5, **more}
    plain, flipped = (
        sl.decode_images([jpeg(50, 70)] * 200, sl.Image(vflip=p, **options)) for p in (0, 0.25)
    )
    axis = int("layout" in more)
    are_same = [np.array_equal(a, b) for a, b in zip(plain, flipped, strict=True)]
    are_over = [np.array_equal(np.flip(a, axis), b) for a, b in zip(plain, flipped, strict=True)]
    assert are_same == [not one for one in are_over]
    assert 30 < sum(are_over) < 70


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
def test_padding_modes_are_torchvisions(tmp_path, mode):
    crop = sl.RandomCrop(resize=False, padding=(7, 2, 9, 8), padding_mode=mode)
    fields = {
        "image": sl.Image("png", size=10, crop=crop, mode="L", hflip=0.5),
        "at": sl.Geometry("image"),
    }
    batch = batch_of(tmp_path, fields, 300)
    padded = tv.pad(PIL.Image.fromarray(IDS), [7, 2, 9, 8], padding_mode=mode)
    for image, (*_, top, left, _, _, flip) in zip(
        batch["image"], batch["at"].tolist(), strict=True
    ):
        expected = np.asarray(tv.crop(padded, int(top) + 2, int(left) + 7, 10, 10))
        np.testing.assert_array_equal(image[..., 0], expected[:, ::-1] if flip else expected)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
def test_mask_follows_padding_and_both_flips(tmp_path, mode):
    crop = sl.RandomCrop(resize=(8, 30), padding=5, padding_mode=mode)
    image = sl.Image(
        "png", size=20, crop=crop, mode="L", hflip=0.5, vflip=0.5, interpolation="nearest"
    )
    batch = batch_of(tmp_path, {"image": image, "mask": sl.Mask("png")}, 100)
    np.testing.assert_array_equal(batch["mask"], batch["image"][..., 0])


def test_geometry_refuses_vflip(tmp_path):
    with pytest.raises(ValueError, match="vflip"):
        batch_of(tmp_path, {"image": sl.Image("png", vflip=0.5), "at": sl.Geometry("image")}, 1)


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize(
    ("options", "most"),
    [
        ({"interpolation": "nearest"}, 0),
        ({}, 1),
        ({"interpolation": "bicubic"}, 0),
        ({"views": 2, "vflip": 0.5}, 1),
        ({"crop": sl.RandomCrop(padding=6, padding_mode="reflect")}, 1),
        ({"crop": sl.Letterbox(fill=7), "dtype": "uint16"}, 257),
    ],
)
def test_crop_of_a_turned_photo_is_that_of_the_upright_one(orientation, options, most):
    exif = PIL.Image.Exif()
    exif[274] = orientation
    data = encode(pattern(75, 101), "JPEG", exif=exif)
    upright = encode(PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(data))), "PNG")
    options = {"size": (20, 28), "crop": sl.RandomResizedCrop(), "hflip": 0.5, **options}
    found = sl.decode_images([data] * 20, sl.Image(exif_transpose=True, **options))
    expected = sl.decode_images([upright] * 20, sl.Image(**options))
    assert np.abs(found.astype(int) - expected).max() <= most


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_turned_photo_is_shrunk_in_its_place(orientation, progressive):
    exif = PIL.Image.Exif()
    exif[274] = orientation
    y, x = np.mgrid[:201, :233]
    data = encode(
        PIL.Image.fromarray((128 + 100 * np.sin(x / 25) * np.cos(y / 25)).astype("u1")),
        "JPEG",
        exif=exif,
        quality=95,
        progressive=progressive,
    )
    options = {"size": 12, "crop": sl.CenterCrop(resize=20), "exif_transpose": True}
    exact, scaled = (
        sl.decode_images([data], sl.Image(scaled_decode=one, **options)) for one in (False, True)
    )
    assert 0 < level_errors(exact, scaled).max() <= 4


@pytest.mark.parametrize("size", [(17, 23), (64, 64), (200, 150), (90, 50), (40, 123)])
@pytest.mark.parametrize("interpolation", ["bicubic", "lanczos"])
def test_sharp_filters_are_pillows_at_sharp_edges(interpolation, size):
    image = sl.Image(size=size, crop=sl.Stretch(), interpolation=interpolation)
    [found] = sl.decode_images([encode(SHARP, "PNG")], image)
    expected = SHARP.resize(size[::-1], PIL.Image.Resampling[interpolation.upper()])
    assert level_errors(found, expected).max() <= 2


@pytest.mark.parametrize("shape", [(30, 100), (100, 31), (40, 41), (7, 9)])
@pytest.mark.parametrize(("side", "max_size"), [(20, 50), (20, 21), (None, 45)])
def test_max_size_is_torchvisions(shape, side, max_size):
    data = png(*shape)
    [found] = sl.decode_images([data], sl.Image(crop=sl.Resize(side, max_size=max_size)))
    assert level_errors(found, tv.resize(pillow_decode(data), side, max_size=max_size)).max() <= 1


def test_without_upscale_a_small_image_stays_as_it_is():
    image = sl.Image(crop=sl.Resize(20, max_size=60, upscale=False))
    small, large, long = sl.decode_images([png(10, 15), png(40, 60), png(10, 120)], image)
    np.testing.assert_array_equal(small, pillow_decode(png(10, 15)))
    assert (large.shape, long.shape) == ((20, 30, 3), (5, 60, 3))


@pytest.mark.parametrize("options", [{}, {"side": 20, "max_size": 19}, {"max_size": 0}])
def test_resize_refuses_limits_that_cannot_hold(options):
    with pytest.raises(ValueError, match="max_size"):
        sl.Resize(**options)
