"""Each augmentation against torchvision's on uint8 tensors, with fixed parameters."""

import math
from collections import Counter

import numpy as np
import pytest
import shardline as sl
import torch
from builders import MEAN, STD, encode, level_errors, pattern, photo, pillow_decode
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional as tv

PHOTO = pillow_decode(photo("astronaut.png")).resize((120, 96))
# Dull, so that autocontrast has something to do.
PICTURE = PHOTO.point(lambda level: 20 + level * 0.8)
PICTURES = [PHOTO, pattern(37, 53), pattern(40, 31, mode="L"), pattern(1, 2)]


def augmented(picture, *augment, count=1, **options):
    """`count` draws, in CHW."""
    size = picture.height, picture.width
    image = sl.Image(size=size, augment=augment, mode=picture.mode, **{"layout": "CHW"} | options)
    return sl.decode_images([encode(picture, "PNG")] * count, image)


def assert_follows(augmentation, reference, levels):
    for picture in PICTURES:
        [ours] = augmented(picture, augmentation)
        assert level_errors(ours, reference(tv.pil_to_tensor(picture))).max() <= levels, picture


@pytest.mark.parametrize("factor", [0.0, 0.4, 0.93, 1.6, 3.0])
@pytest.mark.parametrize("name", ["brightness", "contrast", "saturation"])
def test_color_jitter_is_within_a_level(name, factor):
    adjust = getattr(tv, f"adjust_{name}")
    assert_follows(sl.ColorJitter(**{name: (factor, factor)}), lambda x: adjust(x, factor), 1)


@pytest.mark.parametrize("shift", [-0.5, -0.21, 0.004, 0.1, 1 / 3, 0.5])
def test_hue_is_within_a_level(shift):
    assert_follows(sl.ColorJitter(hue=(shift, shift)), lambda x: tv.adjust_hue(x, shift), 1)


def test_color_jitter_draws_its_factor_and_its_order():
    grey = PHOTO.point(lambda _: 100)
    levels = augmented(grey, sl.ColorJitter(brightness=0.4), count=400)[:, 0, 0, 0]
    assert 60 <= levels.min() < 63 < 137 < levels.max() <= 140
    assert 97 < np.median(levels) < 103

    x = tv.pil_to_tensor(PHOTO)
    brighter, duller = v2.ColorJitter(brightness=(3, 3)), v2.ColorJitter(contrast=(0.3, 0.3))
    orders = [brighter(duller(x)), duller(brighter(x))]
    draws = augmented(PHOTO, sl.ColorJitter(brightness=(3, 3), contrast=(0.3, 0.3)), count=100)
    matches = [[level_errors(one, order).max() <= 3 for order in orders] for one in draws]
    assert all(sum(match) == 1 for match in matches)
    assert 30 < sum(first for first, _ in matches) < 70


def test_grayscale_is_within_a_level():
    assert_follows(sl.Grayscale(), lambda x: tv.rgb_to_grayscale(x, len(x)), 1)


@pytest.mark.parametrize("threshold", [0, 1, 127.5, 128, 255])
def test_solarize_is_exact(threshold):
    assert_follows(sl.Solarize(threshold=threshold), lambda x: tv.solarize(x, threshold), 0)


@pytest.mark.parametrize("sigma", [0.1, 0.3, 0.8, 2, 9])
@pytest.mark.parametrize("kernel", [1, 3, 23, (9, 3)])
def test_gaussian_blur_is_within_a_level(kernel, sigma):
    for picture in PICTURES[:3]:
        [ours] = augmented(picture, sl.GaussianBlur(kernel_size=kernel, sigma=sigma))
        theirs = v2.GaussianBlur(kernel, sigma)(tv.pil_to_tensor(picture))
        assert level_errors(ours, theirs).max() <= 1


def test_gaussian_blur_needs_no_kernel_size_and_takes_any_image():
    [ours] = augmented(PHOTO, sl.GaussianBlur(sigma=3))
    assert level_errors(ours, v2.GaussianBlur(51, 3)(tv.pil_to_tensor(PHOTO))).max() <= 1
    [tiny] = augmented(pattern(1, 2).point(lambda _: 77), sl.GaussianBlur(sigma=5))
    assert (tiny == 77).all()


WARPS = ("Shear", "Translate", "Rotate")


def candidates(policy, x, bins):
    """Each change that torchvision's policy can draw with these bins, and its probability."""
    space = policy._AUGMENTATION_SPACE
    for name, (magnitudes, is_signed) in space.items():
        values = magnitudes(policy.num_magnitude_bins, *x.shape[1:])
        values = [0.0] if values is None else values[bins].tolist()
        values += [-value for value in values] * is_signed
        for value in values:
            arguments = x, name, value, policy.interpolation, policy._fill
            changed = policy._apply_image_or_video_transform(*arguments)
            yield name, changed.numpy(), 1 / len(space) / len(values)


def is_like(ours, name, theirs):
    errors = level_errors(ours, theirs)
    # Where a point falls midway between two pixels, rounding in floats picks either.
    return (errors > 1).mean() < 0.03 if name.startswith(WARPS) else errors.max() <= 1


def assert_draws_as(ours, theirs, bins, count, picture=PICTURE):
    known = list(candidates(theirs, tv.pil_to_tensor(picture), bins))
    found = Counter(one.tobytes() for one in augmented(picture, ours, count=count))
    hits = Counter()
    for pixels, times in found.items():
        pixels = np.frombuffer(pixels, np.uint8).reshape(known[0][1].shape)
        like = [n for n, (name, one, _) in enumerate(known) if is_like(pixels, name, one)]
        assert like
        hits.update(dict.fromkeys(like, times))
    for n, (name, one, _) in enumerate(known):
        expected = count * sum(p for _, other, p in known if is_like(other, name, one))
        assert abs(hits[n] - expected) < 4.5 * math.sqrt(expected), name


@pytest.mark.parametrize("magnitude", [9, 18, 29])
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
def test_rand_augment_draws_each_of_torchvisions_changes_equally_often(magnitude, interpolation):
    ours = sl.RandAugment(num_ops=1, magnitude=magnitude, interpolation=interpolation)
    theirs = v2.RandAugment(interpolation=InterpolationMode(interpolation))
    assert_draws_as(ours, theirs, [magnitude], 1400)


def test_rand_augment_with_a_fill_and_on_grey():
    ours = sl.RandAugment(num_ops=1, magnitude=13, fill=(9, 99, 200))
    assert_draws_as(ours, v2.RandAugment(fill=(9, 99, 200)), [13], 1400)
    ours = sl.RandAugment(num_ops=1, magnitude=13, fill=50)
    assert_draws_as(ours, v2.RandAugment(fill=50), [13], 1400, PICTURE.convert("L"))


def test_trivial_augment_draws_each_change_and_magnitude_equally_often():
    ours, theirs = sl.TrivialAugmentWide(num_magnitude_bins=4), v2.TrivialAugmentWide(4)
    assert_draws_as(ours, theirs, [0, 1, 2, 3], 5000, PICTURE.resize((62, 48)))


def test_rand_augment_makes_num_ops_changes():
    def kinds(num_ops):
        draws = augmented(PICTURE, sl.RandAugment(num_ops=num_ops), count=600)
        return len({one.tobytes() for one in draws})

    assert (kinds(0), kinds(1)) == (1, 23)
    assert 200 < kinds(2) <= 23**2


@pytest.mark.parametrize("picture", [pattern(1, 1), pattern(2, 9), pattern(9, 2, mode="L")])
def test_policies_take_the_smallest_images(picture):
    policies = sl.RandAugment(magnitude=30, interpolation="bilinear"), sl.TrivialAugmentWide()
    assert len(augmented(picture, *policies, count=300)) == 300


def erased_boxes(masks):
    for mask in masks:
        rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
        assert mask.sum() == len(rows) * len(columns)
        yield rows[0], columns[0], len(rows), len(columns)


@pytest.mark.parametrize("layout", ["CHW", "HWC"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_erasing_overwrites_a_box_after_normalizing(dtype, layout):
    options = {"dtype": dtype, "layout": layout, "mean": MEAN, "std": STD, "count": 20}
    erased = augmented(PHOTO, sl.RandomErasing(value=(7, 8, 9), p=1), **options)
    whole = augmented(PHOTO, **options)
    erased, whole = (torch.from_numpy(one.astype(np.float32)) for one in (erased, whole))
    if layout == "HWC":
        erased, whole = erased.permute(0, 3, 1, 2), whole.permute(0, 3, 1, 2)
    value = torch.tensor([7.0, 8, 9])[:, None, None]
    for ours, box in zip(erased, erased_boxes((erased[:, 0] == 7).numpy()), strict=True):
        assert torch.equal(ours, tv.erase(whole[0], *box, value))


def test_erased_boxes_are_distributed_as_torchvisions():
    black = PHOTO.point(lambda _: 0)
    ours = augmented(black, sl.RandomErasing(value=255, p=1), count=2000)[:, 0] > 0
    torch.manual_seed(0)
    erasing, x = v2.RandomErasing(p=1, value=255), tv.pil_to_tensor(black)
    theirs = [erasing(x)[0].numpy() > 0 for _ in range(2000)]
    ours, theirs = (np.array(list(erased_boxes(masks))) for masks in (ours, theirs))
    quantiles = [0.1, 0.5, 0.9]
    np.testing.assert_allclose(*(np.quantile(x, quantiles, 0) for x in (ours, theirs)), atol=4)


def test_random_erasing_values_are_standard_normal():
    erasing = sl.RandomErasing(value="random", scale=(0.3, 0.3), p=1)
    values = augmented(PHOTO.point(lambda _: 0), erasing, dtype="float32", count=10)
    values = values[values != 0]
    assert (values.mean(), values.std()) == pytest.approx((0, 1), abs=0.02)
    assert (np.abs(values) > 2).mean() == pytest.approx(0.0455, abs=0.004)


MAKERS = [
    lambda p: sl.ColorJitter(brightness=(2, 2), p=p),
    lambda p: sl.Grayscale(p=p),
    lambda p: sl.GaussianBlur(sigma=2, p=p),
    lambda p: sl.Solarize(p=p),
    lambda p: sl.RandAugment(num_ops=4, p=p),
    lambda p: sl.TrivialAugmentWide(num_magnitude_bins=1000, p=p),
    lambda p: sl.RandomErasing(p=p),
]


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("p", [0, 0.3, 1])
def test_p_is_the_share_of_images_that_change(make, p):
    picture = PICTURE.resize((32, 32))
    changed = (augmented(picture, make(p), count=1000) != augmented(picture)).any((1, 2, 3))
    assert changed.mean() == pytest.approx(p, abs=0.12 * p + 0.02 * (p > 0))


def test_changes_come_in_their_order_after_the_flip_and_before_normalizing():
    augment = sl.Solarize(), sl.ColorJitter(brightness=(0.5, 0.5))
    [ours] = augmented(PHOTO, *augment, hflip=1, dtype="float32", mean=MEAN, std=STD)
    x = tv.adjust_brightness(tv.solarize(tv.horizontal_flip(tv.pil_to_tensor(PHOTO)), 128), 0.5)
    np.testing.assert_allclose(ours, tv.normalize(x / 255, MEAN, STD), atol=1e-6)


def test_augmenting_changes_neither_the_crop_nor_the_flip():
    def crops(*augment):
        image = sl.Image(size=32, crop=sl.RandomResizedCrop(), hflip=0.5, augment=augment)
        return sl.decode_images([encode(PHOTO, "JPEG")] * 20, image)

    np.testing.assert_array_equal(crops(sl.Solarize(threshold=0)), 255 - crops())


@pytest.mark.parametrize(
    ("make", "error", "words"),
    [
        (lambda: sl.Grayscale(p=1.5), ValueError, "probability"),
        (lambda: sl.ColorJitter(brightness=-0.1), ValueError, "brightness"),
        (lambda: sl.ColorJitter(contrast=(2, 1)), ValueError, "contrast"),
        (lambda: sl.ColorJitter(hue=0.6), ValueError, "hue"),
        (lambda: sl.ColorJitter(hue="a"), TypeError, "hue"),
        (lambda: sl.ColorJitter(saturaton=1), TypeError, "did you mean 'saturation'"),
        (lambda: sl.GaussianBlur(kernel_size=4), ValueError, "odd"),
        (lambda: sl.GaussianBlur(sigma=0), ValueError, "sigma"),
        (lambda: sl.Solarize(threshold=0.5), ValueError, "level"),
        (lambda: sl.RandAugment(magnitude=31), ValueError, "magnitude"),
        (lambda: sl.RandAugment(fill=256), ValueError, "fill"),
        (lambda: sl.RandAugment(interpolation="bilnear"), ValueError, 'mean "bilinear"'),
        (lambda: sl.TrivialAugmentWide(num_magnitude_bins=1), ValueError, "at least 2"),
        (lambda: sl.RandomErasing(scale=(0, 2)), ValueError, "scale"),
        (lambda: sl.RandomErasing(value="pixel"), ValueError, "random"),
        (lambda: sl.Image(augment=[sl.RandomErasing(value="random")]), ValueError, "uint8"),
        (lambda: sl.Image(augment=[sl.RandomErasing(value=(1, 2))]), ValueError, "each channel"),
        (lambda: sl.Image(augment=[sl.RandomErasing(), sl.Solarize()]), ValueError, "last"),
        (lambda: sl.Image(augment=sl.Solarize()), TypeError, "list"),
        (lambda: sl.Image(augment=[v2.RandAugment()]), TypeError, "apply="),
    ],
)
def test_wrong_arguments_are_refused_at_construction(make, error, words):
    with pytest.raises(error, match=words):
        make()


@pytest.mark.parametrize("layout", ["HWC", "CHW"])
def test_an_erased_box_without_columns_changes_nothing(layout):
    # Every box is 2 or 3 high and rounds to no width.
    erasing = sl.RandomErasing(scale=(0.01, 0.01), ratio=(30, 60), p=1)
    images = [encode(PHOTO, "PNG")] * 200
    erased = sl.decode_images(images, sl.Image(size=4, layout=layout, augment=[erasing]))
    np.testing.assert_array_equal(erased, sl.decode_images(images, sl.Image(size=4, layout=layout)))


def test_none_turns_a_part_of_color_jitter_off():
    jitter = sl.ColorJitter(brightness=None, contrast=None, saturation=None, hue=None)
    np.testing.assert_array_equal(augmented(PHOTO, jitter), augmented(PHOTO))
