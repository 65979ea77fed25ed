"""Mask and Geometry, against Pillow and torchvision."""

import io

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import shardline as sl
from builders import encode, jpeg, png, tar_shard
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as tv

CROPS = [
    sl.RandomResizedCrop(),
    sl.RandomCrop(resize=(15, 60), padding=3),
    sl.CenterCrop(resize=20),
    sl.CenterCrop(resize=(40, 29)),
    sl.Letterbox(),
    sl.Stretch(),
]


def ids_below(count, shape=(37, 51)):
    return np.random.default_rng(0).integers(0, count, shape)


def palette_png(ids, **options):
    image = PIL.Image.fromarray(ids.astype(np.uint8))
    image.putpalette(np.random.default_rng(1).bytes(3 << options.get("bits", 8)))
    return encode(image, "PNG", **options)


def only_batch(folder, samples, fields, **options):
    shard = tar_shard(folder / "a.tar", samples)
    [batch] = sl.Loader(shard, fields, len(samples), index=False, **options)
    return batch


def saved(count, dtype, format="PNG", mode=None, **options):
    image = PIL.Image.fromarray(ids_below(count).astype(dtype))
    return count, encode(image.convert(mode) if mode else image, format, **options)


MASKS = {
    **{f"palette-{n}": (1 << n, palette_png(ids_below(1 << n), bits=n)) for n in (1, 2, 4, 8)},
    "transparent": (256, palette_png(ids_below(256), transparency=0)),
    "bilevel": saved(2, bool),
    "grey": saved(256, np.uint8),
    "grey-16": saved(65536, np.uint16),
    "grey-alpha": saved(256, np.uint8, mode="LA"),
    "grey-as-rgb": saved(256, np.uint8, mode="RGB"),
    "webp": saved(256, np.uint8, "WEBP", lossless=True),
}


@pytest.mark.parametrize("kind", MASKS)
def test_mask_keeps_the_stored_ids(tmp_path, kind):
    count, mask = MASKS[kind]
    fields = {"mask": sl.Mask("png"), "image": sl.Image("jpg")}
    batch = only_batch(tmp_path, [{"jpg": jpeg(37, 51), "png": mask}], fields)
    np.testing.assert_array_equal(batch["mask"][0], ids_below(count), strict=True)


@pytest.mark.parametrize("dtype", ["uint16", "int32", "int64"])
def test_mask_is_torchvisions_nearest_crop_of_the_images_box(tmp_path, dtype):
    fields = {
        "x": sl.Image("jpg", size=(24, 30), crop=sl.RandomResizedCrop(), hflip=0.5),
        "mask": sl.Mask("png", like="x", dtype=dtype),
        "geometry": sl.Geometry("x"),
    }
    batch = only_batch(tmp_path, [{"jpg": jpeg(37, 51), "png": MASKS["grey-16"][1]}] * 40, fields)
    whole = PIL.Image.fromarray(ids_below(65536).astype(np.int32))
    assert batch["mask"].dtype == dtype
    geometries = batch["geometry"].astype(int).tolist()
    for mask, (_, _, *box, flip) in zip(batch["mask"], geometries, strict=True):
        expected = tv.resized_crop(whole, *box, [24, 30], InterpolationMode.NEAREST)
        np.testing.assert_array_equal(mask[:, ::-1] if flip else mask, expected)


@pytest.mark.parametrize("views", [None, 3])
@pytest.mark.parametrize("crop", CROPS, ids=repr)
def test_mask_lies_on_its_image_under_every_crop(tmp_path, crop, views):
    ids = 1 + ids_below(200)
    sample = {
        "img": encode(PIL.Image.fromarray(ids.astype(np.uint8)), "PNG"),
        "png": palette_png(ids),
    }
    options = {"size": (24, 28), "crop": crop, "hflip": 0.5, "views": views}
    fields = {
        "image": sl.Image("img", mode="L", interpolation="nearest", **options),
        "mask": sl.Mask("png", dtype="uint8", fill=255),
    }
    batch = only_batch(tmp_path, [sample] * 20, fields)
    image = batch["image"][..., 0]
    np.testing.assert_array_equal(batch["mask"], np.where(image == 0, 255, image))


@pytest.mark.parametrize("crop", CROPS, ids=repr)
def test_geometry_maps_a_box_to_where_its_pixels_went(tmp_path, crop):
    picture = np.zeros((120, 160), np.uint8)
    picture[30:100, 40:90] = 255
    fields = {
        "image": sl.Image("png", size=(48, 64), crop=crop, hflip=0.5, mode="L"),
        "geometry": sl.Geometry("image"),
    }
    batch = only_batch(
        tmp_path, [{"png": encode(PIL.Image.fromarray(picture), "PNG")}] * 30, fields
    )
    assert (batch["geometry"].shape, batch["geometry"].dtype) == ((30, 7), np.float32)
    for image, (*size, top, left, height, width, flip) in zip(
        batch["image"], batch["geometry"], strict=True
    ):
        ys = ((np.array([30, 100]) - top) * 48 / height).clip(0, 48)
        xs = ((np.array([40, 90]) - left) * 64 / width).clip(0, 64)
        xs = 64 - xs[::-1] if flip else xs
        rows, columns = np.nonzero(image[..., 0] > 127)
        assert size == [120, 160]
        if min(np.ptp(ys), np.ptp(xs)) > 3:
            found = rows.min(), rows.max() + 1, columns.min(), columns.max() + 1
            np.testing.assert_allclose(found, [*ys, *xs], atol=1)


@pytest.mark.parametrize(
    ("mask", "options", "words"),
    [
        (png(37, 51), {}, "colours, not class ids"),
        (png(36, 51, mode="L"), {}, "51 x 36 pixels, but its image has 51 x 37"),
        (MASKS["grey-16"][1], {"dtype": "uint8"}, "out of the range of uint8"),
        (MASKS["grey"][1][:500], {}, "truncated"),
        (b"7", {}, "not an image"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_mask_is_a_data_error(tmp_path, mask, options, words):
    fields = {"image": sl.Image("jpg", size=8), "mask": sl.Mask("png", **options)}
    with pytest.raises(sl.DataError, match=f"'000000'.*'png'.*{words}"):
        only_batch(tmp_path, [{"jpg": jpeg(37, 51), "png": mask}], fields)


def test_defaults_stand_in_for_a_missing_mask_or_image(tmp_path):
    samples = [{"jpg": jpeg(37, 51)}, {"png": MASKS["grey"][1]}]
    fields = {
        "image": sl.Image("jpg", size=4, default=0),
        "mask": sl.Mask("png", default=-1),
        "geometry": sl.Geometry("image", default=0),
    }
    batch = only_batch(tmp_path, samples, fields)
    np.testing.assert_array_equal(batch["mask"], np.full((2, 4, 4), -1))
    assert batch["geometry"][:, 0].tolist() == [37, 0]
    with pytest.raises(sl.DataError, match="image that it follows is missing"):
        only_batch(tmp_path, samples, fields | {"geometry": sl.Geometry("image")})


@pytest.mark.parametrize("follower", [sl.Mask("png"), sl.Geometry("image")], ids=repr)
@pytest.mark.parametrize(
    ("others", "words"),
    [
        ({"images": sl.Image("jpg")}, "did you mean 'images'"),
        ({"image": sl.Int("cls")}, "follows an Image"),
    ],
)
def test_what_cannot_be_followed_is_refused(tmp_path, follower, others, words):
    with pytest.raises(ValueError, match=words):
        only_batch(tmp_path, [{"cls": b"1"}], others | {"follower": follower})


def test_geometry_cannot_tell_a_rotation(tmp_path):
    fields = {"image": sl.Image("jpg", augment=[sl.RandAugment()]), "own": sl.Geometry("image")}
    with pytest.raises(ValueError, match="no place for the shears"):
        only_batch(tmp_path, [{"cls": b"1"}], fields)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_mask_is_turned_upright_by_its_own_tag(tmp_path, orientation):
    exif = PIL.Image.Exif()
    exif[0x112] = orientation
    stored = encode(PIL.Image.fromarray(ids_below(256).astype(np.uint8)), "PNG", exif=exif)
    fields = {"image": sl.Image("png", mode="L", exif_transpose=True), "mask": sl.Mask("png")}
    batch = only_batch(tmp_path, [{"png": stored}], fields)
    upright = PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(stored)))
    np.testing.assert_array_equal(batch["mask"][0], upright)


def test_transform_writes_a_mask_as_png_and_never_as_jpeg(tmp_path):
    shard = tar_shard(tmp_path / "a.tar", [{"jpg": jpeg(37, 51), "png": MASKS["grey"][1]}])
    fields = {"jpg": sl.Image("jpg", size=16), "png": sl.Mask("png", like="jpg", dtype="uint8")}
    [batch] = sl.Loader(shard, fields, 1)
    sl.transform(shard, tmp_path / "b.tar", fields)
    [sample] = sl.read_tar(tmp_path / "b.tar")
    np.testing.assert_array_equal(PIL.Image.open(io.BytesIO(sample["png"])), batch["png"][0])
    with pytest.raises(ValueError, match="png also uint16, alpha and masks"):
        sl.transform(shard, tmp_path / "c.tar", {"jpg": fields["jpg"], "m.jpg": fields["png"]})
