"""`decode_images`: geometry, resampling and pixel output against torchvision, Pillow and NumPy."""

import numpy as np
import PIL.Image
import pytest
import shardline as sl
from builders import (
    MEAN,
    STD,
    encode,
    jpeg,
    level_errors,
    pattern,
    photo,
    pillow_decode,
    png,
    run_code,
)
from hypothesis import given
from hypothesis import strategies as st
from shardline._native import crop_boxes

SCALE, RATIO = (0.08, 1.0), (3 / 4, 4 / 3)
PHOTOS = ["rocket.jpg", "hubble_deep_field.jpg", "chelsea.png", "camera.png"]
MIXED = [jpeg(40 + n, 90 - n, seed=n) for n in range(12)] + [png(50, 30), jpeg(33, 33, mode="L")]

each_subsampling = pytest.mark.parametrize("subsampling", ["4:4:4", "4:2:2", "4:2:0"])


def decode_one(data, **options):
    return sl.decode_images([data], sl.Image(**options))[0]


def assert_random_crops_match(transforms, data, size, count):
    source = pillow_decode(data)
    field = sl.Image(size=size, crop=sl.RandomResizedCrop())
    crops = sl.decode_images([data] * count, field, seed=5)
    boxes = crop_boxes(SCALE, RATIO, source.height, source.width, count, 5)
    for crop, box in zip(crops, boxes, strict=True):
        reference = transforms.functional.resized_crop(source, *box, size)
        assert level_errors(crop, reference).max() <= 2, box


@pytest.mark.parametrize("name", PHOTOS)
def test_center_crop_of_a_photo_is_within_two_levels_of_torchvisions(transforms, name):
    reference = transforms.CenterCrop(224)(transforms.Resize(256)(pillow_decode(photo(name))))
    crop = decode_one(photo(name), size=224, crop=sl.CenterCrop(resize=256))
    assert level_errors(crop, reference).max() <= 2


@given(
    height=st.integers(8, 150),
    width=st.integers(8, 150),
    size=st.tuples(st.integers(1, 48), st.integers(1, 48)),
    margin=st.integers(0, 17),
)
def test_center_crop_of_any_geometry_is_torchvisions(transforms, height, width, size, margin):
    data, resize = jpeg(height, width), max(size) + margin
    reference = transforms.CenterCrop(size)(transforms.Resize(resize)(pillow_decode(data)))
    crop = decode_one(data, size=size, crop=sl.CenterCrop(resize=resize))
    assert level_errors(crop, reference).max() <= 2


@pytest.mark.parametrize(("height", "width"), [(30, 30), (30, 91), (77, 30)])
def test_center_crop_larger_than_the_resized_image_is_padded(transforms, height, width):
    data = jpeg(height, width)
    reference = transforms.CenterCrop(32)(transforms.Resize(21)(pillow_decode(data)))
    crop = decode_one(data, size=32, crop=sl.CenterCrop(resize=21))
    assert level_errors(crop, reference).max() <= 2


def test_size_alone_means_center_crop(transforms):
    data = jpeg(60, 95)
    reference = transforms.CenterCrop(32)(transforms.Resize(32)(pillow_decode(data)))
    assert level_errors(decode_one(data, size=32), reference).max() <= 2


@each_subsampling
@pytest.mark.parametrize("progressive", [False, True])
def test_partial_decode_equals_the_full_one_at_every_alignment(
    transforms, subsampling, progressive
):
    data = jpeg(96, 96, subsampling=subsampling, progressive=progressive)
    for size in range(20, 90):
        crop = decode_one(data, size=size, crop=sl.CenterCrop(resize=96))
        assert level_errors(crop, transforms.CenterCrop(size)(pillow_decode(data))).max() == 0, size


@pytest.mark.parametrize("name", PHOTOS)
def test_random_crops_of_a_photo_are_within_two_levels_of_torchvisions(transforms, name):
    assert_random_crops_match(transforms, photo(name), (224, 224), 6)


@each_subsampling
@pytest.mark.parametrize("size", [(12, 20), (100, 90)], ids=["shrunk", "enlarged"])
def test_random_crop_reads_no_pixel_outside_its_box(transforms, subsampling, size):
    assert_random_crops_match(transforms, jpeg(75, 101, subsampling=subsampling), size, 40)


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(png(60, 70, mode="RGBA"), id="rgba-png"),
        pytest.param(jpeg(60, 70, mode="CMYK"), id="cmyk-jpeg"),
        pytest.param(jpeg(60, 70, mode="L"), id="grey-jpeg"),
        pytest.param(encode(pattern(60, 70, mode="RGBA"), "WEBP", lossless=True), id="rgba-webp"),
    ],
)
def test_colour_becomes_rgb_before_resizing(transforms, data):
    assert_random_crops_match(transforms, data, (24, 24), 8)


@pytest.mark.parametrize("size", [(120, 200), (500, 640)], ids=["shrunk", "enlarged"])
@pytest.mark.parametrize(
    ("interpolation", "worst", "mean"),
    [("bilinear", 2, 0.2), ("bicubic", 11, 0.2), ("lanczos", 11, 0.2), ("nearest", 0, 0)],
)
def test_stretch_matches_pillows_filter(size, interpolation, worst, mean):
    # Odd sides and even sizes keep nearest from ever landing between two pixels.
    source = pillow_decode(photo("chelsea.png")).crop((0, 0, 451, 299))
    reference = source.resize(size[::-1], PIL.Image.Resampling[interpolation.upper()])
    data = encode(source, "PNG", compress_level=0)
    errors = level_errors(
        decode_one(data, size=size, crop=sl.Stretch(), interpolation=interpolation), reference
    )
    assert errors.max() <= worst
    assert errors.mean() <= mean


@pytest.mark.parametrize("shape", [(1, 1), (1, 700), (700, 1), (2, 3)])
@pytest.mark.parametrize(
    "crop",
    [sl.CenterCrop(), sl.Stretch(), sl.RandomResizedCrop(scale=(0.001, 0.01))],
    ids=lambda crop: type(crop).__name__,
)
def test_sliver_of_an_image_still_fills_its_slot(shape, crop):
    data = encode(PIL.Image.new("RGB", shape, (10, 120, 230)), "PNG")
    out = np.zeros((8, 16, 16, 3), np.uint8)
    sl.decode_images([data] * 8, sl.Image(size=16, crop=crop), out=out)
    assert (out == (10, 120, 230)).all()


@pytest.mark.parametrize("progressive", [False, True])
def test_jpeg_cut_below_the_crop_is_still_a_data_error(progressive):
    data = jpeg(400, 32, progressive=progressive)
    with pytest.raises(sl.DataError):
        decode_one(data[: len(data) * 9 // 10], size=32)


def test_crop_of_one_image_does_not_carry_over_to_the_next():
    whole = jpeg(64, 64)
    batch = sl.decode_images([jpeg(64, 300), whole], sl.Image(size=64), threads=1)
    assert level_errors(batch[1], pillow_decode(whole)).max() == 0


def test_no_size_gives_a_list_of_whole_images():
    images = sl.decode_images(MIXED, sl.Image())
    assert isinstance(images, list)
    for image, data in zip(images, MIXED, strict=True):
        assert level_errors(image, pillow_decode(data)).max() == 0


@pytest.mark.parametrize(
    "data",
    [jpeg(20, 30, mode="L"), jpeg(20, 30), png(20, 30), png(20, 30, mode="LA")],
    ids=["grey-jpeg", "colour-jpeg", "colour-png", "grey-alpha-png"],
)
def test_mode_l_is_pillows_grey_with_one_channel_axis(data):
    grey = decode_one(data, size=(20, 30), crop=sl.Stretch(), mode="L")
    assert level_errors(grey, np.asarray(pillow_decode(data, "L"))[..., None]).max() <= 1


@pytest.mark.parametrize("width", [1, 7, 16, 37])
@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("hflip", [0, 1])
@pytest.mark.parametrize("layout", ["HWC", "CHW"])
@pytest.mark.parametrize("dtype", ["uint8", "float32", "float16"])
def test_flip_normalize_and_layout_equal_numpys(width, mode, hflip, layout, dtype):
    options = {"size": (5, width), "crop": sl.Stretch(), "mode": mode}
    expected = sl.decode_images(MIXED[:3], sl.Image(**options))
    if dtype != "uint8":
        options |= {"mean": MEAN[: len(mode)], "std": STD[: len(mode)]}
        expected = (expected / 255 - options["mean"]) / options["std"]
    if hflip:
        expected = expected[:, :, ::-1]
    if layout == "CHW":
        expected = expected.transpose(0, 3, 1, 2)

    field = sl.Image(hflip=hflip, layout=layout, dtype=dtype, **options)
    batch = sl.decode_images(MIXED[:3], field)
    assert (batch.dtype, batch.shape, batch.flags.c_contiguous) == (dtype, expected.shape, True)
    half_a_step = 2**-11 if dtype == "float16" else 0
    np.testing.assert_allclose(batch.astype(float), expected, rtol=half_a_step, atol=1e-6)


def test_floats_without_mean_and_std_run_from_zero_to_one():
    data = png(16, 16)
    expected = np.asarray(pillow_decode(data)) / 255
    np.testing.assert_allclose(decode_one(data, size=16, dtype="float32"), expected, atol=1e-7)


def test_hflip_is_the_chance_of_a_flip():
    data = png(4, 4)
    source = np.asarray(pillow_decode(data))
    batch = sl.decode_images([data] * 2000, sl.Image(size=4, hflip=0.25))
    flipped = (batch == source[:, ::-1]).all(axis=(1, 2, 3))
    assert (batch[~flipped] == source).all()
    assert flipped.mean() == pytest.approx(0.25, abs=0.04)


def test_draws_follow_from_the_seed_and_not_the_thread_count():
    field = sl.Image(size=24, crop=sl.RandomResizedCrop(), hflip=0.5)
    one, two, seven = (sl.decode_images(MIXED, field, seed=3, threads=n) for n in (1, 2, 7))
    assert one.tobytes() == two.tobytes() == seven.tobytes()
    assert one.tobytes() != sl.decode_images(MIXED, field, seed=4).tobytes()


def test_no_buffers_give_an_empty_batch():
    assert sl.decode_images([], sl.Image(size=8)).shape == (0, 8, 8, 3)


def test_corrupt_buffer_among_good_ones_is_a_data_error():
    with pytest.raises(sl.DataError):
        sl.decode_images([*MIXED, b"no image", *MIXED], sl.Image(size=8))


@pytest.mark.parametrize("dtype", ["uint8", "float32", "float16"])
def test_out_is_filled_and_returned_and_its_neighbours_untouched(dtype):
    field = sl.Image(size=(9, 11), crop=sl.Stretch(), dtype=dtype, layout="CHW")
    memory = np.full((len(MIXED) + 2, 3, 9, 11), 7, dtype)
    out = memory[1:-1]
    assert sl.decode_images(MIXED, field, out=out) is out
    np.testing.assert_array_equal(out, sl.decode_images(MIXED, field))
    assert (memory[[0, -1]] == 7).all()


SHAPE = (2, 8, 8, 3)


@pytest.mark.parametrize(
    "out",
    [
        pytest.param(np.zeros(SHAPE, "f4", order="F"), id="fortran-order"),
        pytest.param(np.zeros((2, 8, 16, 3), "f4")[:, :, ::2], id="strided"),
        pytest.param(np.zeros(SHAPE, "f4")[::-1], id="reversed"),
        pytest.param(np.zeros((1, 8, 8, 3), "f4"), id="too-few"),
        pytest.param(np.zeros((3, 8, 8, 3), "f4"), id="too-many"),
        pytest.param(np.zeros((2, 3, 8, 8), "f4"), id="other-layout"),
        pytest.param(np.zeros(SHAPE, "i4"), id="other-dtype"),
        pytest.param(np.zeros(SHAPE, ">f4"), id="other-byte-order"),
        pytest.param(np.frombuffer(bytes(1536), "f4").reshape(SHAPE), id="read-only"),
        pytest.param(np.zeros(1537, "u1")[1:].view("f4").reshape(SHAPE), id="misaligned"),
        pytest.param([0], id="no-array"),
    ],
)
def test_unsuitable_out_is_refused_and_untouched(out):
    with pytest.raises((TypeError, ValueError), match="out"):
        sl.decode_images(MIXED[:2], sl.Image(size=8, dtype="float32"), out=out)
    assert not np.any(out)


@pytest.mark.parametrize(
    ("buffers", "field", "options"),
    [
        pytest.param(MIXED, sl.Image(), {"out": np.zeros(SHAPE, "u1")}, id="out-without-size"),
        pytest.param(MIXED, sl.Image(size=8), {"threads": 0}, id="no-threads"),
        pytest.param(MIXED, sl.Int("cls"), {}, id="not-an-image-field"),
        pytest.param(["a.jpg"], sl.Image(size=8), {}, id="str-for-bytes"),
        pytest.param(MIXED[0], sl.Image(size=8), {}, id="one-buffer-for-a-list"),
    ],
)
def test_wrong_argument_is_refused(buffers, field, options):
    with pytest.raises((TypeError, ValueError)):
        sl.decode_images(buffers, field, **options)


def test_forked_child_can_decode_after_its_parent_has():
    code = """
        import os, signal, sys
        import shardline as sl

        buffers, field = [sys.stdin.buffer.read()] * 8, sl.Image(size=8)
        expected = sl.decode_images(buffers, field, threads=2)
        if os.fork() == 0:
            signal.alarm(60)
            os._exit(int((sl.decode_images(buffers, field, threads=2) != expected).any()))
        print(os.wait()[1])
    """
    assert run_code(code, stdin=MIXED[0]) == "0\n"


def test_no_images_give_an_empty_array():
    assert sl.decode_images([], sl.Image(size=8, dtype="float32")).shape == (0, 8, 8, 3)


@pytest.mark.slow
def test_apply_may_wait_for_threads_that_decode_large_images():
    # Each view's source is counted at over half of the budget for whole images.
    code = """
        import io, PIL.Image, shardline as sl
        PIL.Image.new("1", (7000, 7000)).save(file := io.BytesIO(), "PNG")
        large, views = file.getvalue(), {"size": 8, "crop": sl.RandomResizedCrop(), "views": 2}
        def apply(pixels, rng):
            return sl.decode_images([large] * 2, sl.Image(**views), threads=2)[0, 0]
        print(sl.decode_images([large], sl.Image(**views, apply=apply)).shape)
    """
    assert run_code(code).strip() == "(1, 2, 8, 8, 3)"
