"""Alpha, 16 bits and raw pixels."""

import io

import numpy as np
import PIL.Image
import pytest
import shardline as sl
import tifffile
from builders import encode, jpeg, level_errors, npy, pattern, tar_shard, tfrecord_shard

RGBA = pattern(60, 80)
RGBA.putalpha(pattern(60, 80, mode="L", seed=1))
DEPTH = (np.arange(60 * 80).reshape(60, 80) * 13 % 60_000).astype("u2")
COLOURS = np.stack([DEPTH, DEPTH[::-1], DEPTH[:, ::-1]], axis=-1)


def decoded(data, **options):
    return sl.decode_images([data], sl.Image(**options))[0]


def tiff(array, **options):
    tifffile.imwrite(file := io.BytesIO(), array, **options)
    return file.getvalue()


# Alpha


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
def test_rgba_is_resized_as_pillow_does_it(interpolation):
    options = {"size": (25, 33), "crop": sl.Stretch(), "interpolation": interpolation}
    found = PIL.Image.fromarray(decoded(encode(RGBA, "PNG"), mode="RGBA", **options))
    expected = RGBA.resize((33, 25), PIL.Image.Resampling[interpolation.upper()])
    # A level of a nearly transparent pixel counts for little.
    assert level_errors(*(np.asarray(one.convert("RGBa")) for one in (found, expected))).max() <= 2


def test_hidden_colours_do_not_bleed_into_visible_ones():
    pixels = np.zeros((8, 8, 4), "u1")
    pixels[:, :3], pixels[:, 3:] = (0, 0, 255, 255), (255, 0, 0, 0)
    for data in (npy(pixels), npy(pixels.astype("u2") * 257)):
        found = decoded(data, mode="RGBA", size=4, dtype="float32")
        assert found[..., 0].max() == 0
        assert 0 < found[0, 1, 3] < 1 == found[0, 1, 2]


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_opaque_image_gets_full_alpha_and_padding_none(mode):
    options = {"size": 32, "crop": sl.Letterbox(fill=9)}
    found = decoded(data := jpeg(20, 40, mode=mode), mode="RGBA", **options)
    np.testing.assert_array_equal(found[..., :3], decoded(data, **options))
    assert found[:, 0, 3].tolist() == [0] * 8 + [255] * 16 + [0] * 8


@pytest.mark.parametrize("layout", ["HWC", "CHW"])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    "more", [{}, {"vflip": 1}, {"views": 2}, {"apply": lambda pixels, _: pixels}]
)
def test_rgba_is_normalized_by_channel(layout, dtype, more):
    mean, std = np.float32([0.1, 0.2, 0.3, 0.4]), np.float32([0.5, 0.6, 0.7, 0.8])
    data, options = encode(RGBA, "PNG"), {"size": 160, "mode": "RGBA", **more}
    found = decoded(data, dtype=dtype, layout=layout, mean=mean, std=std, **options)
    expected = ((decoded(data, **options) / np.float32(255) - mean) / std).astype(dtype)
    np.testing.assert_array_equal(
        found if layout == "HWC" else np.moveaxis(found, -3, -1), expected
    )


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize(
    "image", [RGBA, RGBA.convert("LA"), RGBA.quantize(50), RGBA.convert("RGB")]
)
def test_background_is_pillows_composite(image, mode):
    colour, data = (250, 100, 0), encode(image, "PNG")
    expected = PIL.Image.alpha_composite(
        PIL.Image.new("RGBA", image.size, colour), image.convert("RGBA")
    )
    assert (
        level_errors(
            decoded(data, background=colour, mode=mode), np.atleast_3d(expected.convert(mode))
        ).max()
        <= 1
    )


def test_outputs_of_one_image_each_have_their_own_alpha(tmp_path):
    data, options = encode(RGBA, "PNG"), {"a": {}, "b": {"mode": "RGBA"}, "c": {"background": 255}}
    fields = {name: sl.Image("png", **own) for name, own in options.items()}
    [batch] = sl.Loader(tar_shard(tmp_path / "a.tar", [{"png": data}]), fields, 1)
    for name, own in options.items():
        np.testing.assert_array_equal(batch[name][0], decoded(data, **own))


# 16 bits

DEEP = {
    "png": (encode(PIL.Image.fromarray(DEPTH), "PNG"), DEPTH),
    "pgm": (b"P5 80 60 65535\n" + DEPTH.astype(">u2").tobytes(), DEPTH),
    "ppm": (b"P6 80 60 65535\n" + COLOURS.astype(">u2").tobytes(), COLOURS),
    "tiff": (tiff(DEPTH, byteorder=">"), DEPTH),
    "rgb tiff": (tiff(COLOURS, compression="zlib"), COLOURS),
    "bigtiff": (tiff(DEPTH, bigtiff=True), DEPTH),
    "npy": (npy(np.asfortranarray(COLOURS)), COLOURS),
}


@pytest.mark.parametrize("name", DEEP)
def test_depth_is_kept_in_all_but_uint8(name):
    data, samples = DEEP[name][0], np.atleast_3d(DEEP[name][1])
    mode = "L" if samples.shape[2] == 1 else "RGB"
    np.testing.assert_array_equal(decoded(data, mode=mode, dtype="uint16"), samples)
    np.testing.assert_array_equal(decoded(data, mode=mode), samples >> 8)
    floats = decoded(data, mode=mode, dtype="float32", mean=0.25, std=0.5, layout="CHW")
    np.testing.assert_array_equal(
        np.moveaxis(floats, 0, 2), (samples / np.float32(65535) - 0.25) / 0.5
    )


@pytest.mark.parametrize("size", [(23, 31), (100, 90)])
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic", "lanczos"])
def test_depth_is_kept_through_resizing(size, interpolation):
    depth = DEPTH // 16 + 1000
    options = {
        "size": size,
        "crop": sl.Stretch(),
        "interpolation": interpolation,
        "hflip": 1,
        "vflip": 1,
    }
    found = decoded(encode(PIL.Image.fromarray(depth), "PNG"), mode="L", dtype="uint16", **options)
    expected = PIL.Image.fromarray(depth.astype("f4")).resize(
        size[::-1], PIL.Image.Resampling[interpolation.upper()]
    )
    assert np.abs(found[::-1, ::-1, 0] - np.asarray(expected)).max() <= 1


def test_depth_is_kept_in_every_view_and_epoch_of_the_cache(tmp_path):
    shard = tar_shard(tmp_path / "a.tar", [{"png": DEEP["png"][0]}])
    image = sl.Image("png", size=(60, 80), mode="L", dtype="uint16", views=2)
    for batch in sl.Loader(shard, {"image": image}, 1, cache="memory", epochs=3):
        np.testing.assert_array_equal(batch["image"][0, ..., 0], [DEPTH] * 2)


@pytest.mark.parametrize("layout", ["HWC", "CHW"])
def test_8_bits_span_the_range_of_uint16(layout):
    options = {"size": 20, "layout": layout, "crop": sl.Letterbox(fill=3)}
    found = decoded(jpeg(30, 40), dtype="uint16", **options)
    np.testing.assert_array_equal(found, decoded(jpeg(30, 40), **options).astype("u2") * 257)


def test_depth_map_is_not_augmented_in_8_bits_in_silence():
    with pytest.raises(sl.DataError, match="16 bits"):
        decoded(DEEP["png"][0], mode="L", dtype="float32", augment=[sl.GaussianBlur()])


# Raw pixels

PIXELS = np.asarray(pattern(30, 20))


@pytest.mark.parametrize("cache", [None, "memory"])
@pytest.mark.parametrize("raw", [(30, 20, 3), ("height", "width", 3), ("height", 20, "depth")])
def test_raw_pixels_of_a_tfrecord(tmp_path, raw, cache):
    sample = {"pixels": [PIXELS.tobytes()], "height": [30], "width": [20], "depth": [3]}
    shard = tfrecord_shard(tmp_path / "a.tfrecord", [sample])
    fields = {"whole": sl.Image("pixels", raw=raw), "part": sl.Image("pixels", raw=raw, size=8)}
    for batch in sl.Loader(shard, fields, 1, epochs=3, cache=cache):
        np.testing.assert_array_equal(batch["whole"][0], PIXELS)
        np.testing.assert_array_equal(batch["part"][0], decoded(npy(PIXELS), size=8))


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        ({"bin": PIXELS.tobytes(), "h": b"31"}, r"1800 bytes, which are not .*\[31, 20, 3\]"),
        ({"bin": PIXELS.tobytes()}, "raw= names 'h', but its fields are 'bin'"),
        ({"bin": PIXELS.tobytes(), "h": b"-1"}, "'h', of raw="),
        ({"bin": jpeg(30, 20), "h": b"30"}, "an encoded image needs no raw="),
    ],
)
def test_raw_pixels_that_do_not_fit(tmp_path, sample, message):
    shard = tar_shard(tmp_path / "a.tar", [sample])
    with pytest.raises(sl.DataError, match=message):
        list(sl.Loader(shard, {"image": sl.Image("bin", raw=("h", 20, 3))}, 1))


def test_raw_pixels_that_the_caller_holds():
    np.testing.assert_array_equal(decoded(PIXELS, raw=(30, 20, 3)), PIXELS)
    with pytest.raises(sl.DataError, match="names 'h'"):
        decoded(PIXELS, raw=("h", 20, 3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "RGBA", "background": 0}, "removes the alpha"),
        ({"mode": "RGBA", "augment": [sl.Grayscale()]}, "take no alpha"),
        ({"mode": "RGBA", "dtype": "float32", "mean": (0.1, 0.2, 0.3)}, "3 values for 4 channels"),
        ({"dtype": "uint16", "augment": [sl.Grayscale()]}, "8 bits"),
        ({"background": (0, 0, 256)}, "background"),
        ({"raw": (8, 8, 2)}, "1, 3 or 4 channels"),
        ({"raw": (8, 8)}, "raw"),
    ],
)
def test_options_that_do_not_go_together(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sl.Image("png", **options)
