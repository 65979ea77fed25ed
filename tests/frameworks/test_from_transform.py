"""`Image.from_transform`, timm's RandAugment and `apply=`, against the libraries themselves."""

import io
import random

import numpy as np
import open_clip.transform
import PIL.Image
import pytest
import shardline as sl
import timm.data
import torch
import transformers
from builders import MEAN, STD, encode, jpeg, pattern, photo, pillow_decode
from timm.data import auto_augment
from torchvision import models
from torchvision import transforms as v1
from torchvision.transforms import v2

IMAGES = [photo("rocket.jpg"), photo("chelsea.png"), jpeg(131, 97), jpeg(50, 77, mode="L")]
# Sharp edges, in a shape for which Pillow 13 resizes vertically first.
IMAGES.insert(0, encode(pattern(420, 70).convert("1"), "PNG"))
BICUBIC = v1.InterpolationMode.BICUBIC
FLOATS = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]


def levels(image, field):
    """As HWC, on the scale of 255."""
    array = np.asarray(image, np.float64)
    array = (
        array.reshape(*array.shape[:2], -1) if field.layout == "HWC" else np.moveaxis(array, 0, 2)
    )
    return array if field.dtype == "uint8" else 255 * (array * (field.std or 1) + (field.mean or 0))


FIXED = {
    "v1 eval": [v1.Resize(64), v1.CenterCrop(57), v1.ToTensor(), v1.Normalize(MEAN, STD)],
    "v2 eval": [v2.Resize(64, BICUBIC), v2.CenterCrop((57, 40)), *FLOATS, v2.Normalize(MEAN, STD)],
    "v2 on tensors": [v2.ToImage(), v2.Resize(40, "bicubic"), FLOATS[1], v2.ToPureTensor()],
    "bicubic stretch": [v1.Resize((48, 60), BICUBIC)],
    "bicubic stretch of a tensor": [v2.PILToTensor(), v2.Resize((48, 60), BICUBIC)],
    "v1 on floats": [v1.ToTensor(), v1.Resize((30, 40)), v1.RandomVerticalFlip(1)],
    "stretch and crop": [v1.Resize((64, 50)), v1.CenterCrop(45), v1.PILToTensor()],
    "crop alone": [v2.CenterCrop(91), v2.RandomHorizontalFlip(1)],
    "max_size": [v1.Resize(40, max_size=50)],
    "nearest": [v1.Resize(33, v1.InterpolationMode.NEAREST), v1.Grayscale(3)],
    "grey": [v1.Grayscale(), v1.Resize(32), v1.ToTensor(), v1.Normalize([0.5], [0.5])],
    "half": [v1.Resize(32), v1.PILToTensor(), v1.ConvertImageDtype(torch.float16)],
    "nested": [v2.Compose([v2.RGB(), torch.nn.Sequential(v2.Resize(32))]), torch.nn.Identity()],
    "preset": [models.ResNet18_Weights.DEFAULT.transforms()],
    "timm": [timm.data.create_transform(64, interpolation="bicubic", crop_pct=0.95)],
    "timm squash": [timm.data.create_transform(64, crop_mode="squash", use_prefetcher=True)],
    "open_clip": [open_clip.transform.image_transform(64, is_train=False)],
}


@pytest.mark.parametrize("name", FIXED)
def test_fixed_transforms_are_within_2_levels(name):
    transform = v1.Compose(FIXED[name])
    field = sl.Image.from_transform(None, transform)
    for data in IMAGES:
        [ours], theirs = sl.decode_images([data], field), transform(pillow_decode(data))
        assert ours.dtype == np.asarray(theirs).dtype
        assert np.abs(levels(ours, field) - levels(theirs, field)).max() <= 2.1


@pytest.mark.parametrize("backend", ["", "Pil"])
@pytest.mark.parametrize("model", ["Bit", "Blip", "CLIP", "ConvNext", "DeiT", "Siglip", "ViT"])
def test_image_processors_are_within_2_levels(model, backend):
    options = {"size": {"shortest_edge": 99}} if model == "ConvNext" else {}
    processor = getattr(transformers, f"{model}ImageProcessor{backend}")(**options)
    field = sl.Image.from_transform(None, processor)
    clear = pattern(60, 80)
    clear.putalpha(pattern(60, 80, mode="L", seed=1))
    for data in [
        *IMAGES[1:4],
        encode(pillow_decode(IMAGES[0]), "PNG"),
        *[encode(clear, "PNG")] * bool(processor.do_convert_rgb),
    ]:
        [theirs] = processor(PIL.Image.open(io.BytesIO(data)), return_tensors="pt")["pixel_values"]
        [ours] = sl.decode_images([data], field)
        assert np.abs(levels(ours, field) - levels(theirs, field)).max() <= 2.1


def both(*steps):
    return v1.Compose([v1.Resize((32, 32)), *steps, v1.ToTensor()])


RANDOM = {
    "v1 train": v1.Compose([v1.RandomResizedCrop(32), v1.RandomHorizontalFlip(0.3), v1.ToTensor()]),
    "cifar": v2.Compose(
        [v2.RandomHorizontalFlip(), v2.Resize(32), v2.RandomCrop(32, (2, 6), fill=200), *FLOATS]
    ),
    "padding": v2.Compose([v2.Resize(32), v2.RandomCrop(32, (0, 9, 5, 1)), *FLOATS]),
    "colours": both(
        v1.RandomApply([v1.ColorJitter(0.5, 0.4, 0.3, 0.1)], 0.8), v1.RandomGrayscale()
    ),
    "blur": both(v2.RandomApply([v2.GaussianBlur(5)]), v2.RandomSolarize(100, 0.2)),
    "policy": both(v1.RandAugment(), v2.TrivialAugmentWide()),
    "erasing": v1.Compose([both(), v1.RandomErasing(0.7, value=(1, 0, 1))]),
    "timm": timm.data.create_transform(32, is_training=True, re_prob=0.5, re_mode="pixel"),
    **{
        name: timm.data.create_transform(32, is_training=True, auto_augment=name, scale=(0.9, 1))
        for name in ("rand-m9-mstd0.5-inc1", "rand-m7-n3-p0.9-mstd101", "rand-m14-mmax20-tweights")
    },
    "open_clip": open_clip.transform.image_transform(
        32,
        is_train=True,
        aug_cfg={"color_jitter": (0.3, 0.3, 0.3, 0.1), "color_jitter_prob": 0.8},
    ),
}


@pytest.mark.parametrize("name", RANDOM)
def test_random_transforms_have_the_same_distribution(name):
    count, data = 1200, encode(pillow_decode(IMAGES[2]).resize((48, 40)), "PNG")
    for seed in (torch.manual_seed, random.seed, np.random.seed):
        seed(0)
    field, image = sl.Image.from_transform(None, RANDOM[name]), pillow_decode(data)
    ours = [levels(one, field) for one in sl.decode_images([data] * count, field)]
    theirs = [levels(RANDOM[name](image), field) for _ in range(count)]
    # The mean colour of each of 16 tiles, and the contrast within it.
    tiles = [np.reshape(some, (count, 4, 8, 4, 8, 3)) for some in (ours, theirs)]
    for feature in (np.mean, np.std):
        a, b = (feature(one, axis=(2, 4)) for one in tiles)
        error = np.sqrt((a.var(0) + b.var(0)) / count)
        assert (np.abs(a.mean(0) - b.mean(0)) < 1.5 + 4.5 * error).all()
        assert 0.85 < a.std(0).mean() / b.std(0).mean() < 1.15


def test_a_default_dtype_of_float64_is_refused(monkeypatch):
    monkeypatch.setattr(torch, "get_default_dtype", lambda: torch.float64)
    with pytest.raises(ValueError, match="makes float64"):
        sl.Image.from_transform(None, v1.ToTensor())


def test_random_steps_keep_their_parameters():
    jitter, grey = sl.Image.from_transform(None, RANDOM["colours"]).augment
    expected = sl.ColorJitter(brightness=0.5, contrast=0.4, saturation=0.3, hue=0.1, p=0.8)
    assert (jitter._options(), grey.p) == (expected._options(), 0.1)


@pytest.mark.parametrize(("noise", "deviation"), [("0", 0), ("1", 11), ("101", 55 / 12**0.5)])
def test_timms_noise_on_the_magnitude(noise, deviation):
    settings = {"magnitude_std": float("inf" if noise == "101" else noise)}
    policy = auto_augment.RandAugment([auto_augment.AugmentOp("SolarizeAdd", 0.7, 5, settings)], 1)
    black = encode(PIL.Image.new("RGB", (1, 1)), "PNG")
    added = np.array(sl.decode_images([black] * 4000, sl.Image.from_transform(None, policy)))
    assert (added > 0).mean() == pytest.approx(0.7, abs=0.04)
    assert added[added > 0].std() == pytest.approx(deviation, abs=1)


OPS = {*auto_augment._RAND_TRANSFORMS, *auto_augment._RAND_INCREASING_TRANSFORMS}


@pytest.mark.parametrize("magnitude", [0, 3, 9, 10])
@pytest.mark.parametrize("name", sorted({*OPS, "PosterizeOriginal"}))
def test_each_of_timms_operations_has_its_pixels(name, magnitude):
    image = pillow_decode(IMAGES[2]).resize((61, 47))
    for resample in (PIL.Image.Resampling.BILINEAR, PIL.Image.Resampling.BICUBIC):
        settings = {"interpolation": resample, "img_mean": (9, 99, 199)}
        policy = auto_augment.RandAugment([auto_augment.AugmentOp(name, 1, magnitude, settings)], 1)
        random.seed(0)
        theirs = np.unique([policy(image) for _ in range(12)], axis=0).astype(int)
        field = sl.Image.from_transform(None, policy)
        ours = np.unique(sl.decode_images([encode(image, "PNG")] * 12, field), axis=0)
        errors = np.abs(ours[:, None] - theirs).max(axis=(2, 3, 4))
        assert max(errors.min(0).max(), errors.min(1).max()) <= 2


@pytest.mark.parametrize("name", [name for name in RANDOM if name.startswith("rand-")])
def test_from_timm_is_the_policy_of_timms_transform(name):
    [translated] = sl.Image.from_transform(None, RANDOM[name]).augment
    own = sl.RandAugment.from_timm(name, interpolation="bilinear")._options()["change"]
    [own], [expected] = own.values(), translated._options()["change"].values()
    for policy in (own, expected):
        weights = np.array(policy.pop("weights") or [1] * 15)
        policy["ops"] = dict(zip(policy["ops"], (weights / weights.sum()).round(9), strict=True))
    assert own == expected


@pytest.mark.parametrize("name", ["augmix-m3", "rand-t3a", "rand-m9-x1", "v0"])
def test_other_policies_are_refused(name):
    with pytest.raises(ValueError, match="no native form"):
        sl.RandAugment.from_timm(name)


class Resize(v1.Resize):
    pass


def hooked():
    (step := v1.Resize(8)).register_forward_hook(lambda *_: None)
    return step


@pytest.mark.parametrize(
    ("steps", "named"),
    [
        ([Resize(8)], "test_from_transform.Resize"),
        ([hooked()], "Resize"),
        ([v1.Resize(8), lambda image: image], "<lambda>"),
        ([v1.ColorJitter(hue=(0.1, 0.1))], "ColorJitter"),
        ([v1.Lambda(abs)], "Lambda"),
        ([v2.RandomRotation(5)], "RandomRotation"),
        ([v1.Resize(8, v1.InterpolationMode.BOX)], "Resize"),
        ([v1.ToTensor(), v1.Resize(8, BICUBIC)], "Resize"),
        ([v1.PILToTensor(), v1.Resize(8, antialias=False)], "antialias"),
        ([v1.Resize(9), v1.RandomResizedCrop(8)], "RandomResizedCrop"),
        ([v1.ColorJitter(contrast=1), v1.CenterCrop(8)], "CenterCrop"),
        ([v1.RandomHorizontalFlip(1), v1.CenterCrop(8)], "CenterCrop"),
        ([v2.ToImage(), v2.ToDtype(torch.float32)], "does not scale"),
        ([v1.ToTensor(), v1.RandomErasing(), v1.Normalize(MEAN, STD)], "Normalize"),
        ([timm.data.create_transform(8, is_training=True, auto_augment="v0")], "AutoAugment"),
        ([timm.data.create_transform(8, is_training=True, auto_augment="rand-t3a")], "RandAugment"),
    ],
)
def test_a_step_with_no_native_form_is_refused_by_name(steps, named):
    with pytest.raises(ValueError, match="no native form") as caught:
        sl.Image.from_transform("jpg", v1.Compose(steps))
    assert named in str(caught.value)


@pytest.mark.parametrize("step", [v1.RandomRotation((9, 9)), v2.RandomInvert(1), v2.PILToTensor()])
def test_apply_takes_a_torchvision_transform(step):
    [plain] = sl.decode_images(IMAGES[:1], sl.Image(size=24))
    [ours] = sl.decode_images(IMAGES[:1], sl.Image(size=24, apply=step))
    theirs = step(PIL.Image.fromarray(plain))
    np.testing.assert_array_equal(ours, plain if torch.is_tensor(theirs) else theirs)


@pytest.mark.parametrize("library", [v1, v2])
def test_apply_draws_from_the_loaders_seed_alone(library):
    steps = [library.RandomAffine(30), library.ColorJitter(0.5), library.AugMix()]
    field, state = sl.Image(size=16, apply=library.Compose(steps)), torch.get_rng_state()
    one, same, other = (
        sl.decode_images(IMAGES[3:4] * 20, field, seed=seed, threads=threads)
        for seed, threads in [(1, 1), (1, 4), (2, 1)]
    )
    assert np.array_equal(one, same)
    assert len(np.unique([*one, *other], axis=0)) == 40
    assert torch.equal(state, torch.get_rng_state())


def test_apply_refuses_steps_that_draw_from_pythons_random():
    with pytest.raises(ValueError, match=r"v2\.RandomChoice"):
        sl.Image(size=8, apply=v1.Compose([v1.RandomChoice([v1.RandomInvert()])]))


@pytest.mark.parametrize("mode", ["reflect", "symmetric"])
def test_a_crop_that_mirrors_its_own_padding_is_refused(mode):
    crop = v1.RandomCrop(9, padding=1, pad_if_needed=True, padding_mode=mode)
    with pytest.raises(ValueError, match="mirrors its own padding"):
        sl.Image.from_transform("jpg", v1.Compose([crop, v1.ToTensor()]))
