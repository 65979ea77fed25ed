"""GIF, BMP, TIFF, PPM, WebP and what goes to Pillow, against Pillow."""

import io
import struct
import sys
import zlib

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import shardline as sl
import tifffile
from builders import encode, pattern, pillow_decode, tar_shard

RGB = pattern(37, 50)
RGBA = RGB.copy()
RGBA.putalpha(pattern(37, 50, mode="L", seed=1))
PALETTE = RGB.quantize(100)
GREY = RGB.convert("L")


def tiff(array, **options):
    tifffile.imwrite(file := io.BytesIO(), np.asarray(array), **options)
    return file.getvalue()


def gif_on_a_screen(width, height, left, top, **options):
    data = bytearray(encode(PALETTE, "GIF", **options))
    data[6:10] = struct.pack("<HH", width, height)
    at = data.index(b"," + struct.pack("<HHHH", 0, 0, *PALETTE.size))
    data[at + 1 : at + 5] = struct.pack("<HH", left, top)
    return bytes(data)


def bmp_of(bits, pixels, width=4, height=-2):
    header = struct.pack("<IiiHHIIiiII", 40, width, height, 1, bits, 0, 0, 0, 0, 0, 0)
    return b"BM" + struct.pack("<IHHI", 54 + len(pixels), 0, 0, 54) + header + pixels


def animation(image, format, **options):
    return encode(image, format, save_all=True, append_images=[image.rotate(180)], **options)


NATIVE = {
    "gif": encode(PALETTE, "GIF", interlace=False),
    "gif interlaced": encode(PALETTE, "GIF", interlace=True),
    "gif grey": encode(GREY, "GIF"),
    "gif transparent": encode(PALETTE, "GIF", transparency=7),
    "gif animated": animation(PALETTE, "GIF"),
    "gif within its screen": gif_on_a_screen(70, 60, 5, 9),
    "gif transparent within its screen": gif_on_a_screen(70, 60, 5, 9, transparency=7),
    "gif beyond its screen": gif_on_a_screen(20, 20, 5, 9),
    **{
        f"bmp {one.mode}": encode(one, "BMP")
        for one in (RGB, RGBA, PALETTE, GREY, GREY.convert("1"))
    },
    "bmp from the top": bmp_of(24, bytes(range(24))),
    **{f"ppm {one.mode}": encode(one, "PPM") for one in (RGB, GREY, GREY.convert("1"))},
    "ppm as text": b"P3\n# a comment\n2 1\n255\n1 2 3 250 251 252\n",
    **{
        f"tiff {one.mode} {compression}": encode(one, "TIFF", compression=compression)
        for one in (RGB, RGBA, GREY, GREY.convert("1"))
        for compression in ("raw", "tiff_lzw", "tiff_adobe_deflate", "packbits")
    },
    "tiff in tiles": tiff(RGB, tile=(16, 16), compression="zlib", predictor=True),
    "tiff in planes": tiff(
        np.moveaxis(np.asarray(RGB), 2, 0), photometric="rgb", planarconfig="separate"
    ),
    "tiff big-endian": tiff(RGB, byteorder=">"),
    "tiff of two pages": animation(RGB, "TIFF"),
    **{
        f"tiff turned {n}": encode(RGB, "TIFF", tiffinfo={274: n}, compression="tiff_lzw")
        for n in range(2, 9)
    },
    "webp lossy": encode(RGB, "WEBP"),
    "webp lossy with alpha": encode(RGBA, "WEBP"),
    "webp lossless": encode(RGBA, "WEBP", lossless=True),
    "webp animated": animation(RGB, "WEBP"),
    "webp animated with alpha": animation(RGBA, "WEBP", lossless=True),
    "png": encode(RGBA, "PNG"),
    "png grey with alpha": encode(RGBA.convert("LA"), "PNG"),
    "png palette with alpha": encode(RGBA.quantize(50), "PNG"),
    "png animated": animation(RGB, "PNG"),
}
THROUGH_PILLOW = {
    "avif": encode(RGB, "AVIF"),
    "avif with alpha": encode(RGBA, "AVIF"),
    "jpeg 2000": encode(RGB, "JPEG2000"),
    "bmp of 16 bits": bmp_of(16, bytes(range(3, 250, 16))),
    "ppm of 100 levels": b"P5 3 1 100\n\x01\x32\x63",
    "tiff with a palette": encode(PALETTE, "TIFF"),
    "tiff cmyk": encode(RGB.convert("CMYK"), "TIFF"),
    "tiff jpeg": encode(RGB, "TIFF", compression="jpeg"),
    "tiff fax": encode(GREY.convert("1"), "TIFF", compression="group4"),
    "tiff turned, with a palette": encode(
        PALETTE, "TIFF", tiffinfo={274: 6}, compression="tiff_lzw"
    ),
    "tiff premultiplied": tiff(RGBA.convert("RGBa"), extrasamples=["assocalpha"]),
    "bigtiff": tiff(RGB, bigtiff=True),
}
ALL = NATIVE | THROUGH_PILLOW
GIF = encode(GREY.quantize(256), "GIF", optimize=False)
IRREGULAR = {
    "gif without colours": GIF[:10] + b"\0" + GIF[11:13] + GIF[13 + (6 << (GIF[10] & 7)) :],
    "pgm with comments among its samples": b"P2 2 2 255\n1 2 # a row\n3 4\n",
    "bmp without its last padding": bmp_of(24, bytes(range(21)), width=3),
}


@pytest.fixture
def no_pillow(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL", None)


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
@pytest.mark.parametrize("name", ALL)
def test_pixels_are_pillows(name, mode):
    expected = np.atleast_3d(pillow_decode(ALL[name], "RGBA").convert(mode))
    np.testing.assert_array_equal(sl.decode_images([ALL[name]], sl.Image(mode=mode))[0], expected)


@pytest.mark.parametrize("name", ALL)
def test_crops_are_parts_of_the_whole(name):
    whole = sl.decode_image(ALL[name])
    size = tuple(max(side // 3, 1) for side in whole.shape[:2])
    image = sl.Image(size=size, crop=sl.RandomCrop(resize=False))
    expected = sl.decode_images([encode(PIL.Image.fromarray(whole), "BMP")] * 30, image)
    np.testing.assert_array_equal(sl.decode_images([ALL[name]] * 30, image), expected)


@pytest.mark.parametrize("name", IRREGULAR)
def test_whole_image_that_only_pillow_takes_loads(name):
    np.testing.assert_array_equal(sl.decode_image(IRREGULAR[name]), pillow_decode(IRREGULAR[name]))


@pytest.mark.parametrize("name", IRREGULAR)
def test_without_pillow_it_is_a_bad_sample(name, no_pillow):
    with pytest.raises(sl.DataError):
        sl.decode_image(IRREGULAR[name])


def test_tiff_in_which_zero_is_white_has_pillows_16_bits():
    data = tiff(np.arange(12, dtype=np.uint16).reshape(3, 4) * 5000, photometric="miniswhite")
    [image] = sl.decode_images([data], sl.Image(mode="L", dtype="uint16"))
    np.testing.assert_array_equal(image[..., 0], PIL.Image.open(io.BytesIO(data)))


def test_usual_variants_need_no_pillow(no_pillow):
    assert len(sl.decode_images(NATIVE.values(), sl.Image())) == len(NATIVE)


@pytest.mark.parametrize("name", THROUGH_PILLOW)
def test_missing_pillow_is_named_and_never_skipped(tmp_path, name, no_pillow):
    shard = tar_shard(tmp_path / "a.tar", [{"jpg": THROUGH_PILLOW[name]}])
    with pytest.raises(ImportError, match="pip install pillow"):
        list(sl.Loader(shard, {"image": sl.Image("jpg")}, 1, on_error="skip"))


def test_missing_plugin_is_named():
    with pytest.raises(ImportError, match="pip install pillow-jxl-plugin"):
        sl.decode_image(b"\0\0\0\x0cJXL \r\n\x87\n" + bytes(40))


def test_avif_is_turned_only_on_request():
    exif = PIL.Image.Exif()
    exif[274] = 6
    data = encode(RGB, "AVIF", exif=exif)
    upright = PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(data)))
    np.testing.assert_array_equal(sl.decode_image(data), pillow_decode(data))
    np.testing.assert_array_equal(
        sl.decode_images([data], sl.Image(exif_transpose=True))[0], upright
    )


@pytest.mark.parametrize(
    "name", [name for name in ALL if "animated" not in name and "two" not in name]
)
@pytest.mark.parametrize("flag", [False, True])
def test_truncated_image_is_a_data_error_whatever_the_crop(monkeypatch, name, flag):
    monkeypatch.setattr("PIL.ImageFile.LOAD_TRUNCATED_IMAGES", flag)
    top = sl.Image(size=1, crop=sl.RandomCrop(resize=False))
    for length in (len(ALL[name]) // 2, 9):
        with pytest.raises(sl.DataError):
            sl.decode_images([ALL[name][:length]], top)


@pytest.mark.parametrize("name", ALL)
def test_flipped_bytes_give_pixels_or_a_data_error(name):
    rng, outcomes = np.random.default_rng(0), []
    before = sl.set_limits(pixels=10**6)
    try:
        for _ in range(40):
            data = bytearray(ALL[name])
            data[min(int(rng.exponential(60)), len(data) - 1)] = rng.integers(256)
            try:
                outcomes.append(sl.decode_image(data).shape[2])
            except sl.DataError:
                outcomes.append(3)
    finally:
        sl.set_limits(**before)
    assert outcomes == [3] * 40


@pytest.mark.parametrize("name", ALL)
def test_pixel_limit_holds(name):
    before = sl.set_limits(pixels=1)
    try:
        with pytest.raises(sl.DataError, match="exceeds the limit of 1;"):
            sl.decode_image(ALL[name])
    finally:
        sl.set_limits(**before)


def test_tiff_of_floats_is_refused_and_not_rounded():
    with pytest.raises(sl.DataError, match="floats"):
        sl.decode_image(tiff(np.ones((4, 4), "f4")))


def test_png_with_a_flipped_bit_below_the_crop_fails_its_crc():
    data = bytearray(NATIVE["png"])
    data[-30] ^= 1
    with pytest.raises(sl.DataError, match="IDAT chunk fails its CRC"):
        sl.decode_images([data], sl.Image(size=1, crop=sl.RandomCrop(resize=False)))


def test_tiff_in_planes_and_tiles_has_its_pixels():
    planes = np.moveaxis(np.asarray(RGB), 2, 0)
    data = tiff(planes, photometric="rgb", planarconfig="separate", tile=(16, 16))
    np.testing.assert_array_equal(sl.decode_image(data), RGB)


def test_predictor_does_not_count_without_compression():
    data = encode(RGB, "TIFF", tiffinfo={317: 2})
    np.testing.assert_array_equal(sl.decode_image(data), RGB)


def test_png_palette_that_ends_within_a_colour_is_a_data_error():
    data = encode(PALETTE, "PNG")
    at = data.index(b"PLTE")
    length = int.from_bytes(data[at - 4 : at], "big")
    chunk = data[at : at + 3 + length]
    short = struct.pack(">I", length - 1) + chunk + struct.pack(">I", zlib.crc32(chunk))
    with pytest.raises(sl.DataError, match="palette"):
        sl.decode_image(data[: at - 4] + short + data[at + 8 + length :])


@pytest.mark.parametrize(
    "data",
    [tiff(np.full((4, 4, 3), 999, "u2"), bigtiff=True), b"P6 1 1 1023\n" + b"\3\0" * 3],
    ids=["tiff", "ppm"],
)
def test_depth_that_pillow_would_lose_is_an_error(data):
    np.testing.assert_array_equal(sl.decode_image(data), pillow_decode(data))
    with pytest.raises(sl.DataError, match="only 8 of its bits"):
        sl.decode_images([data], sl.Image(dtype="float32"))


def test_two_bytes_of_jpeg_xl_are_a_bad_sample_without_the_plugin():
    with pytest.raises(sl.DataError, match="pillow-jxl-plugin"):
        sl.decode_image(b"\xff\x0a" + bytes(40))


def mask_of(tmp_path, data):
    shard = tar_shard(tmp_path / "a.tar", [{"png": encode(RGB, "PNG"), "mask": data}])
    [batch] = sl.Loader(shard, {"image": sl.Image("png"), "mask": sl.Mask("mask", like="image")}, 1)
    return batch["mask"][0]


def test_mask_keeps_the_ids_of_tiff_pgm_and_npy(tmp_path):
    np.save(npy := io.BytesIO(), np.asarray(GREY))
    for data in (tiff(GREY), encode(GREY, "PPM"), npy.getvalue()):
        np.testing.assert_array_equal(mask_of(tmp_path, data), GREY)


def test_mask_keeps_the_ids_of_a_grey_bmp(tmp_path):
    np.testing.assert_array_equal(*(mask_of(tmp_path, encode(GREY, to)) for to in ("BMP", "PNG")))


@pytest.mark.parametrize("format", ["GIF", "BMP", "TIFF"])
def test_mask_is_never_a_palettes_greys(tmp_path, format):
    with pytest.raises(sl.DataError, match="store it as PNG"):
        mask_of(tmp_path, encode(GREY.quantize(5), format))


@pytest.mark.parametrize("options", [{"mode": "RGBA"}, {"mode": "L", "dtype": "uint16"}])
def test_transform_writes_alpha_and_16_bits_as_png(tmp_path, options):
    deep = PIL.Image.fromarray(np.arange(1850, dtype="u2").reshape(37, 50) * 31)
    image = deep if "dtype" in options else RGBA
    shard = tar_shard(tmp_path / "a.tar", [{"png": encode(image, "PNG")}])
    sl.transform(shard, tmp_path / "b.tar", {"png": sl.Image("png", **options)})
    [batch] = sl.Loader(tmp_path / "b.tar", {"png": sl.Bytes("png")}, 1)
    np.testing.assert_array_equal(PIL.Image.open(io.BytesIO(batch["png"][0])), image)
