"""The pixels and random draws of sl.transform, against Pillow and the loader."""

import io
import subprocess
import sys

import numpy as np
import PIL.Image
import PIL.ImageOps
import PIL.JpegImagePlugin
import pytest
import shardline as sl
from builders import (
    MEAN,
    STD,
    encode,
    example_bytes,
    jpeg,
    level_errors,
    npy,
    pillow_decode,
    png,
    tar_bytes,
    tar_shard,
    tfrecord_bytes,
    tfrecord_shard,
    write,
)
from transforms import CROP, PHOTO, array, converted, crops, photos, transformed
from written import members, records, tar_samples

# Images


def test_imagenet_job_from_standard_input_to_standard_output():
    code = f"""if True:
        import shardline as sl
        image = sl.Image(
            "jpg", size=224, crop=sl.RandomResizedCrop(), hflip=0.5,
            mean={MEAN}, std={STD}, dtype="float16", layout="CHW",
        )
        sl.transform("-", "-", {{"npy": image}}, seed=3, progress=True)
    """
    source = tar_bytes(
        (f"n0/{n}.{field}", data)
        for n in range(4)
        for field, data in [("jpg", jpeg(250 + n, 300, seed=n)), ("cls", b"%d" % n)]
    )
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, input=source, capture_output=True, check=True, timeout=60)
    assert done.stderr == b""
    same_draws = sl.Image("jpg", size=224, crop=sl.RandomResizedCrop(), hflip=0.5)
    crops = tar_samples(transformed(source, {"npy": same_draws}, seed=3))
    found = tar_samples(done.stdout)
    assert list(found) == [f"n0/{n}" for n in range(4)]
    for n, (key, sample) in enumerate(found.items()):
        assert (list(sample), sample["cls"]) == (["cls", "npy"], b"%d" % n)
        image = array(sample["npy"])
        assert (len(sample["npy"]), image.dtype, image.shape) == (301_184, "f2", (3, 224, 224))
        assert sample["npy"] == npy(image)
        expected = (array(crops[key]["npy"]) / 255 - MEAN) / STD
        # Rounding to uint8 is up to half a level, and float16 adds its own.
        assert np.abs(image - expected.transpose(2, 0, 1)).max() < 0.012


@pytest.mark.parametrize(
    "options",
    [{}, {"size": (20, 31)}, {"size": 24, "dtype": "float32", "layout": "CHW", "mean": MEAN}],
    ids=["whole", "uint8", "float32"],
)
def test_npy_is_what_a_loader_gives(tmp_path, options):
    path = tar_shard(tmp_path / "a.tar", [{"jpg": PHOTO}])
    fields = {"npy": sl.Image("jpg", **options)}
    (batch,) = sl.Loader(path, fields, batch_size=1)
    assert members(transformed(path, fields)) == [("000000.npy", npy(batch["npy"][0]))]


@pytest.mark.parametrize("size", [(90, 120), (121, 67), (64, 64), (41, 300), (20, 30)], ids=str)
def test_resize_is_torchvisions(transforms, size):
    source = png(*size)
    found = converted({"png": source}, {"png": sl.Image("png", crop=sl.Resize(40))})
    image = PIL.Image.open(io.BytesIO(found["png"]))
    assert image.format == "PNG"
    assert level_errors(np.asarray(image), transforms.Resize(40)(pillow_decode(source))).max() <= 2


@pytest.mark.parametrize("quality", [None, 1, 50, 94, 95, 100])
def test_jpeg_is_as_pillow_encodes_it(quality):
    source = tar_bytes([("a.jpg", PHOTO), ("b.png", png(131, 75))])
    image, options = (
        sl.Image("jpg;png", crop=sl.Resize(45)),
        {"quality": quality} if quality else {},
    )
    found = tar_samples(transformed(source, {"jpg": image}, **options))
    sampling = 0 if (quality or 90) >= 95 else 2
    for key, sample in tar_samples(transformed(source, {"npy": image})).items():
        assert list(found[key]) == ["jpg"]
        pixels = PIL.Image.fromarray(array(sample["npy"]))
        reference = encode(pixels, "JPEG", quality=quality or 90, subsampling=sampling)
        ours, theirs = (PIL.Image.open(io.BytesIO(data)) for data in (found[key]["jpg"], reference))
        assert (ours.format, min(ours.size)) == ("JPEG", 45)
        assert PIL.JpegImagePlugin.get_sampling(ours) == sampling
        assert ours.quantization == theirs.quantization
        assert level_errors(np.asarray(ours), theirs).mean() < 1


@pytest.mark.parametrize(("name", "codec"), [("jpeg", "JPEG"), ("small.png", "PNG")])
def test_grey_image_stays_grey(name, codec):
    found = converted({"jpg": PHOTO}, {name: sl.Image("jpg", size=(9, 7), mode="L")})
    image = PIL.Image.open(io.BytesIO(found[name]))
    assert (image.format, image.mode, image.size) == (codec, "L", (7, 9))


def test_image_too_wide_for_jpeg_is_a_bad_sample():
    with pytest.raises(sl.DataError):
        converted({"png": png(1, 70_000)}, {"jpg": sl.Image("png")})


# Draws


def test_draws_differ_by_key_seed_and_outputs_name():
    runs = [crops("abcd"), crops("efgh"), crops("abcd", seed=1), crops("abcd", "other.npy")]
    assert len({crop for run in runs for crop in run.values()}) == 16


def test_draws_depend_on_nothing_else(tmp_path):
    expected = crops("abcd")
    assert crops("dxbyca", seed=0).items() >= expected.items()
    paths = [write(tmp_path / "1.tar", photos("dc")), write(tmp_path / "2.tar", photos("ab"))]
    found = tar_samples(transformed(paths, {"a.npy": CROP, "npy": CROP, "z.npy": CROP}))
    assert {key: sample["npy"] for key, sample in found.items()} == expected


def test_flips_are_drawn_for_each_sample():
    found = tar_samples(transformed(photos(range(60)), {"npy": sl.Image("jpg", hflip=0.5)}))
    images, plain = [sample["npy"] for sample in found.values()], np.asarray(pillow_decode(PHOTO))
    assert set(images) == {npy(plain), npy(plain[:, ::-1])}
    assert 15 < images.count(npy(plain)) < 45


def test_records_without_keys_draw_by_their_bytes(tmp_path):
    paths = [
        tfrecord_shard(tmp_path / f"{n}.tfrecord", [{"jpg": PHOTO, "cls": c} for c in labels])
        for n, labels in enumerate([(0, 1, 2), (3, 4, 0)])
    ]
    found = records(transformed(paths, {"npy": CROP}))
    images = [bytes(*sl.parse_example(record)["npy"]) for record in found]
    assert len(set(images[:5])) == 5
    assert images[5] == images[0]


def test_records_with_keys_draw_as_tar_samples_do():
    source = tfrecord_bytes(example_bytes({"__key__": key, "jpg": PHOTO}) for key in (b"b", b"a"))
    found = tar_samples(transformed(source, {"npy": CROP}, format="tar"))
    assert {key: sample["npy"] for key, sample in found.items()} == crops("ab")


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_photo_is_turned_upright(format, orientation):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    photo = encode(PIL.Image.open(io.BytesIO(png(16, 24))), format, exif=exif)
    upright = PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(photo)))
    found = converted({"img": photo}, {"npy": sl.Image("img")})
    np.testing.assert_array_equal(array(found["npy"]), upright)
    found = converted({"img": photo}, {"npy": sl.Image("img", exif_transpose=False)})
    np.testing.assert_array_equal(array(found["npy"]), PIL.Image.open(io.BytesIO(photo)))


def test_photo_and_its_mask_stay_aligned():
    exif, picture = PIL.Image.Exif(), PIL.Image.open(io.BytesIO(png(16, 16, mode="L")))
    exif[0x0112] = 6
    sample = {"img": encode(picture, "PNG", exif=exif), "seg": encode(picture, "PNG")}
    fields = {"a.npy": sl.Image("img"), "b.npy": sl.Mask("seg", like="a.npy")}
    found = converted(sample, fields)
    np.testing.assert_array_equal(array(found["a.npy"])[..., 0], array(found["b.npy"]))
