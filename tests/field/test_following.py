"""Pairs, clips and boxes: values that follow an image's geometry."""

import json

import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shardline as sl
from builders import (
    delimited,
    encode,
    feature_bytes,
    jpeg,
    npy,
    tar_shard,
    tfrecord_bytes,
    tfrecord_shard,
    write,
)

RNG = np.random.default_rng(0)


def png(pixels):
    return encode(PIL.Image.fromarray(pixels), "PNG")


def noise(*shape, dtype="u1"):
    return RNG.integers(1, np.iinfo(dtype).max, shape, dtype)


def load(sample, fields, count=24, **options):
    data = sl.Arrays(**{name: [value] * count for name, value in sample.items()})
    [batch] = sl.Loader(data, fields, count, **options)
    return batch


def enlarged(pixels, axis=0):
    return pixels.repeat(4, axis).repeat(4, axis + 1)


@pytest.mark.parametrize("leader", ["low", "high"])
@pytest.mark.parametrize("spare", [0, 3])
@pytest.mark.parametrize("crop", [sl.RandomCrop(resize=False), sl.CenterCrop(resize=False)])
def test_super_resolution_pairs_are_exact_whichever_leads(leader, spare, crop):
    low, sizes = noise(31, 45, 3), {"low": 12, "high": 48}
    high = np.pad(enlarged(low), [(0, spare), (0, spare), (0, 0)])
    fields = {name: sl.Image(name, like=leader, size=size) for name, size in sizes.items()}
    fields[leader] = sl.Image(leader, size=sizes[leader], crop=crop, hflip=0.5, vflip=0.5)
    batch = load({"low": png(low), "high": png(high)}, fields)
    np.testing.assert_array_equal(enlarged(batch["low"], 1), batch["high"])
    assert len({own.tobytes() for own in batch["low"]}) > 1


@pytest.mark.parametrize(
    "options",
    [
        {"size": 20, "crop": sl.RandomResizedCrop()},
        {"size": 20, "crop": sl.RandomCrop(resize=(12, 40), pad_if_needed=True), "views": 2},
        {"size": (20, 30), "crop": sl.Letterbox()},
        {"size": sl.Buckets([(16, 24), (24, 16)]), "crop": sl.RandomCrop()},
        {"crop": sl.Resize(17)},
        {},
    ],
)
def test_the_same_image_gives_the_same_pixels(options):
    fields = {"b": sl.Image("b", like="a"), "a": sl.Image("a", hflip=0.5, **options)}
    batch = load({"a": jpeg(41, 57), "b": jpeg(41, 57)}, fields, cache="memory")
    np.testing.assert_array_equal(batch["a"], batch["b"])


@pytest.mark.parametrize("augment", [sl.RandAugment(magnitude=15), sl.TrivialAugmentWide()])
def test_depth_masks_and_boxes_follow_rotation_and_shear(augment):
    ids = np.zeros((64, 64), "u1")
    ids[24:38, 20:42] = 1
    sample = {"a": png(255 * ids), "mask": png(ids), "depth": png(40_000 * ids.astype("u2"))}
    fields = {
        "image": sl.Image("a", size=64, mode="L", hflip=0.5, augment=[augment]),
        "mask": sl.Mask("mask", fill=9),
        "depth": sl.Image("depth", like="image", mode="L", dtype="uint16"),
        "large": sl.Image("a", like="image", size=128, dtype="float32", layout="CHW", mean=0.5),
        "boxes": sl.Boxes("boxes"),
    }
    batch = load(sample | {"boxes": [20, 24, 42, 38]}, fields, 200)
    inside = batch["mask"] == 1
    np.testing.assert_array_equal(batch["depth"][..., 0], 40_000 * inside)
    assert ((batch["large"][:, 0, ::2, ::2] > 0) != inside).mean() < 0.01
    assert batch["large"].min() == -0.5
    assert 0.2 < (batch["mask"] == 9).any((1, 2)).mean() < 0.8
    # Solarizing turns the whole image black.
    pairs = [(a > 0, b) for a, b in zip(batch["image"][..., 0], inside, strict=True)]
    assert np.mean([(a == b).all() for a, b in pairs]) > 0.6
    errors = []
    for own, target in zip(inside, batch["boxes"], strict=True):
        if own.any():
            y, x = own.nonzero()
            errors.append(abs(target["boxes"] - [x.min(), y.min(), x.max() + 1, y.max() + 1]).max())
    assert np.median(errors) < 0.01
    assert np.quantile(errors, 0.9) < 1.5


def test_a_turned_follower_is_refused():
    fields = {"a": sl.Image("a", size=8), "b": sl.Image("b", like="a")}
    with pytest.raises(sl.DataError, match="exif_transpose=True"):
        load({"a": jpeg(20, 30), "b": jpeg(30, 20)}, fields)


FRAME = noise(20, 24) // 4
FRAMES = [png(FRAME + 10 * n) for n in range(12)]


def clip_source(kind, folder):
    steps = list(range(12))
    if kind == "tar":
        members = {f"{n}.png": FRAMES[n] for n in sorted(steps, key=str)}
        sample = members | {"0.mask.png": b"", "json": json.dumps(steps).encode()}
        return tar_shard(folder / "a.tar", [sample] * 16), "*.png", "json"
    if kind == "example":
        return tfrecord_shard(folder / "a", [{"a": FRAMES, "n": steps}] * 16), "a", "n"
    if kind == "sequence":
        lists = b""
        for name, values in {b"a": FRAMES, b"n": steps}.items():
            own = b"".join(delimited(1, feature_bytes([value])) for value in values)
            lists += delimited(1, delimited(1, name) + delimited(2, own))
        return write(folder / "a", tfrecord_bytes([delimited(2, lists)] * 16)), "a", "n"
    if kind == "parquet":
        pq.write_table(pa.table({"a": [FRAMES] * 16, "n": [steps] * 16}), folder / "a.parquet")
        return folder / "a.parquet", "a", "n"
    pixels = np.stack([FRAME + 10 * n for n in steps])
    return sl.Arrays(a=np.stack([pixels] * 16), n=np.array([steps] * 16)), "a", "n"


@pytest.mark.parametrize("kind", ["tar", "example", "sequence", "parquet", "arrays"])
def test_a_clip_has_one_crop_and_other_fields_take_its_steps(tmp_path, kind):
    source, name, steps = clip_source(kind, tmp_path)
    crop = sl.RandomCrop(resize=False)
    fields = {
        "image": sl.Image(name, size=8, crop=crop, hflip=0.5, mode="L", frames=3, dilation=2),
        "step": sl.Int(steps, like="image"),
        "array": sl.Array(steps, like="image"),
        "mask": sl.Mask(name),
        "all": sl.Image(name, size=(20, 24), mode="L", ragged=True),
    }
    for batch in sl.Loader(source, fields, 16, cache="memory", epochs=2):
        clips, step = batch["image"][..., 0], batch["step"]
        assert (np.diff(step) == 2).all()
        assert len(set(step[:, 0])) > 3
        crops = clips - 10 * step[..., None, None]
        assert (crops == crops[:, :1]).all()
        assert 0 <= crops.min() <= crops.max() < 64
        np.testing.assert_array_equal(batch["mask"], clips)
        np.testing.assert_array_equal(batch["array"].reshape(16, 3), step)
        images, offsets = batch["all"]
        assert offsets.tolist() == list(range(0, 193, 12))
        np.testing.assert_array_equal(images[12:24, ..., 0], [FRAME + 10 * n for n in range(12)])


def test_only_the_chosen_frames_are_decoded_and_short_clips_are_bad():
    sample = {"a": [FRAMES[0], b"junk", FRAMES[2]], "t": ["x", "y", "z"], "n": [1, 2]}
    fields = {"x": sl.Image("a", frames=2, dilation=2), "t": sl.Text("t", like="x")}
    batch = load(sample, fields, 1)
    assert (batch["x"][0].shape, batch["t"]) == ((2, 20, 24, 3), [["x", "z"]])
    for message, more in {
        "image 1: ": {"x": sl.Image("a", frames=3)},
        "3 images, too few for frames=4": {"x": sl.Image("a", frames=4)},
        "2 steps, but the images that it follows are 3": {"n": sl.Int("n", like="x")},
    }.items():
        with pytest.raises(sl.DataError, match=message):
            load(sample, fields | more)
    with pytest.raises(sl.DataError, match="another size than the clip's first"):
        load({"a": [jpeg(9, 9), jpeg(9, 12)]}, {"x": sl.Image("a", size=8, frames=2)})


def test_lists_of_any_length_and_size(tmp_path):
    samples = [{"a": [jpeg(9, 9), jpeg(8, 12)]}, {"b": 1}, {"a": [jpeg(5, 6)]}]
    fields = {
        "own": sl.Image("a", ragged=True, default=[]),
        "even": sl.Image("a", size=4, ragged=True, default=[]),
    }
    [batch] = sl.Loader(tfrecord_shard(tmp_path / "a", samples), fields, 3)
    assert [own.shape[:2] for own in batch["own"][0]] == [(9, 9), (8, 12), (5, 6)]
    assert batch["even"][0].shape == (3, 4, 4, 3)
    assert batch["own"][1].tolist() == batch["even"][1].tolist() == [0, 2, 2, 3]


BOXES = np.array([[5, 4, 30, 20], [40, 25, 58, 39], [0, 30, 6, 40]], "f4")


@pytest.mark.slow
def test_boxes_are_those_of_torchvision():
    torch = pytest.importorskip("torch")
    from torchvision import tv_tensors
    from torchvision.transforms.v2 import functional

    fields = {
        "image": sl.Image("a", size=(24, 32), crop=sl.RandomResizedCrop(), hflip=0.5),
        "geometry": sl.Geometry("image"),
        "target": sl.Boxes("boxes", labels="ids"),
    }
    batch = load({"a": jpeg(40, 60), "boxes": npy(BOXES), "ids": [7, 8, 9]}, fields, 50)
    for (_, _, *box, flip), target in zip(batch["geometry"], batch["target"], strict=True):
        boxes = tv_tensors.BoundingBoxes(torch.tensor(BOXES), format="XYXY", canvas_size=(40, 60))
        boxes = functional.resized_crop(boxes, *map(round, box), size=(24, 32))
        boxes = functional.horizontal_flip(boxes) if flip else boxes
        kept = (boxes[:, 2:] - boxes[:, :2] > 1e-4).all(1)
        np.testing.assert_allclose(target["boxes"], boxes[kept], atol=1e-4)
        assert target["labels"].tolist() == np.array([7, 8, 9])[kept].tolist()
    assert len({len(own["boxes"]) for own in batch["target"]}) > 1


def test_boxes_of_coco_and_of_tensorflow_records(tmp_path):
    image, sides = sl.Image("jpg", size=(60, 120), crop=sl.Letterbox()), ["x0", "y0", "x1", "y1"]
    objects = [
        {"bbox": [a, b, c - a, d - b], "id": n, "name": "abc"[n]}
        for n, (a, b, c, d) in enumerate(BOXES.tolist())
    ]
    documents = [json.dumps({"objects": own}).encode() for own in (objects, [])]
    coco = tar_shard(tmp_path / "a.tar", [{"jpg": jpeg(40, 60), "json": x} for x in documents])
    lists = dict(zip(sides, (BOXES / [60, 40, 60, 40]).T.tolist(), strict=True))
    samples = [{"jpg": jpeg(40, 60), "id": [0, 1, 2], **lists}, {"jpg": jpeg(40, 60)}]
    by_name = sl.Int("json", path="objects.*.name", classes=list("abc"))
    for source, boxes in [
        (coco, sl.Boxes("json", path="objects.*.bbox", format="xywh", labels="objects.*.id")),
        (coco, sl.Boxes("json", path="objects.*.bbox", format="xywh", labels=by_name)),
        (tfrecord_shard(tmp_path / "b", samples), sl.Boxes(sides, labels="id", default=[])),
    ]:
        [batch] = sl.Loader(source, {"image": image, "target": boxes}, 2)
        some, none = batch["target"]
        np.testing.assert_allclose(some["boxes"], 1.5 * BOXES + [15, 0, 15, 0], atol=1e-4)
        assert some["labels"].tolist() == [0, 1, 2]
        assert (none["boxes"].shape, none["labels"].shape) == ((0, 4), (0,))


def test_kept_tells_which_instance_masks_have_a_box():
    masks = np.zeros((3, 40, 60), "u1")
    for mask, (left, top, right, bottom) in zip(masks, BOXES.astype(int), strict=True):
        mask[top:bottom, left:right] = 1
    fields = {
        "image": sl.Image("a", size=20, crop=sl.RandomCrop(resize=False)),
        "masks": sl.Mask("masks", ragged=True),
        "target": sl.Boxes("boxes"),
    }
    batch = load({"a": jpeg(40, 60), "masks": [*map(png, masks)], "boxes": npy(BOXES)}, fields)
    for own, target in zip(batch["masks"][0].reshape(24, 3, -1), batch["target"], strict=True):
        assert target["kept"].tolist() == own.any(1).nonzero()[0].tolist()


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([{"box": [0.1, 0.1, 0.5, 0.5], "id": 1}], "pass normalized=True"),
        ([{"box": [20, 20, 5, 5], "id": 1}], "check format="),
        ([{"box": [1, 1, 5, 5], "id": 1}, {"box": [1, 1, 5, 5]}], "item 1 has no value"),
        ([{"box": [1, 1, 5, 5], "id": [1, 2]}], "2 values for 1 boxes"),
        ([{"box": [1, 1, 5, 5, 5], "id": 1}], r"holds 5 numbers, .* needs 4$"),
        ([{"box": [1, 1, 5, 5], "id": "cat"}], r"labels=Int\(\.\.\., classes="),
    ],
)
def test_doubtful_boxes_are_bad_samples(document, message):
    fields = {"image": sl.Image("a"), "target": sl.Boxes("b", path="*.box", labels="*.id")}
    with pytest.raises(sl.DataError, match=message):
        load({"a": jpeg(30, 30), "b": json.dumps(document)}, fields)


def test_boxes_of_a_clip_are_for_each_frame_or_for_all():
    track = np.array([[n, 1, n + 2, 5] for n in range(9)])
    track[4] = 0
    sample = {"a": [jpeg(20, 20)] * 9, "boxes": npy(track), "steps": npy(np.arange(9))}

    def loaded(sample=sample, frames=3, **options):
        fields = {
            "image": sl.Image("a", frames=frames, dilation=2 if frames else 1, size=20),
            "target": sl.Boxes("boxes", labels="steps", **options),
        }
        steps = {"steps": sl.Int("steps", like="image")} if frames else {}
        return load(sample, fields | steps)

    batch = loaded(per_frame=True)
    for target, steps in zip(batch["target"], batch["steps"], strict=True):
        assert target["labels"].tolist() == steps[target["kept"]].tolist() == [*steps[steps != 4]]
        assert target["boxes"].tolist() == track[target["labels"]].tolist()
    assert {len(own["boxes"]) for own in loaded(per_frame=False)["target"]} == {8}
    with pytest.raises(ValueError, match="pass per_frame=True if"):
        loaded()
    with pytest.raises(ValueError, match="needs an Image with frames="):
        loaded(frames=None, per_frame=True)
    with pytest.raises(sl.DataError, match="'boxes': it has 9 steps, but the images"):
        loaded(sample | {"a": sample["a"][:8]}, per_frame=True)


def test_image_size_reads_headers_and_filters():
    turned = PIL.Image.Exif()
    turned[274] = 6
    data = sl.Arrays(a=[jpeg(20, 30, exif=turned), png(noise(9, 5)), npy(noise(12, 14, 3))])
    assert data.column(sl.ImageSize("a")).tolist() == [[20, 30], [9, 5], [12, 14]]
    assert data.column(sl.ImageSize("a", "height", exif_transpose=True)).tolist() == [30, 9, 12]
    where = [(sl.ImageSize("a", side="shorter"), ">=", 10)]
    [batch] = sl.Loader(data, {"x": sl.ImageSize("a", "longer")}, 3, where=where)
    assert batch["x"].tolist() == [30, 14]


@pytest.mark.parametrize("padding", [2, 4, 6])
def test_pairs_are_exact_under_padding(padding):
    low, crop = noise(14, 17, 3), sl.RandomCrop(resize=False, padding=padding)
    fields = {
        "a": sl.Image("a", size=48, crop=crop, hflip=0.5),
        "b": sl.Image("b", like="a", size=12),
    }
    batch = load({"a": png(enlarged(low)), "b": png(low)}, fields, 64)
    np.testing.assert_array_equal(enlarged(batch["b"], 1), batch["a"])


@pytest.mark.parametrize("crop", [sl.Letterbox(), sl.CenterCrop(), sl.RandomResizedCrop()])
def test_a_small_follower_leaves_a_resized_leader_as_it_is(crop):
    sample, fields = {"a": jpeg(75, 100)}, {"a": sl.Image("a", size=56, crop=crop)}
    both = load(sample, fields | {"b": sl.Image("a", like="a", size=7)})
    np.testing.assert_array_equal(both["a"], load(sample, fields)["a"])


def test_instance_masks_have_the_size_of_their_bucket():
    fields = {
        "image": sl.Image("a", size=sl.Buckets([(8, 12), (12, 8)])),
        "m": sl.Mask("m", ragged=True),
    }
    masks, offsets = load({"a": jpeg(20, 24), "m": FRAMES[:3]}, fields, 2)["m"]
    assert ([own.shape for own in masks], offsets.tolist()) == ([(8, 12)] * 6, [0, 3, 6])
