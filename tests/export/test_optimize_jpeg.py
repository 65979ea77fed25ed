"""transform(optimize_jpeg=True), and the flag of convert and pack."""

import io

import numpy as np
import PIL.Image
import pytest
import shardline as sl
from builders import (
    encode,
    jpeg,
    pattern,
    pillow_decode,
    png,
    run_python,
    tar_shard,
    tfrecord_shard,
    write,
)
from transforms import transformed
from written import records, tar_samples

PROGRESSIVE = jpeg(200, 300, progressive=True)
CROP = sl.Image("jpg", size=64, crop=sl.RandomResizedCrop())


def optimized(folder, data):
    source = tar_shard(folder / "a.tar", [{"jpg": data}])
    return tar_samples(transformed(source, optimize_jpeg=True))["000000"]["jpg"]


def is_optimized(data):
    return b"\xff\xdd\0\4" in data and not PIL.Image.open(io.BytesIO(data)).info.get("progressive")


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("options", [{"mode": "L"}, *({"subsampling": n} for n in range(3))])
@pytest.mark.parametrize("size", [(9, 11), (203, 301)])
def test_pixels_stay_and_markers_come(tmp_path, size, options, progressive):
    old = jpeg(*size, progressive=progressive, **options)
    new = optimized(tmp_path, old)
    assert is_optimized(new)
    np.testing.assert_array_equal(pillow_decode(new), pillow_decode(old))
    np.testing.assert_array_equal(*(sl.decode_images([one] * 20, CROP) for one in (new, old)))


def test_metadata_and_a_trailer_stay(tmp_path):
    exif = PIL.Image.Exif()
    exif[274], exif[270] = 6, "a description"
    metadata = {
        "exif": exif,
        "icc_profile": bytes(70_000),
        "comment": b"a comment",
        "xmp": b"<x/>",
        "dpi": (300, 200),
    }
    old = jpeg(50, 60, **metadata) + b"a video"
    new = optimized(tmp_path, old)
    assert is_optimized(new)
    assert new.endswith(b"\xff\xd9a video")
    assert PIL.Image.open(io.BytesIO(new)).info == PIL.Image.open(io.BytesIO(old)).info


@pytest.mark.parametrize(
    "data",
    [
        png(20, 20),
        PROGRESSIVE[:-300],
        PROGRESSIVE[:-300] + b"\xff\xd9",
        PROGRESSIVE[: PROGRESSIVE.index(b"\xff\xc4", len(PROGRESSIVE) // 4)] + b"\xff\xd9",
        encode(pattern(20, 20).convert("CMYK"), "JPEG"),
        encode(pattern(20, 20), "MPO", save_all=True, append_images=[pattern(9, 9)]),
        b"\xff\xd8\xff\xd9",
        b"",
    ],
    ids=["png", "truncated", "closed early", "few scans", "cmyk", "mpo", "no image", "empty"],
)
def test_what_cannot_be_rewritten_stays_as_it_is(tmp_path, data):
    assert optimized(tmp_path, data) == data


def test_every_jpeg_of_a_record_and_of_the_outputs_is_rewritten(tmp_path):
    source = tfrecord_shard(
        tmp_path / "a.tfrecord", [{"frames": [PROGRESSIVE] * 2, "jpg": [PROGRESSIVE], "n": [5]}]
    )
    for fields in ({}, {"jpg": CROP}):
        [example] = map(sl.parse_example, records(transformed(source, fields, optimize_jpeg=True)))
        assert [is_optimized(bytes(one)) for one in [*example["frames"], *example["jpg"]]] == [
            True
        ] * 3
        assert list(example["n"]) == [5]


def test_shards_made_without_it_are_not_kept(tmp_path):
    source = tar_shard(tmp_path / "a.tar", [{"jpg": PROGRESSIVE}])
    sl.transform(source, f"{tmp_path}/out/")
    with pytest.raises(FileExistsError, match="other fields or options"):
        sl.transform(source, f"{tmp_path}/out/", optimize_jpeg=True)


@pytest.mark.parametrize(("command", "source"), [("convert", "a.tar"), ("pack", "photos")])
def test_flag(tmp_path, command, source):
    tar_shard(tmp_path / "a.tar", [{"jpg": PROGRESSIVE}])
    write(tmp_path / "photos/a.jfif", PROGRESSIVE)
    run_python("-m", "shardline", command, tmp_path / source, tmp_path / "b.tar", "--optimize-jpeg")
    [sample] = tar_samples(tmp_path / "b.tar").values()
    assert is_optimized(sample["jpg"])


def test_report_suggests_it_only_for_jpegs_that_lack_it(tmp_path):
    def report(data):
        image = sl.Image("jpg", size=8, crop=sl.RandomCrop(resize=False))
        loader = sl.Loader(
            tar_shard(tmp_path / f"{len(data)}.tar", [{"jpg": data}] * 64),
            {"image": image},
            64,
            threads=1,
        )
        # A busy machine may hold up one read for longer than all decoding takes.
        # With a crop of an optimized JPEG, reading can be the limit for good.
        for _ in range(20):
            if list(loader) and "Limited by read" not in loader.report():
                break
        return loader.report()

    large = jpeg(600, 800, progressive=True)
    assert "optimize_jpeg" in report(large)
    assert "optimize_jpeg" not in report(optimized(tmp_path, large))
