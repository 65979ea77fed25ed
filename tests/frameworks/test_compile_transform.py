"""`compile_transform`, against the transform itself, and in the data sets that people use."""

import io
import pickle

import datasets
import numpy as np
import open_clip.transform
import PIL.Image
import pytest
import shardline.webdataset as wds
import torch
import transformers
from builders import MEAN, STD, encode, jpeg, pattern, pillow_decode, tar_shard, write
from shardline.torch import compile_transform
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*", "ignore:This DataLoader")

JPEG = jpeg(70, 90)
EVAL = v1.Compose([v1.Resize(40), v1.CenterCrop(32), v1.ToTensor(), v1.Normalize(MEAN, STD)])
TRAIN = v1.Compose([v1.RandomResizedCrop(32), v1.ToTensor()])


def opened(data):
    return PIL.Image.open(io.BytesIO(data))


def assert_close(ours, theirs):
    assert type(ours) is type(theirs)
    tolerance = 2.1 / 255 / min(STD) if torch.is_tensor(ours) and ours.is_floating_point() else 2
    np.testing.assert_allclose(np.asarray(ours, float), np.asarray(theirs, float), atol=tolerance)


@pytest.mark.parametrize("data", [JPEG, jpeg(70, 90, mode="L"), encode(pattern(50, 60), "PNG")])
def test_every_kind_of_input_is_decoded_without_pillow(tmp_path, monkeypatch, data):
    path, expected = write(tmp_path / "a", data), EVAL(pillow_decode(data))
    inputs = [data, memoryview(data), io.BytesIO(data), path, str(path), opened(data)]
    inputs += [{"bytes": data, "path": None}, {"bytes": None, "path": str(path)}]
    fast = pickle.loads(pickle.dumps(compile_transform(EVAL)))
    assert_close(fast(pillow_decode(data)), expected)
    monkeypatch.setattr("PIL.ImageFile.ImageFile.load", None)
    for one in inputs:
        assert_close(fast(one), expected)


@pytest.mark.parametrize("mode", ["L", "P", "RGBA", "CMYK"])
def test_a_pillow_image_gives_what_the_original_gives(mode):
    image = pattern(50, 60).convert(mode)
    plain = v1.Compose([v1.Resize(20), v1.PILToTensor()])
    for transform in (plain, open_clip.transform.image_transform(32, is_train=False)):
        assert_close(compile_transform(transform)(image), transform(image))


def test_what_was_done_to_an_opened_image_holds():
    def drawn_on():
        (image := opened(JPEG)).paste((255, 0, 0), (0, 0, 50, 50))
        return image

    def drafted():
        (image := opened(JPEG)).draft("RGB", (20, 20))
        return image

    crop = v1.Compose([v1.CenterCrop(16), v1.PILToTensor()])
    for make in (drawn_on, drafted):
        assert torch.equal(compile_transform(crop)(make()), crop(make()))


@pytest.mark.parametrize(
    "steps",
    [
        [v1.Resize(40), v1.RandomRotation((90, 90)), v1.ToTensor()],
        [v1.Resize(40), v1.ToTensor(), v1.Lambda(torch.neg)],
        [v2.ToImage(), v2.Resize(40), v2.Pad(2)],
        [v2.Resize(40), v2.ToImage()],
        [v1.Grayscale(), v1.Pad(3)],
        [v1.Pad(3), v1.Resize(40)],
    ],
)
def test_later_steps_run_unchanged(steps):
    transform = v1.Compose(steps)
    assert_close(compile_transform(transform)(JPEG), transform(opened(JPEG)))


def test_other_inputs_go_to_the_original():
    transform, pixels = v2.Resize(8), torch.rand(3, 16, 16)
    assert torch.equal(compile_transform(transform)(pixels), transform(pixels))
    _, mask = compile_transform(transform)(opened(JPEG), tv_tensors.Mask(torch.ones(70, 90)))
    assert mask.shape == (8, 10)


def test_pillow_decides_about_irregular_images(monkeypatch):
    deep = encode(PIL.Image.fromarray(np.arange(2000, dtype=np.uint16).reshape(40, 50)), "PNG")
    fast = compile_transform(EVAL)
    for data in (deep, encode(pattern(50, 60), "TGA"), JPEG[:-200] + b"\xff\xd9"):
        assert_close(fast(data), EVAL(pillow_decode(data)))
    with pytest.raises(OSError, match="truncated"):
        fast(JPEG[:-200])
    monkeypatch.setattr("PIL.ImageFile.LOAD_TRUNCATED_IMAGES", True)
    assert_close(fast(JPEG[:-200]), EVAL(pillow_decode(JPEG[:-200])))


def test_crops_follow_torchs_seed_and_outputs_are_not_reused():
    def crops(seed):
        torch.manual_seed(seed)
        return [fast(JPEG) for _ in range(5)]

    fast = compile_transform(TRAIN)
    one, same, other = (torch.stack(crops(seed)) for seed in (0, 0, 1))
    assert torch.equal(one, same)
    assert len(torch.cat([one, other]).unique(dim=0)) == 10


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_in_workers_of_a_webdataset_pipeline(tmp_path, context):
    shards = [str(tar_shard(tmp_path / f"{n}.tar", [{"jpg": JPEG}] * 4)) for n in range(2)]
    (fast := compile_transform(TRAIN))(JPEG)
    dataset = wds.WebDataset(shards, shardshuffle=False).to_tuple("jpg").map_tuple(fast)
    workers = 2 if context == "fork" else 1
    loader = torch.utils.data.DataLoader(
        dataset, 4, num_workers=workers, multiprocessing_context=context
    )
    assert len(torch.cat([images for [images] in loader]).unique(dim=0)) == 8


def test_in_open_clips_pipeline(tmp_path):
    shard = str(tar_shard(tmp_path / "a.tar", [{"jpg": JPEG, "txt": b"a cat"}] * 2))
    preprocess = open_clip.transform.image_transform(32, is_train=False)

    def pipeline(decode, transform):
        return wds.DataPipeline(
            wds.SimpleShardList(shard),
            wds.tarfile_to_samples(),
            decode,
            wds.rename(image="jpg;png;jpeg;webp", text="txt"),
            wds.map_dict(image=transform),
            wds.to_tuple("image", "text"),
            wds.batched(2),
        )

    [(expected, texts)] = pipeline(wds.decode("pilrgb"), preprocess)
    for decode in (wds.decode(), wds.decode("pilrgb")):
        [(images, own_texts)] = pipeline(decode, compile_transform(preprocess))
        assert_close(images, expected)
        assert own_texts == texts


def test_in_hugging_faces_datasets_with_a_turned_photo():
    exif = PIL.Image.Exif()
    exif[0x112] = 6
    rows = {"image": [{"bytes": data, "path": None} for data in (JPEG, jpeg(70, 90, exif=exif))]}
    data = datasets.Dataset.from_dict(rows).cast_column("image", datasets.Image())
    processor = transformers.CLIPImageProcessor()
    expected = processor(data[:]["image"], return_tensors="pt")["pixel_values"]
    fast = compile_transform(processor)
    for source in (data, data.cast_column("image", datasets.Image(decode=False))):
        changed = source.with_transform(lambda rows: {"x": [fast(one) for one in rows["image"]]})
        assert_close(torch.stack(changed[:]["x"]), expected)


def test_too_small_an_image_gets_torchvisions_error():
    transform = compile_transform(v1.Compose([v1.RandomCrop(9), v1.ToTensor()]))
    with pytest.raises(ValueError, match="Required crop size"):
        transform(PIL.Image.new("RGB", (4, 4)))
