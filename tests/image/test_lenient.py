"""Broken images, against Pillow with LOAD_TRUNCATED_IMAGES."""

import numpy as np
import PIL.ImageFile
import pytest
import shardline as sl
from builders import encode, flip_byte, jpeg, pattern, pillow_decode, png, tar_shard

IMAGE = pattern(120, 160)
JPEG, PNG = jpeg(120, 160), png(120, 160)
WHOLE = {
    "jpeg": JPEG,
    "progressive jpeg": jpeg(120, 160, progressive=True),
    "jpeg with restarts": jpeg(120, 160, restart_marker_blocks=3),
    "grey jpeg": jpeg(120, 160, mode="L"),
    "cmyk jpeg": encode(IMAGE.convert("CMYK"), "JPEG"),
    "png": PNG,
    "large png": png(700, 500),
    "palette png": encode(IMAGE.quantize(100), "PNG"),
    "gif": encode(IMAGE.quantize(100), "GIF", interlace=False),
    "bmp": encode(IMAGE, "BMP"),
    "palette bmp": encode(IMAGE.quantize(100), "BMP"),
    "ppm": encode(IMAGE, "PPM"),
    "pbm": encode(IMAGE.convert("1"), "PPM"),
    "tiff": encode(IMAGE, "TIFF"),
    "tiff that goes to Pillow": encode(IMAGE.convert("CMYK"), "TIFF"),
    "jpeg 2000": encode(IMAGE, "JPEG2000", tile_size=(32, 32)),
}
BROKEN = {
    **{
        f"{name} cut at {share}": data[: int(len(data) * share)]
        for name, data in WHOLE.items()
        for share in (0.4, 0.7, 0.97)
    },
    "jpeg whose scan ends early": JPEG[:-200] + b"\xff\xd9",
    "jpeg with a bad code": JPEG[:-900] + b"\xff\0" * 5 + JPEG[-890:],
    "jpeg with a stray marker": JPEG[:-900] + b"\xff\xd3" + JPEG[-900:],
    "png without its end": PNG[:-12],
    "png with a wrong crc": flip_byte(PNG, len(PNG) - 13),
}


@pytest.mark.parametrize("name", BROKEN)
def test_pixels_are_pillows(monkeypatch, name):
    [image] = sl.decode_images([BROKEN[name]], sl.Image(lenient=True))
    monkeypatch.setattr(PIL.ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    np.testing.assert_array_equal(image, pillow_decode(BROKEN[name]))


@pytest.mark.parametrize("name", BROKEN)
@pytest.mark.parametrize("flag", [False, True])
def test_error_names_the_option_whatever_pillow_is_set_to(monkeypatch, name, flag):
    monkeypatch.setattr(PIL.ImageFile, "LOAD_TRUNCATED_IMAGES", flag)
    with pytest.raises(sl.DataError, match="lenient=True"):
        sl.decode_image(BROKEN[name])


@pytest.mark.parametrize("data", [JPEG[:40], PNG[:20], encode(IMAGE, "WEBP")[:-50], b"<html>"])
@pytest.mark.parametrize("lenient", [False, True])
def test_what_pillow_cannot_load_is_an_error_that_does_not_name_it(data, lenient):
    with pytest.raises(sl.DataError) as caught:
        sl.decode_images([data], sl.Image(lenient=lenient))
    assert "lenient" not in str(caught.value)


@pytest.mark.parametrize("views", [None, 2])
def test_only_broken_images_are_counted(tmp_path, views):
    samples = [{"jpg": data} for data in [*WHOLE.values(), JPEG[:-500], PNG[:-500]]]
    image = sl.Image("jpg", size=8, crop=sl.RandomResizedCrop(), views=views, lenient=True)
    loader = sl.Loader(tar_shard(tmp_path / "a.tar", samples), {"image": image}, 4)
    assert sum(len(batch["image"]) for batch in loader) == len(samples)
    assert loader.stats()["lenient_images"] == 2


def test_strict_output_does_not_borrow_a_lenient_decode(tmp_path):
    shard = tar_shard(tmp_path / "a.tar", [{"jpg": JPEG[:-200] + b"\xff\xd9"}])
    fields = {"lenient": sl.Image("jpg", lenient=True), "strict": sl.Image("jpg")}
    with pytest.raises(sl.DataError, match="truncated"):
        list(sl.Loader(shard, fields, 1))
