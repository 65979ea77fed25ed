"""RandomCrop, Letterbox, EXIF orientation, drawn filters and views, against Pillow."""

import io

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import shardline as sl
from builders import encode, jpeg, level_errors, pattern, pillow_decode, png, tar_shard
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as tv


def batch_of(folder, data, fields, count=1, **options):
    shard = tar_shard(folder / "a.tar", [{"img": data}] * count)
    loader = sl.Loader(shard, fields, count, index=False, **options)
    [batch] = loader
    return batch, loader.stats()


def crops(folder, data, count, **options):
    fields = {"image": sl.Image("img", **options), "geometry": sl.Geometry("image")}
    batch, _ = batch_of(folder, data, fields, count)
    return zip(batch["image"], batch["geometry"].tolist(), strict=True)


def test_random_crop_takes_every_place_in_the_padded_image(tmp_path):
    data, places = png(12, 12), set()
    padded = tv.pad(pillow_decode(data), [1, 2, 3, 0], fill=(1, 2, 3))
    crop = sl.RandomCrop(padding=(1, 2, 3, 0), fill=(1, 2, 3))
    for image, (*_, top, left, _, _, flip) in crops(
        tmp_path, data, 300, size=12, crop=crop, hflip=0.5
    ):
        expected = tv.crop(padded, int(top) + 2, int(left) + 1, 12, 12)
        np.testing.assert_array_equal(image, tv.horizontal_flip(expected) if flip else expected)
        places.add((top, left))
    assert places == {(top, left) for top in range(-2, 1) for left in range(-1, 4)}


def test_random_crop_draws_the_shorter_side_from_its_range(tmp_path):
    data, sides = jpeg(60, 90), set()
    crop = sl.RandomCrop(resize=(28, 36))
    for image, (_, _, top, left, height, width, _) in crops(
        tmp_path, data, 200, size=32, crop=crop
    ):
        sides.add(side := round(60 * 32 / height))
        place = round(top * 32 / height), round(left * 32 / width)
        expected = tv.crop(tv.resize(pillow_decode(data), side), *place, 32, 32)
        assert level_errors(image, expected).max() <= 2
    assert sides == set(range(28, 37))


def test_random_crop_pads_a_small_image_as_pad_if_needed_does(tmp_path):
    crop = sl.RandomCrop(resize=False)
    found = crops(tmp_path, png(6, 11), 200, size=(8, 10), crop=crop)
    theirs = v2.RandomCrop((8, 10), pad_if_needed=True)
    expected = {np.asarray(theirs(pillow_decode(png(6, 11)))).tobytes() for _ in range(500)}
    assert {image.tobytes() for image, _ in found} == expected


def test_random_crop_keeps_a_pixel_however_wide_the_padding():
    white = encode(PIL.Image.new("L", (4, 4), 255), "PNG")
    images = sl.decode_images([white] * 100, sl.Image(size=4, crop=sl.RandomCrop(padding=50)))
    assert images.any((1, 2, 3)).all()


@pytest.mark.parametrize("shape", [(30, 90), (90, 31), (20, 24), (400, 1)])
def test_letterbox_fits_the_whole_image(shape):
    data = png(*shape)
    [ours] = sl.decode_images([data], sl.Image(size=(40, 48), crop=sl.Letterbox(fill=114)))
    scale = min(40 / shape[0], 48 / shape[1])
    height, width = (max(1, round(side * scale)) for side in shape)
    expected = PIL.Image.new("RGB", (48, 40), (114,) * 3)
    resized = tv.resize(pillow_decode(data), [height, width])
    expected.paste(resized, ((48 - width) // 2, (40 - height) // 2))
    assert level_errors(ours, expected).max() <= 2


@pytest.mark.parametrize("resize", [(40, 70), (71, 33), (20, 50)])
def test_center_crop_after_an_exact_resize(resize):
    data = jpeg(50, 80)
    [ours] = sl.decode_images([data], sl.Image(size=32, crop=sl.CenterCrop(resize=resize)))
    expected = v2.CenterCrop(32)(v2.Resize(resize)(pillow_decode(data)))
    assert level_errors(ours, expected).max() <= 2


def oriented(number, format, mode="RGB", endian="<", **options):
    exif = PIL.Image.Exif()
    exif[0x10F], exif[0x112], exif.endian = "maker", number, endian
    return encode(pattern(70, 131, mode=mode), format, exif=exif, **options)


@pytest.mark.parametrize("number", range(10))
@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("JPEG", {}),
        ("JPEG", {"mode": "L", "endian": ">"}),
        ("JPEG", {"progressive": True}),
        ("PNG", {}),
        ("WEBP", {"lossless": True}),
    ],
)
def test_exif_transpose_equals_pillows(number, format, options):
    data = oriented(number, format, **options)
    upright = PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(data))).convert("RGB")
    np.testing.assert_array_equal(
        sl.decode_images([data], sl.Image(exif_transpose=True))[0], upright
    )
    np.testing.assert_array_equal(sl.decode_image(data), pillow_decode(data))
    crop = {"size": 24, "crop": sl.RandomResizedCrop(), "hflip": 0.5}
    errors = level_errors(
        sl.decode_images([data] * 4, sl.Image(exif_transpose=True, **crop)),
        sl.decode_images([encode(upright, "PNG")] * 4, sl.Image(**crop)),
    )
    # On its side, its two passes are rounded in the other order.
    assert errors.max() <= (number >= 5)


def test_corrupt_exif_data_never_costs_the_image():
    data = oriented(6, "JPEG")
    start, shapes = data.index(b"Exif\0\0"), set()
    for at in range(start, data.index(b"\xff\xdb")):
        for byte in (b"\0", b"\xff"):
            corrupt = data[:at] + byte + data[at + 1 :]
            shapes.add(sl.decode_images([corrupt], sl.Image(exif_transpose=True))[0].shape)
    assert shapes == {(70, 131, 3), (131, 70, 3)}


def test_interpolation_is_drawn_from_a_tuple_and_leaves_the_crop_alone():
    def images(interpolation):
        image = sl.Image(size=16, crop=sl.RandomResizedCrop(), interpolation=interpolation)
        return sl.decode_images([png(90, 90)] * 300, image)

    filters = ("bilinear", "bicubic", "nearest")
    drawn = images(filters)
    matches = np.array([(drawn == images(one)).all((1, 2, 3)) for one in filters])
    assert (matches.sum(0) == 1).all()
    assert matches.sum(1).min() > 70


@pytest.mark.parametrize("data", [jpeg(70, 90), jpeg(70, 90, progressive=True)], ids=len)
def test_views_and_outputs_draw_their_own_crops_from_one_decode(tmp_path, data):
    options = {"crop": sl.RandomResizedCrop(), "hflip": 0.5}
    fields = {
        "geometry": sl.Geometry("small"),
        "large": sl.Image("img", size=32, views=2, **options),
        "small": sl.Image("png;IMG", size=16, views=5, **options),
    }
    batch, stats = batch_of(tmp_path, data, fields, 3)
    assert stats["jpegs_native"] + stats["jpegs_libjpeg_turbo"] == 3
    assert (batch["large"].shape, batch["small"].shape) == ((3, 2, 32, 32, 3), (3, 5, 16, 16, 3))
    rows = batch["geometry"].reshape(15, 7).astype(int).tolist()
    assert len(set(map(tuple, rows))) == 15
    for image, (*size, top, left, height, width, flip) in zip(
        np.concatenate(batch["small"]), rows, strict=True
    ):
        expected = tv.resized_crop(pillow_decode(data), top, left, height, width, [16, 16])
        assert size == [70, 90]
        assert level_errors(image[:, ::-1] if flip else image, expected).max() <= 2


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize(
    "data", [jpeg(301, 403), jpeg(99, 77, mode="L"), png(50, 60), oriented(6, "JPEG")], ids=len
)
def test_sharing_a_decode_changes_no_pixel(tmp_path, data, scaled):
    fields = {
        "a": sl.Image("img", size=20, crop=sl.RandomResizedCrop(), scaled_decode=scaled),
        "b": sl.Image("img", size=48, mode="L", exif_transpose=True, scaled_decode=scaled),
        "c": sl.Image("img", size=9, crop=sl.RandomCrop(padding=2), augment=[sl.RandAugment()]),
    }
    together, _ = batch_of(tmp_path, data, fields, 12)
    for name, field in fields.items():
        np.testing.assert_array_equal(
            together[name], batch_of(tmp_path, data, {name: field}, 12)[0][name]
        )


def test_views_of_a_fixed_crop_have_their_own_flips():
    [plain] = sl.decode_images([png(30, 40)], sl.Image(size=16))
    [views] = sl.decode_images([png(30, 40)], sl.Image(size=16, hflip=0.5, views=20))
    assert {view.tobytes() for view in views} == {plain.tobytes(), plain[:, ::-1].tobytes()}


def test_a_shared_decode_of_a_cut_image_is_an_error():
    with pytest.raises(sl.DataError, match="truncated"):
        sl.decode_images([jpeg(64, 64)[:-300]], sl.Image(size=8, crop=sl.RandomCrop(), views=2))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: sl.RandomCrop(resize=(9, 8)), "least <= most"),
        (lambda: sl.RandomCrop(resize=0), "at least 1"),
        (lambda: sl.RandomCrop(padding=(1, 2, 3)), "padding"),
        (lambda: sl.RandomCrop(padding=-1), "-1"),
        (lambda: sl.Letterbox(fill=300), "300"),
        (lambda: sl.CenterCrop(resize=(0, 4)), "at least 1"),
        (lambda: sl.Image(size=8, mode="L", crop=sl.Letterbox(fill=(1, 2, 3))), "one fill"),
        (lambda: sl.Image(views=2), "needs a size"),
        (lambda: sl.Image(size=8, views=0), "views"),
        (lambda: sl.Image(interpolation=()), "at least one"),
    ],
)
def test_wrong_arguments_are_refused_at_construction(make, words):
    with pytest.raises(ValueError, match=words):
        make()
