"""The sizes that batches of images may have."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from shardline._fields._field import Field
from shardline._settings import Settings
from shardline._suggest import suggests_keywords

_MAX_RATIO = 4

SizeField = Field | tuple[Field, Field] | str | None


class Buckets(Settings):
    """For an `Image`'s `size`: each batch has one size, the nearest to its images' proportions.

    Args:
        sizes: The (height, width) of each bucket.
        pixels: In place of `sizes`: the largest sizes with at most so many pixels, from 1:4 to 4:1.
        multiple: What the sides of those are multiples of.
        by: What gives each image's height and width: a field of two numbers, a pair of fields, or
            a key among the fields. By default they are read from the images, once.
    """

    sizes: tuple[tuple[int, int], ...]
    by: SizeField

    @suggests_keywords
    def __init__(
        self,
        sizes: Sequence[tuple[int, int]] | None = None,
        *,
        pixels: int | None = None,
        multiple: int = 64,
        by: SizeField = None,
    ) -> None:
        if (sizes is None) == (pixels is None):
            raise TypeError("Buckets takes either a list of (height, width) or pixels=")
        given = np.array(_largest(pixels, multiple) if sizes is None else sizes, object)
        if given.shape[1:] != (2,) or not all(isinstance(n, int | np.integer) for n in given.flat):
            raise TypeError(f"sizes must be a list of (height, width), not {sizes!r}")
        if not ((given >= 1) & (given <= 32768)).all():
            raise ValueError("the sides of Buckets must be from 1 to 32768")
        by_ratio: dict[Fraction, tuple[int, int]] = {}
        for own in ((int(height), int(width)) for height, width in given):
            if (other := by_ratio.setdefault(Fraction(own[1], own[0]), own)) != own:
                raise ValueError(f"the buckets {other} and {own} have the same proportions")
        is_pair = isinstance(by, tuple | list) and [isinstance(x, Field) for x in by] == [True] * 2
        if not (is_pair or isinstance(by, Field | str | None)):
            raise TypeError(f'by is a field such as sl.Int(["height", "width"]), not {by!r}')
        self._set(sizes=tuple(own for _, own in sorted(by_ratio.items())), by=by)


def _largest(pixels: int | None, multiple: int) -> list[tuple[int, int]]:
    if not (isinstance(pixels, int | np.integer) and isinstance(multiple, int | np.integer)):
        raise TypeError("pixels and multiple must be integers, as in pixels=512 * 512")
    if not (multiple >= 1 and multiple**2 <= pixels <= 2**28):
        raise ValueError(
            f"pixels is an area, such as 512 * 512, from multiple**2 to 2**28, not {pixels}"
        )
    cells = pixels // multiple**2
    # For each longer side, the greatest shorter one.
    shorter = {cells // side: side for side in range(1, math.isqrt(cells) + 1)}
    wide = [(a, b) for b, a in shorter.items() if b <= _MAX_RATIO * a]
    square = (math.isqrt(cells),) * 2
    return [(a * multiple, b * multiple) for a, b in {square, *wide, *(own[::-1] for own in wide)}]
