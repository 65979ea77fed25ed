"""The boxes of `RandomResizedCrop` against torchvision's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shardline._native import crop_boxes

SCALE, RATIO = (0.08, 1.0), (3 / 4, 4 / 3)
DRAWS = 3000


def statistics(boxes):
    top, left, height, width = np.array(boxes).T
    return {
        "top": top,
        "left": left,
        "height": height,
        "width": width,
        "area": height * width,
        "ratio": width / height,
        "diagonal position": top + left,
    }


def kolmogorov_smirnov(first, second):
    points = np.concatenate([first, second])
    first, second = (np.searchsorted(np.sort(x), points, "right") / len(x) for x in (first, second))
    return np.abs(first - second).max()


@pytest.mark.parametrize(
    ("scale", "ratio", "height", "width"),
    [
        pytest.param(SCALE, RATIO, 375, 500, id="photo"),
        pytest.param(SCALE, RATIO, 500, 90, id="often-falls-back"),
        pytest.param(SCALE, RATIO, 5, 6, id="rounding-shows"),
        pytest.param((0.05, 0.2), (0.25, 4.0), 300, 300, id="wide-range-of-ratios"),
    ],
)
def test_distribution_is_torchvisions(torch, transforms, scale, ratio, height, width):
    torch.manual_seed(0)
    image = torch.empty(1, height, width)
    draw = transforms.RandomResizedCrop.get_params
    theirs = statistics([draw(image, scale, ratio) for _ in range(DRAWS)])
    ours = statistics(crop_boxes(scale, ratio, height, width, 10 * DRAWS, 0))
    # Two samples of one distribution lie this far apart once in 10,000 times.
    limit = 2.23 * np.sqrt(1.1 / DRAWS)
    for name in ours:
        assert kolmogorov_smirnov(ours[name], theirs[name]) < limit, name


@pytest.mark.parametrize(("height", "width"), [(10, 1001), (1001, 10), (50, 60)])
def test_fallback_is_torchvisions_central_box(torch, transforms, height, width):
    too_large = (2.0, 3.0)
    box = transforms.RandomResizedCrop.get_params(torch.empty(1, height, width), too_large, RATIO)
    assert crop_boxes(too_large, RATIO, height, width, 3, 0) == [box] * 3


@given(rows=st.integers(1, 3000), columns=st.integers(1, 3000), seed=st.integers(0, 2**64 - 1))
def test_boxes_are_never_empty_and_lie_inside_the_image(rows, columns, seed):
    for top, left, height, width in crop_boxes(SCALE, RATIO, rows, columns, 20, seed):
        assert 0 <= top < top + height <= rows
        assert 0 <= left < left + width <= columns


def test_neighbouring_seeds_share_no_boxes():
    first, second = (set(crop_boxes(SCALE, RATIO, 3000, 4000, 100, seed)) for seed in (0, 1))
    assert not first & second
